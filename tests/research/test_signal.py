"""`signal` against Alphalens, plain pandas, planted signals and noise."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import paperdesk
from paperdesk.features import field
from paperdesk.research.signal_analysis.statistics import Ranked, residuals
from paperdesk.signals.skill import overlapping_mean
from tests.markets import random_closes, store, wide

CLOSES = random_closes(300, 40)
SECTORS = pd.DataFrame({"symbol": CLOSES.columns, "sector": ["Energy", "<b>Banks"] * 20})


def noise(like=CLOSES, seed=1):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=like.shape), like.index, like.columns)


def later_returns(closes=CLOSES, horizon=1, delay=1):
    return closes.shift(-horizon - delay) / closes.shift(-delay) - 1


def spearman(scores, returns):
    both = scores.notna() & returns.notna()
    return scores[both].rank(axis=1).corrwith(returns[both].rank(axis=1), axis=1)


@pytest.fixture
def us(workspace):
    store(workspace, CLOSES, "us", sectors=SECTORS)


@pytest.mark.filterwarnings("ignore")
def test_it_matches_alphalens(us):
    from benchmarks.peers.with_alphalens import measures

    scores = (noise() + 20 * later_returns(horizon=5, delay=0)).rolling(3).mean().iloc[2:90]
    scores = scores.mask(noise(seed=2) > 1.2)  # so that the number of stocks varies
    expected = pd.DataFrame(measures(scores.stack().dropna(), CLOSES))
    found = paperdesk.signal(scores, "us", fill="same-close").summary
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-12, rtol=0)


def test_ranks_and_correlations_match_pandas_with_ties_and_gaps():
    scores, returns = ((3 * noise(seed=seed)).round().mask(noise(seed=seed + 1) > 1) for seed in (3, 5))
    scores.iloc[7], scores.iloc[8] = np.nan, 2
    expected = ((scores.rank(axis=1) - 0.5).div(scores.count(axis=1), axis=0) - 0.5).fillna(0)
    np.testing.assert_allclose(Ranked(scores.to_numpy()).ranks(), expected, atol=1e-12)
    with np.errstate(invalid="ignore"):
        expected = spearman(scores, returns)
    np.testing.assert_allclose(
        Ranked(scores.to_numpy()).correlation(Ranked(returns.to_numpy())), expected, atol=1e-12
    )


def test_stocks_that_tie_share_the_quantiles_that_they_span():
    ranked = Ranked(np.array([[0.0] * 9 + [1, np.nan]]))
    assert ranked.shares(1, 5)[0] == pytest.approx([2 / 9] * 9 + [0, 0])
    assert ranked.shares(5, 5)[0] == pytest.approx([1 / 9] * 9 + [1, 0])


def test_neutralising_is_least_squares_on_ranks():
    scores, first, second = (Ranked(noise(seed=seed).to_numpy()[:3]) for seed in range(3))
    groups = np.tile(np.arange(40) % 3, (3, 1))
    for row, left in enumerate(residuals(scores, [first, second], groups)):
        known = np.column_stack([first.ranks()[row], second.ranks()[row], np.eye(3)[groups[row]]])
        wanted = scores.ranks()[row]
        assert left == pytest.approx(wanted - known @ np.linalg.lstsq(known, wanted)[0], abs=1e-8)


@pytest.mark.parametrize(
    ("horizon", "step", "count"), [(1, 1, 250), (21, 1, 1000), (21, 1, 250), (63, 21, 120)]
)
def test_errors_are_calibrated_under_overlap(horizon, step, count):
    rows = np.arange(count) * step
    sums = np.random.default_rng(0).normal(size=(1500, rows[-1] + horizon + 1)).cumsum(axis=1)
    samples = sums[:, rows + horizon] - sums[:, rows]
    found = np.array([overlapping_mean(sample, rows, horizon) for sample in samples])
    assert 0.035 < (found[:, 3] < 0.05).mean() < 0.075
    assert np.sqrt((found[:, 1] ** 2).mean()) == pytest.approx(found[:, 0].std(), rel=0.06)


def test_without_overlap_the_test_is_students():
    values = np.random.default_rng(0).normal(0.5, 1, 12)
    expected = stats.ttest_1samp(values, 0)
    assert overlapping_mean(values, np.arange(12) * 21, 21)[2:] == pytest.approx(tuple(expected), rel=0.01)


def test_a_lasting_useless_signal_is_not_significant_as_it_would_be_without_the_overlap(workspace):
    closes = random_closes(1000, 12)
    store(workspace, closes, "us")
    found = pd.concat(
        paperdesk.signal(noise(closes, seed).rolling(200, 1).mean(), "us", horizons=21).summary
        for seed in range(1, 21)
    )
    assert 0.6 < found["t"].std() < 1.4
    assert (found["ic_ir"] * found["days"] ** 0.5).std() > 2.5


def test_a_planted_signal_shows_where_and_when_it_was_planted(us):
    planted = later_returns() / 0.015
    planted.loc[:, CLOSES.columns[1::2]] = planted.loc["2016"] = 0
    scores = planted.fillna(0) + noise()
    found = paperdesk.signal(scores.stack(), "us", horizons=[5, 1])
    for horizon, ic in found.summary.set_index("horizon")["rank_ic"].items():
        assert ic == pytest.approx(spearman(scores, later_returns(horizon=horizon)).mean())
    for table, key, real in (
        ("by_year", "year", 2015),
        ("by_sector", "sector", "Energy"),
        ("decay", "delay", 0),
    ):
        t = getattr(found, table).query("horizon == 1").set_index(key)["t"]
        assert t.pop(real) > 15
        assert len(t)
        assert t.abs().max() < 3
    returns = found.quantiles.query("horizon == 1")["return"]
    assert returns.is_monotonic_increasing
    assert returns.sum() == pytest.approx(0)
    assert found.known_factors.query("horizon == 1 and factor != 'momentum'")["t"].min() > 4
    assert abs(paperdesk.signal(scores, "us", fill="same-close").summary["t"][0]) < 3


def test_neutral_takes_out_what_a_sector_explains(us):
    sector_returns = later_returns().T.groupby(SECTORS["sector"].to_numpy()).transform("mean").T
    scores = 1000 * sector_returns + noise()
    assert paperdesk.signal(scores, "us").summary["t"][0] > 8
    assert abs(paperdesk.signal(scores, "us", neutral="sector, beta").summary["t"][0]) < 3
    with pytest.raises(paperdesk.InputError, match="all scores are equal after --neutral"):
        paperdesk.signal(sector_returns, "us", neutral=["sector"])


def test_a_known_factor_in_disguise_adds_nothing(workspace):
    returns = np.random.default_rng(0).normal(0, 0.01, (400, 40))
    for day in range(5, 400):
        returns[day] -= 0.15 * returns[day - 5 : day].sum(axis=0)
    store(workspace, closes := wide(50 * np.cumprod(1 + returns, axis=0)), "us")
    found = paperdesk.signal(noise(closes) - 40 * closes.pct_change(5), "us", horizons=1)
    factors = found.known_factors.set_index("factor")
    assert min(found.summary["t"][0], factors["t"]["volatility"]) > 8
    assert factors["t"][["reversal", "all"]].abs().max() < 3
    assert factors["correlation"]["reversal"] > 0.4
    itself = paperdesk.signal("reversal", "us", horizons=1).known_factors.set_index("factor").loc["reversal"]
    assert itself["correlation"] == pytest.approx(1)
    assert np.isnan(itself["rank_ic"])


def test_start_and_end_bound_only_the_decisions(us):
    whole, part = (
        paperdesk.signal("reversal", "us", **span) for span in ({}, {"start": "2015-06", "end": "2015-06"})
    )
    expected = whole.daily[whole.daily["date"].between("2015-06-01", "2015-06-30")].reset_index(drop=True)
    pd.testing.assert_frame_equal(part.daily, expected)
    assert part.summary["days"].tolist() == [22] * 3


def test_a_monthly_schedule_counts_bars_and_turns_over_between_its_decisions(us):
    found = paperdesk.signal("reversal", "us", settings={"schedule": "monthly"})
    ends = CLOSES.groupby(CLOSES.index.to_period("M")).tail(1).index[:-1]
    scores = -CLOSES.pct_change(5).loc[ends]
    assert found.summary["rank_ic"][1] == pytest.approx(
        spearman(scores, later_returns(horizon=5).loc[ends]).mean()
    )
    top = scores.rank(axis=1) > 32
    assert found.turnover["top"][0] == pytest.approx(
        (top > top.shift(fill_value=False)).sum(axis=1)[1:].mean() / 8
    )
    assert found.turnover["top"][2] == pytest.approx(found.turnover["top"][0], abs=0.02)


def test_only_members_count_and_a_delisting_return_does(workspace):
    closes, day = CLOSES.iloc[:30, :8].copy(), CLOSES.index[20]
    closes.loc[day:, "S000"] = np.nan
    events = pd.DataFrame({"symbol": ["S000"], "date": [day], "kind": ["delist"], "value": [-0.9]})
    members = pd.DataFrame({"symbol": closes.columns[:7], "start": closes.index[0]})
    store(workspace, closes, "us", events=events, membership=members)
    scores = pd.DataFrame([range(8)], [closes.index[17]], closes.columns)
    found = paperdesk.signal(scores, "us", horizons=5, quantiles=7)
    lost = 0.1 * closes["S000"].iloc[19] / closes["S000"].iloc[18] - 1
    assert found.summary["spread"][0] == pytest.approx(later_returns(closes, 5)["S006"].iloc[17] - lost)
    assert list(found.scores) == list(closes.columns[:7])


def test_thin_and_constant_days_are_left_out_and_counted(workspace):
    closes, scores = CLOSES.copy(), noise()
    closes.iloc[50, 10:], scores.iloc[60:63], scores.iloc[70, 3:] = np.nan, 1.0, np.nan
    store(workspace, closes, "us")
    found = paperdesk.signal(scores, "us", end=CLOSES.index[99])
    assert found.summary["days"][1] == 95
    for text in (
        "1 day on which the data is thin",
        "3 days on which all scores",
        "1 day on which fewer than 5",
    ):
        assert text in " ".join(found.warnings)


def test_a_field_counts_from_the_day_it_was_known(us):
    coming = later_returns().stack().dropna().rename_axis(["date", "symbol"]).reset_index(name="momentum")
    paperdesk.import_data(name="us", fields=coming, lag="0d")
    paperdesk.import_data(name="us", fields=coming.rename(columns={"momentum": "late"}), lag="7d")
    span = {"horizons": 1, "end": "2015"}
    for given in ("field:momentum", field("momentum")):
        assert paperdesk.signal(given, "us", **span).summary["rank_ic"][0] == pytest.approx(1)
    assert abs(paperdesk.signal("late", "us", **span).summary["t"][0]) < 3
    assert "field:momentum" in paperdesk.signal("momentum", "us").warnings[-1]
    mixed = later_returns() + noise() / 50
    assert paperdesk.signal(mixed, "us", neutral="late", **span).summary["rank_ic"][0] > 0.5
    assert paperdesk.signal(mixed, "us", neutral="momentum", **span).summary["rank_ic"][0] < 0.05


def test_monthly_bars_count_months(workspace):
    closes = random_closes(80, 20).set_axis(pd.date_range("2010-01-31", periods=80, freq="ME", name="date"))
    found = paperdesk.signal("momentum", closes)
    scores = closes.shift(1) / closes.shift(12)
    expected = {horizon: spearman(scores, later_returns(closes, horizon)).mean() for horizon in (1, 3, 12)}
    assert found.summary.set_index("horizon")["rank_ic"].to_dict() == pytest.approx(expected)
    assert found.known_factors.set_index("factor")["correlation"]["momentum"].tolist() == pytest.approx(
        [1] * 3
    )


MINE = """
from sklearn.linear_model import LogisticRegression
from paperdesk import EstimatorModel, ModelRanking, Ranking
from paperdesk.features import field

losses = -field("growth") / field("growth").lag(5)

class Losers(Ranking):
    def scores(self, view, account):
        growth = view.array("growth", 6)
        return -growth[-1] / growth[0] if len(growth) == 6 else None

class Short(Ranking):
    def scores(self, view, account):
        return view.array("close", 1)[0, 1:]

class Linear(EstimatorModel):
    def features(self, view):
        return 100 * view.array("returns", 1).T
    def estimator(self):
        return LogisticRegression()

class Learnt(ModelRanking):
    def model(self):
        return Linear(years=1)
"""


def test_rankings_features_and_files_agree_and_leave_no_ledger(us, cli, workspace, tmp_path):
    (mine := tmp_path / "mine.py").write_text(MINE)
    (-CLOSES.pct_change(5)).to_csv(file := tmp_path / "scores.csv")
    given = (
        ["reversal"],
        [f"{mine}:Losers"],
        [f"{mine}:losses"],
        ["ROC5"],
        [file],
        ["scores", "--set", f"file={file}"],
    )
    printed = {
        cli("signal", *words, "--data", "us", "--horizons", "1,5", "--format", "csv").stdout
        for words in given
    }
    assert len(printed) == 1
    assert printed.pop().startswith("horizon,rank_ic,")
    assert not list(workspace.root.glob("ledger*"))
    assert "one for each of the view's 40 columns" in cli("signal", f"{mine}:Short", "--data", "us").stderr


def test_a_file_of_features_says_which_it_has(us, tmp_path):
    (file := tmp_path / "ideas.py").write_text("from paperdesk.features import field\nday = field('returns')")
    for name, message in (("", "as in .*ideas.py:day"), (":days", "Did you mean 'day'")):
        with pytest.raises(paperdesk.InputError, match=message):
            paperdesk.signal(f"{file}{name}", "us")


def test_a_models_fit_is_shared_with_backtests(workspace, tmp_path):
    store(workspace, random_closes(600, 8), "us")
    (mine := tmp_path / "mine.py").write_text(MINE)
    account = paperdesk.backtest(f"{mine}:Learnt", "us", start="2017")
    fits = {path: path.stat().st_mtime_ns for path in workspace.models.rglob("*")}
    found = paperdesk.signal(f"{mine}:Learnt", "us", start="2017")
    assert fits
    assert fits == {path: path.stat().st_mtime_ns for path in workspace.models.rglob("*")}
    first = account.fills.query("date == date.min() and quantity > 0")
    assert set(first["symbol"]) == set(found.scores.iloc[0].nlargest(4).index)


def test_the_terminal_json_and_the_page_carry_the_caveat(us, cli, tmp_path):
    words = ["signal", "reversal", "--data", "us", "--fill", "same-close", "--set", "top=3"]
    done = cli(*words, "--out", page := tmp_path / "signal.html")
    assert "Not tradable" in done.stderr
    assert "play no part in it: top" in done.stderr
    assert all(
        title in done.stdout for title in ("By horizon", "By year", "Energy", "known factors", "Decay")
    )
    assert cli(*words, "--all").stdout == done.stdout
    brief = cli(*words)
    assert "Quantile returns" in brief.stdout
    assert "Decay" not in brief.stdout
    assert "add --all" in brief.stdout + brief.stderr
    assert "Not tradable" in (html := page.read_text())
    assert "&lt;b&gt;Banks" in html
    assert "<b>Banks" not in html
    tables = json.loads(cli(*words, "--format", "json").stdout)
    assert tables["summary"][0]["tradable"] is False
    assert len(tables["quantiles"]) == 15
    by_year = pd.read_csv(io.StringIO(cli(*words, "--table", "by_year", "--format", "csv").stdout))
    pd.testing.assert_frame_equal(by_year, pd.DataFrame(tables["by_year"]))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("equal-weight", "ranks nothing"),
        ("reversl", "Did you mean 'reversal'"),
        ("ROC5 --set top=3", "no setting of a field or feature named 'top'"),
        ("earnings", "momentum, neural-portfolio"),
        ("roc5", "Did you mean 'ROC5'"),
        ("field:absent", "absent"),
        ("absent.csv", "absent.csv"),
        ("reversal --horizons 0,5", "--horizons"),
        ("reversal --horizons 5d", "--horizons"),
        ("reversal --horizons 400", "shorter --horizons"),
        ("reversal --quantiles 1", "--quantiles"),
        ("reversal --neutral secter", "Did you mean 'sector'"),
        ("reversal --neutral size", "No scored stock has a size"),
        ("reversal --start 2030", "scores no member"),
        ("reversal --out table.csv", "ends in .html"),
    ],
)
def test_bad_input_gets_one_clear_error(us, cli, words, message):
    done = cli("signal", *words.split(), "--data", "us")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
