"""The real alpaca-py against the loopback Alpaca, as the feed and as Yahoo's stand-in."""

from datetime import date

import numpy as np
import pytest

from bot.decision.vendors import AlpacaClient
from bot.settings import load_settings
from storage.errors import DataError, DataUnavailable
from storage.market.online.alpaca import Alpaca
from storage.market.online.source import Online
from storage.market.online.yahoo import Yahoo
from storage.market.synthetic import synthetic_market
from tests.fakes.alpaca import FakeAlpaca
from tests.fakes.yahoo import FakeYahoo

ALL = ["AAPL", "BRK-B", "NVDA", "SPY"]
START, FRIDAY, MONDAY = date(2024, 1, 2), date(2024, 5, 31), date(2024, 6, 3)


@pytest.fixture
def yahoo():
    with FakeYahoo(synthetic_market(START, date(2024, 6, 28), ALL[:-1]), MONDAY) as fake:
        yield fake


@pytest.fixture
def alpaca(yahoo):
    with FakeAlpaca(now=MONDAY, prices=dict.fromkeys(ALL, 123)) as fake:
        for symbol, bars in yahoo.bars.items():
            fake.set_bars(symbol, bars)
        yield fake


@pytest.fixture
def source(home, alpaca, monkeypatch):
    monkeypatch.setattr("broker.alpaca.data.pause", lambda seconds: None)
    settings = load_settings(alpaca.env())
    return lambda *first: Online([*first, Alpaca(AlpacaClient(settings))], home)


def expected(yahoo, field):
    return np.column_stack([yahoo.bars[symbol].loc[: str(FRIDAY), field] for symbol in ALL])


def test_bars_are_split_adjusted_with_dividends_and_splits_known(yahoo, alpaca, source):
    alpaca.announce_split("NVDA", "2024-04-10", 10)
    alpaca.announce_split("AAPL", "2024-02-01", "0.125")
    market = source().load([*ALL, "NOPE", "^GSPC"], START, MONDAY)
    for field in ("open", "high", "low", "close", "adj_close", "volume"):
        assert getattr(market, field) == pytest.approx(expected(yahoo, field))
    assert market.splits == (("AAPL", date(2024, 2, 1), 0.125), ("NVDA", date(2024, 4, 10), 10))
    assert (market.unknown, market.failed, market.notes) == ({"NOPE", "^GSPC"}, set(), ())


def test_iex_volume_is_scaled_up_and_the_user_is_told(yahoo, alpaca, source):
    alpaca.sip_history = False
    source().load(ALL, START, FRIDAY)
    market = source().load(ALL, START, FRIDAY)
    assert market.volume == pytest.approx(expected(yahoo, "volume"), rel=0.01)
    assert "IEX" in market.notes[0]


def test_the_live_price_is_todays_last_trade_and_never_an_old_one(yahoo, alpaca, source):
    alpaca.set_prices({"NVDA": 5}, traded_at="2024-05-29 15:00")
    alpaca.set_bars("NVDA", yahoo.bars["NVDA"].loc[:"2024-05-29"])
    assert source().latest_prices(["BRK-B", "NVDA", "NOPE"], MONDAY) == {"BRK-B": 123}


@pytest.mark.parametrize("fault", ["429", "500", "html502", "reset", "empty200", "html200"])
def test_an_outage_is_unavailable_and_a_blip_is_retried(alpaca, source, fault):
    alpaca.fail(fault, times=None)
    with pytest.raises(DataUnavailable, match="Alpaca"):
        source().load(ALL, START, FRIDAY)
    alpaca.heal()
    alpaca.fail(fault, skip=1)
    assert source().load(ALL, START, FRIDAY).symbols == tuple(ALL)


def test_no_bars_for_anything_is_an_outage(alpaca, source):
    alpaca.bars.clear()
    with pytest.raises(DataUnavailable, match="not even for SPY"):
        source().load(ALL, START, FRIDAY)


def test_wrong_keys_are_named_but_not_shown(alpaca, source):
    secret, alpaca.secret = alpaca.secret, "another"
    with pytest.raises(DataError, match="APCA_API_SECRET_KEY") as refusal:
        source().load(ALL, START, FRIDAY)
    assert secret not in str(refusal.value)


def test_alpaca_stands_in_only_while_yahoo_is_down(yahoo, alpaca, source, home):
    yahoo.fault = lambda symbol: "429"
    both = source(Yahoo(home))
    market = both.load(ALL, START, FRIDAY)
    assert market.adj_close == pytest.approx(expected(yahoo, "adj_close"))
    assert market.notes[0].startswith("Alpaca stands in for Yahoo")
    assert both.latest_prices(["AAPL"], MONDAY) == {"AAPL": 123}

    yahoo.fault = lambda symbol: None
    alpaca.requests.clear()
    assert both.load(ALL, START, FRIDAY).notes == () and not alpaca.requests


def test_alpaca_stands_in_when_yahoo_lacks_the_last_bar(yahoo, source, home):
    yahoo.bars["SPY"] = yahoo.bars["SPY"].drop(str(FRIDAY))
    assert source(Yahoo(home)).load(ALL, START, FRIDAY).close[-1].min() > 0


def test_when_both_are_down_the_error_names_both(yahoo, alpaca, source, home):
    yahoo.fault = lambda symbol: "reset"
    alpaca.fail("500", times=None)
    with pytest.raises(DataUnavailable, match=r"Yahoo.*Alpaca"):
        source(Yahoo(home)).load(ALL, START, FRIDAY)
