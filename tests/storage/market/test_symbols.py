from datetime import date

import pytest

from storage.market.symbols import KNOWN, Rename


@pytest.mark.parametrize(
    ("symbol", "year", "company"),
    [
        ("IR", 2019, "TT"),
        ("IR", 2021, "IR"),
        ("IR", None, "IR"),
        ("AA", 2015, "HWM"),
        ("CBS", 2015, "SKYD"),
        ("FB", 2020, "META"),
        ("FB", 2026, "FB"),
        ("FB", None, "META"),
        ("PARA", None, "SKYD"),
        ("BK", 2027, "BNY"),
        ("FISV", 2020, "FISV"),
        ("FI", None, "FISV"),
        ("EQR", None, "VMRK"),
        ("SATS", None, "ECHO"),
    ],
)
def test_a_ticker_names_a_company_between_two_dates(symbol, year, company):
    assert KNOWN.today(symbol, date(year, 6, 1) if year else date.max) == company


def test_names_run_from_todays_back_without_those_that_now_mean_another_company():
    assert KNOWN.names("VIAC") == ("SKYD", "PSKY", "PARA", "VIAC", "CBS")
    assert (KNOWN.names("TT"), KNOWN.names("IR"), KNOWN.names("FI")) == (("TT",), ("IR",), ("FISV", "FI"))


def test_a_listed_rename_frees_its_old_ticker_on_the_day():
    day = date(2027, 3, 1)
    tickers = KNOWN.extended([Rename("OLD", "NEW", day), Rename("A", "B", day), Rename("B", "A", day)])
    assert [tickers.today("OLD", on) for on in (date(2027, 2, 26), day, date.max)] == ["NEW", "OLD", "NEW"]
    assert [tickers.today(symbol, date(2027, 2, 26)) for symbol in "AB"] == ["B", "A"]
    assert (tickers.names("OLD"), KNOWN.names("OLD")) == (("NEW", "OLD"), ("OLD",))


def test_an_undated_alias_may_point_either_way():
    tickers = KNOWN.extended([Rename("BNY", "BK"), Rename("PEAR", "AAPL"), Rename("LB", "BBWI")])
    assert [tickers.today(symbol) for symbol in ("BK", "BNY", "PEAR", "LB")] == ["BNY", "BNY", "AAPL", "BBWI"]
