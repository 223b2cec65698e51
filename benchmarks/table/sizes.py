"""How large the inputs are."""

from dataclasses import dataclass
from pathlib import Path

LAST_DAY, DAY_BEFORE = "2023-12-29", "2023-12-28"
SLEEVES = [{"name": name, "strategy": name} for name in ("reversal", "momentum", "equal-weight")]


@dataclass(frozen=True)
class Size:
    stocks: int
    years: int
    holdings: int


SIZES = {"tiny": Size(40, 2, 10), "usual": Size(500, 30, 50), "large": Size(5000, 30, 500)}


def symbols(count: int) -> list[str]:
    return [f"S{number:04}" for number in range(count)]


def blanks(size: Size, seed: int, files: Path) -> dict[str, object]:
    """What fills each `$name` of a row."""
    return vars(size) | {
        "seed": seed,
        "files": files,
        "top": size.holdings // 2,
        "accounts": max(1, size.stocks // 100),
        "all": ",".join(symbols(size.stocks)),
        "held": ",".join(symbols(size.holdings)),
        "few": ",".join(symbols(max(2, size.holdings // 10))),
        "last_day": LAST_DAY,
    }
