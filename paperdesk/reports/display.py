"""Figures as text for people: in a terminal or a notebook."""

from collections.abc import Collection, Sequence
from datetime import date
from html import escape
from typing import Any

import numpy as np
import pandas as pd

_EIGHTHS = " ▁▂▃▄▅▆▇█"

# The fields that are shown as percentages.
PERCENT = frozenset(
    {"total_return", "annual_return", "gross_annual_return", "benchmark_annual_return", "return"}
    | {"gross_exposure", "net_exposure", "target_gross_exposure", "target_net_exposure", "max_drawdown"}
    | {"volatility", "hit_rate", "alpha", "factor_alpha", "weight", "target_weight", "tracking_error"}
    | {"held_weight", "leg_weight", "neutral_weight", "scaled_weight"}
)
# A few weeks' return, compounded to a year, would only mislead. Programs still get these.
ANNUAL_RETURNS = ["annual_return", "gross_annual_return", "benchmark_annual_return"]
UNDER_A_YEAR = "Under a year of results: annual returns are left out, and other yearly figures say little."
_TWELVE_MONTHLY_BARS = 330  # days from the first to the last
_SHARES = {"quantity", "filled", "position", "order_quantity", "target_shares"}
_FORMATS = {"score": "z.6g", "expected_return": "z.4%", "p_value": ".4f"}
_TWO_PLACES = ("sharpe", "gross_sharpe", "sortino", "beta", "loading_", "break_even_bps", "information_ratio")
# Where a field's name alone would leave a person guessing. CSV, JSON and Python keep the name.
HEADINGS = {
    "holding_days": "holding_days (calendar)",
    "model_age": "model_age (days)",
    "needs_person": "needs_attention",
    "turnover": "turnover (x equity a year)",
}
_SECTIONS = {
    "Profit and loss": [
        *("starting_equity", "realised", "unrealised", "dividends", "interest", "gross_pnl"),
        *("fees", "slippage", "borrow", "pnl", "cash_flow", "final_equity"),
    ],
    "Return and risk": [
        *("total_return", "annual_return", "gross_annual_return", "volatility", "sharpe", "sharpe_low"),
        *("sharpe_high", "gross_sharpe", "sortino", "max_drawdown", "longest_drawdown", "hit_rate"),
    ],
    "Trading": [
        *("fills", "traded", "turnover", "break_even_bps", "gross_exposure", "target_gross_exposure"),
        *("net_exposure", "target_net_exposure", "targets_rounded_to_zero", "targets_without_price"),
    ],
    "Against the market": [
        *("benchmark", "benchmark_annual_return", "alpha", "beta", "tracking_error", "information_ratio"),
        *(
            "factor_alpha",
            "loading_mkt_rf",
            "loading_smb",
            "loading_hml",
            "loading_rmw",
            "loading_cma",
            "loading_mom",
        ),
    ],
}


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, list | dict | str):
        return value
    if pd.isna(value) or value in (float("inf"), float("-inf")):
        return None
    if isinstance(value, np.generic):
        return value.item()
    return value.isoformat().removesuffix("T00:00:00") if hasattr(value, "isoformat") else value


def cell(value: Any, percent: bool = False) -> str:
    value = plain(value)
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        # Control characters in a name must not drive the terminal.
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))
    if percent:
        return f"{value:z.2%}"
    if isinstance(value, int):
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    return f"{value:z.4f}" if 1e-8 < abs(value) < 0.1 else f"{value:z,.2f}"


def field_text(name: str, value: Any, percent: Collection[str] = PERCENT) -> str:
    """As `cell`, by what the field is known to hold."""
    if isinstance(value, float) and np.isfinite(value) and name not in percent:
        if name in _SHARES:
            return f"{value:z,.6f}".rstrip("0").rstrip(".")
        if name in _FORMATS:
            return format(value, _FORMATS[name])
        if name.startswith(_TWO_PLACES):
            return f"{value:z,.2f}"
    return cell(value, name in percent)


def sections(record: pd.Series, layout: dict[str, list[str]]) -> dict[str, list[list[str]]]:
    """Each section's fields with their text. What is empty is left out."""
    filled = {
        title: [
            [HEADINGS.get(name, name), text] for name in names if (text := field_text(name, record.get(name)))
        ]
        for title, names in layout.items()
    }
    return {title: rows for title, rows in filled.items() if rows}


def spans_a_year(dates: Sequence[date] | pd.Index) -> bool:
    """Whether a return over those days is shown to people as an annual one, by every page and command."""
    return len(dates) > 0 and (dates[-1] - dates[0]).days >= _TWELVE_MONTHLY_BARS


def under_a_year(record: pd.Series) -> bool:
    return bool(pd.notna(record["end"])) and not spans_a_year([record["start"], record["end"]])


def summary_sections(summary: pd.Series) -> dict[str, list[list[str]]]:
    left_out = ANNUAL_RETURNS * under_a_year(summary) + ["cash_flow"] * (not summary.get("cash_flow"))
    return sections(summary.drop(left_out, errors="ignore"), _SECTIONS)


def heading(summary: pd.Series) -> list[str]:
    text = {name: cell(value) for name, value in summary.items()}
    span = f"{text['start']} to {text['end']}" if text["end"] else "no trading day yet"
    lines = [
        f"{text['account']} ({text['kind']}, {text['status']}): {span}",
        f"{text['strategy']} on {text['data']}; {text['fill']} fills; {text['broker']} broker",
    ]
    warnings = map(cell, summary.attrs.get("warnings", [summary["warning"]]))
    return [*lines, *filter(None, [*warnings, UNDER_A_YEAR * under_a_year(summary)])]


def as_html(summary: pd.Series) -> str:
    tables = (
        pd.DataFrame(rows, columns=[title, ""]).to_html(index=False, border=0)
        for title, rows in summary_sections(summary).items()
    )
    layout = "display: flex; flex-wrap: wrap; gap: 2em; align-items: flex-start"
    return f'<p>{"<br>".join(map(escape, heading(summary)))}</p><div style="{layout}">{"".join(tables)}</div>'


def chart(values: pd.Series, width: int = 64, height: int = 8) -> list[str]:
    """Lines of block characters, with the highest and lowest value drawn, and the first and last date."""
    if len(values) < 2:
        return []
    drawn = values.to_numpy()[np.linspace(0, len(values) - 1, width).round().astype(int)]
    low, high = drawn.min(), drawn.max()
    eighths = 1 + np.round((drawn - low) / ((high - low) or 1) * (8 * height - 1)).astype(int)
    labels = [f"{high:,.0f}", *[""] * (height - 2), f"{low:,.0f}"]
    margin = max(map(len, labels))
    lines = [
        f"{label:>{margin}} │{''.join(_EIGHTHS[n] for n in np.clip(eighths - 8 * level, 0, 8))}".rstrip()
        for label, level in zip(labels, reversed(range(height)), strict=True)
    ]
    first, last = cell(values.index[0]), cell(values.index[-1])
    return [*lines, f"{'':{margin}}  {first}{last:>{width - len(first)}}"]
