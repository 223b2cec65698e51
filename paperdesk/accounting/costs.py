"""What trading and holding cost. Every broker takes its costs from here."""

import re
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from paperdesk.arrays import Floats
from paperdesk.errors import InputError

_Amount = TypeVar("_Amount", float, Floats)
_UNITS = {"bps": 1e4, "bp": 1e4, "%": 100.0, "/share": 1.0}
_PATTERN = re.compile(r"\$?(\d+\.?\d*|\.\d+)\s*(bps|bp|%|/share)?")
_DAYS_A_YEAR = 365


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
    rate: float = 0.0  # of the value of every buy and every sell
    per_share: float = 0.0
    min_fee: float = 0.0  # an order
    max_fee: float | None = None  # as a share of the order's value; it beats the minimum
    slippage: float = 0.0
    borrow: float = 0.0  # a year, on the value of shorts
    margin_spread: float = 0.0  # a year, over the bill rate, on debt

    def slipped(self, quantity: Floats, quote: Floats) -> Floats:
        return quote * (1 + np.sign(quantity) * self.slippage) if self.slippage else quote

    def fee(self, quantity: _Amount, price: _Amount) -> _Amount:
        size = abs(quantity)
        fee = size * self.per_share if self.per_share else size * price * self.rate
        if self.min_fee:
            fee = np.maximum(fee, self.min_fee * (size > 0))
        if self.min_fee or self.per_share:  # a sale never costs more than it brings
            fee = fee - (quantity < 0) * np.maximum(fee - size * price, 0)
        return fee if self.max_fee is None else np.minimum(fee, size * price * self.max_fee)

    def borrow_fee(self, short_value: float, days: int) -> float:
        return abs(short_value) * self.borrow * days / _DAYS_A_YEAR

    def interest(self, cash: float, bill_rate: float, days: int) -> float:
        return cash * (bill_rate + (self.margin_spread if cash < 0 else 0)) * days / _DAYS_A_YEAR
