"""Plotly figures from frames. The page gives them their theme, size and title."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from paperdesk.arrays import Floats
from paperdesk.reports.performance import Performance

Data: TypeAlias = pd.DataFrame | pd.Series
GAIN, LOSS, MUTED, INK = "#2563a8", "#c8553d", "#98a2b0", "#1b2433"
_NO_ZOOM = {"fixedrange": True}  # for charts of categories, which are read whole
_PERCENT_FORMS = {"tickformat": ",.6~%", "hoverformat": ",.2%"}
_FEW_POINTS = 15  # a line of fewer gets markers, or a single day would not show
_FEW_DAYS, _DAY = 8, 86_400_000  # a day in milliseconds
_LOG_SCALE_FROM = 5  # the highest equity over the lowest


def lines(data: Data, *, percent: bool = False, log: bool = False, x: str = "") -> go.Figure:
    """A line a column, against the index. `x` names that axis."""
    style = {"type": "scatter", "mode": "lines" if len(data) > _FEW_POINTS else "lines+markers"}
    up = {"type": "log", "tickvals": _log_ticks(data.to_numpy(float))} if log else {}
    return _figure(data, style, {"title": x}, up, percent)


def bars(data: Data, *, percent: bool = False, x: str = "") -> go.Figure:
    """A group of bars a row. A single series is red below zero."""
    style: dict[str, Any] = {"type": "bar"}
    if isinstance(data, pd.Series):
        style["marker"] = _by_sign(data)
    if isinstance(data.index, pd.DatetimeIndex):
        return _figure(data, style, {"title": x}, {}, percent)
    return _figure(data, style, {"title": x, "type": "category"} | _NO_ZOOM, _NO_ZOOM, percent)


def equity(performance: Performance, benchmark: pd.Series | None) -> go.Figure:
    """Net and before costs, beside the benchmark; on a log scale where the range is wide."""
    returns = {"Account": performance.returns, "Before costs": performance.gross_returns}
    if benchmark is not None:
        returns[str(benchmark.name)] = benchmark
    curves = performance.starting_equity * (1 + pd.DataFrame(returns)).cumprod()
    figure = lines(curves, log=0 < curves.min(axis=None) < curves.max(axis=None) / _LOG_SCALE_FROM)
    figure.data[0].update(line={"width": 2}, zorder=1)
    for trace, colour in zip(figure.data[1:], ("#9dbde0", MUTED), strict=False):
        trace.line = {"color": colour, "width": 1.2}
    return figure.update_yaxes(hoverformat=",.0f")


def fading_lines(frame: pd.DataFrame, *, x: str = "") -> go.Figure:
    """Too many lines for a legend, from pale to dark."""
    figure = lines(frame, x=x).update_layout(showlegend=False, hovermode="closest")
    for count, trace in enumerate(figure.data, 1):
        trace.line.color = f"rgba(24, 74, 134, {0.15 + 0.85 * (count / len(figure.data)) ** 2:.2f})"
    return figure


def ranked_bars(values: pd.Series, *, percent: bool = False) -> go.Figure:
    """Bars that lie on their sides, so that long labels can be read."""
    trace = {"type": "bar", "orientation": "h", "marker": _by_sign(values)}
    trace |= {"x": values.to_numpy(float), "y": list(map(str, values.index))}
    forms = _PERCENT_FORMS if percent else {"hoverformat": ",.2f"}
    layout = {
        "xaxis": {"showgrid": True} | forms | _NO_ZOOM,
        "yaxis": {"type": "category", "autorange": "reversed", "showgrid": False} | _NO_ZOOM,
        "hovermode": "closest",
        "height": 70 + 24 * len(values),
    }
    return _themeless([trace], layout)


def heat_map(frame: pd.DataFrame, *, percent: bool = False) -> go.Figure:
    """The frame as it would print, red below zero and blue above."""
    values = frame.to_numpy(float)
    sizes = np.abs(values[np.isfinite(values)])
    limit = float(np.quantile(sizes, 0.97)) if sizes.any() else 1  # one crash must not bleach the rest
    form = "{:z.1%}" if percent else "{:.3g}"
    trace = {
        "type": "heatmap",
        "z": values,
        "x": list(map(str, frame.columns)),
        "y": list(map(str, frame.index)),
        "text": [["" if np.isnan(value) else form.format(value) for value in row] for row in values],
        "texttemplate": "%{text}",
        "textfont": {"color": INK},
        "hovertemplate": "%{y}, %{x}: %{text}<extra></extra>",
        "hoverongaps": False,
        "colorscale": [[0, "#e49784"], [0.5, "#f7f8fa"], [1, "#7eaadb"]],
        "zmin": -limit,
        "zmax": limit,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    axis = {"type": "category", "showgrid": False, "showline": False, "ticks": ""} | _NO_ZOOM
    layout = {
        "xaxis": axis | {"side": "top"},
        "yaxis": axis | {"autorange": "reversed"},
        "hovermode": "closest",
        "height": 60 + 26 * len(frame),
    }
    return _themeless([trace], layout)


def _figure(
    data: Data, style: dict[str, Any], x: dict[str, Any], y: dict[str, Any], percent: bool
) -> go.Figure:
    across = data.index.to_numpy()
    if isinstance(data.index, pd.DatetimeIndex):  # as numbers, dates are written far faster and smaller
        across = across.astype("M8[ms]").astype(float)
        x = x | {"type": "date", "hoverformat": "%Y-%m-%d"}
        if len(across) and np.ptp(across) < _FEW_DAYS * _DAY:  # Plotly would mark the hours
            x |= {"dtick": _DAY}
    elif across.dtype == object:
        across = list(map(str, data.index))
    frame = data.to_frame(data.name or "") if isinstance(data, pd.Series) else data
    traces = [
        style | {"name": str(name), "x": across, "y": column.to_numpy(float, na_value=np.nan)}
        for name, column in frame.items()
    ]
    forms = _PERCENT_FORMS if percent else {"hoverformat": ",.4~r"}
    # An empty title would still take its room.
    x, y = ({key: value for key, value in axis.items() if value} for axis in (x, y | forms))
    return _themeless(traces, {"xaxis": x, "yaxis": y})


def _log_ticks(values: Floats) -> list[float] | None:
    """At 1, 2 and 5 times the powers of ten, over the spans where Plotly's own would be cluttered."""
    decades = np.log10(values[np.isfinite(values) & (values > 0)])
    if not len(decades) or not 0.8 < np.ptp(decades) < 4:
        return None
    powers = range(int(decades.min()) - 1, int(decades.max()) + 2)
    return [step * 10.0**power for power in powers for step in (1, 2, 5)]


def _by_sign(values: pd.Series) -> dict[str, Any]:
    return {"color": np.where(values.to_numpy(float) < 0, LOSS, GAIN).tolist()}


def _themeless(traces: list[dict[str, Any]], layout: dict[str, Any]) -> go.Figure:
    return go.Figure(traces, layout | {"template": {}})  # Plotly's own takes longer to copy than the data
