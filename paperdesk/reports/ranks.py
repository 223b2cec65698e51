"""Ranks within each row of a panel. pandas takes several times as long over years of daily forecasts."""

import numpy as np

from paperdesk.arrays import Floats

_BLOCK = 2**15  # cells that are worked on together, so that they stay in the processor's cache


def centred_ranks(values: Floats) -> Floats:
    """Each rank less its row's mean rank. Ties share their mean; what is not finite gets 0."""
    ranks = np.empty(values.shape)
    rows = _BLOCK // (values.shape[1] + 1) + 1
    for start in range(0, len(values) if values.size else 0, rows):
        _rank(values[start : start + rows], ranks[start : start + rows])
    return ranks


def row_correlation(a: Floats, b: Floats) -> Floats:
    """Of centred values; NaN where either never varies."""
    ab, aa, bb = (np.einsum("ij,ij->i", *pair) for pair in ((a, b), (a, a), (b, b)))
    with np.errstate(invalid="ignore"):
        correlation: Floats = ab / np.sqrt(aa * bb)
    return correlation


def _rank(values: Floats, out: Floats) -> None:
    given, width = np.isfinite(values), values.shape[1]
    filled = np.where(given, values, np.inf)  # NumPy's quick sort does not take NaN
    row_starts = np.arange(0, values.size, width)
    order = (filled.argsort(axis=1) + row_starts[:, None]).ravel()
    ascending = filled.ravel()[order]
    differs = np.append(True, ascending[1:] != ascending[:-1])
    differs[row_starts] = True
    edges = np.append(np.flatnonzero(differs), values.size)
    out.ravel()[order] = np.repeat((edges[:-1] + edges[1:]) / 2, np.diff(edges))
    out -= (row_starts + given.sum(axis=1) / 2)[:, None]
    out *= given
