from datetime import date

import numpy as np
import pandas as pd
import pytest

from paperdesk.market.tables import About
from paperdesk.signals.timing.predictors import PREDICTORS, Months, available
from tests.markets import bars, random_closes
from tests.signals.timing.economy import economy, released, view_of


def newest(view, group="all"):
    found = available(Months(view, 0), PREDICTORS[group], group == "live", 12)
    return {(recipe.predictor, recipe.source): values[-1] for recipe, values in found}


def test_the_twelve_use_each_series_as_last_published():
    tables = economy()
    series = tables["macro"].pivot(index="date", columns="series", values="value")
    now, may, march, december = (
        series.loc[day] for day in ["2000-06-30", "2000-05-31", "2000-03-31", "1999-12-31"]
    )
    view = view_of(tables, date(2000, 6, 30))
    assert {name: value for (name, _), value in newest(view).items()} == pytest.approx(
        {
            "dy": np.log(march.d12 / may["index"]),
            "ep": np.log(december.e12 / now["index"]),
            "de": np.log(march.d12 / december.e12),
            "tms": now.lty - now.tbl,
            "dfy": may.baa - may.aaa,
            "dfr": now.corpr - now.ltr,
            **now[["bm", "tbl", "svar"]],
            **may[["ntis", "csp", "infl"]],
        }
    )
    assert Months(view, 0).excess_returns()[-1] == pytest.approx(
        np.log(now["index"] / may["index"] / (1 + may.tbl / 12))
    )


@pytest.mark.parametrize("basis", ["adjusted", "raw"])
def test_the_live_six_come_from_fred_and_the_fund_once_the_file_is_stale(basis):
    growth = random_closes(756, 1)
    paid = pd.Series(np.where(np.arange(756) % 63 == 50, 0.005, 0), growth.index)
    split = pd.Series(np.where(np.arange(756) == 600, 2.0, 1), growth.index)
    close = growth.div(((1 + paid) * split).cumprod(), axis=0)
    fields = {"dividend": close.mul(paid, axis=0), "split": close.mul(0).add(split, axis=0)}
    prices = bars(close, **fields) if basis == "raw" else bars(close, adj_close=growth, volume=close * 0 + 9)
    months = pd.date_range("2014-01-31", "2017-12-31", freq="ME")
    fred = pd.DataFrame({"tb3ms": 0.01, "gs10": 0.03, "baa": 0.055, "aaa": 0.04}, months)
    fred["cpiaucns"] = 200 + np.arange(48.0)
    stale = pd.DataFrame({"tbl": 0.5, "lty": 0.6, "infl": 0.7, "bm": 0.8}, months[:-4])
    view = view_of({"bars": prices, "macro": released(fred.join(stale))}, date(2017, 12, 29), About(basis))
    expected = {
        ("dy", "the fund"): np.log(4 * np.log(1.005)),
        ("tbl", "tb3ms"): 0.01,
        ("tms", "gs10, tb3ms"): 0.02,
        ("dfy", "baa, aaa"): 0.015,
        ("infl", "cpiaucns"): 245 / 244 - 1,  # October's
        ("svar", "the fund"): (growth["S000"].pct_change().loc["2017-12"] ** 2).sum(),
    }
    assert newest(view, "live") == pytest.approx(expected)
    assert newest(view) == pytest.approx(expected)
    earlier = view.until(date(2017, 6, 30))
    assert ("tbl", "tbl") in newest(earlier)
    assert ("tbl", "tb3ms") in newest(earlier, "live")
