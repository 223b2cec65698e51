"""What the handler starts a day from, and what it hands over afterwards. `store` reads and writes these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal, NamedTuple

from paperdesk.accounting.records import Activity, DayResult, Opening, Positions, Presumed
from paperdesk.arrays import Floats
from paperdesk.engine.incidents import Incident
from paperdesk.market.market import Market
from paperdesk.market.symbols import ALWAYS
from paperdesk.signals.model import Model, SavedModel
from paperdesk.strategies.base import Targets

ChangeKind = Literal[
    "set", "halt", "resume", "close", "settle", "model", "update", "files", "deposit", "withdraw"
]


class Versions(NamedTuple):
    """Of the data and the code that a day is booked with."""

    data: int
    code: str


@dataclass(frozen=True)
class Change:
    """What a person asked of a live account, or fed it in a file."""

    id: int
    kind: ChangeKind
    details: dict[str, Any]
    start: date | None  # None: from the next day booked
    applied_on: date | None


@dataclass(slots=True)
class AccountState:
    """Whether an account may trade, and whether it owes a decision."""

    halted: str | None = None  # why
    flattening: bool = False  # the halt also closes the positions
    closing: bool = False
    owed_since: int | None = None  # the day number of the first decision that was put off
    peak: float = 0.0  # of equity over units, for the drawdown limit
    asked: float = 0.0  # deposits less withdrawals, for the next close
    withdrawing: float = 0.0  # what is still to pay, once holdings have been sold
    uninvested: float = 0.0  # of deposits
    invests: bool = False  # a deposit waits for a day on which the account may trade

    def take(self, change: Change) -> None:
        if change.kind in ("halt", "resume", "close", "settle"):
            self.halted = change.details["reason"] if change.kind == "halt" else None
            self.flattening = False
            self.closing |= change.kind == "close"
        if change.kind in ("deposit", "withdraw"):
            self.asked += change.details["amount"] * (1 if change.kind == "deposit" else -1)
        if change.kind == "settle":
            self.owe_target()
        if change.kind == "files" and (due := change.details.get("owed_since")) is not None:
            self.owed_since = due if self.owed_since is None else min(due, self.owed_since)

    def owe_target(self) -> None:
        """The last decision was undone. Decide again, on a file's latest row however old that is."""
        self.owed_since = ALWAYS

    def status(self, flat: bool) -> str:
        if self.closing and flat:
            return "closed"
        return "halted" if self.halted else "closing" if self.closing else "active"


class RecordedModel(NamedTuple):
    cutoff: date
    hash: str
    checksum: str


@dataclass(frozen=True)
class ModelState:
    """All that one model carries from a decision to the next."""

    last: RecordedModel | None = None  # the fit of the last decision
    replace_from: date | None = None  # the day of a change that ended it, short of its next refit
    made_by: Model | None = None  # the model that made it, where that is no longer the account's
    made_in: type | None = None  # the strategy's class then, whose stored modules that model imports
    chosen: RecordedModel | None = None  # by a person, in place of the scheduled fit
    pinned: bool = False  # the chosen fit outlasts scheduled refits
    dropped: str | None = None  # the hash of a chosen fit that a change of the model has ended


class Renamed(NamedTuple):
    """A holding booked as a security of its own, before the data said that it was another's new name."""

    security: str
    column: int
    quantity: float
    price: float


@dataclass(slots=True)
class SleeveState:
    """What a blend's sleeve carries from one day to the next, besides its book."""

    scale: float = 0.0  # its capital over the account's equity: its share, times its overlays' exposures
    exposure: float | None = None  # the sum of its last weights
    volatility: float | None = None  # of its returns, as last estimated
    owed_since: int | None = None  # the day number of the first decision that was put off


@dataclass
class SleeveCheckpoint:
    opening: Opening
    state: SleeveState = field(default_factory=SleeveState)
    first_decision: date | None = None
    returns: Sequence[float | None] = ()  # a day each, the latest last


@dataclass
class Checkpoint:
    """All that an account needs to go on after its last booked day."""

    opening: Opening
    state: AccountState = field(default_factory=AccountState)
    first_decision: date | None = None
    models: dict[str, ModelState] = field(default_factory=dict)  # by sleeve
    renamed: list[Renamed] = field(default_factory=list)
    sleeves: dict[str, SleeveCheckpoint] = field(default_factory=dict)  # of a blend


class SizedTargets(NamedTuple):
    """A strategy's targets on one day, within the limits and in shares."""

    row: int
    targets: Targets
    shares: Floats  # for the weighted columns
    kept_shares: Floats | None
    equity: float
    on_margin: bool
    model: SavedModel | None
    limited: Mapping[str, str] = {}  # how limits cut the targets, by kind of incident
    asked: Targets | None = None  # before they did


class SleeveDay(NamedTuple):
    result: DayResult
    day_return: float | None  # None where it held nothing
    state: SleeveState
    held: str | None  # why it could not decide
    positions: Positions  # of what it holds or has on order
    pending: Floats  # for the same columns
    presumed: tuple[Presumed, ...]


@dataclass
class SleeveJournal:
    decisions: list[SizedTargets] = field(default_factory=list)
    days: list[SleeveDay] = field(default_factory=list)


@dataclass(frozen=True)
class Journal:
    """One or more whole days of an account."""

    market: Market
    activity: Activity
    decisions: list[SizedTargets]
    versions: Versions
    liquidated: str | None
    incidents: list[Incident]
    state: AccountState
    sleeves: Mapping[str, SleeveJournal] = field(default_factory=dict)  # of a blend

    def decisions_of(self, sleeve: str) -> list[SizedTargets]:
        return self.sleeves[sleeve].decisions if sleeve else self.decisions
