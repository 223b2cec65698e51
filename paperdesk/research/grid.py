"""The settings that a sweep tries."""

import random
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from math import exp, log, prod
from typing import Any

from paperdesk.errors import InputError

MOST_TRIALS = 20_000
_NUMBER = r"(-?(?:\d+(?:\.\d+)?|\.\d+)(?:e-?\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}:{_NUMBER}(?::(?:{_NUMBER}|(log)))?")

Grid = Mapping[str, str | float | Iterable[Any]]


@dataclass(frozen=True)
class _Interval:
    low: float
    high: float
    logarithmic: bool

    def draw(self, rng: random.Random) -> float:
        drawn = (
            exp(rng.uniform(log(self.low), log(self.high)))
            if self.logarithmic
            else rng.uniform(self.low, self.high)
        )
        return float(f"{drawn:.4g}")


def points(grid: Grid, sample: int | None, seed: int) -> list[dict[str, Any]]:
    """Every combination, or so many drawn at random. A larger sample starts with the smaller one."""
    axes = {key.replace("-", "_"): _axis(key, values) for key, values in grid.items()}
    lists = [axis for axis in axes.values() if not isinstance(axis, _Interval)]
    if sample is None and len(lists) < len(axes):
        raise InputError(
            "A range of fractions needs a step, as in 0.1:0.5:0.1, or --random N to draw from it."
        )
    size = prod(map(len, lists)) if len(lists) == len(axes) else MOST_TRIALS + 1
    check_size(min(size, sample or size))
    if sample is None or sample >= size:
        return [dict(zip(axes, values, strict=True)) for values in product(*lists)]
    rng, drawn = random.Random(seed), {}
    for _ in range(100 * sample):
        point = {
            key: axis.draw(rng) if isinstance(axis, _Interval) else rng.choice(axis)
            for key, axis in axes.items()
        }
        drawn[repr(point)] = point
        if len(drawn) == sample:
            break
    return list(drawn.values())


def check_size(trials: int) -> None:
    if not 0 < trials <= MOST_TRIALS:
        raise InputError(
            f"A sweep runs 1 to {MOST_TRIALS:,} trials, not {trials:,}. Narrow --grid, or use --random N."
        )


def _axis(key: str, values: str | float | Iterable[Any]) -> Sequence[Any] | _Interval:
    if not isinstance(values, Iterable):
        return [values]
    if not isinstance(values, str):
        return values if isinstance(values, range) else list(values)
    if not (found := _RANGE.fullmatch(values.strip())):
        return [value.strip() or None for value in values.split(",")]
    low, high, step = (Decimal(part or 1) for part in found.groups()[:3])
    if high < low or step <= 0 or (found[4] and low <= 0):
        raise InputError(
            f"In {key}={values}, write LOW:HIGH or LOW:HIGH:STEP, rising; LOW:HIGH:log must be above 0."
        )
    if high - low >= sys.maxsize:
        raise InputError(f"The range {key}={values} is too wide. Narrow it.")
    if not found[4] and not re.search("[.e]", found[0]):
        return range(int(low), int(high) + 1, int(step))
    if not found[3]:
        return _Interval(float(low), float(high), bool(found[4]))
    count = int((high - low) / step) + 1
    check_size(count)
    return [float(low + step * number) for number in range(count)]
