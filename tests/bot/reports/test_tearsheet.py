"""What the tear sheet says and draws, and how it behaves in a real browser."""

import re
import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest

from bot import api
from bot.reports import charts
from bot.reports.page import colour
from bot.reports.tearsheet import calendar_returns, write_tearsheet
from bot.research.lineup import line_up
from tests.bot.reports.pages import charts_of, text_of
from tests.bot.research.support import backtest

FEW = "SYN001,SYN002,SYN003"
HOSTILE = "</script><img src=x onerror=console.error(1)>"


def written(folder, results):
    write_tearsheet(folder / "report.html", line_up(results))
    return folder / "report.html"


def test_a_week_is_not_annualised_and_its_ticks_are_days(market, tmp_path):
    result = backtest(market, "equal", date(2024, 6, 3), date(2024, 6, 7), universe=FEW, starting_cash=5000)
    page = written(tmp_path, [result])
    text = text_of(page)
    assert not re.search(r"A year|% a year|Sharpe", text)
    assert "Too short to judge" in text and "Starting cash: $5,000.00" in text and "Universe: SYN001" in text
    assert charts_of(page)[0]["layout"]["xaxis"]["tickvals"] == [f"2024-06-0{day}" for day in range(3, 8)]


def test_only_partial_months_and_years_are_marked(market):
    result = backtest(market, "equal", date(2022, 11, 15), date(2024, 2, 29), universe=FEW)
    years = calendar_returns(result, [2, 11, 12])
    marks = {year: [cell and cell.partial for cell in cells] for year, cells in years.items()}
    assert marks == {
        2022: [True, True, None, True, False],
        2023: [False] * 5,
        2024: [True, True, False, None, None],
    }
    equity = result.equity["equity"]
    assert years[2023][0].value == pytest.approx(equity["2023-12-29"] / equity["2022-12-30"] - 1, abs=1e-5)


@pytest.mark.parametrize(("years", "scale", "last"), [(2, None, 1.001**504 - 1), (6, "log", 1.001**1512)])
def test_a_long_run_has_a_log_axis(years, scale, last):
    returns = pd.Series(0.001, pd.bdate_range("2010-01-04", periods=252 * years))
    figure = charts.growth({"steady": charts.Curve(returns, {})})
    assert figure["layout"]["yaxis"].get("type") == scale
    assert figure["data"][0]["y"][-1] == pytest.approx(last, abs=1e-4)


def test_runs_of_different_dates_each_have_their_own_benchmark(market, tmp_path):
    spans = {"early": (date(2023, 1, 3), date(2023, 3, 31)), "late": (date(2024, 2, 1), date(2024, 4, 30))}
    page = written(tmp_path, {name: backtest(market, "equal", *s, universe=FEW) for name, s in spans.items()})
    text, lines = text_of(page), {trace["name"]: trace for trace in charts_of(page)[0]["data"]}
    bars = pd.DataFrame(
        {name: getattr(market, name)[:, -1] for name in ("open", "close", "adj_close")}, market.days
    )
    for name, (start, end) in spans.items():
        first = bars.loc[start]
        spy = bars.adj_close[end] / (first.open * first.adj_close / first.close) - 1
        assert lines[f"SPY, {start} to {end}"]["y"][-1] == pytest.approx(spy, abs=1e-4)
        assert re.search(
            rf"{name} \S+ {start} to {end} equal weight \S+ SPY {re.escape(f'{spy:+.1%}')}", text
        )
        assert f"{name}: Holdings" in text
    assert len({str(trace["line"]) for trace in lines.values()}) == len(lines) == 6


def test_data_without_a_benchmark_gets_a_page_without_one(market, tmp_path):
    prices = pd.DataFrame(market.adj_close[:, :2], pd.DatetimeIndex(market.dates), market.symbols[:2])
    page = written(
        tmp_path, [api.backtest("2024-01-02", "2024-03-28", data=prices, strategy="equal", universe="all")]
    )
    assert "Data: a DataFrame" in text_of(page) and not re.search("SPY|nan", text_of(page))
    assert [trace["name"] for trace in charts_of(page)[0]["data"]] == ["equal", "equal weight"]


def test_the_regimes_shading_ends_at_a_halt(market):
    result = backtest(market, "equal", universe=FEW, drawdown_halt=0.03)
    *_, band, mark = charts.regime_bands(result)
    assert band["x1"] == mark["x0"] < str(result.end)
    assert f"On {band['x1']} " in result.summary()["halted"]


def test_holdings_leave_blank_only_what_is_not_held(market, tmp_path):
    rows = ["date,symbol,weight", "2024-01-02,SYN001,0.6", "2024-01-02,SYN002,0.4", "2024-03-01,SYN001,1"]
    (tmp_path / "mix.csv").write_text("\n".join(rows))
    result = backtest(market, "weights", date(2024, 1, 2), date(2024, 3, 1), weights=tmp_path / "mix.csv")
    figure = charts.holdings(result, colour(0))
    (cells,) = figure["data"]
    assert dict(zip(cells["y"], cells["z"], strict=True)) == {
        "SYN001": [0.6, 0.6, 1],
        "SYN002": [0.4, 0.4, None],
    }
    assert (cells["zmin"], cells["zmax"], figure["layout"]["xaxis"]["type"]) == (0, 1, "category")


def test_a_walk_forward_page_lists_its_folds_and_marks_each_switch(cli, data_folder, tmp_path):
    common = ("--data", data_folder, "--strategy", "equal", "--universe", FEW, "--grid", "rebalance_day=1,9")
    span = ("--start", "2024-01-01", "--end", "2024-12-31", "--walk-forward", "6m:3m", "--jobs", "1")
    folds = cli("sweep", *common, *span, "--report", "w.html", "--json").json["walk_forward"]["folds"]
    text, overview = text_of(tmp_path / "w.html"), charts_of(tmp_path / "w.html")[0]
    assert text.startswith("Walk-forward test of equal") and len(folds) == 2
    for fold in folds:
        assert f"{fold['start']} {fold['end']} rebalance_day={fold['settings']['rebalance_day']}" in text
    assert [shape["x0"] for shape in overview["layout"]["shapes"]] == [folds[1]["start"]]
    assert {"walk-forward", "in-sample best", "default settings", "SPY"} < {
        t["name"] for t in overview["data"]
    }


def test_colours_do_not_repeat():
    assert len(set(map(colour, range(200)))) == 200


@pytest.fixture(scope="module")
def phone(market, tmp_path_factory):
    """A comparison on a dark touch screen, offline. It must log no error."""
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    span, quick = (date(2024, 8, 1), date(2024, 12, 31)), {"forest_trees": 5, "boosting_rounds": 5}
    results = {
        HOSTILE: backtest(market, "ensemble", *span, universe="sp500", **quick),
        "kmeans": backtest(market, "kmeans", *span),
    }
    path = written(tmp_path_factory.mktemp("report"), results)
    with sync_api.sync_playwright() as playwright:
        browser, trouble = playwright.chromium.launch(executable_path=chromium), []
        screen = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "color_scheme": "dark"}
        page = browser.new_context(offline=True, **screen).new_page()
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda what: trouble.append(what))
        page.goto(path.as_uri())
        yield page
        assert trouble == []


def test_the_first_screen_has_each_result_and_verdict(phone):
    assert phone.locator(".chart").count() == phone.locator(".js-plotly-plot").count() > 12
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    assert phone.locator(".card strong").all_inner_texts() == [HOSTILE, "kmeans"]
    assert phone.locator(".card .label").last.bounding_box()["y"] < 750
    assert "The logistic model's mean weights" in phone.inner_text("main")


def test_a_swipe_over_a_chart_scrolls_the_page(phone):
    chart = phone.locator(".chart").first
    chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    before, touch = phone.evaluate("scrollY"), phone.context.new_cdp_session(phone)
    for kind, y in [("touchStart", 500), *(("touchMove", y) for y in range(480, 300, -20))]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert phone.evaluate("scrollY") > before + 100
    assert chart.evaluate("chart => chart.layout.yaxis.autorange")


def test_a_table_shows_whole_columns_beside_its_fixed_first(phone):
    table = phone.locator(".scroll").first
    table.evaluate("table => table.scrollBy(100, 0)")
    frame, cells = table.bounding_box(), [th.bounding_box() for th in table.locator("th").all()]
    edges = np.array([cell["x"] + cell["width"] for cell in cells[1:]])
    assert cells[0]["x"] == frame["x"] and cells[1]["x"] < cells[0]["x"] + cells[0]["width"]
    for border in (cells[0], frame):
        assert np.abs(edges - border["x"] - border["width"]).min() < 2


def test_a_stock_can_be_found_on_a_map(phone):
    section = phone.locator("section:has(.finder)")
    section.locator("input").fill(" syn007")
    assert section.locator(".annotation-text").text_content().startswith("SYN007RSI")
    section.locator("input").fill("NOPE")
    assert section.locator("output").inner_text() == "is not on this map"
    assert section.locator(".annotation-text").count() == 0


def test_charts_are_dark_on_screen_and_light_and_page_wide_in_print(phone):
    look = "chart => [chart._fullLayout.paper_bgcolor, chart._fullLayout.width]"
    chart = phone.locator(".chart").first
    on_screen = chart.evaluate(look)
    phone.evaluate("dispatchEvent(new Event('beforeprint'))")
    paper, width = chart.evaluate(look)
    phone.evaluate("dispatchEvent(new Event('afterprint'))")
    assert paper == "#ffffff" != on_screen[0] and 650 < width <= 700
    assert chart.evaluate(look) == on_screen
