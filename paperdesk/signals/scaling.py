"""Z-scores of columns that may have gaps."""

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Floats


def scaler_of(values: Array, ddof: int) -> Floats:
    """Each column's mean and deviation. One that is empty or constant is scaled to nothing."""
    known = pd.DataFrame(values, dtype=float)
    deviation = known.std(ddof=ddof).where(known.max() > known.min(), np.inf)
    return np.array([known.mean().fillna(0), deviation])


def z_scores(values: Array, scaler: Floats, limit: float = np.inf) -> Array:
    """In float32. A missing value counts as the mean."""
    mean, deviation = scaler
    return np.asarray(np.nan_to_num((values - mean) / deviation).clip(-limit, limit), np.float32)
