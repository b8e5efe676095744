"""The demo, and the dashboard in a real browser."""

import shutil
from contextlib import contextmanager
from threading import Event

import pytest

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
    settings, ready = load_settings({"http_port": free_port()}), Event()
    ready.set()

    def draw():
        write_dashboard(settings.home / PAGE, ledger, daemon=DAEMON)
        return dashboard_url(settings)

    with serving(settings, State(), ready):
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
        assert page.locator(".js-plotly-plot").count() == 3 and page.locator("main img").count() == 0
        assert page.inner_text("main").count(HOSTILE) >= 8 and "score 0.610" in page.inner_text("main")
