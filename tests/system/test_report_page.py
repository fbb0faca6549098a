"""The HTML report and the SVG plot, in Chromium."""

import contextlib
import re

import pytest
from harness.browser import Browser
from harness.logs import write_runs

NAME = "<img src=x onerror=document.title=1>\"'&amp;"
OUTSIDE_ITS_CHART = """[...document.querySelectorAll('.chart text, .chart circle')].filter(each => {
    const own = each.getBoundingClientRect();
    const chart = each.closest('.chart').getBoundingClientRect();
    return own.left < chart.left || own.right > chart.right || own.top < chart.top
        || own.bottom > chart.bottom;
}).map(each => each.textContent)"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("home"))) as browser:
        yield browser


def luminance(colour):
    shares = [int(part) / 255 for part in re.findall(r"\d+", colour)]
    red, green, blue = (
        share / 12.92 if share < 0.04 else ((share + 0.055) / 1.055) ** 2.4 for share in shares
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def styles(browser, selector, name):
    return browser.evaluate(
        f"[...document.querySelectorAll('{selector}')].map(e => getComputedStyle(e).{name})"
    )


def assert_is_legible(browser, paper, scheme):
    assert (luminance(paper) > 0.5) == (scheme == "light")
    for ink in styles(browser, "td, th, li", "color") + styles(browser, "text, circle", "fill"):
        dark, light = sorted([luminance(ink), luminance(paper)])
        assert (light + 0.05) / (dark + 0.05) >= 4.5, (ink, paper)


def test_the_page_and_the_plot_in_light_and_dark(here, browser):
    for size, rate in ((1, 100), (2, 190), (8, 600)):
        write_runs(here, f"logs/{NAME} {size}gpu", [rate - 9, rate, rate + 9])
    here.run("report", "logs", "-o", "a.html", "-o", "a.svg")
    for scheme, width in (("light", 1100), ("dark", 1100), ("dark", 380)):
        browser.open(here.directory / "a.html", scheme, width)
        assert_is_legible(browser, *styles(browser, "body", "backgroundColor"), scheme)
        assert len(browser.requests()) == 1
        assert browser.evaluate(OUTSIDE_ITS_CHART) == []
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
    rows = browser.evaluate(
        "[...cases.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    )
    last = dict(zip(rows[0], rows[3], strict=True))
    assert (last["Case"], last["Median"], last["Efficiency"]) == (f"{NAME} 8gpu", "600.00", "75.0%")
    assert browser.evaluate("[document.title, document.images.length]") == ["Scaling report", 0]
    counts = (
        "['#scaling .chart', '#scaling .ideal', '#curves .chart']"
        ".map(s => document.querySelectorAll(s).length)"
    )
    assert browser.evaluate(counts) == [2, 4, 3]
    heights = browser.evaluate(
        "[...document.querySelectorAll('circle')].map(e => e.cy.baseVal.value)"
    )
    assert (heights[0] - heights[2]) / (heights[0] - heights[1]) == pytest.approx(
        500 / 90, rel=0.01
    )
    for scheme in ("light", "dark"):
        browser.open(here.directory / "a.svg", scheme)
        assert_is_legible(browser, *styles(browser, ".paper", "fill"), scheme)
