import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from paperdesk.signals.pricing.characteristics import (
    CHARACTERISTICS,
    UserCharacteristics,
    characteristics,
    ranked_characteristics,
    unit_ranks,
)
from tests.markets import market_of, random_closes
from tests.signals.monthly import month_end_closes, monthly_market, view_on

DAY = "2018-04-30"


@pytest.fixture(scope="module")
def fields():
    rng = np.random.default_rng(0)
    close = random_closes(900, 8)
    close.loc[:"2016-09", "S006"] = np.nan  # has a year and a half
    close.loc[:"2017-11", "S007"] = np.nan  # has five months
    spread = rng.uniform(0.001, 0.02, close.shape)
    volume = close * 0 + rng.integers(1000, 9000, close.shape)
    volume.loc["2018-04-10", "S001"] = 0
    return {"close": close, "high": close * (1 + spread), "low": close * (1 - spread), "volume": volume}


def market_from(fields, **tables):
    others = {name: panel for name, panel in fields.items() if name != "close"}
    sectors = pd.DataFrame({"symbol": ["S000", "S001", "S002", "S006"], "sector": ["A", "A", "B", "B"]})
    return market_of(fields["close"], fields=others, sectors=sectors, **tables)


def by_definition(fields, symbol):
    """One stock at a time, with pandas and statsmodels."""
    close, high, low, volume = (fields[name].loc[:DAY, symbol] for name in fields)
    monthly = month_end_closes(fields["close"][:DAY]).pct_change()
    returns, dollars = close.pct_change()["2018-04":], close * volume
    traded = dollars["2018-04":].replace(0, np.nan)

    def compounded(first, last, of=symbol):
        return (1 + monthly[of].iloc[len(monthly) - first : len(monthly) - last + 1]).prod(skipna=False) - 1

    weeks = pd.date_range(end=DAY, periods=161, freq="7D")
    weekly = fields["close"].reindex(weeks, method="ffill").pct_change()
    lags = pd.DataFrame({lag: weekly.mean(axis=1).shift(lag) for lag in range(5)})
    plain, lagged = (
        sm.OLS(weekly[symbol][-156:], sm.add_constant(terms[-156:]), missing="drop").fit()
        for terms in (lags[[0]], lags)
    )
    peers = {"S001": ["S000", "S001"], "S006": ["S002", "S006"]}[symbol]
    return {
        "mom1m": compounded(1, 1),
        "mom6m": compounded(6, 2),
        "mom12m": compounded(12, 2),
        "mom36m": compounded(36, 13),
        "chmom": compounded(6, 1) - compounded(12, 7),
        "indmom": np.mean([compounded(12, 2, peer) for peer in peers]),
        "dolvol": np.log(dollars["2018-03":"2018-03"].sum()),
        "maxret": returns.max(),
        "retvol": returns.std(),
        "std_dolvol": np.log(traded).std(),
        "ill": (returns.abs() / traded).mean(),
        "baspread": ((high - low) / (high + low) * 2)["2018-04":].mean(),
        "beta": plain.params[0],
        "betasq": plain.params[0] ** 2,
        "idiovol": lagged.scale**0.5,
        "pricedelay": 1 - plain.rsquared_adj / lagged.rsquared_adj,
    }


@pytest.mark.parametrize("column", [1, 6])
def test_all_sixteen_match_their_definitions(fields, column):
    found = characteristics(view_on(market_from(fields), 2018, 4, 30), np.arange(8))[column]
    expected = by_definition(fields, f"S00{column}")
    assert dict(zip(CHARACTERISTICS, found, strict=True)) == pytest.approx(expected, rel=1e-6, nan_ok=True)


def test_what_a_young_stock_lacks_is_the_median(fields):
    ranks = ranked_characteristics(view_on(market_from(fields), 2018, 4, 30))
    young = dict(zip(CHARACTERISTICS, ranks[7], strict=True))
    assert young["beta"] == young["mom12m"] == young["indmom"] == 0
    assert sorted(ranks[:, 0]) == pytest.approx(np.linspace(-1, 1, 8))


def test_ties_are_averaged():
    values = np.array([[3, np.nan], [1, 7], [np.nan, np.nan], [1, np.nan]])
    assert unit_ranks(values).tolist() == [[1, 0], [-0.5, 0], [0, 0], [-0.5, 0]]


def test_a_stock_outside_the_universe_changes_nothing(fields):
    members = pd.DataFrame({"symbol": fields["close"].columns[1:], "start": pd.NaT, "end": pd.NaT})
    without = {name: panel.iloc[:, 1:] for name, panel in fields.items()}
    wider, narrower = (
        ranked_characteristics(view_on(market_from(panel, membership=members), 2018, 4, 30))
        for panel in (fields, without)
    )
    assert np.isnan(wider[0]).all()
    assert np.array_equal(wider[1:], narrower)


def test_monthly_bars_give_the_same_momentum_and_nothing_daily(fields):
    daily, monthly = (
        ranked_characteristics(view_on(market, 2018, 4, 30))
        for market in (market_from(fields), monthly_market(fields["close"]))
    )
    assert np.array_equal(daily[:, :5], monthly[:, :5])
    assert not monthly[:, 5:].any()


@pytest.mark.parametrize(
    ("lag", "day", "expected"),
    [
        (4, (2016, 3, 31), [0, 0]),
        (4, (2016, 4, 28), [0, 0]),
        (4, (2016, 4, 29), [-1, 1]),  # April's last session, though the 30th is four months on
        (0, (2015, 12, 30), [0, 0]),
        (0, (2016, 4, 29), [-1, 1]),  # without a lag, Saturday's value is not known on Friday
        (0, (2016, 5, 2), [1, -1]),
        (0, (2017, 8, 31), [0, 0]),
    ],
)
def test_a_users_value_counts_from_its_lag_until_it_is_stale(fields, lag, day, expected):
    dates = pd.to_datetime(["2015-12-31"] * 2 + ["2016-04-30"] * 2)
    table = pd.DataFrame({"date": dates, "symbol": ["S000", "S001"] * 2, "value": [1, 2, 3, np.nan]})
    ranks = UserCharacteristics(table, lag).ranked(view_on(market_from(fields), *day), np.arange(2))
    assert ranks[:, 0].tolist() == expected
