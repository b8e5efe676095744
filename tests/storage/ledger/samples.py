"""One of each record, with every field filled in."""

from datetime import date, datetime
from decimal import Decimal as D
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from storage.ledger import records as r
from storage.ledger.decisions import Decision, PartDecision

DAY = date(2024, 6, 3)
NOW = datetime(2024, 6, 3, 10, 0, 0, 123456, ZoneInfo("America/New_York"))
EQUITY = r.Equity("a", DAY, D("1234567.10"), D("0.01"), D("-5.00"), 1.1, 1 / 3, 0.9, 1.2, {"x": 2.5})


def run(id="r1", **changes):
    whole = r.Run(
        *(id, "a", "a", "rebalance", r.Period(date(2024, 6, 1), date(2024, 6, 30)), NOW),
        *({"AAPL": 0.1, "BRK-B": 1 / 7}, "buying", False, "ensemble", {"strategy": "ensemble", "top_n": 15}),
        *("c0de", 3, ["AAPL"], {"SIVB": "no price"}, 2, DAY, D("1234567.1"), D("1.5")),
        [
            r.PlannedTrade("AAPL", "buy", D("100.10"), D("190.1234")),
            r.PlannedTrade("KO", "sell", D(5), D(7), D("0.729270001")),
        ],
        *({"KO": "cut"}, ["MSFT"], None, NOW, ["KO"]),
    )
    return replace(whole, **changes)


def decision():
    scored = PartDecision(
        *("ensemble", 0.6, 0.75, {"AAPL": 0.1}, {"AAPL": 0.61, "KO": 0.0}, None, {"AAPL": {"kelly": 0.055}}),
        *({"AAPL": {"votes": {"forest": 0.6}}}, {"importances": [0.5]}, "equal weights"),
    )
    weighted = PartDecision("tracker", 0.4, 1.0, {"KO": 1.0}, weights={"KO": 1.0})
    return Decision(
        DAY,
        "bull",
        {"bull": 0.9},
        [scored, weighted],
        {"AAPL": 0.06},
        {"X": "gap"},
        {"Y": "jump"},
        50,
        49,
        "f0",
        "r1",
    )


def order(client_id="c1", **changes):
    whole = r.OrderRecord(
        *(client_id, "r1", "a", "a", 1, "AAPL", "buy", NOW, D("190.1234"), D("0.000000001"), D("100.10")),
        *(D("191"), "open", "b1", D("0.729270001"), D("138.65"), D("0.14"), "naïve 'quote'", True),
    )
    return replace(whole, **changes)


def fill(id="f1", **changes):
    whole = r.Fill(id, "c1", "a", NOW, "AAPL", "buy", D("0.729270001"), D("138.65"), D("0.14"))
    return replace(whole, **changes)


def entry(source="f1", **changes):
    whole = r.Entry("a", "a", DAY, "trade", "AAPL", D("0.729270001"), D("138.79"), source, D("190.1"))
    return replace(whole, **changes)


def account():
    return r.AccountState("a", DAY, NOW, NOW, [{"symbol": "AAPL"}])


def portfolio():
    return r.Portfolio(
        *("a", "main", "a", DAY, {"SPY": r.BenchmarkQuote(520.5, 519.0)}, {"AAPL": 190.1}, {"AAPL": 188.0}),
        *({"AAPL": 0.1}, {"NVDA": r.BuyBack(DAY, 0.1)}, [r.Attribution(DAY, {"AAPL": {"x": 1.0}})], DAY, DAY),
        owed={"NVDA": D("0.729270001"), "": D("-1.5")},
        restate=True,
    )


def notice(id="n1", **changes):
    return replace(r.Notice(id, NOW, "alert", "Title", "Text", "outage:broker", "r1"), **changes)
