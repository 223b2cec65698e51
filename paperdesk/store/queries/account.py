"""Reading accounts from the ledger, as frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, get_args

import pandas as pd

from paperdesk.brokers.records import Status
from paperdesk.errors import unknown_name
from paperdesk.market.symbols import canonical
from paperdesk.store.accounts import AccountRecord, find_account
from paperdesk.store.ledger import Ledger, Parameters
from paperdesk.workspace import Workspace

IN_RANGE = "account_id = :id AND date BETWEEN :start AND :end"
_DATES = {"date", "closed_on", "start", "last_day", "cutoff", "train_start", "train_end"}
# A ticker finds its security's rows under earlier and later names too.
_NAMED = """(:symbol IS NULL OR symbol = :symbol OR security = :symbol
             OR security IN (SELECT security FROM securities WHERE account_id = :id AND symbol = :symbol))"""


def dated_frame(ledger: Ledger, sql: str, parameters: Parameters = ()) -> pd.DataFrame:
    frame = ledger.frame(sql, parameters)
    for name in _DATES.intersection(frame.columns):
        frame[name] = frame[name].to_numpy(object, na_value=None).astype("M8[D]").astype("M8[us]")
    return frame


@dataclass(frozen=True)
class AccountRows:
    """One account's rows from `start` to `end`, both included."""

    ledger: Ledger
    account: AccountRecord
    start: date | None = None
    end: date | None = None

    def frame(self, sql: str, **more: Any) -> pd.DataFrame:
        """The query may use :id, :start and :end."""
        return dated_frame(self.ledger, sql, self.keys(**more))

    def keys(self, **more: Any) -> dict[str, Any]:
        span = {"start": str(self.start or date.min), "end": str(self.end or date.max)}
        return {"id": self.account.id, **span, **more}

    def on(self, day: str | None) -> "AccountRows":
        only = date.fromisoformat(day) if day else date.min
        return replace(self, start=only, end=only)

    def day_before(self) -> str | None:
        """The last trading day before the range."""
        sql = "SELECT max(date) FROM days WHERE account_id = :id AND date < :start"
        day: str | None = self.ledger.value(sql, self.keys())
        return day

    def last_day(self) -> str | None:
        """The last trading day up to the range's end."""
        sql = "SELECT max(date) FROM days WHERE account_id = :id AND date <= :end"
        day: str | None = self.ledger.value(sql, self.keys())
        return day

    def days(self) -> pd.DataFrame:
        days = self.frame(
            f"""SELECT date, equity, cash, pnl, fees, slippage, borrow, price_pnl, dividends, interest,
                       long_value, short_value, traded, fills, bill_rate, data_version
                FROM days WHERE {IN_RANGE} ORDER BY date"""
        ).set_index("date")
        return days if len(days) else days.astype(float)

    def fills(self, symbol: str | None = None) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, symbol, quantity, price, fee, slippage, quantity * price AS value, position,
                       order_id, id, security
                FROM fills WHERE {IN_RANGE} AND {_NAMED} ORDER BY id""",
            symbol=symbol and canonical(symbol),
        )

    def orders(self, symbol: str | None = None, status: str | None = None) -> pd.DataFrame:
        if status not in (None, *get_args(Status)):
            raise unknown_name("status", str(status), get_args(Status))
        return self.frame(
            f"""SELECT date, symbol, quantity, quantity - unfilled AS filled, status, reason, kind, closed_on,
                       id, security
                FROM orders WHERE {IN_RANGE} AND {_NAMED} AND (:status IS NULL OR status = :status)
                ORDER BY id""",
            symbol=symbol and canonical(symbol),
            status=status,
        )

    def positions(self, symbol: str | None = None) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, symbol, quantity, price, quantity * price AS value,
                       quantity * price / equity AS weight, security
                FROM positions JOIN days USING (account_id, date)
                WHERE {IN_RANGE} AND {_NAMED} ORDER BY date, security""",
            symbol=symbol and canonical(symbol),
        )

    def targets(self) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, coalesce(symbol, security) AS symbol, weight, shares, security
                FROM targets LEFT JOIN securities USING (account_id, security)
                WHERE {IN_RANGE} ORDER BY date, security"""
        ).astype({"weight": float, "shares": float})

    def decisions(self) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, equity, on_margin, model_hash, data_version, code_version
                FROM decisions WHERE {IN_RANGE} ORDER BY date"""
        ).astype({"on_margin": bool})

    def events(self, symbol: str | None = None) -> pd.DataFrame:
        return self.frame(
            f"""SELECT date, symbol, kind, quantity, cash, position, note, security
                FROM events WHERE {IN_RANGE} AND {_NAMED} ORDER BY id""",
            symbol=symbol and canonical(symbol),
        )

    def incidents(self) -> pd.DataFrame:
        return self.frame(
            f"SELECT date, kind, stopped, message FROM incidents WHERE {IN_RANGE} ORDER BY date"
        ).astype({"stopped": bool})

    def securities(self) -> pd.DataFrame:
        """The latest symbol and sector, by security."""
        sql = "SELECT security, symbol, sector FROM securities WHERE account_id = :id"
        return self.frame(sql).set_index("security")


@contextmanager
def snapshot(workspace: Workspace) -> Iterator[Ledger]:
    """One state of the ledger, whatever the scheduler writes meanwhile."""
    with Ledger.open(workspace) as ledger, ledger.transaction(write=False):
        yield ledger


@contextmanager
def read_account(
    workspace: Workspace, name: str, start: date | None = None, end: date | None = None
) -> Iterator[AccountRows]:
    if not workspace.ledger.exists():
        raise unknown_name("account", name, [])
    with snapshot(workspace) as ledger:
        yield AccountRows(ledger, find_account(ledger, name), start, end)


def list_accounts(ledger: Ledger) -> pd.DataFrame:
    return dated_frame(
        ledger,
        """SELECT name, kind, status, strategy, data, broker, fill, fill != 'same-close' AS tradable, start,
                  last_day, coalesce(equity, accounts.cash) AS equity,
                  coalesce(equity / accounts.cash - 1, 0.0) AS total_return, reason
           FROM accounts LEFT JOIN days ON account_id = id AND date = last_day ORDER BY id""",
    ).astype({"tradable": bool})


def list_models(ledger: Ledger, account: AccountRecord | None = None) -> pd.DataFrame:
    """The models that decisions have used; `settings` and `details` are JSON."""
    used = "WHERE hash IN (SELECT model_hash FROM decisions WHERE account_id = ?)" if account else ""
    return dated_frame(
        ledger,
        f"""SELECT hash, name, cutoff, train_start, train_end, seed, device, seconds, trained_at,
                   settings, details
            FROM models {used} ORDER BY name, cutoff, trained_at""",
        [account.id] if account else [],
    )
