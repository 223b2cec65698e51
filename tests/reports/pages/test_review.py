"""A researcher's review: from a chart or a list to a day, a symbol and `why`, and accounts side by side."""

import re
import shutil
from html import escape
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

import paperdesk
from paperdesk.reports.dashboard.layout import address
from paperdesk.reports.dashboard.server import dashboard
from paperdesk.store.queries.trail import TrailRows, day_orders
from paperdesk.workspace import Workspace
from tests.markets import store, wide
from tests.reports.books import busy_account, events, trade
from tests.reports.pages.accounts import DROP, FORMULA, SCRIPT
from tests.reports.pages.browsing import drawn, needs_chromium, serving, watched
from tests.reports.pages.reading import charts, links, table


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Shared, so only to be read."""
    home = Workspace.at(tmp_path_factory.mktemp("review"))
    busy_account(home, stop_loss=0.02, max_position=0.25, home=home)
    ranking = {"settings": {"top": 2}, "start": "2016-01-04", "home": home}
    paperdesk.backtest("reversal", "test", "tested", cost="0", **ranking)
    paperdesk.create_account("live", "reversal", "test", cost="50bps", max_drawdown=0.5, **ranking)
    paperdesk.run_once("2016-01-12", jobs=1, home=home)
    sleeves = [
        {"name": "fast", "strategy": "reversal", "share": 0.5, "set": {"top": 2}},
        {"name": "slow", "strategy": "equal-weight", "share": 0.5},
    ]
    paperdesk.backtest("blend", "test", "blend", **ranking | {"settings": {"sleeve": sleeves}})
    return home


@pytest.fixture(scope="module")
def origin(home):
    with serving(home) as origin:
        yield origin


def reader(workspace):
    client = TestClient(dashboard(workspace), base_url="http://localhost")
    return lambda tab, name=None, **query: client.get(address(tab, name, **query) if name else tab).text


def amount(text):
    return float(text.replace(",", "") or 0)


@needs_chromium
def test_the_worst_day_leads_to_its_worst_holding_and_on_to_why(browser, origin, home):
    account = paperdesk.account("busy", home=home)
    day = f"{account.returns.idxmin():%Y-%m-%d}"
    loser = account.between(day, day).pnl("symbol").iloc[-2]
    with watched(browser, origin, 390) as page:
        page.goto(origin + address("days", "busy"))
        drawn(page)
        page.locator("#worst a").first.click()
        expect(page.locator("h1")).to_have_text(f"busy on {day}")
        drawn(page)
        first = page.locator("#holdings tbody tr").first
        expect(first).to_contain_text(f"{loser['pnl']:,.2f}")
        first.get_by_role("link", name="why").click()
        expect(page.locator("main")).to_contain_text(account.why(loser["symbol"], day)["answer"][0])
        page.get_by_role("link", name="This symbol").click()
        expect(page.locator("h1")).to_have_text(f"{loser['symbol']} in busy")
        assert drawn(page) == 2


@needs_chromium
def test_a_chart_and_the_calendar_open_a_day_and_the_range_follows(browser, origin):
    with watched(browser, origin, 1280) as page:
        page.goto(origin + address("returns", "busy", start="2015-06-29", end="2015-07-02"))
        drawn(page)
        point = page.get_by_role("img", name="Drawdown").locator(".point").nth(1)
        point.click(force=True)
        expect(page.locator("h1")).to_have_text("busy on 2015-06-30")
        page.get_by_role("link", name="Previous day").click()
        expect(page.locator("h1")).to_have_text("busy on 2015-06-29")
        expect(page.get_by_role("link", name="Previous day")).to_have_count(0)

        page.get_by_role("link", name="Returns").click()
        drawn(page)
        page.get_by_role("img", name="Return by month").locator(".heatmap-label").nth(1).click(force=True)
        page.wait_for_url(re.compile("year=2015#Jul"))
        expect(page.locator(".month a")).to_have_count(4)
        page.get_by_label("2015-07-02").click()
        expect(page.locator("h1")).to_have_text("busy on 2015-07-02")


@needs_chromium
def test_a_bad_range_keeps_the_form_and_why_names_a_hold(browser, origin):
    with browser.new_page() as page:  # not watched, since the console reports the status of 400
        page.goto(origin + address("why", "busy", symbol="S004", date="2015-03-02", start="2015-02"))
        page.get_by_label("End").fill("2015-01-15")
        page.get_by_role("button").click()
        expect(page.locator(".warning")).to_contain_text("is after the end")
        kept = [page.get_by_label(name).input_value() for name in ("Symbol", "Date", "Start", "End")]
        assert kept == ["S004", "2015-03-02", "2015-02-01", "2015-01-15"]
        page.get_by_label("Start").fill("")
        page.get_by_label("Date").fill("2015-01-06")  # the weights have no row for it
        page.get_by_role("button").click()
        expect(page.locator("main")).to_contain_text("the strategy chose to hold on 2015-01-06")


@needs_chromium
def test_the_backtest_tab_gives_both_values_and_says_who_is_ahead(browser, origin):
    with watched(browser, origin, 1280) as page:
        page.goto(origin + address("backtest", "live"))
        rows = [row.split("\t") for row in page.locator("#settings tbody tr").all_inner_texts()]
        assert rows == [["--cost", "50bps", "0"], ["--max-drawdown", "0.5", "none"]]
        expect(page.locator("main")).to_contain_text("The live account is behind the backtest by")


@needs_chromium
def test_accounts_are_chosen_and_compared(browser, origin, home):
    expected = paperdesk.compare("tested", "blend", start="2016-02-01", home=home)
    with watched(browser, origin, 390) as page:
        page.goto(f"{origin}/compare")
        for place, name in enumerate(["tested", "blend"]):
            page.locator("select").nth(place).select_option(name)
        page.get_by_label("Start").fill("2016-02-01")
        page.get_by_role("button", name="Show").click()
        expect(page.locator("#tests")).to_contain_text(expected["verdict"][1])
        assert drawn(page) == 2
        returns = page.locator("#measures tr", has_text="Total return").locator(".number")
        assert returns.all_inner_texts() == [f"{value:.2%}" for value in expected["total_return"]]


@needs_chromium
def test_on_a_phone_the_dashboard_leads_from_an_account_to_why_and_refreshes(browser, desk_copy):
    with serving(desk_copy) as served, watched(browser, served, 375) as page:
        page.clock.install()
        page.goto(served)
        page.get_by_role("link", name=FORMULA).first.click()
        page.get_by_role("link", name="Returns").click()
        assert drawn(page) == 3
        expect(page.locator(".summary")).to_contain_text("2017-02-28")
        paperdesk.run_once("2017-03-01", account=FORMULA)
        page.clock.fast_forward(31_000)
        expect(page.locator(".summary")).to_contain_text("2017-03-01")
        assert drawn(page) == 3

        page.get_by_role("link", name="Blotter").click()
        page.get_by_label("Side").select_option("buy")
        page.get_by_label("Status").select_option("filled")
        page.get_by_role("button").click()
        page.wait_for_url(re.compile("side=buy"))
        drawn(page)
        first = page.locator("#orders tbody tr").first
        quantity = first.locator("td").nth(3).inner_text()
        first.get_by_role("link").click()
        expect(page.locator("main")).to_contain_text("Bought")
        bought = re.search(r"Bought (\S+) shares", page.locator("main").inner_text())[1]
        assert f"{float(bought.replace(',', '')):,.2f}" == quantity  # the blotter rounds fractions of shares
        expect(page.locator("main")).to_contain_text("Model hash")
        drawn(page)


def test_every_tab_takes_the_range_and_hands_it_on(home):
    read, span = reader(home), "start=2016-01-06&end=2016-01-08"
    tabs = links(re.search('<nav class="tabs">.*?</nav>', read(f"/account/days?name=live&{span}"), re.S)[0])
    assert len(tabs) > 10
    for tab in tabs:
        assert tab.endswith(span)
        html = read(tab)
        assert 'name="end" value="2016-01-08"' in html, tab
        assert all(span in link for link in links(html) if link.startswith("/account/why")), tab
        assert "Did you mean &#39;start&#39;" in read(f"{tab}&stat=2016"), tab
    assert len(charts(read(tabs[0]))["Equity"]["Account"]) == 3
    assert "more than once" in read(f"{tabs[0]}&start=2015")
    assert "takes no parameters" in read("/sweeps?start=2015")


def test_a_days_rows_sum_to_its_pnl(home):
    read, account = reader(home), paperdesk.account("busy", home=home)
    pnl = account.days["pnl"]
    for day in pnl.index[[0, 40, 100, 120, 150, 200]]:  # each has a corporate action
        rows = table(read("day", "busy", date=day.date()), "holdings")
        assert sum(amount(row["PnL"]) for row in rows) == pytest.approx(pnl[day], abs=0.05)
        assert rows[-1]["Symbol"] == "(interest)"
        assert day >= pnl.index[100] or "NEW" not in [row["Symbol"] for row in rows]
    sleeves = table(read("day", "blend", date="2016-02-02"), "sleeves")
    blend = paperdesk.account("blend", home=home).days["pnl"]["2016-02-02"]
    assert sum(amount(row["PnL"]) for row in sleeves) == pytest.approx(blend, abs=0.05)

    stop, incident = account.orders.query("kind == 'stop_loss'").iloc[0], account.incidents.iloc[0]
    orders = table(read("day", "busy", date=stop["closed_on"].date()), "orders")
    assert (stop["symbol"], "stop_loss") in [(row["Symbol"], row["Kind"]) for row in orders]
    incidents = table(read("day", "busy", date=incident["date"].date()), "incidents")
    assert incident["message"] in [row["Message"] for row in incidents]
    assert "2015-01-03 was not one of its trading days" in read("day", "busy", date="2015-01-03")
    assert "has no day 2030-01-01" in read("day", "busy", date="2030-01-01")


@pytest.mark.parametrize("name", ["busy", "live", "blend"])
def test_the_queries_that_read_little_miss_nothing(home, name):
    account = paperdesk.account(name, home=home)
    orders, fills, days = account.orders, account.fills, account.days.index
    with account.read() as rows:
        for day in days[::3]:
            in_force = (orders["date"] <= day) & ~(orders["closed_on"] < day)
            assert sorted(day_orders(rows, str(day.date()))["symbol"]) == sorted(orders["symbol"][in_force])
    for ranged in (account, account.between(days[len(days) // 3], days[-2])):
        with ranged.read() as rows:
            for security, its in fills[fills["date"].isin(ranged.days.index)].groupby("security"):
                assert (
                    TrailRows(rows, security).last_fills(999)["price"].tolist() == its["price"].tolist()[::-1]
                )


def test_a_symbol_is_followed_through_a_split_a_rename_and_the_loss_of_its_data(workspace):
    close = wide({"OLD": [10, 12, 6, np.nan, np.nan], "NEW": [np.nan] * 3 + [7, 8], "OTHER": [1] * 5})
    happened = events((2, "OLD", "split", 2, None, None), (3, "OLD", "rename", None, "NEW", None))
    store(workspace, close, basis="raw", events=happened)
    trade({0: {"OLD": 1.0}, 4: {"OTHER": 0.1}})
    read = reader(workspace)
    for ticker in ("old", "NEW"):
        html = read("symbol", "a", symbol=ticker)
        assert "<h1>NEW in a</h1>" in html
        price = charts(html)["Price and fills"]
        assert [price[name].tolist() for name in ("Close", "Bought", "Sold")] == [[5, 6, 6, 7, 8], [5], [8]]
        assert charts(html)["Position"]["Weight"].tolist() == [1, 1, 1, 1, 0]
        assert [(row["Symbol"], row["Price"]) for row in table(html, "fills")] == [
            ("NEW", "8"),
            ("OLD", "10"),
        ]
    assert "Did you mean &#39;OTHER&#39;" in read("symbol", "a", symbol="OTHR")
    shutil.rmtree(workspace.root / "datasets")
    html = read("symbol", "a", symbol="NEW")
    assert "data set has been deleted" in html
    assert charts(html)["Price and fills"]["Close"].tolist() == [10, 12, 6, 7, 8]


def test_a_reused_ticker_leads_to_both_securities(workspace):
    close = wide({"A": [10, 11, np.nan, 50, 51], "B": [1] * 5})
    store(workspace, close, events=events((2, "A", "delist", 0, None, None)))
    trade({0: {"A": 0.5}, 3: {"A": 0.5}})
    read = reader(workspace)
    html = read("symbol", "a", symbol="A")
    assert charts(html)["Price and fills"]["Close"].tolist() == [10, 11]
    (later,) = {link for link in links(html) if "%40" in link}
    assert charts(read(later))["Price and fills"]["Close"].tolist() == [50, 51]
    assert "did not hold it" in read("symbol", "a", symbol="B")


@pytest.mark.parametrize("name", [SCRIPT, DROP])
def test_a_symbols_scores_are_those_that_why_gives(desk, name):
    days = ["2016-12-28", "2016-12-29", "2016-12-30", "2017-01-03"]  # across a refit
    html = reader(desk)("symbol", name, symbol="S005", start=days[0], end=days[-1])
    trails = pd.concat(paperdesk.why(name, "S005", day, home=desk) for day in days)
    expected = trails.drop_duplicates("decision_date").set_index("decision_date")["score"][days]
    assert charts(html)["Score"]["Score"].tolist() == expected.tolist()


def test_every_round_trip_is_on_one_page_and_on_its_symbols(home):
    read, trips = reader(home), paperdesk.trades("busy", home=home)
    assert address("trips", "busy") in links(read("trades", "busy"))
    pages = [table(read("trips", "busy", page=page + 1), "trips") for page in range(-(-len(trips) // 100))]
    assert len(pages) > 1
    shown = [amount(row["PnL"]) for rows in pages for row in rows]
    assert shown[::-1] == pytest.approx(trips["pnl"].tolist(), abs=0.006)
    its = [amount(row["PnL"]) for row in table(read("symbol", "busy", symbol="S004"), "trips")]
    assert its[::-1] == pytest.approx(trips.query("symbol == 'S004'")["pnl"].tolist(), abs=0.006)
    assert "no page 99" in read("trips", "busy", page=99)


def test_a_sweep_is_shown_as_it_was_judged(workspace):
    store(workspace, wide(50 + np.random.default_rng(0).normal(size=(40, 8)).cumsum(axis=0)))
    for _ in range(2):
        found = paperdesk.sweep("reversal", "test", {"top": "1,2", "cost": "0,5bps"}, jobs=1)
    read = reader(workspace)
    (listed,) = table(read("/sweeps"), "sweeps")
    assert (listed["Varied"], listed["Trials"]) == ("top, cost", "4")
    html = read("/sweep?id=1")
    assert [row["Trial"] for row in table(html, "trials")] == found.trials["trial"].astype(str).tolist()
    assert f">{found.verdict['deflated_sharpe']:.3f}<" in html
    assert sorted(*charts(html)["Sharpe ratio by top and cost"].values()) == sorted(
        found.trials["sharpe"].round(2)
    )
    paperdesk.backtest("reversal", "test", settings={"top": 3})
    assert "does not count the 1 setting tried since" in read("/sweep?id=1")
    assert "no sweep 7" in read("/sweep?id=7")


def test_the_fits_shown_are_those_in_force_in_the_range(desk):
    fits = paperdesk.models(SCRIPT, home=desk).sort_values("cutoff")["hash"].tolist()
    for span, expected in [({"end": "2016-06"}, fits[:1]), ({"start": "2017-02"}, fits[1:]), ({}, fits)]:
        assert [row["Hash"] for row in table(reader(desk)("model", SCRIPT, **span), "models")] == expected
    assert len(fits) == 2


def test_a_warning_that_accounts_share_is_given_once(desk):
    html = reader(desk)(f"/compare?{urlencode({'account': [SCRIPT, FORMULA]}, doseq=True)}")
    assert re.findall("([^>]*): Survivorship", html) == [escape(f"{SCRIPT}, {FORMULA}")]
