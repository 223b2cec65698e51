from dataclasses import dataclass
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from paperdesk import EstimatorModel, InputError
from paperdesk.features import FeatureSet, adjusted, evaluate, field, maximum, where
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.class_options import check_names
from paperdesk.signals.features import evaluation
from paperdesk.signals.identity import settings_of
from paperdesk.signals.walk_forward import WalkForward
from tests.markets import market_of, random_closes
from tests.signals.planted import forecasts, planted_closes, rows_from, sector_table, skill

RETURNS, CLOSE, VOLUME = field("returns"), field("close"), field("volume")


@pytest.fixture(scope="module")
def market():
    """With gaps, ties, a frozen price, late listings, a stock that stops, and changes of membership."""
    rng, close = np.random.default_rng(1), random_closes(330, 13).round(1)
    close.iloc[100:130, 2] = close.iloc[99, 2]
    close = close.mask(rng.random(close.shape) < 0.02)
    close.iloc[:150, 0] = close.iloc[:260, 5] = close.iloc[200:, 7] = np.nan
    spells = pd.DataFrame({"symbol": close.columns, "start": close.index[0], "end": pd.NaT})
    spells.loc[3, "start"], spells.loc[4, "end"] = close.index[90], close.index[220]
    volume = close * 0 + rng.integers(1, 9, close.shape) * 1000
    return market_of(close, fields={"volume": volume}, membership=spells, sectors=sector_table(close)[:-1])


def last(market):
    return MarketView(market, len(market.days) - 1)


def same(feature, view, expected):
    assert np.isfinite(np.asarray(expected, float)).any()
    assert_allclose(evaluate(feature, view), expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("least", [None, 3])
def test_rolling_statistics_match_pandas(market, least):
    view = last(market)
    close, volume = view.history("close"), view.history("volume")
    ours, theirs = CLOSE.rolling(10, min_periods=least), close.rolling(10, least)
    for name in ("sum", "mean", "var", "max", "min", "median"):
        same(getattr(ours, name)(), view, getattr(theirs, name)())
    same(ours.std() ** 2, view, theirs.var())
    same(ours.count(), view, listed(view, close.rolling(10, 0).count()))
    same(ours.quantile(0.8), view, theirs.quantile(0.8))
    same(ours.rank(), view, theirs.rank(pct=True))
    same(ours.cov(VOLUME), view, theirs.cov(volume))
    same(ours.corr(VOLUME), view, theirs.corr(volume).where(theirs.max() > theirs.min()))
    same(ours.since_max(), view, theirs.apply(lambda w: len(w) - 1 - np.nanargmax(w), raw=True))
    same(ours.since_min(), view, theirs.apply(lambda w: len(w) - 1 - np.nanargmin(w), raw=True))
    assert np.nanmax(evaluate(ours.std(), view)[110:130, view.columns(["S002"])]) == 0


def test_arithmetic_and_lags_match_pandas(market):
    view = last(market)
    close, returns = view.history("close"), view.history("returns")
    same(np.float64(2) * CLOSE.pct_change(3) - 1 / CLOSE, view, 2 * (close / close.shift(3) - 1) - 1 / close)
    same(1 / CLOSE.diff(), view, 1 / close.diff().replace(0, np.nan))
    same(RETURNS.log(), view, np.log(returns.where(returns > 0)))
    same(RETURNS.sign() + RETURNS.exp(), view, np.sign(returns) + np.exp(returns))
    same(
        RETURNS.clip(-0.01, 0.02).fillna(7).lag(2),
        view,
        listed(view, returns.clip(-0.01, 0.02).fillna(7).shift(2)),
    )
    picked = close.where((returns >= 0) & (close < 50), -1).where(returns.notna())
    same(where((RETURNS >= 0) & (CLOSE < 50), CLOSE, -1), view, picked)
    same(
        RETURNS.equals(0) | (CLOSE > 50),
        view,
        ((returns == 0) | (close > 50)).where(returns.notna()).astype(float),
    )
    same(adjusted("close").pct_change(), view, close / close.shift() - 1)


def listed(view, frame):
    return frame.where(view.history("growth").notna())


def test_calendar_lags_and_windows_match_pandas(market):
    view = last(market)
    close, ends = view.history("close"), view.month_ends()
    monthly, periods = close.iloc[ends], close.index.to_period("M")

    def at_ends(feature, expected):
        assert_allclose(FeatureSet(feature).panels(view, ends)[0], expected[: len(ends)], rtol=1e-9)

    at_ends(CLOSE.lag(months=2), monthly.shift(2))
    at_ends(CLOSE.rolling(4, every="month").mean(), monthly.rolling(4).mean())
    at_ends(CLOSE.rolling(2, every="quarter").median(), (monthly + monthly.shift(3)) / 2)
    at_ends(CLOSE.rolling(months=1).std(), close.groupby(periods).std())
    at_ends(CLOSE.rolling(months=1).median(), close.groupby(periods).median())
    same(CLOSE.at_month_end(), view, monthly.reindex(close.index, method="ffill"))
    same(CLOSE.lag(weeks=2), view, close.reindex(close.index - pd.Timedelta(days=14), method="ffill"))
    earlier = close.reindex(close.index - pd.DateOffset(months=1), method="ffill")
    assert_array_equal(np.delete(evaluate(CLOSE.lag(months=1), view), ends, 0), np.delete(earlier, ends, 0))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_regressions_match_least_squares(market, count):
    view, regressors = last(market), [VOLUME, RETURNS.lag(), CLOSE.lag(2)][:count]
    window = RETURNS.rolling(30, min_periods=20)
    fit = window.regress(*regressors) if count else window.trend()
    parts = [
        fit.intercept(),
        *map(fit.slope, range(count or 1)),
        fit.r2(),
        fit.residual_std(),
        fit.residual(),
    ]
    found, inputs = (FeatureSet(f).panels(view) for f in (parts, [RETURNS, *regressors]))
    for row, column in np.random.default_rng(0).integers((35, 0), (330, 13), (60, 2)):
        rows = np.arange(row - 29, row + 1)
        y, *xs = inputs[:, rows, column]
        design = np.column_stack([np.ones(30), *(xs or [rows])])
        known = np.isfinite(y + design.sum(1))
        if known.sum() < 20:
            assert np.isnan(found[:, row, column]).all()
        elif y[known].any():
            slopes, (left,), *_ = np.linalg.lstsq(design[known], y[known])
            r2, spread = 1 - left / y[known].var() / known.sum(), (left / (known.sum() - len(slopes))) ** 0.5
            assert_allclose(
                found[:, row, column], [*slopes, r2, spread, (y - design @ slopes)[-1]], 1e-6, 1e-12
            )
    assert np.isnan(evaluate(window.regress(VOLUME, 2 * VOLUME).slope(), view)).all()


def test_cross_sections_use_each_days_universe(market):
    view = last(market)
    close = view.history("close").where(view.members())
    same(CLOSE.rank(), view, close.rank(axis=1, pct=True))
    same(CLOSE.zscore(), view, close.sub(close.mean(axis=1), axis=0).div(close.std(axis=1), axis=0))
    same(CLOSE.winsorise(0.1), view, close.clip(*close.quantile([0.1, 0.9], axis=1).to_numpy(), axis=0))
    sectors = close.T.groupby(np.where(view.sectors == "", None, view.sectors))
    same(CLOSE.neutralise(), view, close - sectors.transform("mean").T)
    same(CLOSE.rank("sector"), view, sectors.rank(pct=True).T)
    same(CLOSE / CLOSE.across("sector").sum(), view, close / sectors.transform("sum").T)


def random_feature(rng, depth):
    if not depth:
        return [RETURNS, CLOSE, VOLUME][rng.integers(3)]
    a, b, length = random_feature(rng, depth - 1), random_feature(rng, depth - 1), int(rng.integers(4, 12))
    window = [
        a.rolling(length, min_periods=2),
        a.rolling(months=1),
        a.rolling(4, every="week", min_periods=2),
    ]
    window = window[rng.integers(3)]
    choices = [
        *(a + b, a / b, maximum(a, b), abs(a).log(), a.fillna(b), a.lag(length), a.lag(months=1)),
        *(a.at_month_end(), a.rank(), a.zscore(), a.neutralise(), window.mean(), window.std(), window.max()),
        *(window.quantile(0.3), window.rank(), window.corr(b), window.trend().residual()),
        window.regress(b, RETURNS.lag()).slope(),
    ]
    return choices[rng.integers(len(choices))]


def test_a_days_values_depend_on_no_later_data_and_not_on_where_the_computation_starts(market):
    rng = np.random.default_rng(0)
    features = FeatureSet([random_feature(rng, 3) for _ in range(40)])
    whole = features.panels(last(market))
    assert np.isfinite(whole).mean() > 0.4
    replayed = [features.today(MarketView(market, row)) for row in range(len(market.days))]
    for row in (0, 21, 140, 150, 249, 300):
        live = last(Market(market.source, market.date(row)))
        assert_array_equal(features.panels(live), whole[:, : row + 1, : live.width])
        assert features.today(live).tobytes() == replayed[row].tobytes()
        members = whole[:, row, : live.width].T[live.universe]
        assert_array_equal(replayed[row][live.universe], members.astype(np.float32))


@pytest.mark.parametrize(
    ("most", "folds", "passes"), [(1 << 30, True, 6), (1 << 30, False, 12), (5000, True, 18)]
)
def test_days_are_computed_once_and_read_back_alike(market, monkeypatch, most, folds, passes):
    monkeypatch.setattr(evaluation, "_CELLS_AT_ONCE", 1)
    monkeypatch.setattr(evaluation, "_MOST_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr(evaluation, "_MOST_BYTES_KEPT", most)
    monkeypatch.setattr(evaluation, "_Pass", counted := Mock(wraps=evaluation._Pass))
    features, fresh = FeatureSet([CLOSE.rolling(3).mean(), VOLUME]), Market(market.source)
    if folds:
        evaluation.keep_every_day(fresh)
    runs = [[features.today(MarketView(fresh, row)).tobytes() for row in range(330)] for _ in range(3)]
    assert runs[0] == runs[1] == runs[2]
    assert counted.call_count == passes


def test_a_shared_part_is_one_step():
    spread = [field("close").rolling(5).std(), field("close").rolling(5).var() + 1]
    assert [step.operation for step in FeatureSet(spread).steps].count("window") == 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: CLOSE.lag(-1), "only at the past"),
        (lambda: CLOSE.pct_change(months=-1), "only at the past"),
        (lambda: field("assets", months_earlier=-3), "only at the past"),
        (lambda: CLOSE.rolling(2.5), "whole number"),
        (lambda: CLOSE.rolling(5, min_periods=6), "only 5"),
        (lambda: CLOSE.rolling(5, every="moth"), "month"),
        (lambda: CLOSE.rank("industry"), "sector"),
        (lambda: where(CLOSE == 0, 1, 2), "equals"),
        (lambda: max(CLOSE, VOLUME), "maximum"),
        (lambda: FeatureSet({"trend": CLOSE.rolling(5)}), "trend is a Rolling"),
    ],
)
def test_a_mistaken_definition_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_later_row_cannot_be_asked_for(market):
    with pytest.raises(InputError, match="from 0 to 9"):
        FeatureSet(CLOSE).panels(MarketView(market, 9), [10])


class Declared(EstimatorModel):
    task = "regress"
    features = (RETURNS.rank(), RETURNS.rolling(5).std())

    def estimator(self):
        from sklearn.linear_model import LinearRegression

        return LinearRegression()


@dataclass(frozen=True, kw_only=True)
class Windowed(Declared):
    days: int = 5

    @property
    def features(self):
        return {"rank": RETURNS.rank(), "risk": RETURNS.rolling(self.days).std()}


def test_a_model_learns_from_declared_features_and_is_hashed_by_them(workspace):
    market = market_of(planted_closes(reversal=0.4))
    check_names(Declared)
    walk, rows = WalkForward(Declared(years=1), market, workspace), rows_from(market, 2016, 60)
    assert skill(market, forecasts(walk, rows), rows) > 0.25
    assert "input_files" not in walk.model_for(rows[0]).details
    keys = [settings_of(model)["features"] for model in (Declared(), Windowed(), Windowed(days=6))]
    assert keys[0] == keys[1] != keys[2]
