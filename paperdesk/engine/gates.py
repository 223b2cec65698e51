"""What stops a decision: thin data, an unusable forecast, a loss or a halt.

A decision that is stopped is owed until one is made.
"""

from collections.abc import Iterable

import numpy as np

from paperdesk.accounting.book import Book
from paperdesk.accounting.corporate_actions import CorporateActions
from paperdesk.arrays import Floats, Ints
from paperdesk.engine.incidents import Incident
from paperdesk.engine.limits import Limits
from paperdesk.engine.records import AccountState
from paperdesk.errors import PaperdeskError, listed
from paperdesk.market.market import Market

_A_FEW = 3  # missing symbols never stop a day, however small the data set
_SHARP_FALL = 0.2


class ModelTooOldError(PaperdeskError):
    """Retraining failed, and the last good model has served its time."""


def _lost_members(market: Market, row: int) -> tuple[Ints, int]:
    """The members that had a bar the day before and have none now, and how many had one."""
    had = ~np.isnan(market.close[max(row - 1, 0)]) & market.members[row]
    return np.flatnonzero(had & np.isnan(market.close[row])), int(had.sum())


def thin_days(market: Market) -> dict[int, Incident]:
    """By row: the days on which the number of members with a bar fell sharply, or most still have none."""
    found = {}
    for row in np.flatnonzero(market.bars_lost > _A_FEW).tolist():
        lost, had = _lost_members(market, row)
        if len(lost) > max(_A_FEW, _SHARP_FALL * had):
            message = (
                f"On {market.date(row)}, {len(lost)} of the {had} members that had a bar the day before have "
                f"none: {listed(market.tickers(row)[lost].tolist())}."
            )
            found[row] = Incident(row, "coverage", message)
    for full_row, first, stop, _ in market.stops.tolist():
        message = _stop_message(market, full_row, first)
        found |= {row: Incident(row, "coverage", message) for row in range(first, stop)}
    return dict(sorted(found.items()))


def _stop_message(market: Market, full_row: int, row: int) -> str:
    had = ~np.isnan(market.close[full_row]) & market.members[full_row] & market.members[row]
    lost = market.tickers(row)[had & np.isnan(market.close[row])].tolist()
    return (
        f"Most of the universe stopped on {market.date(row)}: {len(lost)} of the {had.sum()} members that "
        f"had a bar on {market.date(full_row)} have none ({listed(lost)}). Import their bars or, if they "
        "have ended, their delistings or the membership."
    )


def universe_end(market: Market, after: int) -> Incident | None:
    """The last day, from that row on, before most of the universe stops for good."""
    for full_row, first, _, came_back in market.stops.tolist():
        if first > after and not came_back:
            message = (
                f"The backtest ends on {market.date(first - 1)}, though the data runs to {market.date(-1)}. "
                f"{_stop_message(market, full_row, first)}"
            )
            return Incident(first - 1, "early_end", message)
    return None


def set_aside(market: Market, row: int) -> Incident | None:
    """The members without a bar, on a day that is not thin."""
    if names := market.tickers(row)[_lost_members(market, row)[0]].tolist():
        message = f"Not traded on {market.date(row)}, as the bar is missing or doubtful: {listed(names)}."
        return Incident(row, "set_aside", message)
    return None


def forecast_fault(forecast: Floats) -> str | None:
    """NaN is a model's way to pass over one symbol, so only a forecast of nothing else is a fault."""
    if np.isinf(forecast).any():
        return "holds an infinite value"
    return "holds no number" if np.isnan(forecast).all() else None


class Gates:
    def __init__(self, market: Market, limits: Limits, state: AccountState, is_new: bool) -> None:
        self.state = state
        self._is_first_day = is_new
        self.stops = thin_days(market)  # by row
        self._market = market
        self._limits = limits
        self._rate_has_ended: list[bool] = market.macro.bill_rate_has_ended(market.dates).tolist()
        self._incidents: dict[tuple[int, str], Incident] = {}

    def stop_on(self, incidents: Iterable[Incident]) -> None:
        self.stops.update({incident.row: incident for incident in incidents})

    def note(self, incident: Incident) -> None:
        key = incident.row, incident.kind
        self._incidents[key] = self._incidents[key].joined(incident) if key in self._incidents else incident

    def has_noted(self, row: int, kind: str) -> bool:
        return (row, kind) in self._incidents

    def halt(self, incident: Incident, flatten: bool = False) -> None:
        self.state.halted, self.state.flattening = incident.message, flatten
        self.note(incident._replace(stopped=True))

    def postpone(self, row: int, why: Incident | None = None) -> None:
        if self.state.owed_since is None:
            self.state.owed_since = self._market.days[row]
        if why:
            self.note(why._replace(stopped=True))

    def watch_data(self, row: int, corporate: CorporateActions, book: Book) -> None:
        """Note what the day's books had to assume for want of data. Call it after the close."""
        market, ended = self._market, self._rate_has_ended
        while corporate.news:
            kind, column, amount, text = corporate.news.pop(0)
            symbol = market.tickers(row)[column]
            self.note(Incident(row, kind, f"{symbol} {text}.", symbols=(symbol,), amount=amount))
            if kind == "difference" and book.cash < 0 and not book.on_margin:
                self.state.owe_target()  # the proceeds were spent, and a cash account must not stay in debt
        first_day, self._is_first_day = self._is_first_day, False
        if ended[row] and (
            first_day or not ended[row - 1] or market.date(row - 1).year < market.date(row).year
        ):
            message = (
                f"The data set's bill rate is out of date by {market.date(row)}, so interest and Sharpe "
                "ratios take it as 0. Import a current one with --macro."
            )
            self.note(Incident(row, "bill_rate", message))

    def watch_losses(self, row: int, book: Book) -> None:
        """Call it once the day is marked, and before its cash flows. It follows the value of a unit."""
        limits, state = self._limits, self.state
        if state.halted:
            return
        before, now = book.overnight[0] / book.units, book.equity / book.units
        state.peak = max(state.peak, before, now)
        fall, loss = 1 - now / state.peak, 1 - now / before
        if limits.drawdown and fall > limits.drawdown:
            message = (
                f"On {self._market.date(row)} equity was {fall:.2%} below its peak, past --max-drawdown "
                f"{limits.drawdown:g}, so the account closes its positions and stops trading."
            )
            self.halt(Incident(row, "drawdown", message), flatten=True)
            state.owe_target()
            state.peak = 0.0  # after `resume`, the fall counts from there
        elif limits.daily_loss and loss > limits.daily_loss:
            message = (
                f"On {self._market.date(row)} the account lost {loss:.2%}, past --max-daily-loss "
                f"{limits.daily_loss:g}, so it placed no orders."
            )
            self.note(self.stops.setdefault(row, Incident(row, "daily_loss", message)))

    def take_incidents(self) -> list[Incident]:
        incidents, self._incidents = self._incidents, {}
        return list(incidents.values())
