"""Plotly figures from frames. The page gives them their theme, size and title."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

Data = pd.DataFrame | pd.Series
GAIN, LOSS, MUTED = "#2563a8", "#c8553d", "#98a2b0"
_FEW_POINTS = 15  # a line of fewer gets markers, or a single day would not show


def lines(data: Data, *, percent: bool = False, log: bool = False, x: str = "", y: str = "") -> go.Figure:
    """A line a column, against the index. `x` and `y` name the axes."""
    style = {"type": "scatter", "mode": "lines" if len(data) > _FEW_POINTS else "lines+markers"}
    return _figure(data, style, {"title": x}, {"title": y, "type": "log" if log else "linear"}, percent)


def bars(data: Data, *, percent: bool = False, x: str = "", y: str = "") -> go.Figure:
    """A group of bars a row. A single series is red below zero."""
    style: dict[str, Any] = {"type": "bar"}
    if isinstance(data, pd.Series):
        style["marker"] = {"color": np.where(data < 0, LOSS, GAIN).tolist()}
    across = {"title": x} if isinstance(data.index, pd.DatetimeIndex) else {"title": x, "type": "category"}
    return _figure(data, style, across, {"title": y}, percent)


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
        "hovertemplate": "%{y}, %{x}: %{text}<extra></extra>",
        "hoverongaps": False,
        "colorscale": [[0, "#e08a76"], [0.5, "#f7f8fa"], [1, "#6fa0d6"]],
        "zmin": -limit,
        "zmax": limit,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    axis = {"type": "category", "showgrid": False, "showline": False, "ticks": ""}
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
    elif across.dtype == object:
        across = list(map(str, data.index))
    traces = [
        style
        | {
            "name": str(name or "") if isinstance(data, pd.Series) else str(name),
            "x": across,
            "y": own.to_numpy(float, na_value=np.nan),
        }
        for name, own in pd.DataFrame(data).items()
    ]
    forms = {"tickformat": ",.3~%", "hoverformat": ",.2%"} if percent else {"hoverformat": ",.4~r"}
    return _themeless(traces, {"xaxis": x, "yaxis": y | forms})


def _themeless(traces: list[dict[str, Any]], layout: dict[str, Any]) -> go.Figure:
    return go.Figure(traces, layout | {"template": {}})  # Plotly's own takes longer to copy than the data
