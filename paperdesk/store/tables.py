"""The ledger's schema. Money is in the account's currency; dates are trading days."""

import datetime as dt
import json
from typing import Any

from sqlalchemy import CheckConstraint, ForeignKeyConstraint, Index, MetaData, String, TypeDecorator, text
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

# SQLite alters a table by copying it, which loses any constraint that has no name.
metadata = MetaData(
    naming_convention={
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

# An account's rows lie together, so that reading one account costs the same however many there are.
_CLUSTERED = {"sqlite_with_rowid": False}


class Table(SQLModel, registry=registry(metadata=metadata)):
    """Keeps these tables apart from any that a user's program defines."""


class Moment(TypeDecorator[dt.datetime]):
    """A time with its zone, as ISO text. SQLite's usual type would drop the zone."""

    impl, cache_ok = String, True

    def process_bind_param(self, value: dt.datetime | None, _: object) -> str | None:
        return value.isoformat() if value else None

    def process_result_value(self, value: str | None, _: object) -> dt.datetime | None:
        return dt.datetime.fromisoformat(value) if value else None


class Json(TypeDecorator[Any]):
    """A list or a dictionary, as JSON text. To change one, assign a new value."""

    impl, cache_ok = String, True

    def process_bind_param(self, value: Any, _: object) -> str:
        return json.dumps(value)

    def process_result_value(self, value: str | None, _: object) -> Any:
        return value and json.loads(value)


def _account_key() -> Any:
    return Field(primary_key=True, foreign_key="accounts.id", ondelete="CASCADE")


class AccountTable(Table):
    """Rows that belong to an account, and are deleted with it."""

    __table_args__: Any = _CLUSTERED

    account_id: int = _account_key()


class Account(Table, table=True):
    __tablename__ = "accounts"
    __table_args__ = (CheckConstraint("kind IN ('backtest', 'live')", "kind"), {"sqlite_autoincrement": True})

    id: int = Field(primary_key=True)
    name: str = Field(unique=True)
    kind: str
    status: str  # active, halted, closing, closed, finished or liquidated
    reason: str | None
    strategy: str
    data: str
    broker: str
    fill: str
    frequency: str  # of the bars
    start: dt.date
    last_day: dt.date | None
    cash: float  # at the start
    settings: str  # JSON, complete
    created_at: str
    standing: str | None  # JSON: the halts and postponed decisions that the last day left


class Model(Table, table=True):
    __tablename__ = "models"

    hash: str = Field(primary_key=True)
    name: str
    cutoff: dt.date
    train_start: dt.date
    train_end: dt.date
    seed: int
    settings: str  # JSON
    details: str  # JSON
    checksum: str
    trained_at: str
    seconds: float
    device: str


class Security(AccountTable, table=True):
    """What an account has ordered or held, as last seen."""

    __tablename__ = "securities"

    security: str = Field(primary_key=True)
    symbol: str
    sector: str | None


class _Decision(AccountTable):
    date: dt.date = Field(primary_key=True)
    model_hash: str | None = Field(foreign_key="models.hash")
    model_checksum: str | None  # of the weights as they were then
    data_version: int
    code_version: str
    equity: float  # that the targets were sized on
    on_margin: bool
    construction: str | None  # what it did to the whole book; empty for equal legs


class _Target(AccountTable):
    date: dt.date = Field(primary_key=True)
    security: str = Field(primary_key=True)
    weight: float | None  # empty: keep
    shares: float | None  # empty: no price
    # The steps of construction, where it has them
    score: float | None
    expected_return: float | None
    held_weight: float | None
    leg_weight: float | None
    neutral_weight: float | None
    scaled_weight: float | None
    rule: str | None


class Decision(_Decision, table=True):
    __tablename__ = "decisions"

    # Of its targets, so that a summary need not read them. Kept holdings count at the day's close.
    gross_weight: float | None
    net_weight: float | None
    rounded_to_zero: int | None
    without_price: int | None


class Target(_Target, table=True):
    __tablename__ = "targets"

    # Its terms, where the strategy gave any. An infinite stop lifts the account's.
    limit_price: float | None
    at_close: bool | None
    stop_loss: float | None
    take_profit: float | None
    trailing_stop: float | None


class _OfSleeve(AccountTable):
    sleeve: str = Field(primary_key=True)


class SleeveDecision(_Decision, _OfSleeve, table=True):
    """`equity` is the sleeve's capital. The account's own decision holds what the sleeves' net to."""

    __tablename__ = "sleeve_decisions"


class SleeveTarget(_Target, _OfSleeve, table=True):
    __tablename__ = "sleeve_targets"


class SleevePosition(_OfSleeve, table=True):
    """A sleeve's part of a holding and of an open order, at the close."""

    __tablename__ = "sleeve_positions"

    date: dt.date = Field(primary_key=True)
    security: str = Field(primary_key=True)
    symbol: str
    quantity: float
    price: float
    pending: float


class SleeveDay(_OfSleeve, table=True):
    """pnl = price_pnl + dividends - fees - slippage - borrow, with the costs that it would pay alone."""

    __tablename__ = "sleeve_days"

    date: dt.date = Field(primary_key=True)
    pnl: float
    price_pnl: float
    dividends: float
    fees: float
    slippage: float
    borrow: float
    traded: float
    day_return: float | None  # the PnL over the night's capital; empty where it held nothing
    scale: float  # its capital over the account's equity: its share, times its overlays' exposures
    exposure: float | None  # the sum of its last weights
    volatility: float | None  # of its returns, as last estimated
    owed_since: int | None  # the day number of the first decision that was put off
    held: str | None  # why it could not decide that day
    presumed: str | None  # JSON: the holdings that are presumed delisted


class Order(AccountTable, table=True):
    """An order that no fill describes in full. The view `orders` has these and all the others."""

    __tablename__ = "stored_orders"
    __table_args__ = (
        Index("ix_orders_open", "account_id", sqlite_where=text("closed_on IS NULL")),
        Index("ix_orders_special", "account_id", sqlite_where=text("kind != 'trade'")),
        _CLUSTERED,
    )

    id: int = Field(primary_key=True)
    date: dt.date
    security: str
    symbol: str
    quantity: float
    unfilled: float
    kind: str
    status: str
    reason: str | None
    closed_on: dt.date | None
    level: float | None  # its limit price, or the level that set it off


class Fill(AccountTable, table=True):
    __tablename__ = "fills"

    order_id: int = Field(primary_key=True)
    id: int = Field(primary_key=True)  # rises with time
    date: dt.date
    security: str
    symbol: str
    quantity: float
    price: float  # slippage included
    fee: float
    slippage: float
    position: float  # shares held afterwards
    ordered_on: dt.date | None  # only where this fill is all of a plain order, which then has no other row


class Event(AccountTable, table=True):
    """A change to a holding that is not a fill: a split, a dividend, a spin-off, a takeover's shares."""

    __tablename__ = "events"

    id: int = Field(primary_key=True)
    date: dt.date
    security: str
    symbol: str
    kind: str
    quantity: float
    cash: float
    position: float  # the holding that it concerns
    note: str


class Position(AccountTable, table=True):
    __tablename__ = "positions"

    date: dt.date = Field(primary_key=True)
    security: str = Field(primary_key=True)
    symbol: str
    quantity: float
    price: float
    borrow_rate: float | None  # annual, for the night that follows; only where it differs by stock


class Holding(_OfSleeve, table=True):
    """What a live account knows of each holding after its last day. An empty sleeve is the account."""

    __tablename__ = "holdings"

    security: str = Field(primary_key=True)
    quantity: float  # zero, for the stops of one that is only on order
    average_cost: float
    entry_date: dt.date
    paid_out: float  # a share, since it was bought
    best_close: float | None  # while it has a trailing stop
    # The strategy's stops for it
    stop_loss: float | None
    take_profit: float | None
    trailing_stop: float | None


class Day(AccountTable, table=True):
    """pnl = price_pnl + dividends + interest - fees - slippage - borrow."""

    __tablename__ = "days"

    date: dt.date = Field(primary_key=True)
    equity: float
    cash: float
    long_value: float
    short_value: float
    pnl: float
    price_pnl: float
    dividends: float
    interest: float
    fees: float
    slippage: float
    borrow: float
    traded: float
    fills: int
    bill_rate: float  # annual, as known that day
    data_version: int
    cash_flow: float = Field(sa_column_kwargs={"server_default": "0"})  # deposits less withdrawals
    # As in a fund, a cash flow buys or redeems units, so equity over units is the time-weighted value.
    units: float = Field(sa_column_kwargs={"server_default": "1"})


class Totals(AccountTable, table=True):
    """Running totals of the fills, events and positions, as Arrow streams: see `accounting.round_trips`."""

    __tablename__ = "totals"
    __table_args__ = ()  # not clustered, since SQLite reads the whole of a clustered row to compare its key

    date: dt.date = Field(primary_key=True)
    holdings: bytes  # at that close
    pieces: bytes  # of round trips, over the days since the row before


class Incident(AccountTable, table=True):
    """A gate or a limit that acted, or something else about a day that its owner should know."""

    __tablename__ = "incidents"

    date: dt.date = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    message: str
    stopped: bool  # whether it stopped a decision
    symbols: str | None = None  # a JSON list
    amount: float | None = None


class EarlierRules(AccountTable, table=True):
    """The last day that an account booked under the trading rules of 0.2.0, which `verify` must know."""

    __tablename__ = "earlier_rules"

    date: dt.date = Field(primary_key=True)
    standing: str | None  # as `accounts` had it then


class LiveDay(AccountTable, table=True):
    __tablename__ = "live_days"

    date: dt.date = Field(primary_key=True)
    caught_up: bool  # booked after a later session had closed
    prices: int  # a checksum of those that the day was booked on


class LiveForecast(AccountTable, table=True):
    """How well a live decision's forecast ranked the returns that followed."""

    __tablename__ = "live_forecasts"

    sleeve: str = Field(primary_key=True)  # empty: the account's one model
    date: dt.date = Field(primary_key=True)
    model_hash: str
    counted_from: dt.date  # the first decision since a person last changed the model
    validation: float | None  # that fit's mean rank correlation on the days that it held out
    validation_error: float | None
    scores: str | None  # JSON, by security; emptied once the returns are known
    rank_correlation: float | None


class ModelSkill(AccountTable, table=True):
    """A live model's recent rank correlations, as known at each close."""

    __tablename__ = "model_skill"

    sleeve: str = Field(primary_key=True)
    date: dt.date = Field(primary_key=True)
    forecasts: int
    rank_ic: float | None
    rank_ic_error: float | None
    validation_ic: float | None
    validation_ic_error: float | None
    fallen: bool


class Change(AccountTable, table=True):
    """What a person asked of a live account, such as set, halt, resume, close or deposit."""

    __tablename__ = "changes"

    id: int = Field(primary_key=True)
    kind: str
    details: dict[str, Any] = Field(sa_type=Json)
    date: dt.date | None  # empty: from the next day booked
    applied_on: dt.date | None = None
    created_at: str


class Health(Table, table=True):
    """What the runner last found. Times are UTC."""

    __tablename__ = "health"

    account_id: int = _account_key()
    checked_at: dt.datetime = Field(sa_type=Moment)
    as_of: dt.date | None  # the account's clock, where it is not the real one
    data_version: int
    last_change: int
    next_run: dt.datetime | None = Field(sa_type=Moment)
    trouble: str | None
    urgent_at: dt.datetime | None = Field(sa_type=Moment)  # from when the trouble needs a person


class Alert(AccountTable, table=True):
    """Kept until it is delivered, and afterwards so that it is sent once."""

    __tablename__ = "alerts"

    date: dt.date = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    message: str
    sent: bool = False


class Link(Table, table=True):
    """An account's login at an outside broker, and what the broker should hold apart from our positions."""

    __tablename__ = "links"

    account_id: int = _account_key()
    login: str = Field(unique=True)  # the broker's id for its account, not a key
    cash: float  # the broker's, which lacks our dividends and costs
    agreed_at: dt.datetime = Field(sa_type=Moment)  # when the two last agreed
    activities: list[str] = Field(sa_type=Json)  # the ids of recent fees and payments that `cash` includes
    ignored: dict[str, float] = Field(sa_type=Json)  # holdings there, by symbol, that the data cannot price


class Ticket(Table, table=True):
    """An order as an outside broker gets it. A flip is two: an exit, then an entry."""

    __tablename__ = "tickets"
    __table_args__ = (
        ForeignKeyConstraint(
            ["account_id", "order_id"], ["stored_orders.account_id", "stored_orders.id"], ondelete="CASCADE"
        ),
        _CLUSTERED,
    )

    account_id: int = Field(primary_key=True)
    order_id: int = Field(primary_key=True)
    leg: str = Field(primary_key=True)
    client_id: str
    symbol: str
    quantity: float
    status: str = "planned"  # or sending, skipped, unsent or lost; else the broker's
    broker_id: str | None = None
    filled: float = 0.0  # signed, as the quantity is
    price: float | None = None
    reason: str | None = None
    limit_price: float | None = None


class Trial(Table, table=True):
    """Settings that were tried, in a sweep or a backtest. It outlives the account."""

    __tablename__ = "trials"

    id: int = Field(primary_key=True)
    strategy: str
    data: str
    settings: str  # JSON, complete
    identity: str | None = Field(unique=True)  # of the settings, data and code; empty for a backtest
    data_version: int | None
    error: str | None
    created_at: str
    warning: str | None = None  # what qualifies its result


class TrialDay(Table, table=True):
    __tablename__ = "trial_days"
    __table_args__ = _CLUSTERED

    trial_id: int = Field(primary_key=True, foreign_key="trials.id")
    date: dt.date = Field(primary_key=True)
    equity: float


class Sweep(Table, table=True):
    """What a sweep found when it last ran. Its trials may belong to other sweeps too."""

    __tablename__ = "sweeps"

    id: int = Field(primary_key=True)
    identity: str = Field(unique=True)  # of its trials and its benchmark
    strategy: str
    data: str
    ran_at: str
    varied: str  # JSON: the names of the settings
    verdict: str  # JSON
    notes: str  # JSON
    trials: str  # JSON: a record for each, best first
