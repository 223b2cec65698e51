"""Whether a file's prices are raw, adjusted for splits, or adjusted for dividends too."""

import numpy as np

from paperdesk.arrays import Array
from paperdesk.data.files.column_names import our_name, simplified
from paperdesk.data.files.sheet import Sheet
from paperdesk.data.files.tidy import Bars
from paperdesk.data.spool import Spool

_TELLING_SPLIT = np.log(1.2)  # a smaller one cannot be told from a day's move
_ROUNDING = 1e-3


def basis_of(bars: Spool, sheet: Sheet) -> str:
    """Prices count as raw or split-adjusted only where the file has the events that explain them."""
    has_dividends, has_splits, has_adjusted = (
        name in bars.given for name in ("dividend", "split", "adj_close")
    )
    if not (has_dividends or has_splits):
        return "adjusted"
    from_yahoo = _is_yahoo(sheet)
    if from_yahoo and not has_adjusted and "adj_close" not in map(our_name, sheet.options.columns):
        return "adjusted"  # yfinance's default takes dividends out of Close, and lists them all the same
    if has_adjusted and not (has_dividends and has_splits):
        return "adjusted"
    count = sum(np.count_nonzero(abs(part["split"] - 1) > 0) for part in bars.parts(["split"]))
    eventless = has_adjusted and not count and not _pays_dividends(bars)
    if eventless and any(map(_adjustment_varies, bars.parts(["close", "adj_close"]))):
        return "adjusted"
    if count > max(5, len(bars) // 5):
        raise sheet.error(
            "has a split on most days. Give new shares for each old one, on the split's day only."
        )
    if not count:
        return "split-adjusted" if from_yahoo else "raw"
    found = [_split_days(part) for part in bars.parts(["date", "close", "adj_close", "dividend", "split"])]
    days = {name: np.concatenate([part[name] for part in found]) for name in found[0]}
    splits = np.log(days["split"])
    moves = np.log((days["close"] + np.nan_to_num(days["dividend"])) / days["close_before"])
    if has_adjusted:  # without the day's own move, even a small split shows
        moves -= np.log(days["adj_close"] / days["adj_close_before"])
    telling = (abs(splits) > (0.04 if has_adjusted else _TELLING_SPLIT)) & ~np.isnan(moves)
    if not telling.any():
        return "split-adjusted" if from_yahoo else "raw"
    # Most splits decide. The import then refuses any that disagrees with its price.
    shown = np.mean((abs(moves + splits) < abs(moves))[telling])
    if shown > 0.5:
        return "raw"
    # Undoing splits rewrites every earlier price, so a move a third of the way to the split is no proof.
    if not has_adjusted and (moves[telling] / splits[telling] < -1 / 3).all():
        day = {name: values[telling][0] for name, values in days.items()}
        raise sheet.error(
            f"does not show whether its prices are adjusted for splits: {day['symbol']} goes from "
            f"{day['close_before']:.6g} to {day['close']:.6g} at its split of {day['split']:.6g} on "
            f"{day['date']}. Give --basis raw or --basis split-adjusted."
        )
    return "split-adjusted"


def has_dividends_in_closes(rows: Spool, sheet: Sheet) -> bool:
    """Whether the rows of an adjusted file, as it gives them, show that its closes are a total return."""
    auto_adjusted = _is_yahoo(sheet) and "adj_close" not in rows.given and _pays_dividends(rows)
    return auto_adjusted or "close" not in rows.given


def _is_yahoo(sheet: Sheet) -> bool:
    return any("stocksplits" in simplified(name) for name in sheet.names)


def _pays_dividends(bars: Spool) -> bool:
    return any((part["dividend"] > 0).any() for part in bars.parts(["dividend"]))


def _adjustment_varies(bars: Bars) -> bool:
    starts = np.flatnonzero(np.diff(bars["symbol"].codes, prepend=-1))
    adjustment, lowest = np.log(bars["adj_close"] / bars["close"]), np.fmin.reduceat(bars["close"], starts)
    spread = np.fmax.reduceat(adjustment, starts) - np.fmin.reduceat(adjustment, starts)
    return bool((spread > _ROUNDING + 0.02 / lowest).any())


def _split_days(bars: Bars) -> dict[str, Array]:
    """The rows with a split, and the closes of the bar before each."""
    rows, codes = np.flatnonzero(abs(bars["split"] - 1) > 0), bars["symbol"].codes
    rows = rows[(rows > 0) & (codes[rows] == codes[rows - 1])]
    before = {f"{name}_before": bars[name][rows - 1] for name in ("close", "adj_close")}
    return {name: np.asarray(values[rows]) for name, values in bars.items()} | before
