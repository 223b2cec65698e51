from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.data.dataset import DataSet
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.tables import About, Frames
from paperdesk.signals.identity import fold_key
from paperdesk.signals.pricing.characteristics import CHARACTERISTICS, supplied_fundamentals
from paperdesk.signals.pricing.fundamentals import FUNDAMENTALS, fields_read
from paperdesk.signals.pricing.model import PricingModel
from tests.markets import bars, market_of, random_closes
from tests.signals.monthly import field_rows, month_end_closes, monthly_skill, reverting_closes, view_on

DAY = "2018-05-31"
SYMBOLS = [f"S00{number}" for number in range(7)]
SECTORS = pd.Series([*"AAAABB", ""], SYMBOLS)
ITEMS = sorted({"shares"}.union(*map(fields_read, FUNDAMENTALS)) - {"market_cap", "split_adjusted_shares"})
SIGNED = ["net_income", "net_income_quarter", "operating_cash_flow", "book_equity", "gross_profit"]


@pytest.fixture(scope="module")
def filings():
    """Each item by quarter and symbol, with losses and gaps. The last quarter is filed after DAY."""
    rng, quarters = np.random.default_rng(0), pd.date_range("2012-12-31", "2018-06-30", freq="QE")
    items = {
        name: pd.DataFrame(rng.uniform(1e8, 9e8, (len(quarters), 7)), quarters, SYMBOLS) for name in ITEMS
    }
    for name in SIGNED:
        items[name] -= 3e8
    items["net_income_quarter"]["S000"] = np.arange(len(quarters)) * 1e7  # always rises
    items["shares"] = items["shares"] / 10 + 5e8  # a leap could be taken for a split
    items["book_equity"]["S001"] = -1e8
    for name in ("inventory", "research_expense", "long_term_debt", "interest_expense", "dividends_paid"):
        items[name]["S002"] = np.nan  # never reported
    items["dividends_paid"].loc[:"2017-09", "S003"] = np.nan  # begins to pay
    items["dividends_paid"].loc["2018":, "S004"] = 0  # stops
    for name in ITEMS:
        items[name].loc[:"2016-09", "S005"] = np.nan  # has six quarters
    return items


@pytest.fixture(scope="module")
def trading():
    close = random_closes(900, 7)
    volume = close * 0 + np.random.default_rng(1).integers(1000, 9000, close.shape)
    volume.loc["2018-05-08":"2018-05-09", "S001"] = 0
    return close, volume


def market_from(filings, close, volume, until=None, **tables):
    rows = field_rows(filings, days_late=40)
    rows = rows[rows["known"] <= until] if until else rows
    sectors = SECTORS[SECTORS != ""].rename_axis("symbol").reset_index(name="sector")
    tables |= {"bars": bars(close[:until], volume=volume[:until]), "fields": rows, "sectors": sectors}
    return Market(Frames(tables, About("raw")))


def field_market(closes, rows):
    return Market(Frames({"bars": bars(closes), "fields": rows}))


def characteristics_on(market, day=DAY):
    view = view_on(market, *map(int, day.split("-")))
    supplied = supplied_fundamentals(view)
    return pd.DataFrame(supplied.panels(view, [view.row])[:, 0].T, view.symbols, supplied.names)


def by_definition(filings, close, volume):
    """With Compustat's names. Each is a frame of quarters by symbols, so a year is a shift of 4."""
    short = "at lt ceq act lct che rect invt ppent sale gp ni xsga xrd dp oancf capx dltt csho oiadp xint dv"
    long = """assets liabilities book_equity current_assets current_liabilities cash receivables inventory
        fixed_assets revenue gross_profit net_income sga_expense research_expense depreciation
        operating_cash_flow capital_expenditure long_term_debt shares operating_income interest_expense
        dividends_paid revenue_quarter net_income_quarter income_tax_quarter operating_cash_flow_quarter"""
    names = dict(zip([*short.split(), "saleq", "niq", "txtq", "oancfq"], long.split(), strict=True))
    c = type("Compustat", (), {code: filings[name][:"2018-03-31"] for code, name in names.items()})

    def pos(values):
        return values.where(values > 0)

    def pch(values, quarters=4):
        return values.diff(quarters) / pos(values.shift(quarters))

    def sector(values, how):
        return values.T.groupby(SECTORS.replace("", None)).transform(how).T

    def ia(values):
        return values - sector(values, "mean")

    def vol(values):
        return values.rolling(16, min_periods=8).std()

    def leads(values):
        return 1 * (values > sector(values, "median"))

    mve, avgat, acc = c.csho * close.loc[DAY], (c.at + c.at.shift(4)) / 2, c.ni - c.oancf
    count = c.csho.set_axis(c.csho.index + pd.Timedelta(days=40)).reindex(close.index, method="ffill")
    turn = (volume / count)[:DAY]
    may, dv, roaq = turn["2018-05":], c.dv.fillna(0 * c.oancf), c.niq / c.at.shift(1)
    quick, spent = (c.act - c.invt.fillna(0)) / c.lct, c.ppent.diff() / c.saleq
    rises = (c.niq.diff(4) > 0).tail(8)[::-1]
    improves = [c.ni / c.at, -c.dltt / c.at, c.act / c.lct, c.gp / c.sale, c.sale / c.at]
    mohanram = [c.ni / avgat, c.oancf / avgat, c.xrd / avgat, c.capx / avgat, -vol(roaq), -vol(pch(c.saleq))]
    found = {
        "mve": np.log(mve), "mve_ia": ia(mve), "turn": turn["2018-03":].mean(), "std_turn": may.std(),
        "zerotrade": ((may == 0).sum() + 1 / (480_000 * may.sum())) * 21 / len(may),
        "bm": c.ceq / mve, "bm_ia": ia(c.ceq / mve), "ep": c.ni / mve, "cfp": c.oancf / mve,
        "cfp_ia": ia(c.oancf / mve), "sp": c.sale / mve, "dy": dv / mve, "lev": c.lt / mve,
        "rd_mve": c.xrd / mve, "cashpr": (mve + c.dltt.fillna(0) - c.at) / c.che,
        "gma": c.gp / c.at.shift(4), "operprof": (c.oiadp + c.dp - c.xint.fillna(0)) / pos(c.ceq.shift(4)),
        "roic": c.oiadp / pos(c.ceq + c.lt - c.che), "roaq": roaq, "roeq": c.niq / pos(c.ceq.shift(1)),
        "chpmia": ia((c.ni / c.sale).diff(4)), "chatoia": ia((c.sale / avgat).diff(4)),
        "ps": sum([c.ni > 0, c.oancf > 0, acc < 0, c.csho.diff(4) <= 0, *(x.diff(4) > 0 for x in improves)]),
        "ms": (sum(map(leads, mohanram)) + (acc < 0)).drop(columns="S006"),
        "agr": pch(c.at), "invest": (c.ppent + c.invt.fillna(0)).diff(4) / c.at.shift(4),
        "chinv": c.invt.diff(4) / avgat, "grcapx": pch(c.capx, 8), "pchcapx_ia": ia(pch(c.capx)),
        "grltnoa": ((c.at - c.act - c.lt + c.lct + c.dltt.fillna(0)).diff(4) + c.dp) / avgat,
        "cinvest": spent - spent.shift(1).rolling(3).mean(), "depr": c.dp / c.ppent,
        "pchdepr": pch(c.dp / c.ppent), "rd": (1 * (pch(c.xrd / c.at) > 0.05)).where(c.xrd.notna()),
        "rd_sale": c.xrd / c.sale, "acc": acc / avgat, "absacc": acc.abs() / avgat,
        "pctacc": acc / c.ni.abs(), "stdacc": vol((c.niq - c.oancfq) / c.saleq),
        "stdcf": vol(c.oancfq / c.saleq), "roavol": vol(roaq),
        "chcsho": pch(c.csho), "egr": pch(c.ceq), "lgr": pch(c.lt),
        "divi": (dv > 0) & (dv.shift(4) == 0), "divo": (dv == 0) & (dv.shift(4) > 0),
        "sue": c.niq.diff(4) / mve, "rsup": c.saleq.diff(4) / mve, "chtx": c.txtq.diff(4) / c.at.shift(4),
        "nincr": rises.cumprod().sum(), "sgr": pch(c.sale),
        "pchsale_pchinvt": pch(c.sale) - pch(c.invt), "pchsale_pchrect": pch(c.sale) - pch(c.rect),
        "pchsale_pchxsga": pch(c.sale) - pch(c.xsga), "pchgm_pchsale": pch(c.gp) - pch(c.sale),
        "salecash": c.sale / c.che, "salerec": c.sale / c.rect, "saleinv": c.sale / c.invt,
        "pchsaleinv": pch(c.sale / c.invt), "herf": sector((c.sale / sector(c.sale, "sum")) ** 2, "sum"),
        "cash": c.che / c.at, "cashdebt": (c.ni + c.dp) / ((c.lt + c.lt.shift(4)) / 2),
        "currat": c.act / c.lct, "pchcurrat": pch(c.act / c.lct), "quick": quick, "pchquick": pch(quick),
        "tang": (c.che + 0.715 * c.rect + 0.547 * c.invt.fillna(0) + 0.535 * c.ppent) / c.at,
    }  # fmt: skip
    return pd.DataFrame({name: x.iloc[-1] if x.ndim == 2 else x for name, x in found.items()}, dtype=float)


def test_each_matches_plain_pandas(filings, trading):
    found, expected = characteristics_on(market_from(filings, *trading)), by_definition(filings, *trading)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=0)
    assert (found.nunique() > 1).all()
    assert found.loc["S001", ["egr", "roeq", "operprof"]].isna().all(), "its equity is negative"
    assert found.loc["S001", "bm"] < 0
    assert found.loc["S000", "nincr"] == 8


def test_a_split_changes_none(filings, trading):
    close, volume, shares = trading[0].copy(), trading[1].copy(), filings["shares"].copy()
    for symbol, day in (("S000", "2017-11-20"), ("S001", "2018-05-21")):  # before and after the last count
        close.loc[day:, symbol] /= 4
        volume.loc[day:, symbol] *= 4
        shares.loc[day:, symbol] *= 4
    days = pd.to_datetime(["2017-11-20", "2018-05-21"])
    events = pd.DataFrame({"date": days, "symbol": SYMBOLS[:2], "kind": "split", "value": 4.0})
    split = market_from(filings | {"shares": shares}, close, volume, events=events)
    unsplit = characteristics_on(market_from(filings, *trading))
    pd.testing.assert_frame_equal(characteristics_on(split), unsplit, rtol=1e-9, atol=0)


@pytest.mark.parametrize("day", ["2016-02-08", "2017-08-31"])  # the first is the eve of a filing
def test_removing_later_data_changes_none(filings, trading, day):
    whole, cut = (market_from(filings, *trading, until) for until in (None, day))
    pd.testing.assert_frame_equal(*(characteristics_on(m, day) for m in (whole, cut)), check_exact=True)


def test_a_data_set_supplies_those_that_its_fields_allow_by_the_day(filings, trading):
    few = {"assets": filings["assets"], "cash": filings["cash"]["2016":]}
    market = market_from(few, *trading)
    assert list(characteristics_on(market, "2016-04-29")) == ["agr"]
    assert list(characteristics_on(market, "2016-05-31")) == ["agr", "cash"]


def test_the_manual_names_all_102_and_defines_or_excuses_each():
    manual = (Path(__file__).parents[3] / "docs/strategies/deep-pricing.md").read_text()
    inputs = manual[manual.index("## Inputs") : manual.index("### Your own")]
    named = [
        name.strip(" `")
        for line in inputs.splitlines()
        if line[:3] == "| `"
        for name in line.split("|")[1].split(",")
    ]
    assert len(named) == len(set(named)) == 102
    assert set(named[:83]) == {*CHARACTERISTICS, *FUNDAMENTALS}


def test_apple_by_hand_after_its_report_for_2023_and_across_its_split(shared, workspace):
    prices = pd.read_parquet(shared / "us_daily.parquet", filters=[("symbol", "==", "AAPL")]).tail(1500)
    sec = shared / "sec"
    files = {"sec_tickers": sec / "company_tickers.json", "splits": sec / "splits.csv"}
    paperdesk.import_data(prices, name="apple", sec=sec / "CIK0000320193.json.gz", **files)
    market = Market(DataSet(workspace, "apple").version())
    value = 15_552.752 * 189.95  # millions of shares on the cover, times the close
    expected = {
        "mve": np.log(value * 1e6),
        "bm": 62_146 / value,
        "ep": 96_995 / value,
        "sue": (22_956 - 20_721) / value,
        "agr": 352_583 / 352_755 - 1,
        "sgr": 383_285 / 394_328 - 1,
        "gma": 169_148 / 352_755,
        "acc": (96_995 - 110_543) / ((352_583 + 352_755) / 2),
        "currat": 143_566 / 145_308,
        "chcsho": 15_552.752 / 15_908.118 - 1,
    }
    found = characteristics_on(market, "2023-11-30").loc["AAPL"]
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=1e-5)
    after_split = characteristics_on(market, "2020-11-30").loc["AAPL", "chcsho"]
    assert after_split == pytest.approx(17_001.802 / (4 * 4_443.265) - 1)


@pytest.fixture(scope="module")
def hinted():
    """Cash over assets foretells the next month, for the first 15 of 20 stocks."""
    closes = reverting_closes(4, 20, reversal=0)
    hints = month_end_closes(closes).pct_change().shift(-1).iloc[:, :15]
    return closes, field_rows({"cash": 1 + hints, "assets": 10 + 0 * hints})


def test_the_model_finds_an_effect_in_the_fields_unless_told_not_to_read_them(hinted, workspace):
    market = field_market(*hinted)
    with_fields, without = (
        monthly_skill(PricingModel(learner="ols", use_fields=use, require="cash"), market, workspace, 2018)
        for use in (True, False)
    )
    assert with_fields > 0.9 > 0.2 > without


def test_fields_that_come_later_or_allow_nothing_leave_a_fit_as_it_was(hinted):
    closes, rows = hinted
    model, others = PricingModel(), (rows[rows["known"] > "2018"], rows.assign(field="x" + rows["field"]))
    views = [
        view_on(m, 2017, 12, 31) for m in (market_of(closes), *(field_market(closes, r) for r in others))
    ]
    assert len({fold_key(model, view.date, model.training_rows(view)) for view in views}) == 1


def test_only_stocks_with_the_required_field_are_learnt_from_and_scored(hinted):
    model, view = PricingModel(learner="ols", require="cash"), view_on(field_market(*hinted), 2018, 6, 29)
    rows = model.training_rows(view)
    assert len(rows.arrays["panel"]) == 15
    forecast = model.forecaster(model.fit(rows, 0, "cpu"))
    assert np.isfinite(forecast(view)).tolist() == [True] * 15 + [False] * 5
    with pytest.raises(InputError, match=r"trained on cash\. Import the fields"):
        forecast(view_on(market_of(hinted[0]), 2018, 6, 29))
