"""The dashboard in a real browser."""

import shutil
from contextlib import ExitStack, contextmanager
from threading import Event

import pytest
from msgspec.structs import replace

from bot.reports.dashboard import write_dashboard
from bot.service.state import PAGE, State
from bot.service.web import dashboard_url, serving
from bot.settings import load_settings
from storage.ledger.records import EVERY, Pause
from tests.fakes.smtp import free_port
from tests.storage.ledger import samples

HOSTILE = "</script><script>console.error('ran')</script><img src=x>"
DAEMON = {"status": "not_due", "detail": "", "dry_run": False, "next_run": "2024-06-03T20:30:00+00:00"}


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def phone(browser, url):
    """The page must fit the screen, log no error and ask for nothing but itself."""
    page, errors, requests = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (errors, set(requests) - {f"{url}healthz"}) == ([], {url})
    page.close()


@pytest.fixture
def served(ledger):
    """Draws the page as a report job would, and returns its address."""
    settings, ready, state = load_settings({"http_port": free_port()}), Event(), State()
    ready.set()

    def draw():
        state.report["drawn"] = write_dashboard(settings.home / PAGE, ledger, daemon=DAEMON)
        return dashboard_url(settings)

    with ExitStack() as server:
        server.enter_context(serving(settings, state, ready))
        draw.stop = server.close
        yield draw


def test_empty(browser, served):
    with phone(browser, served()) as page:
        assert "No returns yet" in page.inner_text("main") and "2024-06-03 16:30" in page.inner_text("main")


def test_full_with_hostile_names(browser, served, ledger):
    decision = samples.decision()
    decision.parts[0].fallback = HOSTILE
    ledger.commit(samples.run(notes={HOSTILE: HOSTILE}), decision, samples.order(symbol=HOSTILE))
    ledger.commit(samples.account(), samples.portfolio(), samples.entry(symbol=HOSTILE))
    ledger.commit(samples.EQUITY, samples.notice(title=HOSTILE, text=HOSTILE), Pause(EVERY, HOSTILE))
    with phone(browser, served()) as page:
        assert page.locator(".js-plotly-plot").count() == 2 and page.locator("main img").count() == 0
        assert page.inner_text("main").count(HOSTILE) >= 8 and "score 0.610" in page.inner_text("main")


def test_each_portfolio_has_a_view_whose_charts_are_drawn_when_it_is_opened(browser, served, ledger):
    ledger.commit(samples.account())
    for name in ("one", "two"):
        ledger.commit(
            replace(samples.portfolio(), id=name, name=name), replace(samples.EQUITY, portfolio=name)
        )
    with phone(browser, served()) as page:
        assert page.locator(".js-plotly-plot").count() == 1
        page.click("nav >> text=two")
        page.wait_for_selector("[data-anchor=portfolio-two] .js-plotly-plot")
        assert page.inner_text("h2.title:visible").startswith("two") and not page.is_visible(".portfolios")


@pytest.mark.slow
def test_an_open_page_follows_the_daemon_and_says_when_it_is_gone(browser, served, ledger, home):
    page = browser.new_page()
    page.clock.install()
    page.goto(served())
    ledger.commit(Pause(EVERY, "Paused by `kellybot pause`"))
    served()
    page.clock.fast_forward(5_000)
    page.wait_for_selector("text=You ran")
    page.wait_for_load_state()
    assert not page.is_visible("#stale")
    served.stop()
    page.clock.fast_forward(5_000)
    page.wait_for_selector("#stale:has-text('the daemon does not answer')")

    page.goto((home / PAGE).as_uri())
    page.clock.fast_forward(60_000)
    assert "is a saved copy" in page.inner_text("#stale")
    page.close()
