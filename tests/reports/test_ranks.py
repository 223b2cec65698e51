import numpy as np
import pandas as pd
import pytest

from paperdesk.reports.significance import centred_ranks


@pytest.mark.parametrize("shape", [(200, 400), (50, 3), (4, 1), (0, 5), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_ranks_are_pandas_with_ties_and_gaps(shape, order):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(shape) < 0.3, np.nan, rng.normal(size=shape).round(1)).copy(order)
    ranks = pd.DataFrame(values).rank(axis=1)
    np.testing.assert_allclose(centred_ranks(values), ranks.sub(ranks.mean(axis=1), axis=0).fillna(0))
