"""A tear sheet in a real browser: hovered over, zoomed, printed, and on a phone."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import paperdesk
from tests.reports.pages.accounts import LINK, SCRIPT
from tests.reports.pages.browsing import drawn, needs_chromium, watched

pytestmark = needs_chromium

# The listener runs while the page is laid out for the paper.
WATCH_PRINTING = """() => matchMedia("print").addEventListener("change", ({ matches }) => {
  if (!matches) return;
  const outside = (part, card) => {
    const [a, b] = [part, card].map((element) => element.getBoundingClientRect());
    return Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom);
  };
  window.printed = [...document.querySelectorAll(".chart, table")].map((part) => {
    const card = part.closest(".card");
    const marks = [...part.querySelectorAll(".nsewdrag, .xtick, .ytick, .infolayer .legend")];
    return {
      title: card.querySelector("h3").textContent,
      card: card.offsetWidth,
      width: (part.querySelector(".nsewdrag") ?? part).getBoundingClientRect().width,
      outside: Math.max(...[part, ...marks].map((mark) => outside(mark, card))),
    };
  });
})"""
HOVER = """(chart) => {
  const [points, trace] = [chart.calcdata[0], chart.data[0]], { x, y } = points[points.length >> 1];
  const [xval, yval] = trace.type === "heatmap" ? [1, 0] : [trace.orientation === "h" ? x / 2 : x, y];
  Plotly.Fx.hover(chart, { xval, yval });
}"""
HOVER_COLOURS = """(chart) => [...chart.querySelectorAll(".hoverlayer text")]
  .filter((text) => text.textContent)
  .map((text) => {
    const label = text.closest(".hovertext, .axistext, .legend");
    const backing = label.querySelector(text.matches(".name") ? "rect" : "path, .bg");
    return [text, backing].map((element) => getComputedStyle(element).fill);
  })"""


@pytest.fixture(scope="module")
def sheet(desk, tmp_path_factory):
    return paperdesk.report(SCRIPT, tmp_path_factory.mktemp("sheet") / "sheet.html", home=desk).path.as_uri()


@pytest.fixture(scope="module")
def wide(browser, sheet):
    with watched(browser, sheet, 1400, color_scheme="dark") as page:
        page.goto(sheet)
        drawn(page)
        yield page


def plot_area(chart):
    chart.scroll_into_view_if_needed()
    return chart.locator(".nsewdrag").bounding_box()


def point(box, across, down):
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def contrast(*colours):
    """WCAG 2's ratio."""
    channels = np.array([re.findall(r"[\d.]+", colour)[:3] for colour in colours], float) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    dark, light = sorted(linear @ [0.2126, 0.7152, 0.0722])
    return (light + 0.05) / (dark + 0.05)


def test_the_report_draws_everything_without_a_network(wide):
    assert drawn(wide) >= 12
    assert wide.locator("h1").inner_text() == SCRIPT
    assert LINK in wide.get_by_label("PnL by sector").locator(".ytick").all_text_contents()
    assert wide.locator("main a, main img").count() == 0


def test_hover_text_can_be_read_on_every_chart(wide):
    assert contrast("rgb(0, 0, 0)", "rgb(255, 255, 255)") == pytest.approx(21)
    for chart in wide.locator(".chart").all():
        chart.evaluate(HOVER)
        expect(chart.locator(".hoverlayer text").first, chart.get_attribute("aria-label")).to_be_attached()
        ratios = [contrast(*pair) for pair in chart.evaluate(HOVER_COLOURS)]
        assert min(ratios) >= 4.5, chart.get_attribute("aria-label")


def zoom_in(page, chart):
    box = plot_area(chart)
    page.mouse.move(*point(box, 0.4, 0.42))
    page.mouse.down()
    page.mouse.move(*point(box, 0.6, 0.56), steps=2)
    page.mouse.up()


def test_zoom_has_a_hint_and_a_reset_and_keeps_its_axes(wide):
    card = wide.locator(".card", has_text="Validation loss")
    chart, button = card.locator(".chart"), card.get_by_role("button")
    whole = chart.locator(".xtick").all_text_contents()
    expect(button).to_have_text("Drag to zoom")
    box = plot_area(chart)
    wide.mouse.move(*point(box, 0.15, 0.2))
    wide.mouse.down()
    wide.mouse.move(*point(box, 0.4, 0.8), steps=2)  # between the ticks of epochs 1 and 2
    wide.mouse.up()
    expect(button).to_have_text("Reset zoom")
    expect(chart.locator(".xtick").nth(1)).to_have_text(re.compile(r"1\.\d"))
    button.click()
    expect(chart.locator(".xtick")).to_have_text(whole)
    expect(button).to_have_text("Drag to zoom")


@pytest.mark.parametrize(("paper", "inches"), [("A4", 8.27), ("Letter", 8.5)])
def test_in_print_each_chart_and_table_is_inside_its_card(wide, paper, inches):
    equity = wide.get_by_label("Equity", exact=True)
    on_screen = plot_area(equity)["width"]
    wide.evaluate(WATCH_PRINTING)
    assert wide.pdf(format=paper).startswith(b"%PDF")
    parts = wide.evaluate("printed")
    assert len(parts) == wide.locator(".chart, table").count()
    assert max(part["card"] for part in parts) == pytest.approx(96 * (inches - 24 / 25.4), abs=3)
    assert [part for part in parts if part["outside"] > 0 or part["width"] < 0.3 * part["card"]] == []
    assert plot_area(equity)["width"] == pytest.approx(on_screen, abs=1)


def test_on_a_phone_row_labels_stay_and_zoom_waits_to_be_asked(browser, sheet):
    with watched(browser, sheet, 375, has_touch=True, is_mobile=True) as page:
        page.goto(sheet)
        drawn(page)
        for title, label in (("PnL by year", "td"), ("Return by month", ".ytick")):
            scroller = page.locator(".card", has_text=title).locator(".scroll")
            scroller.scroll_into_view_if_needed()
            before = scroller.locator(label).first.bounding_box()["x"]
            moved = scroller.evaluate(
                "(box) => new Promise((done) => { box.addEventListener('scroll', () => done(box.scrollLeft));"
                "box.scrollLeft = 999 })"
            )
            assert moved > 100
            assert scroller.locator(label).first.bounding_box()["x"] == pytest.approx(before, abs=1)

        card = page.locator(".card", has=page.get_by_label("Equity", exact=True))
        chart, button = card.locator(".chart"), card.get_by_role("button")
        zoom_in(page, chart)
        expect(button).to_have_text("Zoom")
        button.tap()
        zoom_in(page, chart)
        expect(button).to_have_text("Reset zoom")
        button.tap()
        expect(button).to_have_text("Zoom")
