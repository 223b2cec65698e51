"""Compiled statistics of windows.

Each statistic takes panels of rows by columns. Result row i has the window `rows[bounds[i]:bounds[i + 1]]`,
oldest first. Every window is added up afresh and in order, since a running sum would remember where it
started. The inner loops run along the columns, which the processor takes several at a time.
"""

import numpy as np
from numba import njit

from paperdesk.arrays import Array, Bools, Floats, Ints

_compiled = njit(cache=True, error_model="numpy")
_COLLINEAR = 1e-10  # the share of a regressor's variance that the earlier ones must leave


@_compiled
def sums(values: Floats, rows: Ints, bounds: Ints, least: int) -> Floats:
    """Count, sum and mean."""
    width = values.shape[1]
    out = np.zeros((3, len(bounds) - 1, width))
    for i in range(len(bounds) - 1):
        count, total, mean = out[0, i], out[1, i], out[2, i]
        for k in range(bounds[i], bounds[i + 1]):
            row = values[rows[k]]
            for j in range(width):
                value = row[j]
                count[j] += 1.0 if value == value else 0.0
                total[j] += value if value == value else 0.0
        for j in range(width):
            total[j] = total[j] if count[j] >= least else np.nan
            mean[j] = total[j] / count[j]
    return out


@_compiled
def _newest(values: Floats, others: Floats, window: Ints) -> Floats:
    """Of the rows on which both have a value. Measured from it, a constant has no variance at all."""
    newest = np.zeros(values.shape[1])
    for j in range(len(newest)):
        for k in range(len(window) - 1, -1, -1):
            if not np.isnan(values[window[k], j] + others[window[k], j]):
                newest[j] = values[window[k], j]
                break
    return newest


@_compiled
def variance(values: Floats, rows: Ints, bounds: Ints, least: int) -> Floats:
    width = values.shape[1]
    out = np.zeros((1, len(bounds) - 1, width))
    for i in range(len(bounds) - 1):
        window = rows[bounds[i] : bounds[i + 1]]
        origin = _newest(values, values, window)
        count, total, squares = np.zeros(width), np.zeros(width), out[0, i]
        for k in window:
            row = values[k]
            for j in range(width):
                value = row[j] - origin[j]
                count[j] += 1.0 if value == value else 0.0
                value = value if value == value else 0.0
                total[j] += value
                squares[j] += value * value
        for j in range(width):
            spread = (squares[j] - total[j] * total[j] / count[j]) / (count[j] - 1)
            squares[j] = spread if count[j] >= least else np.nan
    return out


@_compiled
def peak(values: Floats, rows: Ints, bounds: Ints, least: int) -> Floats:
    """The maximum, and the steps since."""
    width = values.shape[1]
    out = np.full((2, len(bounds) - 1, width), -np.inf)
    for i in range(len(bounds) - 1):
        count, best, age = np.zeros(width), out[0, i], out[1, i]
        for k in range(bounds[i], bounds[i + 1]):
            row, steps = values[rows[k]], float(bounds[i + 1] - 1 - k)
            for j in range(width):
                value, so_far, since = row[j], best[j], age[j]
                count[j] += 1.0 if value == value else 0.0
                age[j] = steps if value > so_far else since
                best[j] = value if value > so_far else so_far
        for j in range(width):
            if count[j] < least:
                best[j] = age[j] = np.nan
    return out


@_compiled
def rank(values: Floats, rows: Ints, bounds: Ints, least: int) -> Floats:
    width = values.shape[1]
    out = np.zeros((1, len(bounds) - 1, width))
    for i in range(len(bounds) - 1):
        count, below, today = np.zeros(width), out[0, i], values[rows[bounds[i + 1] - 1]]
        for k in range(bounds[i], bounds[i + 1]):
            row = values[rows[k]]
            for j in range(width):
                value = row[j]
                count[j] += 1.0 if value == value else 0.0
                below[j] += (0.5 if value < today[j] else 0.0) + (0.5 if value <= today[j] else 0.0)
        for j in range(width):
            below[j] = (below[j] + 0.5) / count[j] if count[j] >= least and below[j] else np.nan
    return out


@_compiled
def quantile(values: Floats, rows: Ints, bounds: Ints, least: int, share: float) -> Floats:
    """Sorting rounds nothing, so a window that follows another only swaps one value. NaN sorts last."""
    width, longest = values.shape[1], np.diff(bounds).max()
    out = np.empty((1, len(bounds) - 1, width))
    ordered, count, carried = np.empty((longest + 1, width)), np.zeros(width), np.empty(width)
    for i in range(len(bounds) - 1):
        first, size = bounds[i], bounds[i + 1] - bounds[i]
        slides = i > 0 and first - bounds[i - 1] == size
        for k in range(size - 1):
            slides = slides and rows[first + k] == rows[first - size + k + 1]
        if slides:
            leaving = values[rows[first - size]]
            for j in range(width):
                count[j] -= 1.0 if leaving[j] == leaving[j] else 0.0
            for k in range(size):
                here, above = ordered[k], ordered[k + 1]
                for j in range(width):
                    stays, next_up = here[j], above[j]
                    here[j] = next_up if stays >= leaving[j] else stays
        else:
            ordered[:], count[:] = np.inf, 0.0
        for new in range(size - 1 if slides else 0, size):
            row = values[rows[first + new]]
            for j in range(width):
                count[j] += 1.0 if row[j] == row[j] else 0.0
                carried[j] = row[j] + 0.0 if row[j] == row[j] else np.inf  # adding 0 makes -0 into 0
            for k in range(new + 1):
                here = ordered[k]
                for j in range(width):
                    a, b = here[j], carried[j]
                    here[j], carried[j] = min(a, b), max(a, b)
        for j in range(width):
            place = share * max(count[j] - 1, 0.0)
            low, high = ordered[int(place), j], ordered[int(np.ceil(place)), j]
            out[0, i, j] = low + (high - low) * (place - int(place)) if count[j] >= least else np.nan
    return out


@_compiled
def pair(ys: Floats, xs: Floats, rows: Ints, bounds: Ints, least: int) -> Floats:
    """Covariance and correlation, then what `regression` gives for one regressor."""
    width = ys.shape[1]
    out = np.empty((7, len(bounds) - 1, width))
    sums, dx, dy = np.empty((6, width)), np.empty(width), np.empty(width)
    count, sum_x, sum_y, sum_xx, sum_xy, sum_yy = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for i in range(len(bounds) - 1):
        window = rows[bounds[i] : bounds[i + 1]]
        origin_x, origin_y = _newest(xs, ys, window), _newest(ys, xs, window)
        sums[:] = 0.0
        for k in window:
            row_x, row_y = xs[k], ys[k]
            for j in range(width):
                x, y = row_x[j] - origin_x[j], row_y[j] - origin_y[j]
                both = (x == x) & (y == y)
                dx[j], dy[j] = x if both else 0.0, y if both else 0.0
                count[j] += 1.0 if both else 0.0
            for j in range(width):
                x, y = dx[j], dy[j]
                sum_x[j] += x
                sum_y[j] += y
                sum_xx[j] += x * x
                sum_xy[j] += x * y
                sum_yy[j] += y * y
        covariance, correlation, r2, residual = out[0, i], out[1, i], out[2, i], out[3, i]
        unexplained, intercept, slope = out[4, i], out[5, i], out[6, i]
        for j in range(width):  # several short loops, since the compiler does not vectorise a long one
            count[j] = count[j] if count[j] >= least else np.nan
            mean_x, mean_y = sum_x[j] / count[j], sum_y[j] / count[j]
            sum_xx[j] -= sum_x[j] * mean_x
            sum_xy[j] -= sum_x[j] * mean_y
            sum_yy[j] -= sum_y[j] * mean_y
            sum_x[j], sum_y[j] = mean_x, mean_y
        for j in range(width):
            covariance[j], slope[j] = sum_xy[j] / (count[j] - 1), sum_xy[j] / sum_xx[j]
        for j in range(width):
            correlation[j] = sum_xy[j] / np.sqrt(sum_xx[j] * sum_yy[j])
            r2[j] = correlation[j] * correlation[j]
        for j in range(width):
            left = abs(sum_yy[j] - slope[j] * sum_xy[j])
            unexplained[j] = left / (count[j] - 2) if count[j] > 2 else np.nan
        for j in range(width):
            intercept[j] = origin_y[j] + sum_y[j] - slope[j] * (origin_x[j] + sum_x[j])
        row_x, row_y = xs[window[-1]], ys[window[-1]]
        for j in range(width):
            residual[j] = row_y[j] - origin_y[j] - sum_y[j] - slope[j] * (row_x[j] - origin_x[j] - sum_x[j])
    return out


@_compiled
def regression(panels: Floats, rows: Ints, bounds: Ints, least: int) -> Floats:
    """Of the last panel on the others: R2, today's residual, the residuals' variance, intercept, slopes."""
    terms, _, width = panels.shape
    last = terms - 1
    out = np.full((4 + last, len(bounds) - 1, width), np.nan)
    gaps, shifted, origin = panels.sum(0), np.empty((terms, width)), np.empty((terms, width))
    gram, slopes = np.empty((terms, terms)), np.empty(last)
    for i in range(len(bounds) - 1):
        window = rows[bounds[i] : bounds[i + 1]]
        count, totals, products = np.zeros(width), np.zeros((terms, width)), np.zeros((terms, terms, width))
        for a in range(terms):
            origin[a] = _newest(panels[a], gaps, window)
        for k in window:
            for j in range(width):
                count[j] += 0.0 if np.isnan(gaps[k, j]) else 1.0
            for a in range(terms):
                for j in range(width):
                    shifted[a, j] = 0.0 if np.isnan(gaps[k, j]) else panels[a, k, j] - origin[a, j]
                    totals[a, j] += shifted[a, j]
                for b in range(a + 1):
                    for j in range(width):
                        products[b, a, j] += shifted[a, j] * shifted[b, j]
        for j in range(width):
            n = count[j]
            if n < max(least, terms):
                continue
            for a in range(terms):
                for b in range(a, terms):
                    gram[a, b] = products[a, b, j] - totals[a, j] * totals[b, j] / n
            spread = gram[last, last]
            for a in range(last):  # Gaussian elimination, which leaves the squared residuals in the corner
                if gram[a, a] <= _COLLINEAR * products[a, a, j]:
                    gram[a, a] = np.nan
                for b in range(a + 1, terms):
                    for c in range(b, terms):
                        gram[b, c] -= gram[a, b] * gram[a, c] / gram[a, a]
            intercept = origin[last, j] + totals[last, j] / n
            residual = panels[last, window[-1], j] - intercept
            for a in range(last - 1, -1, -1):
                for b in range(a + 1, last):
                    gram[a, last] -= gram[a, b] * slopes[b]
                out[4 + a, i, j] = slopes[a] = gram[a, last] / gram[a, a]
                mean = origin[a, j] + totals[a, j] / n
                residual -= slopes[a] * (panels[a, window[-1], j] - mean)
                intercept -= slopes[a] * mean
            out[0, i, j], out[1, i, j], out[3, i, j] = 1 - gram[last, last] / spread, residual, intercept
            out[2, i, j] = abs(gram[last, last]) / (n - terms) if n > terms else np.nan
    return out


@_compiled
def lines(day: Array, columns: Ints, universe: Bools) -> Array:
    """From features by some columns to a line of features for every column: NaN outside the universe.

    Training rows are hashed as bytes, so there is one zero and one NaN, which also stands for an overflow.
    """
    out = np.full((len(universe), len(day)), np.nan, np.float32)
    for place, column in enumerate(columns):
        if column < len(universe) and universe[column]:
            line = out[column]
            for k in range(len(line)):
                line[k] = day[k, place]
    flat = out.reshape(-1)
    for k in range(len(flat)):
        flat[k] = flat[k] + np.float32(0) if abs(flat[k]) < np.float32(np.inf) else np.float32(np.nan)
    return out
