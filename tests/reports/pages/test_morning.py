"""A trader's morning in a real browser, on a desk that has an account in each state."""

import json
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

import paperdesk
from paperdesk import isolation
from paperdesk.reports.dashboard import morning
from paperdesk.reports.dashboard.layout import address
from paperdesk.store.queries import blotter
from paperdesk.store.queries.account import read_account
from paperdesk.workspace import Workspace
from tests.accounting.scripts import SCRIPTED
from tests.conftest import finished_here
from tests.markets import random_closes, store
from tests.reports.pages.accounts import FORMULA
from tests.reports.pages.browsing import needs_chromium, serving, watched
from tests.reports.pages.reading import table
from tests.scheduler.desks import store_world
from tests.standins import World
from tests.standins.trading import serving_trades

pytestmark = needs_chromium
FIRST, LAST, NEXT = "2021-03-01", "2021-03-02", "2021-03-03"  # rows 2, 3 and 4
SYMBOLS = ["AAPL", "B", "C", "D"]
SWAP = {2: {"AAPL": 0.4, "B": 0.3}, 3: {"AAPL": "keep", "C": 0.2}}
TERMS = {
    2: {"AAPL": {"weight": 0.3, "stop_loss": 0.001}, "B": {"weight": -0.3, "trailing_stop": 0.2}},
    3: {"AAPL": "keep", "B": "keep", "C": {"weight": 0.2, "limit": 50.25}},
}


def build(home, patch):
    world = World(SYMBOLS, "2021-02-25", "2021-04-30", now=f"{FIRST} 17:00")
    bars = world.bars["AAPL"]
    bars.loc[LAST:NEXT, ["open", "high", "low", "close"]] = [[100, 101, 100, 101], [101, 101, 90, 90]]
    world.rescale("D", 0.8, LAST)
    store_world(world, home)

    def create(name, script=SWAP, **options):
        options = {"start": FIRST, "cash": 100_000, "settings": {"script": json.dumps(script)}} | options
        paperdesk.create_account(name, SCRIPTED, "test", home=home, **options)

    for name in ("active", "halted", "resumed", "closing"):
        create(name)
    create("finished", end=LAST)
    create("resting", TERMS, take_profit=0.5)
    create("lost", {1: {"D": 0.9}, 3: {"B": 0.9}}, start="2021-02-26", max_daily_loss=0.05)
    create("broken", {2: {"B": 0.5}, 3: {"B": {"weight": 1, "no_such_term": 1}}})
    create("closed", {})
    paperdesk.close_account("closed", home=home)
    sleeves = [
        {"name": name, "strategy": "equal-weight", "set": {"schedule": name}}
        for name in ("weekly", "monthly")
    ]
    paperdesk.create_account(
        "blend", "blend", "test", start=FIRST, decide_now=True, settings={"sleeve": sleeves}, home=home
    )
    paperdesk.run_once(LAST, home=home)
    for name in ("halted", "resumed"):
        paperdesk.halt(name, home=home)
    paperdesk.resume("resumed", home=home)
    paperdesk.close_account("closing", home=home)
    with serving_trades(world, patch):
        create("alpaca", broker="alpaca")
        for moment in (f"{FIRST} 17:00", f"{LAST} 09:31", f"{LAST} 17:00"):
            paperdesk.run_once(now=world.go_to(moment), account="alpaca", home=home)
    return world


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = Workspace.at(tmp_path_factory.mktemp("morning"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(isolation, "finished", finished_here)
        return home, build(home, patch)


@pytest.fixture(scope="module")
def origin(built):
    with serving(built[0]) as origin:
        yield origin


@pytest.fixture
def page(browser, origin):
    with watched(browser, origin, 1280) as page:
        yield page


def rows(page, name, account=None):
    header, *cells = page.locator(f"#{name}").evaluate(
        "table => [...table.rows].map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    )
    found = [dict(zip(header, row, strict=True)) for row in cells]
    return [row for row in found if account in (None, row.get("Account"))]


def amount(text):
    return float(text.replace(",", ""))


def test_today_promises_what_the_next_run_trades(page, origin, built, workspace):
    home, world = built
    page.goto(origin)
    assert page.locator("h2").first.inner_text() == "What will trade"
    plans = {row["Account"]: (row["Will trade"], row["Next decision"]) for row in rows(page, "plans")}
    assert plans == {
        "active": ("2 orders", NEXT),
        "halted": ("nothing: halted", "none: halted"),
        "resumed": ("nothing", NEXT),
        "closing": ("2 orders", "none: closing"),
        "resting": ("1 order, 4 stops", NEXT),
        "lost": ("nothing", NEXT),
        "broken": ("1 order", LAST),
        "blend": ("nothing", "2021-03-05"),
        "alpaca": ("2 orders", NEXT),
    }
    assert [row["Next decision"] for row in rows(page, "sleeves")] == ["2021-03-05", "2021-03-31"]
    assert not rows(page, "coming_orders", "finished")
    assert paperdesk.orders("finished", status="open", home=home).shape[0] == 2

    shutil.copytree(home.root, workspace.root)
    for name in ("active", "halted", "resumed", "closing"):
        paperdesk.run_once(NEXT, account=name)
        promised = rows(page, "coming_orders", name)
        assert {(row["Symbol"], row["Side"], amount(row["Quantity"])) for row in promised} == {
            (fill.symbol, "buy" if fill.quantity > 0 else "sell", abs(fill.quantity))
            for fill in paperdesk.fills(name, start=NEXT).itertuples()
        }
        for row in promised:
            close = world.bars[row["Symbol"]].loc[LAST, "close"]
            assert amount(row["Value"]) == pytest.approx(amount(row["Quantity"]) * close, abs=0.5)

    (limit,) = rows(page, "coming_orders", "resting")
    assert (limit["Type"], limit["Limit"]) == ("limit", "50.25")
    paperdesk.run_once(NEXT, account="resting")
    nearest, stopped = rows(page, "stops")[0], paperdesk.orders("resting").iloc[-1]
    assert (nearest["Symbol"], nearest["Type"], stopped["kind"]) == ("AAPL", "stop loss", "stop_loss")
    assert amount(nearest["Level"]) == stopped["level"] == 99.9


def test_changes_that_wait_are_in_the_plan(built, workspace):
    def plan(name):
        return next(row for row in table(morning.today(workspace), "plans") if row["Account"] == name)

    shutil.copytree(built[0].root, workspace.root)
    paperdesk.withdraw("active", 60_000)
    assert amount(plan("active")["Cash flow"]) == -60_000
    paperdesk.run_once(NEXT, account="active")  # it pays what it has, and sells for the rest
    paid = paperdesk.account("active").days["cash_flow"].sum()
    assert amount(plan("active")["Cash flow"]) == pytest.approx(-60_000 - paid, abs=0.01)

    paperdesk.set_account("blend", settings={"monthly.share": 0.2, "weekly.share": 0.5}, start="2021-03-04")
    assert plan("blend")["Next decision"] == "2021-03-04"
    paperdesk.run_once("2021-03-04", account="blend")
    assert paperdesk.orders("blend", start=NEXT)["date"].astype(str).unique().tolist() == ["2021-03-04"]
    assert plan("blend")["Next decision"] == "2021-03-05"


def test_an_edited_file_may_bring_the_next_decision_forward(built, workspace, tmp_path):
    shutil.copytree(built[0].datasets, workspace.datasets)
    (file := tmp_path / "weights.csv").write_text("date,symbol,weight\n2021-02-25,B,0.5\n")
    settings = {"file": file, "schedule": "monthly"}
    paperdesk.create_account("fed", "weights", "test", start="2021-02-26", settings=settings)
    paperdesk.run_once(LAST)
    assert table(morning.today(workspace), "plans")[0]["Next decision"] == "2021-03-31"
    file.write_text("date,symbol,weight\n2021-02-25,C,0.5\n")
    assert table(morning.today(workspace), "plans")[0]["Next decision"].startswith(
        f"2021-03-31, or {NEXT} if"
    )
    paperdesk.run_once(NEXT)
    assert "C" in paperdesk.orders("fed", start=NEXT)["symbol"].tolist()


def test_no_account_is_crowded_out(page, origin, monkeypatch):
    monkeypatch.setattr(morning, "_ROWS_ON_TODAY", 1)
    page.goto(origin)
    shown = {row["Account"] for row in rows(page, "coming_orders")}
    assert shown == {"active", "closing", "resting", "broken", "alpaca"}
    assert "3 nearest, of 4 in all" in page.inner_text("main")
    page.locator("#stops").get_by_role("link", name="resting").first.click()
    expect(page.locator("#stops tbody tr")).to_have_count(4)


def test_an_alpaca_account_shows_its_tickets_and_its_overdue_runner(page, origin):
    page.goto(origin)
    legs = [(row["Symbol"], row["Side"], row["At broker"]) for row in rows(page, "coming_orders", "alpaca")]
    assert legs == [("B", "sell", "sent"), ("C", "buy", "not sent yet")]
    first = page.locator(".urgent").first
    expect(first).to_contain_text(f"The runner is overdue since {NEXT} 14:31 UTC")
    expect(first).to_contain_text("Waiting: alpaca.")


def test_closing_at_alpaca_sells_what_this_mornings_fills_left(workspace, monkeypatch):
    world = World(SYMBOLS, "2021-02-25", "2021-04-30", now=f"{FIRST} 17:00")
    store_world(world, workspace)
    with serving_trades(world, monkeypatch) as server:
        script = {"script": json.dumps(SWAP)}
        paperdesk.create_account("live", SCRIPTED, "test", start=FIRST, broker="alpaca", settings=script)
        for moment in (f"{FIRST} 17:00", f"{LAST} 09:31", f"{LAST} 17:00", f"{NEXT} 09:31"):
            paperdesk.run_once(now=world.go_to(moment))
        paperdesk.close_account("live")
    html = morning.today(workspace)
    assert [(row["Symbol"], row["Status"]) for row in table(html, "tickets")] == [
        ("B", "filled"),
        ("C", "filled"),
    ]
    sales = {row["Symbol"]: amount(row["Quantity"]) for row in table(html, "coming_orders")}
    assert sales == {symbol: shares for symbol, shares in server.account.positions.items() if shares}
    assert table(html, "plans")[0]["On"] == "2021-03-04"


@pytest.mark.parametrize(("name", "words"), [("lost", "past --max-daily-loss"), ("broken", "no_such_term")])
def test_trouble_is_on_today_on_every_tab_and_in_status(page, origin, built, name, words):
    status = paperdesk.status(name, home=built[0]).iloc[0]
    assert status["needs_person"]
    assert words in status["trouble"]
    page.goto(origin)
    assert rows(page, "plans", name)[0]["Health"] != "ok"
    expect(page.locator(".urgent", has_text=words)).to_have_count(1)
    page.locator("#plans").get_by_role("link", name=name).click()
    tabs = page.locator(".tabs a").evaluate_all("tabs => tabs.map(tab => tab.href)")
    assert len(tabs) > 8
    for tab in tabs:
        assert re.search(f'class="warning problem urgent">.*{words}', page.request.get(tab).text()), tab


def test_ended_accounts_are_neither_red_nor_in_live_equity(page, origin, built):
    page.goto(origin + "/accounts")
    assert [row["Account"] for row in rows(page, "ended")] == ["finished", "closed"]
    assert page.locator("#ended .badge").count() == 0
    status = paperdesk.status(home=built[0]).query("status not in ('finished', 'closed')")
    expect(page.locator(".tiles > div", has_text="Live equity")).to_contain_text(
        f"{status['equity'].sum():,.0f}"
    )


def test_latest_says_that_a_holding_is_kept_and_leads_to_its_day_and_risk(page, origin):
    page.goto(origin + address("latest", "active"))
    targets = {row["Symbol"]: row["Target weight"] for row in rows(page, "positions")}
    assert targets == {"AAPL": "keep", "B": "0.00%"}
    page.locator("#results").get_by_role("link", name=LAST).click()
    page.wait_for_url(re.compile(f"/account/day.*date={LAST}"))
    page.get_by_role("link", name="Risk").click()
    expect(page.locator("main")).to_contain_text("nothing to show here")


def test_model_health_and_risk_are_those_of_status_and_risk(client, desk):
    status, risk = paperdesk.status(FORMULA, home=desk).iloc[0], paperdesk.risk(FORMULA, home=desk)
    for page in ("/", address("latest", FORMULA)):
        (model,) = table(client.get(page).text, "models")
        assert amount(model["Rank correlation"]) == pytest.approx(status["rank_ic"], abs=0.005)
    assert f"{risk.summary['predicted_volatility']:.2%}" in client.get(address("risk", FORMULA)).text


def test_a_drawdown_halt_still_sells_until_a_person_halts_it(built, workspace):
    shutil.copytree(built[0].datasets, workspace.datasets)
    script = {"script": json.dumps({1: {"D": 0.9}})}
    paperdesk.create_account("fell", SCRIPTED, "test", start="2021-02-26", settings=script, max_drawdown=0.1)
    paperdesk.run_once(LAST)
    assert [(row["Symbol"], row["Side"]) for row in table(morning.today(workspace), "coming_orders")] == [
        ("D", "sell")
    ]
    paperdesk.halt("fell")
    assert table(morning.today(workspace), "plans")[0]["Will trade"] == "nothing: halted"
    paperdesk.run_once(NEXT)
    assert paperdesk.fills("fell", start=NEXT).empty


def test_the_blotter_filters_as_fills_does_and_keeps_its_form(browser, origin, monkeypatch):
    page = browser.new_page()  # not watched, since bad input is answered with status 400
    first = origin + address("blotter", "active")
    page.goto(f"{first}&side=BUY")
    assert {row["Side"] for row in rows(page, "orders")} == {"buy"}
    expect(page.get_by_label("Side")).to_have_value("buy")

    page.goto(f"{first}&end={FIRST}")  # two were placed that day, and filled on the next
    expect(page.locator(".pager")).to_have_text("Page 1 of 1, 0 orders")

    monkeypatch.setattr(blotter, "PAGE_ROWS", 1)
    page.goto(first)
    page.get_by_role("link", name="Oldest").click()
    expect(page.locator(".pager")).to_contain_text("Page 4 of 4, 4 orders")

    page.get_by_label("Symbol").fill("APPL")
    page.get_by_label("Side").select_option("sell")
    page.get_by_role("button").click()
    expect(page.locator("main")).to_contain_text("Did you mean 'AAPL'?")
    page.get_by_label("Start").fill(LAST)
    page.get_by_label("End").fill(FIRST)
    page.get_by_role("button").click()
    expect(page.locator("main")).to_contain_text("is after the end")
    typed = [page.get_by_label(name).input_value() for name in ("Symbol", "Side", "Start", "End")]
    assert typed == ["APPL", "sell", LAST, FIRST]

    page.go_back()
    page.go_back()
    expect(page.locator(".pager")).to_contain_text("4 orders")
    assert [page.get_by_label(name).input_value() for name in ("Symbol", "Side")] == ["", ""]
    page.close()


def test_any_range_of_the_blotter_holds_the_fills_of_that_range(workspace, monkeypatch):
    close = random_closes(60, 6)
    store(workspace, close, fields={"volume": close * 0 + 4000})  # so orders take days to fill
    paperdesk.backtest("reversal", "test", "slow", settings={"top": 2, "schedule": "weekly"}, quiet=True)
    monkeypatch.setattr(blotter, "_BLOCK", 7)
    monkeypatch.setattr(blotter, "PAGE_ROWS", 9)
    fills, days = paperdesk.fills("slow"), [None, *close.index[3::11].date, None]
    assert fills["order_id"].duplicated().any()
    for start, end in [(start, end) for n, start in enumerate(days[:-1]) for end in days[max(n, 1) :]]:
        with read_account(workspace, "slow", start, end) as account:
            buys = blotter.Blotter(account, side="buy")
            sells = blotter.Blotter(account, side="sell").page(1).matching
            unfiltered = blotter.Blotter(account).page(1).matching
            first = buys.page(1)
            shown = pd.concat(buys.page(number + 1).orders for number in range(first.last))
        inside = fills[fills["date"].between(str(start or 1970), str(end or 2100)) & (fills["quantity"] > 0)]
        filled = inside.groupby("order_id")["quantity"].sum().tolist()[::-1]
        assert shown["filled"][shown["filled"] > 0].tolist() == pytest.approx(filled), (start, end)
        assert len(shown) == first.matching == unfiltered - sells


def test_a_refresh_spares_what_is_being_typed_and_notices_a_hung_server(browser, built, workspace):
    shutil.copytree(built[0].root, workspace.root)
    with serving(workspace) as origin, watched(browser, origin, 390) as page:
        page.clock.install()
        page.goto(origin + address("blotter", "active"))
        page.get_by_label("Symbol").fill("AA")
        paperdesk.halt("active")
        page.clock.fast_forward(31_000)
        expect(page.locator(".urgent")).to_contain_text("Halted")
        expect(page.get_by_label("Symbol")).to_be_focused()
        page.get_by_label("Symbol").blur()
        paperdesk.run_once(NEXT, account="active")
        page.clock.fast_forward(31_000)
        expect(page.locator("#orders")).to_contain_text("cancelled")
        expect(page.get_by_label("Symbol")).to_have_value("AA")

        page.route("**/account/**", lambda route: None)  # it never answers
        page.clock.fast_forward(31_000)
        page.clock.fast_forward(16_000)
        expect(page.locator("#state")).to_contain_text("Server not answering since")
