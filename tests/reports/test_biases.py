from datetime import date

import numpy as np
import pandas as pd

from paperdesk.reports.caveats import Biases
from tests.markets import market_of, random_closes


def test_only_the_years_that_an_account_traded_count():
    closes = random_closes(1000, 4)  # 2015 to 2018
    closes.loc[:"2015-12-31", ["S000", "S001"]] = closes.loc[:"2016-12-31", "S001"] = np.nan
    closes.loc["2018-07-01":, "S001":] = np.nan
    members = pd.DataFrame({"symbol": closes.columns, "start": pd.Timestamp("2015-01-01")})
    biases = Biases(market_of(closes, membership=members))
    assert "50% of 2015's members" in biases.between(date(2015, 6, 1), date(2016, 6, 1))[0]
    assert "75% of 2016's members" in biases.between(date(2016, 6, 1), date(2018, 6, 1))[0]
    assert biases.between(date(2017, 1, 1), date(2018, 6, 29)) == []
    assert "2018's members" in biases.between(date(2017, 1, 1), None)[0]
