"""The interface that every strategy implements, built-in or a user's own."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from datetime import date
from enum import Enum
from inspect import currentframe
from math import inf, nan
from numbers import Real
from traceback import walk_stack
from typing import Any, Literal, NamedTuple, TypeAlias
from warnings import warn

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from paperdesk.accounting.book import Book
from paperdesk.accounting.records import Holdings, Stops, Terms
from paperdesk.accounting.stock_costs import CostRates, StockCosts
from paperdesk.arrays import Array, Bools, Floats, Ints
from paperdesk.errors import InputError
from paperdesk.market.calendar import Schedule
from paperdesk.market.market import Market
from paperdesk.market.symbols import canonical
from paperdesk.market.view import MarketView
from paperdesk.signals.model import Model


class Keep(Enum):
    KEEP = "keep"


KEEP = Keep.KEEP


_Stop: TypeAlias = float | Literal[False] | None


@dataclass(frozen=True)
class Target:
    """A target weight with a limit price, stops or an order for the close. Return it in place of a weight.

    For each stop, None means that the account's stop applies, and False turns that stop off for the symbol.
    A symbol keeps its stops until it gets different stops or a new weight other than zero, so a plain `KEEP`
    leaves them in place.

    Parameters
    ----------
    weight
        A fraction of equity, or `KEEP`. The number of shares is computed from the day's close.
    limit
        The worst price at which to trade. The order is good for the next session only.
    at_close
        Fill at the next close, even if the account normally fills at the open.
    stop_loss
        Close the holding once it has lost this fraction of its average price.
    take_profit
        Close the holding once it has gained this fraction of its average price.
    trailing_stop
        Close the holding once it has moved this fraction against you from its best close.

    Examples
    --------
    >>> decision = {"AAPL": Target(0.1, limit=182.5, stop_loss=0.08), "KO": Target(0, at_close=True)}
    """

    weight: float | Keep
    _: KW_ONLY
    limit: float | None = None
    at_close: bool = False
    stop_loss: _Stop = None
    take_profit: _Stop = None
    trailing_stop: _Stop = None

    def _terms(self, about: str) -> list[float]:
        """As a column of `Terms.table`."""
        limited = self.limit is not None
        if (limited and self.at_close) or (self.weight is KEEP and (limited or self.at_close)):
            raise InputError(f"{about} more than one of KEEP, a limit and at_close. Choose one.")
        if limited and not _is_within(self.limit, inf):
            raise InputError(f"{about} a limit of {self.limit}. Give a price above zero, or leave it out.")
        terms = [self.limit or nan, 1.0 if self.at_close else nan]
        for name in Stops._fields:
            value, most = getattr(self, name), 5 if name == "take_profit" else 1
            if not (value is None or value is False or _is_within(value, most)):
                raise InputError(f"{about} a {name} of {value}. Write 0.1 for 10%, or False for none.")
            terms.append(nan if value is None else value or inf)
        return terms


def _is_within(value: object, most: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < most


class Trail(NamedTuple):
    """What construction did between the scores and the targets, which the ledger keeps for `why`."""

    summary: str
    columns: Ints  # in rising order
    steps: Mapping[str, Array]  # by column of the ledger's `targets`, each with an entry for `columns`


class Caps(NamedTuple):
    """The account's `--max-` options. `volume` is a share of a bar's, and the others are shares of equity."""

    gross: float = 2.0
    net: float | None = None
    position: float | None = None
    order: float | None = None
    volume: float | None = None


_DEFAULT_CAPS = Caps()


@dataclass(slots=True)
class Targets:
    """Target weights by column of the view. `decide` may return this in place of a dict by symbol.

    A holding that is in neither `columns` nor `keep` is closed. `construct` also returns a `Targets`.

    Attributes
    ----------
    columns : ndarray of int
        The view's columns that get a weight.
    weights : ndarray of float
        The weight of each of those columns, as a fraction of equity. A negative weight is a short position.
    keep : ndarray of int, optional
        The columns whose holdings are left as they are.
    unlisted, notes, trail, terms : optional
        Paperdesk fills these in. They hold weights for symbols that have no prices yet, warnings, the steps
        that `why` shows, and limit prices and stops.

    Examples
    --------
    >>> members = np.flatnonzero(view.universe)
    >>> Targets(members, np.full(len(members), 1 / len(members)))
    """

    columns: Ints
    weights: Floats
    keep: Ints | None = None
    unlisted: Mapping[str, float] | None = None  # weights for tickers that have no prices yet
    notes: Mapping[str, str] | None = None  # what the account's owner should know, by kind of incident
    trail: Trail | None = None
    terms: Terms | None = None  # limit prices and stops, from `Target`s

    @classmethod
    def of(cls, weights: "Mapping[str, float | Keep | Target] | pd.Series", view: MarketView) -> "Targets":
        """Convert a dict or Series of weights by symbol, such as `decide` may return."""
        named: dict[str, Any] = {canonical(str(symbol)): weight for symbol, weight in weights.items()}
        if len(named) < len(weights):
            raise InputError(f"On {view.date} the strategy named a symbol twice. Give each one weight.")
        if detailed := {symbol: target for symbol, target in named.items() if type(target) is Target}:
            about = f"On {view.date} the strategy gave"
            table = np.array([target._terms(f"{about} {symbol}") for symbol, target in detailed.items()]).T
            columns = view.columns(list(detailed))
            plain = cls.of(named | {symbol: target.weight for symbol, target in detailed.items()}, view)
            return replace(plain, terms=Terms.of_table(columns[columns >= 0], table[:, columns >= 0]))
        kept = np.array([weight is KEEP for weight in named.values()], bool)
        values = np.array([0.0 if weight is KEEP else weight for weight in named.values()], float)
        return cls.named(view, list(named), values, kept)

    @classmethod
    def named(cls, view: MarketView, symbols: list[str], weights: Floats, kept: Bools | None) -> "Targets":
        columns = view.columns(symbols)
        if kept is None:
            if -1 not in columns.tolist():
                return cls(columns, weights)
            kept = np.zeros(len(columns), bool)
        listed = columns >= 0
        unlisted = {symbols[n]: float(weights[n]) for n in np.flatnonzero(~listed & ~kept & (weights != 0))}
        return cls(columns[listed & ~kept], weights[listed & ~kept], columns[listed & kept], unlisted)


Decision: TypeAlias = "Targets | Mapping[str, float | Keep | Target] | pd.Series | None"


@dataclass(slots=True)
class Context:
    """The state of the account at a decision, which `decide` receives as `account`.

    Each array has one entry for each column of the view. Each Series is indexed by symbol.

    Attributes
    ----------
    view : MarketView
        The market up to today's close.
    equity, cash : float
        The account's total value and its cash, at today's close.
    shares : ndarray of shape (width,)
        The shares held, negative for a short position. `holdings` gives them as a Series.
    pending : ndarray of shape (width,)
        The shares in open orders, negative for a sale. `open_orders` gives them as a Series.
    forecast : ndarray or None
        Today's scores from the strategy's model, with NaN for an unscored stock. None without a model.
    first_decision : date or None
        The day of the account's first decision, or None if it has not made one yet.
    account_seed : int
        The account's `--seed`. For random numbers, use `seed`, which differs from day to day.
    caps : Caps
        The account's `--max-` limits, named `gross`, `net`, `position`, `order` and `volume`.

    Examples
    --------
    >>> kept = {symbol: KEEP for symbol in account.holdings.index}
    """

    view: MarketView
    equity: float
    cash: float
    shares: Floats
    pending: Floats  # shares in open orders
    forecast: Floats | None  # from the strategy's model, if it has one
    first_decision: date | None  # None until the account has made one
    account_seed: int
    _stock_costs: StockCosts | None = None
    caps: Caps = _DEFAULT_CAPS
    _book: Book | None = None

    @property
    def costs(self) -> CostRates:
        """Each stock's `linear` cost, `impact` and `borrow` rate, as this decision's trades will pay them.

        A trade worth `x` costs `linear * abs(x) + impact * abs(x) ** 1.5`. `borrow` is an annual rate.
        """
        if self._stock_costs is None:
            return CostRates(*np.zeros((3, self.view.width)))
        return self._stock_costs.for_decision(self.view.row)

    @property
    def seed(self) -> int:
        """A seed for random numbers, which depends only on the account's seed and the date."""
        return int(
            np.random.SeedSequence([self.account_seed, self.view.date.toordinal()]).generate_state(1)[0]
        )

    @property
    def holdings(self) -> pd.Series:
        """Shares held, by symbol."""
        return self._of_holdings(self.shares)

    @property
    def weights(self) -> pd.Series:
        """Each holding's value over equity, by symbol; negative for a short."""
        marks = self._book.marks[: self.view.width] if self._book else np.nan
        return self._of_holdings(self.shares * marks / self.equity)

    @property
    def average_cost(self) -> pd.Series:
        """The average price of each holding's shares, before costs, by symbol. It follows splits."""
        return self._of_holdings(self._known().average_cost)

    @property
    def entry_date(self) -> pd.Series:
        """The day on which each holding was opened, or last switched between long and short."""
        return self._of_holdings(self.view.dates[self._known().entry_rows].astype("M8[us]"))

    @property
    def open_orders(self) -> pd.Series:
        """The shares in open orders, by symbol; negative for a sale."""
        return pd.Series(self.pending[self.pending != 0], self.view.symbols[self.pending != 0])

    def _known(self) -> Holdings:
        return self._book.log.current() if self._book else Holdings.blank(self.view.width)

    def _of_holdings(self, values: Array) -> pd.Series:
        held = np.flatnonzero(self.shares)
        return pd.Series(values[held], self.view.symbols[held])


class Strategy(BaseModel):
    """The base class of every strategy. Subclass it and write `decide`.

    Each annotated attribute of a subclass is a setting, which `--set KEY=VALUE` or `settings=` changes.
    A strategy is frozen and keeps no state between decisions, because a live account restarts every day.

    Attributes
    ----------
    schedule : str, default "daily"
        How often `decide` is called: "daily", "weekly", "monthly", "quarterly" or "yearly".

    Examples
    --------
    >>> class Balanced(Strategy):
    ...     schedule: Schedule = "monthly"
    ...     stocks: float = 0.6
    ...     def decide(self, view, account):
    ...         return {"SPY": self.stocks, "AGG": 1 - self.stocks}
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    schedule: Schedule = Field(default="daily", description="daily, weekly, monthly, quarterly or yearly")

    def __setattr__(self, name: str, value: object) -> None:
        _, (setter, line), *callers = walk_stack(currentframe())
        problem = (
            f"{type(self).__name__} sets self.{name} at {setter.f_code.co_filename}:{line}, but "
            "a strategy keeps nothing between decisions, since a live account restarts every day. "
            "Work it out in each decision, from `view` and `account` (which has `holdings`)."
        )
        if not name.startswith("_"):
            raise InputError(f"{problem} For a setting, declare a field, as in `{name}: float = 1`.")
        if any(frame.f_code.co_name == "_ask_strategy" for frame, _ in callers):
            warn(problem, stacklevel=2)  # no error: it may be meant for this decision alone
        super().__setattr__(name, value)

    @abstractmethod
    def decide(self, view: MarketView, account: Context) -> Decision:
        """Choose the portfolio after the close of a scheduled day.

        Return a dict or Series of weights by symbol, as fractions of equity. Any holding that is left out is
        closed. `KEEP` or a `Target` may stand in place of a weight. Return None to change nothing.
        """

    def model(self) -> Model | None:
        """The model to train, if any. Its scores reach `decide` as `account.forecast`."""
        return None

    def max_gross(self) -> float:
        """The default of `--max-gross`. Weights with a larger gross exposure are all scaled down to it."""
        return 2.0

    def check(self, market: Market) -> None:
        """Override this to raise InputError if the data set does not suit the strategy.

        It is called before an account is created, on a copy of the strategy. The market ends on the
        account's first day.
        """

    def _check_data(self, market: Market) -> None:
        """The built-in strategies' `check`. It sees the whole data set, since a symbol may list later."""

    def _only_symbols(self) -> tuple[str, ...]:
        """The tickers that a built-in strategy confines itself to; none if it may use any."""
        return ()

    def unused_settings(self, market: Market) -> dict[str, str]:
        """The settings that would have no effect, each with the reason. Paperdesk refuses them."""
        return {}
