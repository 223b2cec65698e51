"""Plotly figures from frames. The page gives them their theme, size and title."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

Data = pd.DataFrame | pd.Series


def lines(data: Data, *, percent: bool = False, log: bool = False, x: str = "", y: str = "") -> go.Figure:
    """A line a column, against the index. `x` and `y` name the axes."""
    return _figure(data, {"type": "scatter", "mode": "lines"}, percent, x, y, {"type": "log"} if log else {})


def bars(data: Data, *, percent: bool = False, x: str = "", y: str = "") -> go.Figure:
    """A group of bars a row."""
    return _figure(data, {"type": "bar"}, percent, x, y, {}).update_xaxes(type="category")


def heat_map(frame: pd.DataFrame, *, percent: bool = False) -> go.Figure:
    """The frame as it would print, red below zero and blue above."""
    form = ".1%" if percent else ".3~g"
    trace = go.Heatmap(
        z=frame.to_numpy(float),
        x=list(map(str, frame.columns)),
        y=list(map(str, frame.index)),
        colorscale="RdBu",
        zmid=0,
        texttemplate=f"%{{z:{form}}}",
    )
    return go.Figure(
        trace, {"xaxis": {"type": "category"}, "yaxis": {"type": "category", "autorange": "reversed"}}
    )


def _figure(
    data: Data, style: dict[str, Any], percent: bool, x: str, y: str, axis: dict[str, Any]
) -> go.Figure:
    traces = [
        style | {"name": str(name), "x": own.index, "y": own} for name, own in pd.DataFrame(data).items()
    ]
    axis = axis | {"title": y, "tickformat": ".2~%" if percent else None}
    return go.Figure(traces, {"xaxis": {"title": x}, "yaxis": axis})
