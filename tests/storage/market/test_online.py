"""The real yfinance against a loopback Yahoo, through the cache."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from zlib import crc32

import numpy as np
import pyarrow.parquet as pq
import pytest

from storage.errors import DataError, DataFault, DataUnavailable
from storage.market import quality
from storage.market.online import update
from storage.market.online.source import Online
from storage.market.online.yahoo import Yahoo
from storage.market.synthetic import synthetic_market
from tests.fakes.yahoo import FakeYahoo

STOCKS = ["AAPL", "BNY", "BRK-B", "META", "NVDA"]
ALL = [*STOCKS, "SPY"]
START, FRIDAY, MONDAY = date(2024, 1, 2), date(2024, 5, 31), date(2024, 6, 3)
JUNE_28, JULY_1 = date(2024, 6, 28), date(2024, 7, 1)


@pytest.fixture(scope="module")
def truth():
    return synthetic_market(date(2023, 10, 1), date(2024, 8, 30), STOCKS)


@pytest.fixture
def yahoo(truth):
    with FakeYahoo(truth, MONDAY) as fake:
        yield fake


@pytest.fixture
def source(home):
    """A new one for each call, as each of the daemon's jobs has."""
    return lambda progress=None: Online([Yahoo(home)], home, progress)


def closes(market, symbol, field="close"):
    return getattr(market, field)[:, market.columns[symbol]]


def served(yahoo, symbol, end, field="close", start=START):
    return yahoo.bars[symbol].loc[str(start) : str(end), field].to_numpy()


def test_bars_arrive_as_served_and_a_current_cache_makes_no_request(yahoo, source):
    steps = []
    market = source(lambda *step: steps.append(step)).load(ALL, START, FRIDAY)
    for field in ("open", "high", "low", "close", "adj_close", "volume"):
        assert closes(market, "BRK-B", field) == pytest.approx(served(yahoo, "BRK-B", FRIDAY, field))
    assert (steps[-1], market.notes) == ((6, 6), ())

    yahoo.requests.clear()
    again = source().load(["AAPL", "SPY"], date(2024, 3, 1), date(2024, 6, 2))
    assert (again.symbols, again.days[0], again.days[-1]) == (("AAPL", "SPY"), date(2024, 3, 1), FRIDAY)
    assert yahoo.requests == []


def test_a_current_cache_is_read_without_importing_yfinance(yahoo, source, home):
    source().load(ALL, START, FRIDAY)
    script = (
        "import sys; sys.modules['yfinance'] = None; from datetime import date;"
        f"from storage.market.online.source import *; home = Path({str(home)!r});"
        "Online([Yahoo(home)], home).load(['AAPL', 'SPY'], date(2024, 1, 2), date(2024, 5, 31));"
        "assert not {'alpaca', 'lxml', 'exchange_calendars', 'requests'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_update_fetches_only_the_last_days(yahoo, source):
    source().load(ALL, START, FRIDAY)
    yahoo.today, yahoo.served = date(2024, 6, 5), []
    market = source().load(ALL, START, date(2024, 6, 4))
    assert closes(market, "AAPL") == pytest.approx(served(yahoo, "AAPL", date(2024, 6, 4)))
    assert len(yahoo.served) == len(ALL) and max(count for _, count in yahoo.served) < 15


def test_an_earlier_start_extends_the_cache_and_keeps_its_end(yahoo, source):
    source().load(ALL, START, FRIDAY)
    assert source().load(ALL, date(2023, 11, 1), START).days[0] == date(2023, 11, 1)
    yahoo.requests.clear()
    assert source().load(ALL, date(2023, 11, 1), FRIDAY).days[-1] == FRIDAY
    assert yahoo.requests == []


def test_todays_unfinished_bar_is_neither_returned_nor_cached(yahoo, source):
    final = yahoo.bars["AAPL"].loc[str(MONDAY), "close"]
    so_far = yahoo.bars["AAPL"].loc[str(MONDAY), "close"] = yahoo.bars["AAPL"].loc[str(MONDAY), "low"]
    assert source().load(ALL, START, MONDAY).days[-1] == FRIDAY
    assert source().latest_prices(["AAPL", "NOPE"], MONDAY) == {"AAPL": so_far}

    yahoo.bars["AAPL"].loc[str(MONDAY), "close"], yahoo.today = final, date(2024, 6, 4)
    assert closes(source().load(ALL, START, MONDAY), "AAPL")[-1] == pytest.approx(final)


def test_a_past_days_price_is_its_open(yahoo, source):
    expected = {"AAPL": pytest.approx(served(yahoo, "AAPL", FRIDAY, "open")[-1])}
    assert source().latest_prices(["AAPL"], FRIDAY) == expected
    source().load(ALL, START, FRIDAY)
    yahoo.fault = lambda symbol: "reset"
    assert source().latest_prices(["AAPL"], FRIDAY) == expected


def test_rescaled_history_is_fetched_again_and_leaves_no_false_jump(yahoo, source):
    source().load(ALL, START, FRIDAY)
    yahoo.split("NVDA", date(2024, 6, 10), 10)
    yahoo.bars["AAPL"].loc[:"2024-06-14", "adj_close"] *= 1 - 0.00006  # a cent on $170
    yahoo.today, yahoo.served = JULY_1, []
    market = source().load(ALL, START, JUNE_28)
    for symbol in ("NVDA", "AAPL"):
        for field in ("close", "adj_close"):
            assert closes(market, symbol, field) == pytest.approx(
                served(yahoo, symbol, JUNE_28, field), rel=1e-9
            )
    assert {symbol for symbol, count in yahoo.served if count > 60} == {"NVDA", "AAPL"}
    assert market.splits == (("NVDA", date(2024, 6, 10), 10),)


@pytest.mark.parametrize("history_rescaled", [True, False])
def test_on_the_morning_of_a_split_the_live_price_keeps_the_cached_scale(yahoo, source, history_rescaled):
    source().load(ALL, START, FRIDAY)
    price = served(yahoo, "NVDA", MONDAY)[-1]
    yahoo.split("NVDA", MONDAY, 10)
    if not history_rescaled:
        yahoo.bars["NVDA"].loc[: str(FRIDAY)] *= 10
    assert source().latest_prices(["NVDA"], MONDAY) == {"NVDA": pytest.approx(price)}


def test_history_that_yahoo_forgets_is_kept_on_the_new_scale(yahoo, source):
    source().load(ALL, START, FRIDAY)
    yahoo.split("NVDA", date(2024, 6, 10), 10)
    expected = served(yahoo, "NVDA", JUNE_28)
    yahoo.bars["NVDA"], yahoo.today = yahoo.bars["NVDA"].loc["2024-05-01":], JULY_1
    assert closes(source().load(ALL, START, JUNE_28), "NVDA") == pytest.approx(expected)


def test_a_delisted_symbol_keeps_its_history_and_is_not_asked_for_again(yahoo, source):
    before = closes(source().load(ALL, START, FRIDAY), "META")
    del yahoo.bars["META"]
    yahoo.today = JULY_1
    market = source().load(ALL, START, JUNE_28)
    assert closes(market, "META")[: len(before)].tolist() == before.tolist()
    assert market.unknown == market.failed == set()
    yahoo.requests.clear()
    source().load(ALL, START, JUNE_28)
    assert yahoo.requests == []


def test_no_such_symbol_is_told_apart_from_a_failure(yahoo, source):
    yahoo.fault = {"AAPL": "500", "NVDA": "empty"}.get
    market = source().load([*ALL, "NOPE"], START, FRIDAY)
    assert (market.unknown, market.failed) == ({"NOPE"}, {"AAPL", "NVDA"})
    assert "2 of 5 symbols failed" in quality.check(market, STOCKS, FRIDAY).defer

    yahoo.fault = lambda symbol: None
    assert source().load(ALL, START, FRIDAY).symbols == tuple(ALL)


@pytest.mark.parametrize("fault", ["429", "404", "500", "html", "blank", "empty", "reset"])
def test_an_outage_backs_off_gives_up_and_erases_nothing(yahoo, source, fault):
    before = source().load(ALL, START, FRIDAY)
    yahoo.today, yahoo.fault = JULY_1, lambda symbol: fault
    with pytest.raises(DataUnavailable, match="Yahoo"):
        source().load(ALL, START, JUNE_28)
    assert yahoo.waits == [2, 4, 8]
    assert np.array_equal(source().load(ALL, START, FRIDAY).close, before.close)

    yahoo.fault = lambda symbol: None
    assert quality.check(source().load(ALL, START, JUNE_28), STOCKS, JUNE_28).sound == STOCKS


def test_an_outage_costs_no_more_requests_for_a_larger_universe(yahoo, source):
    yahoo.fault = lambda symbol: "429"
    with pytest.raises(DataUnavailable, match="limiting the rate"):
        source().load(["SPY", *(f"S{i}" for i in range(500))], START, FRIDAY)
    assert sum("/chart/" in path for path in yahoo.requests) < 70


def test_a_short_rate_limit_is_waited_out(yahoo, source):
    yahoo.fault = lambda symbol: None if yahoo.waits else "429"
    assert source().load(ALL, START, FRIDAY).symbols == tuple(ALL)
    assert yahoo.waits == [2]


def test_many_symbols_vanishing_at_once_is_a_failure_even_if_spy_answers(yahoo, source):
    source().load(ALL, START, FRIDAY)
    yahoo.today, yahoo.fault = JULY_1, dict.fromkeys(STOCKS[:3], "404").get
    assert source().load(ALL, START, JUNE_28).failed == set(STOCKS[:3])


def test_yesterdays_missing_bars_defer_and_are_asked_for_again(yahoo, source):
    good = {symbol: bars.copy() for symbol, bars in yahoo.bars.items()}
    for bars in yahoo.bars.values():
        bars.loc[str(FRIDAY), ["close", "adj_close"]] = np.nan
    assert quality.check(source().load(ALL, START, FRIDAY), STOCKS, FRIDAY).defer
    yahoo.bars = good
    assert quality.check(source().load(ALL, START, FRIDAY), STOCKS, FRIDAY).sound == STOCKS


def test_a_former_ticker_gets_todays_history_even_if_it_was_reused(yahoo, source):
    yahoo.bars["BK"] = yahoo.bars["BNY"].iloc[100:101]
    yahoo.bars["FB"] = yahoo.bars["AAPL"]
    market = source().load(["BK", "FB", "META", "SPY"], START, FRIDAY)
    assert market.symbols == ("BNY", "META", "SPY")
    assert closes(market, "BK") == pytest.approx(served(yahoo, "BNY", FRIDAY))
    assert source().latest_prices(["FB"], MONDAY) == {"FB": pytest.approx(served(yahoo, "META", MONDAY)[-1])}


def test_a_ticker_that_another_company_has_never_stands_in(yahoo, source):
    yahoo.bars["PARA"] = yahoo.bars["AAPL"]
    market = source().load(["PSKY", "SPY"], START, FRIDAY)
    assert (market.symbols, market.unknown, source().latest_prices(["PSKY"], MONDAY)) == (
        ("SPY",),
        {"PSKY"},
        {},
    )


def test_an_empty_stub_means_no_such_symbol(yahoo, source):
    yahoo.fault = {"APPL": "stub"}.get
    market = source().load(["APPL", "SPY"], START, FRIDAY)
    assert (market.unknown, market.failed) == ({"APPL"}, set())


def test_the_evenings_null_close_is_taken_from_the_last_price(yahoo, source):
    yahoo.evening = True
    market = source().load(ALL, START, MONDAY)
    assert quality.check(market, STOCKS, MONDAY).sound == STOCKS
    assert closes(market, "AAPL") == pytest.approx(served(yahoo, "AAPL", MONDAY))


@pytest.mark.parametrize(("factor", "has_price"), [(100, False), (0.01, False), (0.47, True), (1.6, True)])
def test_a_live_price_in_other_units_is_withheld_and_a_crash_is_not(yahoo, source, factor, has_price):
    source().load(ALL, START, FRIDAY)
    yahoo.bars["AAPL"].loc[str(MONDAY), "open":"adj_close"] *= factor
    expected = {"AAPL": pytest.approx(served(yahoo, "AAPL", MONDAY)[-1])} if has_price else {}
    assert source().latest_prices(["AAPL"], MONDAY) == expected


def test_a_cache_of_the_first_release_opens(yahoo, source, home):
    before = source().load(ALL, START, FRIDAY)
    table = pq.read_table(home / "yahoo.parquet")
    record = json.dumps([entry[:7] for entry in json.loads(table.schema.metadata[b"entries"])]).encode()
    pq.write_table(
        table.replace_schema_metadata({"entries": record, "checksum": str(crc32(record))}),
        home / "yahoo.parquet",
    )
    yahoo.requests.clear()
    assert (source().load(ALL, START, FRIDAY).close == before.close).all() and not yahoo.requests


def test_a_feed_that_knows_only_the_former_ticker_serves_that(yahoo, source):
    yahoo.bars["BK"] = yahoo.bars.pop("BNY")
    market = source().load(["BNY", "SPY"], START, FRIDAY)
    assert (market.symbols, market.unknown) == (("BK", "SPY"), set())


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:3000] + bytes(20) + b[3020:]],
    ids=["emptied", "cut", "overwritten"],
)
def test_a_corrupt_cache_is_rebuilt(yahoo, source, home, damage):
    before = source().load(ALL, START, FRIDAY)
    file = home / "yahoo.parquet"
    file.write_bytes(damage(file.read_bytes()))
    after = source().load(ALL, START, FRIDAY)
    assert np.array_equal(after.open, before.open) and (home / "yahoo.corrupt").exists()


def test_two_updates_at_once_lose_nothing(yahoo, source):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda symbols: source().load(symbols, START, FRIDAY), [ALL[:4], ALL[2:]]))
    assert sorted(symbol for symbol, _ in yahoo.served) == ALL
    yahoo.requests.clear()
    assert source().load(ALL, START, FRIDAY).symbols == tuple(ALL) and not yahoo.requests


def test_an_interrupted_download_resumes(yahoo, source, monkeypatch):
    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(update, "BATCH", 2)
    monkeypatch.setattr(update, "SAVE_EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        source(interrupt).load(ALL, START, FRIDAY)
    yahoo.served.clear()
    assert source().load(ALL, START, FRIDAY).symbols == tuple(ALL)
    assert len(yahoo.served) == 4


def test_all_needs_a_path(yahoo, source):
    with pytest.raises(DataError, match="large50, sp500"):
        source().load(None, START, FRIDAY)


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("AAPL-2020-split-and-dividend", [(date(2020, 8, 31), 4)]),
        ("NVDA-2021-split", [(date(2021, 7, 20), 4)]),
        ("MSFT-2021-dividends", []),
        ("AAPL-2025-raw-body", []),
    ],
)
def test_recorded_replies(yahoo, source, real_data, name, splits):
    body, symbol = recording(real_data, name), name[:4]
    yahoo.recorded[symbol], yahoo.today = body, date(2025, 10, 30)
    market = source().load([symbol], date(2020, 1, 1), date(2025, 10, 29))
    result = body["chart"]["result"][0]
    assert market.days == [date.fromordinal(719163 + stamp // 86400) for stamp in result["timestamp"]]
    assert closes(market, symbol).tolist() == result["indicators"]["quote"][0]["close"]
    assert closes(market, symbol, "adj_close").tolist() == result["indicators"]["adjclose"][0]["adjclose"]
    assert [split[1:] for split in market.splits] == splits


def test_a_recorded_reply_with_no_bars_is_a_failure(yahoo, source, real_data):
    yahoo.recorded["AAPL"] = recording(real_data, "AAPL-2025-no-bars")
    assert source().load(ALL, START, FRIDAY).failed == {"AAPL"}


def recording(real_data, name):
    recorded = json.loads((real_data / "yahoo" / f"{name}.json").read_text())
    return recorded["response"]["bodyJson"] if "response" in recorded else recorded


def test_a_reply_that_our_own_code_fails_on_is_no_outage(yahoo, source, monkeypatch):
    monkeypatch.setattr("storage.market.online.yahoo.COLUMNS", ["Mistyped"])
    with pytest.raises(DataFault, match=r"failed on Yahoo's reply for \S+, with KeyError") as raised:
        source().load(ALL, START, FRIDAY)
    assert "later" not in str(raised.value)


def test_a_download_by_a_clock_that_is_ahead_keeps_no_later_bar_from_coming(yahoo, home):
    ahead = Online([Yahoo(home)], home, now=lambda: yahoo.now() + timedelta(days=30))
    ahead.load(ALL, START, JULY_1)
    yahoo.bars["AAPL"].loc[str(MONDAY)] *= 1.01  # that day's bar was unfinished
    yahoo.today = date(2024, 6, 4)
    market = Online([Yahoo(home)], home).load(ALL, START, MONDAY)
    assert closes(market, "AAPL") == pytest.approx(served(yahoo, "AAPL", MONDAY))


def test_a_split_that_yahoo_withdraws_leaves_the_cache(yahoo, source):
    yahoo.splits["NVDA"] = {FRIDAY: 3}
    assert source().load(ALL, START, FRIDAY).splits == (("NVDA", FRIDAY, 3),)
    yahoo.splits["NVDA"], yahoo.today = {}, date(2024, 6, 5)
    assert source().load(ALL, START, date(2024, 6, 4)).splits == ()


def test_a_close_that_was_only_corrected_does_not_rescale_the_live_price(yahoo, source):
    right = yahoo.bars["NVDA"].loc[str(FRIDAY)].copy()
    yahoo.bars["NVDA"].loc[str(FRIDAY)] *= 1.15
    source().load(ALL, START, FRIDAY)
    yahoo.bars["NVDA"].loc[str(FRIDAY)] = right
    assert source().latest_prices(["NVDA"], MONDAY) == {
        "NVDA": pytest.approx(served(yahoo, "NVDA", MONDAY)[-1])
    }
