"""What trading and holding cost. Every broker takes its costs from here."""

import re
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from paperdesk.arrays import Floats
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView

_Amount = TypeVar("_Amount", float, Floats)
_UNITS = {"bps": 1e4, "bp": 1e4, "%": 100.0, "/share": 1.0}
_PATTERN = re.compile(r"\$?(\d+\.?\d*|\.\d+)\s*(bps|bp|%|/share)?")
DAYS_A_YEAR = 365
_VOLATILITY_BARS, _FEWEST_RETURNS = 63, 10
_ASSUMED_VOLATILITY = 0.02  # a day, where no stock has a history
_WIDEST_SPREAD, _DEAREST_BORROW = 0.5, 10.0  # beyond these, a field is in other units


def parse_cost(text: str, per_share_allowed: bool = True) -> tuple[float, float]:
    """The share of value and the cash a share that '2bps', '0.1%' or '0.004/share' stands for."""
    match = _PATTERN.fullmatch(text.strip().lower())
    if match and not float(match[1]):
        return 0.0, 0.0
    if not match or not match[2] or (match[2] == "/share" and not per_share_allowed):
        example = "2bps, 0.02% or 0.004/share" if per_share_allowed else "1bps or 0.01%"
        raise InputError(f"Write it with its unit, as in {example}")
    amount = float(match[1]) / _UNITS[match[2]]
    if match[2] != "/share" and amount >= 1:
        raise InputError("It must be less than 100%")
    return (0.0, amount) if match[2] == "/share" else (amount, 0.0)


@dataclass(frozen=True)
class Costs:
    """An account's costs. To change them, override any method in a subclass, and pass it as `cost_model`.

    The attributes hold the account's options. A method that takes a view sees the market up to the close
    before the trade. It returns either one number, or one number for each security in the view.

    Attributes
    ----------
    rate
        The commission, as a fraction of each fill's value.
    per_share
        The commission in cash for each share. If it is not 0, it replaces `rate`.
    min_fee
        The smallest commission on a fill, in cash.
    max_fee
        The largest commission, as a fraction of the fill's value. It overrides `min_fee`.
    slippage
        The fraction by which the price moves against every fill.
    borrow
        The annual borrow fee, as a fraction of the shorts' value.
    margin_spread
        The annual rate that debt costs on top of the bill rate.
    impact
        The multiplier of the square-root law of market impact.
    spread_field, borrow_field
        The names of the fields that hold each stock's spread and borrow rate, or None.

    Examples
    --------
    >>> class StampDuty(paperdesk.Costs):
    ...     def fee(self, quantity, price):
    ...         return super().fee(quantity, price) + 0.005 * quantity * price * (quantity > 0)
    """

    rate: float = 0.0
    per_share: float = 0.0
    min_fee: float = 0.0
    max_fee: float | None = None
    slippage: float = 0.0
    borrow: float = 0.0
    margin_spread: float = 0.0
    impact: float = 0.0
    spread_field: str | None = None
    borrow_field: str | None = None

    def fee(self, quantity: _Amount, price: _Amount) -> _Amount:
        """Return each fill's commission in cash, for floats or arrays. A sale's quantity is negative."""
        size = abs(quantity)
        fee = size * self.per_share if self.per_share else size * price * self.rate
        if self.min_fee:
            fee = np.maximum(fee, self.min_fee * (size > 0))
        if self.min_fee or self.per_share:  # a sale never costs more than it brings
            fee = fee - (quantity < 0) * np.maximum(fee - size * price, 0)
        return fee if self.max_fee is None else np.minimum(fee, size * price * self.max_fee)

    def slippage_rates(self, view: MarketView) -> Floats:
        """Return the fraction by which each security's price moves against a fill of any size."""
        if not self.spread_field:
            return np.full(view.width, self.slippage)
        spreads = _fractions(view, self.spread_field, _WIDEST_SPREAD, "0.001 is a spread of 10 bps")
        if (missing := np.isnan(spreads)).all():
            raise InputError(
                f"No stock has a value of {self.spread_field!r} on {view.date}, so --spread-field cannot "
                "price a trade. Import spreads for that time, or change --start or --end."
            )
        return self.slippage + np.where(missing, np.median(spreads[~missing]), spreads) / 2

    def impact_rates(self, view: MarketView) -> Floats:
        """Return each security's rate of impact: a fill worth `x` moves its price by `rate * sqrt(x)`."""
        if not self.impact:
            return np.zeros(view.width)
        return self.impact * _volatility(view) / np.sqrt(_dollar_volume(view))

    def borrow_rates(self, view: MarketView) -> Floats:
        """Return each security's annual borrow fee, as a fraction of the short's value."""
        if not self.borrow_field:
            return np.full(view.width, self.borrow)
        rates = _fractions(view, self.borrow_field, _DEAREST_BORROW, "0.05 is 5% a year")
        return np.where(np.isnan(rates), self.borrow, rates)

    def interest(self, cash: float, bill_rate: float, days: int) -> float:
        """Return the interest on `cash` for `days` calendar days at an annual rate. Debt pays interest."""
        return cash * (bill_rate + (self.margin_spread if cash < 0 else 0)) * days / DAYS_A_YEAR


def _fractions(view: MarketView, field: str, largest: float, example: str) -> Floats:
    values: Floats = view.array(field, 1)[0]
    if len(bad := np.flatnonzero((values < 0) | (values > largest))):
        raise InputError(
            f"{view.symbols[bad[0]]} has a {field!r} of {values[bad[0]]:g} on {view.date}. "
            f"Import it as a fraction from 0 to {largest:g}: {example}."
        )
    return values


def _volatility(view: MarketView) -> Floats:
    """The root mean square of a bar's return. A young or stale stock has at least the median stock's."""
    squares = np.square(view.array("returns", _VOLATILITY_BARS))
    counts = (squares == squares).sum(axis=0, dtype=np.int8)
    volatility: Floats = np.sqrt(np.fmax(squares, 0, out=squares).sum(axis=0) / np.maximum(counts, 1))
    if not (known := (counts >= _FEWEST_RETURNS) & (volatility > 0)).all():
        assumed = _ASSUMED_VOLATILITY * np.sqrt(21 if view.frequency == "monthly" else 1)
        typical = np.median(volatility[known]) if known.any() else assumed
        volatility[~known] = np.maximum(volatility[~known], typical)
    return volatility


def mean_dollar_volume(view: MarketView, bars: int | None) -> Floats:
    """Over the bars that each stock has among the last so many; 0 where it has no volume."""
    dollars = view.array("dollar_volume", bars)
    mean: Floats = np.fmax(dollars, 0).sum(axis=0) / np.maximum((dollars == dollars).sum(axis=0), 1)
    return mean


def _dollar_volume(view: MarketView) -> Floats:
    """The mean of a month's bars. A stock without any volume counts as one of the thinnest tenth."""
    for bars in (view.bars_a_month, None):  # all history, if the vendor has stopped giving volume
        mean = mean_dollar_volume(view, bars)
        if len(known := mean[mean > 0]):
            tenth = len(known) // 10
            return np.where(mean > 0, mean, np.partition(known, tenth)[tenth])
    raise InputError(f"No stock has any volume by {view.date}, which --impact needs. Give a later --start.")
