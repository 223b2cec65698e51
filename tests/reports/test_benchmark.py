import shutil

import numpy as np
import pandas as pd
import pytest

from paperdesk import InputError
from tests.markets import random_closes, store, trading_days, wide
from tests.reports.books import events, macro, trade


def test_holding_spy_has_a_beta_of_one_against_its_total_return(workspace):
    close = random_closes(120, 2).set_axis(["SPY", "OTHER"], axis=1)
    close.iloc[50:, 0] /= 2
    store(workspace, close, basis="raw", events=events((50, "SPY", "split", 2, None, None)))
    account = trade({0: {"SPY": 1.0}}, fractional=True)
    for span in (account, account.between("2015-03-01", "2015-05-01")):
        summary = span.summary()
        assert summary["benchmark"] == "SPY"
        assert summary[["alpha", "beta"]].tolist() == pytest.approx([0, 1], abs=1e-6)
        assert summary["benchmark_annual_return"] == pytest.approx(summary["annual_return"], abs=1e-6)
    assert abs(account.summary("other")["beta"]) < 0.3


def test_a_benchmark_has_no_returns_outside_its_own_history(workspace):
    store(workspace, wide({"A": [10, 20, 20, 10, 10], "B": [np.nan, 10, 11, np.nan, np.nan]}))
    account = trade({0: {"A": 1.0}})
    assert account.benchmark() is None
    assert account.benchmark("B").tolist() == pytest.approx(
        [np.nan, np.nan, 0.1, np.nan, np.nan], nan_ok=True
    )
    assert account.benchmark("equal-weight").tolist() == pytest.approx([0, 1, 0.05, -0.5, 0])
    with pytest.raises(InputError, match="no prices for 'QQQ'"):
        account.summary("QQQ")
    with pytest.raises(InputError, match="no Fama-French factors"):
        account.factor_loadings()


@pytest.mark.parametrize("suffix", ["_daily", ""])
def test_planted_loadings_are_found_from_daily_or_monthly_factors(workspace, suffix):
    days = trading_days(760)
    factors = pd.DataFrame(np.random.default_rng(0).normal(0, 0.004, (760, 2)), days, ["mkt_rf", "smb"])
    close = wide({"A": 100 * np.cumprod(1 + factors.to_numpy() @ [1.2, -0.5])})
    if not suffix:
        factors = (1 + factors).resample("ME").prod() - 1
    rows = [
        macro(name + suffix, factors.index, values.to_numpy())
        for name, values in factors.assign(rf=0.0).items()
    ]
    store(workspace, close, macro=pd.concat(rows))
    account = trade({0: {"A": 1.0}}, fractional=True)
    summary, table = account.summary(), account.factor_loadings().set_index("factor")
    assert summary[["loading_mkt_rf", "loading_smb"]].tolist() == pytest.approx([1.2, -0.5], abs=0.02)
    assert table["estimate"].tolist() == pytest.approx(summary["factor_alpha":].tolist())
    assert summary["benchmark"] == ("market" if suffix else None)


def test_the_summary_needs_no_data_set(workspace):
    store(workspace, wide({"SPY": [10, 11, 13, 12]}))
    account = trade({0: {"SPY": 1.0}})
    for segment in workspace.datasets.glob("*/segments/*"):
        segment.write_bytes(b"damaged")
    assert account.summary()[["final_equity", "benchmark"]].tolist() == [12_000, None]
    shutil.rmtree(workspace.datasets)
    assert account.summary()[["final_equity", "benchmark"]].tolist() == [12_000, None]
    assert account.why("SPY", "2015-01-02")["answer"][0].startswith("Bought 1,000 shares")
    with pytest.raises(InputError, match="no data set"):
        account.summary("SPY")
