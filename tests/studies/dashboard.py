"""Watches the real daemon in Chromium, on a desktop and a phone: `pytest tests/studies/dashboard.py -s`."""

import shutil
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.bot.conftest import alpaca  # noqa: F401
from tests.bot.service.harness import Daemon, eventually, move_to
from tests.fakes.alpaca import NEVER

PORTFOLIOS = """
[four]
starting_cash = 50000

[pair]
universe = "SYN001,SYN002"
starting_cash = 30000
"""
SCREENS = {"desktop": (1200, "light"), "phone": (390, "dark")}
PATIENCE = 180_000  # milliseconds


def test_a_first_start_a_slow_rebalance_an_outage_a_pause_and_a_kill(cli, alpaca, market, tmp_path):  # noqa: F811
    Path("portfolios.toml").write_text(PORTFOLIOS)
    move_to(alpaca, market, "2024-02-29 16:10")
    with sync_playwright() as playwright, Daemon() as daemon:
        browser, pages = playwright.chromium.launch(executable_path=shutil.which("chromium")), {}

        def see(scene, words):
            """No page is ever loaded again by hand."""
            began = time.monotonic()
            for screen, page in pages.items():
                page.locator(f"main :visible:has-text('{words}')").first.wait_for(timeout=PATIENCE)
                page.wait_for_load_state()
                print(f"{scene} on a {screen}: seen after {time.monotonic() - began:.0f} s")
                page.screenshot(path=tmp_path / f"{scene}-{screen}.png", full_page=True)

        for screen, (width, theme) in SCREENS.items():
            pages[screen] = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=theme)
        eventually(lambda: daemon.health()["jobs"]["report"])
        pages["desktop"].goto(f"http://127.0.0.1:{daemon.port}/")
        pages["phone"].goto(f"http://127.0.0.1:{daemon.port}/#portfolio-four")
        see("0-start", "Kellybot")
        see("1-started", "2024-03-01 10:00")

        alpaca.set_fill(NEVER, "SYN003")
        move_to(alpaca, market, "2024-03-01 10:00")
        (daemon.home / "changed").touch()
        see("2-rebalance", "3 of 4 trades filled")
        eventually(lambda: daemon.health()["status"] == "working")

        alpaca.fail("500", times=None)
        see("3-outage", "The broker is unavailable")
        alpaca.heal()
        cli("pause")
        see("4-pause", "Left for later: SYN003")

        daemon.process.kill()
        see("5-kill", "the daemon does not answer")
    print(f"The pictures are in {tmp_path}")
