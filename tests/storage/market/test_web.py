"""Members, factors and share counts: parsed, cached, and never in the way of prices."""

from datetime import date
from io import BytesIO
from zipfile import ZipFile

import pandas as pd
import pytest

from storage.errors import DataUnavailable
from storage.market.online import wikipedia
from storage.market.online.source import Online
from storage.market.online.yahoo import Yahoo
from storage.market.symbols import KNOWN
from storage.market.synthetic import synthetic_market
from tests.fakes.yahoo import FakeYahoo

ALL = ["AAPL", "GOOG", "GOOGL", "SPY"]
START, FRIDAY, MONDAY = date(2024, 1, 2), date(2024, 5, 31), date(2024, 6, 3)
FILLERS = [f"ZZ{a}{b}" for a in "ABCDEFGHIJKLMNOPQRST" for b in "ABCDEFGHIJKLMNOPQRSTUVWXY"][:495]
MEMBERS = ["AAPL", "BRK.B", "ALLE |", "META", "BNY[1]", "LEAVE", *FILLERS]
CHANGES = [
    ("June 24, 2024", "SOON", "LEAVE"),
    ("December 23, 2013[5]", "FB", "TER"),
    ("December 2, 2013", "ALLE |", ""),
    ("March 1, 2012", "TER", "NA"),
]
FACTORS = """Made for a test.\r\n\r\n,Mkt-RF,SMB,HML,RMW,CMA,RF\r
202401,    0.71,   -5.74,   -2.38,    0.69,   -0.96,    0.47\r
202402,    5.06,  -99.99,   -3.49,   -1.99,   -2.14,    0.42\r
\r\n Annual Factors\r\n,Mkt-RF,SMB,HML,RMW,CMA,RF\r\n  2023,   21.7,  -3.6,  -14,   6.3,  -21,  4.9\r\n"""


def table(head, rows):
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table>{head}{body}</table>".encode()


def members_page(symbols=MEMBERS):
    head = "<tr><th>Symbol</th><th>GICS Sector</th><th>Date added</th></tr>"
    notice = table("<tr><th>Notice</th></tr>", [["This article needs care."]])
    return notice + table(head, [(symbol, "Financials", "1990-01-01") for symbol in symbols])


def changes_page():
    head = (
        "<tr><th rowspan=2>Effective Date</th><th>Added</th><th>Removed</th></tr>"
        "<tr><th>Ticker</th><th>Ticker</th></tr>"
    )
    return table(head, CHANGES)


@pytest.fixture
def web():
    with FakeYahoo(synthetic_market(START, date(2024, 8, 30), ALL[:-1]), MONDAY) as fake:
        with ZipFile(zipped := BytesIO(), "w") as archive:
            archive.writestr("factors.csv", FACTORS)
        fake.pages = {"_companies": members_page(), "P_500": changes_page(), ".zip": zipped.getvalue()}
        yield fake


@pytest.fixture
def source(home):
    return lambda: Online([Yahoo(home)], home)


def test_members_by_date_come_from_two_pages(web, source):
    online = source()
    membership = online.membership()

    def on(*day):
        return set(membership.on(date(*day))) - {*FILLERS, "AAPL", "BRK-B", "BNY"}

    assert len(membership.on(MONDAY)) == 501
    assert on(2024, 6, 24) == {"ALLE", "META", "SOON"}
    assert on(2024, 6, 3) == on(2013, 12, 23) == {"ALLE", "META", "LEAVE"}
    assert on(2013, 12, 22) == {"ALLE", "TER", "LEAVE"}
    assert on(2012, 1, 1) == {"NA", "LEAVE"}
    market = online.load(ALL, START, FRIDAY)
    assert (market.membership, market.sectors["BK"]) == (membership, "Financials")


@pytest.mark.parametrize(
    "pages",
    [{}, {"_companies": b""}, {"_companies": members_page(MEMBERS[:20])}],
)
def test_the_last_good_members_serve_when_a_refresh_fails(web, source, pages):
    good = source().membership()
    web.pages, web.today = pages, date(2024, 6, 4)
    online = source()
    assert online.membership() == good
    assert "as of 2024-06-03" in online.load(ALL, START, FRIDAY).notes[0]


@pytest.mark.parametrize("has_copy", [True, False])
def test_todays_members_survive_a_failed_table_of_changes(web, source, has_copy):
    long_ago = source().membership().on(date(2012, 1, 1)) if has_copy else []
    web.pages, web.today = {"_companies": members_page(["NEWCO", *MEMBERS[1:]])}, date(2024, 6, 4)
    for online in (source(), source()):
        now = online.membership().on(MONDAY)
        assert (len(now), "NEWCO" in now, "AAPL" in now) == (501, True, False)
        assert online.membership().on(date(2012, 1, 1)) == long_ago
        assert "table of changes could not be read" in online.load(ALL, START, FRIDAY).notes[0]


def test_only_wikipedia_is_given_the_contact(web, home):
    online = Online([Yahoo(home)], home, contact="me@example.org")
    online.membership()
    online.load(ALL, START, FRIDAY, ["factors"])
    assert {"/wiki/" in path for path, agent in web.agents.items() if "(me@example.org; " in agent} == {True}


def test_members_without_any_copy_are_unavailable(web, source, home):
    source().membership()
    (home / "members.json").write_text('{"day": "2024-')
    web.pages = {}
    with pytest.raises(DataUnavailable, match=r"wikipedia.org answers HTTP 404"):
        source().membership()


def test_members_agree_with_an_independent_list(real_data):
    page = (real_data / "wikipedia" / "List_of_SP_500_companies.html").read_bytes()
    rebuilt = wikipedia.rebuild(
        wikipedia.parse_members(page), wikipedia.parse_changes(page), date(2024, 10, 9)
    )
    listed = pd.read_csv(real_data / "membership.csv").fillna("9999")
    for year in range(2015, 2025):
        rows = listed[(listed.start <= f"{year}-01-01") & (listed.end > f"{year}-01-01")]
        ours, theirs = set(rebuilt.on(date(year, 1, 1))), set(map(KNOWN.today, rows.symbol))
        assert len(ours & theirs) / len(ours | theirs) >= 0.97, year


def test_factors_are_monthly_fractions(web, source):
    factors = source().load(ALL, START, FRIDAY, ["factors"]).factors
    assert factors.index.date.tolist() == [date(2024, 1, 31), date(2024, 2, 29)]
    assert factors["Mkt-RF"].tolist() == pytest.approx([0.0071, 0.0506])
    assert factors["SMB"].isna().tolist() == [False, True]

    web.pages[".zip"], web.today = b"<html>Moved</html>", date(2024, 7, 1)
    later = source().load(ALL, START, FRIDAY, ["factors"])
    assert later.factors.equals(factors) and "refresh failed" in later.notes[0]


def test_caps_use_the_count_known_then_in_todays_shares(web, source):
    web.split("AAPL", date(2024, 3, 20), 4)
    web.shares = {
        "AAPL": {date(2024, 1, 15): 100, date(2024, 3, 25): 101, date(2024, 4, 15): 408},
        "GOOG": {date(2023, 1, 5): 50},
        "GOOGL": {date(2023, 1, 5): 50},
    }
    caps = source().load(ALL, START, FRIDAY, ["caps"]).caps
    shares = {s: (caps[s] / web.bars[s]["close"][caps.index]).tolist() for s in caps}
    assert shares["AAPL"] == pytest.approx([float("nan"), 400, 400, 404, 408], nan_ok=True)
    assert shares["GOOG"] + shares["GOOGL"] == pytest.approx([25] * 10)


def test_reference_data_is_fetched_only_if_wanted_and_only_once(web, source):
    source().load(ALL, START, FRIDAY)
    assert not any(word in path for path in web.requests for word in ("wiki", ".zip", "timeseries"))
    for _ in range(2):
        web.requests.clear()
        online = source()
        online.membership()
        online.load(ALL, START, FRIDAY)
    assert web.requests == []


def test_prices_are_served_when_all_reference_data_is_down(web, source):
    source().load(ALL, START, FRIDAY)
    web.pages, web.fault = {}, lambda symbol: "429"
    market = source().load(ALL, START, FRIDAY, ["factors", "caps"])
    assert market.symbols == tuple(ALL) and market.factors is None and market.caps.isna().all().all()
    assert len(market.notes) == 2 and web.waits == []
