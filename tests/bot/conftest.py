from contextlib import ExitStack

import pytest

from bot.ledger import open_ledger
from bot.settings import load_settings
from storage.market.synthetic import write_folder
from tests.bot.service.harness import move_to, trading_env
from tests.fakes.alpaca import FakeAlpaca
from tests.fakes.slack import FakeSlack
from tests.fakes.smtp import FakeSmtp
from tests.rig import PRICES, AlpacaRig, SimulatorRig, serve_closes, steady_market


def rig_maker(kind, home):
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(kind(home, *args, **kwargs))


@pytest.fixture
def on_alpaca(home):
    yield from rig_maker(AlpacaRig, home)


@pytest.fixture
def on_simulator(home):
    yield from rig_maker(SimulatorRig, home)


@pytest.fixture(params=[SimulatorRig, AlpacaRig], ids=["simulator", "alpaca"])
def on_either(request, home):
    yield from rig_maker(request.param, home)


@pytest.fixture
def alpaca(market, data_folder, monkeypatch):
    """At the trade time of a month's first session, with the settings pointing at it."""
    with FakeAlpaca() as fake:
        move_to(fake, market, "2024-03-01 10:00")
        serve_closes(fake, market)
        for name, value in trading_env(fake, data_folder).items():
            monkeypatch.setenv(name, value)
        yield fake


@pytest.fixture
def slack(monkeypatch):
    with FakeSlack() as fake:
        monkeypatch.setenv("KELLYBOT_SLACK_WEBHOOK_URL", fake.url)
        yield fake


@pytest.fixture
def smtp(monkeypatch):
    with FakeSmtp() as fake:
        monkeypatch.setenv("KELLYBOT_NOTIFY_URLS", fake.url)
        yield fake


@pytest.fixture
def ledger():
    with open_ledger(load_settings()) as opened:
        yield opened


@pytest.fixture(scope="module")
def steady_folder(tmp_path_factory):
    write_folder(steady_market(), folder := tmp_path_factory.mktemp("steady"))
    return folder


@pytest.fixture
def steady(steady_folder, monkeypatch):
    for name, value in {"DATA": steady_folder, "COST_BPS": 0, "CASH_BUFFER": 0}.items():
        monkeypatch.setenv(f"KELLYBOT_{name}", str(value))


@pytest.fixture
def account(steady, monkeypatch):
    """A loopback Alpaca on steady prices, with the settings pointing at it."""
    with FakeAlpaca("2024-03-01 10:00", 100_000, PRICES) as fake:
        serve_closes(fake, steady_market())
        for name, value in fake.env().items():
            monkeypatch.setenv(name, value)
        yield fake
