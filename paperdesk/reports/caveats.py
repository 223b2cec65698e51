"""What must stand beside a result: how it traded, how it ended, and a summary of its incidents."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple, Self

from paperdesk.engine.incidents import KINDS, Incident, Kind
from paperdesk.engine.records import Journal
from paperdesk.errors import counted, listed
from paperdesk.market.market import Market
from paperdesk.scheduler.survivorship import survivorship
from paperdesk.store.earlier_books import last_earlier_day
from paperdesk.store.queries.account import AccountRows

NOT_TRADABLE = "Not tradable: same-close fills use the very close that the decision saw."


class RunIncidents(NamedTuple):
    """What the caveats of one backtest or replay are made from."""

    dated: list[tuple[str, Incident]]
    cash: float
    liquidated: bool = False  # of a replay; an account's record says so itself

    @classmethod
    def of_account(cls, rows: AccountRows) -> Self:
        return cls(list(rows.dated_incidents()), rows.account.cash)

    @classmethod
    def of_replay(cls, journal: Journal, cash: float) -> Self:
        dates = journal.market.iso_dates
        return cls([(dates[one.row], one) for one in journal.incidents], cash, bool(journal.liquidated))

    def caveats(self) -> dict[str, str]:
        liquidated = {"liquidated": "The account was liquidated."} if self.liquidated else {}
        return liquidated | summarise_incidents(self.dated, self.cash)

    def severity(self, kind: str) -> tuple[float, int]:
        """The largest amount of that kind, and then how many there are."""
        amounts = [abs(one.amount) for _, one in self.dated if one.kind == kind]
        return max(amounts, default=0.0), len(amounts)


def warnings_about(rows: AccountRows) -> list[str]:
    """Of an account's range of days. It reads the ledger alone."""
    account = rows.account
    warnings = [NOT_TRADABLE] if account.fill == "same-close" else []
    if account.status == "liquidated":
        warnings.append(f"Liquidated on {account.last_day} ({account.reason}).")
    elif account.reason:
        warnings.append(f"{account.status.capitalize()}: {account.reason.rstrip('.')}.")
    incidents = [(day, one) for day, one in rows.dated_incidents() if one.message != account.reason]
    return [*warnings, *summarise_incidents(incidents, account.cash).values()]


def account_caveats(rows: AccountRows) -> dict[str, str]:
    """The part of those that comes from incidents, by kind."""
    return RunIncidents.of_account(rows).caveats()


def replay_caveats(journal: Journal, cash: float) -> dict[str, str]:
    """The same, for a replay that is not in the ledger."""
    return summarise_incidents(RunIncidents.of_replay(journal, cash).dated, cash)


def survivorship_caveats(market: Market, rows: range) -> list[str]:
    """For a result on those days that has no account to record it."""
    dated = ((market.iso_dates[one.row], one) for one in survivorship(market, rows))
    return list(summarise_incidents(dated, 0).values())


def signal_caveats(market: Market, rows: range, fill: str) -> list[str]:
    """For a signal that was measured on those days, without an account."""
    return [NOT_TRADABLE] * (fill == "same-close") + survivorship_caveats(market, rows)


def unrecorded_survivorship(rows: AccountRows, market: Market) -> list[str]:
    """For an account that was made before the ledger recorded it, where the data is loaded anyway."""
    account = rows.account
    if not (account.last_day and last_earlier_day(rows.ledger, account)):
        return []
    first, last = max(rows.start or account.start, account.start), rows.end or account.last_day
    return survivorship_caveats(market, range(max(market.row(first), 0), market.row(last) + 1))


def across_runs(runs: Mapping[str, RunIncidents]) -> list[str]:
    """From several runs by label: each kind of caveat once, in the words of the run that it hit hardest."""
    caveats = {label: run.caveats() for label, run in runs.items()}
    warnings = []
    for kind in dict.fromkeys(chain(*caveats.values())):
        texts = {label: its[kind] for label, its in caveats.items() if kind in its}
        worst = max(reversed(texts), key=lambda label: runs[label].severity(kind))
        if len(set(texts.values())) > 1:
            where = f" These figures are for {worst!r}, the hardest hit of {len(texts)} runs."
        elif len(texts) < len(runs) and kind != "survivorship":  # a run on survivors alone shows no gaps
            which = repr(worst) if len(texts) == 1 else f"{len(texts)} of the {len(runs)} runs"
            where = f" This applies to {which}."
        else:
            where = ""
        warnings.append(texts[worst] + where)
    return warnings


def labelled_warnings(*accounts: AccountRows) -> list[str]:
    """Each once. If there are several accounts, after the names of those that it concerns."""
    names = defaultdict(list)
    for rows in accounts:
        for text in warnings_about(rows):
            names[text].append(rows.account.name)
    return [f"{', '.join(its)}: {text}" if len(accounts) > 1 else text for text, its in names.items()]


def caveat_fields(*accounts: AccountRows) -> dict[str, Any]:
    """`tradable` and `warning`, for a record about one account or several together."""
    tradable = all(rows.account.fill != "same-close" for rows in accounts)
    return {"tradable": tradable, "warning": " ".join(labelled_warnings(*accounts)) or None}


def summarise_incidents(incidents: Iterable[tuple[str, Incident]], cash: float) -> dict[str, str]:
    """One text for each kind that matters, from incidents with their dates."""
    by_kind: dict[str, dict[str, Incident]] = defaultdict(dict)
    for day, incident in incidents:
        by_kind[incident.kind][day] = incident
    texts = {name: _summary(kind, by_kind[name], cash) for name, kind in KINDS.items() if name in by_kind}
    return {name: text for name, text in texts.items() if text}


def _summary(kind: Kind, by_day: dict[str, Incident], cash: float) -> str | None:
    ranked = sorted((by_day[day] for day in sorted(by_day)), key=lambda incident: -abs(incident.amount))
    if kind.summary is None or sum(abs(incident.amount) for incident in ranked) < kind.least * cash:
        return None
    others, unit = len(ranked) - 1, "such year" if kind.yearly else "such day"
    sized = any(incident.amount for incident in ranked[1:])
    return kind.summary.format(
        message=ranked[0].message,
        more=f" The same on {counted(others, 'more day')}." * (others > 0),
        worst_of=f" That is the worst of {counted(len(ranked), unit)}." * sized,
        days=counted(len(ranked), "day"),
        first=min(by_day),
        symbols=listed(list(dict.fromkeys(symbol for one in ranked for symbol in one.symbols)), 5),
        amount=f"{sum(incident.amount for incident in ranked):,.0f}",
    )
