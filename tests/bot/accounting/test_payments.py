"""Each activity of an Alpaca account goes to those whose stock, trades or cash it was for."""

from decimal import Decimal

import pytest

from storage.ledger.records import USER
from tests.rig import SharedRig, rescale_history, scale_prices


@pytest.fixture
def shared(home):
    """a, b and c have $20,000, $30,000 and $40,000, and the user $10,000."""
    with SharedRig(home) as rig:
        yield rig


def trade(rig, on, **weights):
    for name in rig.turns():
        rig.rebalance(weights.get(name, {"SPY": 0}), on=on, force=name in weights)


def look(rig, on):
    """By owner, the cash, and by portfolio the return with dividends."""
    for _ in rig.turns():
        rig.rebalance(on=on)
    balances, ids = rig.ledger.balances(rig.alpaca.account_id), {n: rig.portfolio_id(n) for n in rig.names}
    returns = {name: round(rig.ledger.closes(key)[-1].total_growth - 1, 6) for name, key in ids.items()}
    return {name: balances[key].cash for name, key in (ids | {"user": USER}).items()}, returns


@pytest.mark.parametrize("ex_date", ["2024-03-14", "2024-03-20"], ids=["held", "sold that day"])
def test_a_late_dividend_goes_to_the_holder_on_its_ex_date(shared, ex_date):
    scale_prices(shared.market, "KO", 0.99, until=ex_date, fields=["adj_close"])
    trade(shared, "2024-03-01", a={"KO": 0.75})
    shared.go_to(f"{ex_date} 08:00")
    shared.alpaca.declare_dividend("KO", "0.5", paid_on="2024-03-28")
    trade(shared, "2024-03-20", a={"SPY": 0}, b={"KO": 0.5})  # b has just as many shares
    cash, returns = look(shared, "2024-03-28 17:00")
    assert cash == {"a": 20_150, "b": 15_000, "c": 40_000, "user": 10_000}
    assert returns == {"a": 0.0075, "b": 0, "c": 0}


def test_tax_that_is_withheld_follows_its_dividend(shared):
    trade(shared, "2024-03-01", a={"KO": 0.75})
    shared.go_to("2024-03-14 08:00")
    shared.alpaca.declare_dividend("KO", "0.5", paid_on="2024-03-28")
    trade(shared, "2024-03-20", a={"SPY": 0}, b={"KO": 0.5})
    shared.go_to("2024-03-28 08:00")
    shared.alpaca.post_activity("DIVNRA", "-22.5", symbol="KO")
    assert look(shared, "2024-03-28 17:00")[0]["a"] == Decimal("20127.5")


@pytest.mark.parametrize("is_paid", [True, False])
def test_the_return_with_dividends_is_the_same_whether_or_not_they_are_paid(on_alpaca, is_paid):
    rig = on_alpaca()
    scale_prices(rig.market, "KO", 0.99, until="2024-03-14", fields=["adj_close"])
    rig.rebalance({"KO": 0.5})
    rig.go_to("2024-03-14 08:00")
    if is_paid:
        rig.alpaca.declare_dividend("KO", "0.5", paid_on="2024-04-15")
    rig.rebalance({"AAPL": 0.5}, on="2024-04-01")
    rig.rebalance(on="2024-04-15 17:00")
    assert (rig.status["return"], rig.status["return_with_dividends"]) == pytest.approx(
        (0.005 * is_paid, 0.005)
    )
    assert ({row.flow for row in rig.closes}, rig.alerts) == ({0}, set())


@pytest.mark.parametrize("cash_comes", ["with the shares", "later"])
@pytest.mark.parametrize("price", [200, 230])
def test_an_unlisted_cash_merger_pays_its_holders_at_its_price(shared, price, cash_comes):
    alpaca = shared.alpaca
    alpaca.set_position("AAPL", 10)
    trade(shared, "2024-03-01", a={"AAPL": 0.3}, b={"AAPL": 0.1, "KO": 0.5})
    shared.go_to("2024-03-12 08:00")
    shared.move("AAPL", float("nan"), since="2024-03-12")
    alpaca.pay_merger("AAPL", price)
    if cash_comes == "later":
        row, alpaca.cash = alpaca.activities.pop(), alpaca.cash - 55 * price
        look(shared, "2024-03-12 17:00")
        shared.go_to("2024-03-14 08:00")
        alpaca.post_activity("MA", row["net_amount"], symbol="AAPL", description=row["description"])
    cash, returns = look(shared, "2024-03-14 17:00")
    assert cash == {
        "a": 14_000 + 30 * price,
        "b": 12_000 + 15 * price,
        "c": 40_000,
        "user": 10_000 + 10 * price,
    }
    assert returns == pytest.approx(
        {"a": 30 * (price - 200) / 20_000, "b": 15 * (price - 200) / 30_000, "c": 0}
    )
    assert not shared.alerts and not any("outside the bot" in title for title in shared.titles("info"))


def test_a_merger_that_is_both_listed_and_paid_counts_once(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.25})
    rig.alpaca.announce_merger("AAPL", "2024-03-12", cash=220)
    rig.move("AAPL", float("nan"), since="2024-03-12")
    rig.go_to("2024-03-14 08:00")
    rig.alpaca.pay_merger("AAPL", 220)
    rig.rebalance(on="2024-03-14 17:00")
    assert (rig.status["equity"], rig.status["return"]) == (102_500, pytest.approx(0.025))
    assert ({row.flow for row in rig.closes}, rig.alerts) == ({0}, set())


@pytest.mark.parametrize(("kind", "shares"), [("MA", 25), ("NC", 50)])
def test_rows_for_shares_that_left_and_came_are_a_merger_or_a_rename(on_alpaca, kind, shares):
    rig = on_alpaca({"OLD": 200, "NEW": 10_000 // shares})
    rig.rebalance({"OLD": 0.1})
    rig.go_to("2024-03-12 08:00")
    rig.alpaca.apply_exchange("OLD", other="NEW", shares=shares / 50)
    rig.alpaca.delist("OLD")
    rig.move("OLD", float("nan"), since="2024-03-12")
    for symbol, moved in (("OLD", -50), ("NEW", shares)):
        rig.alpaca.post_activity(kind, 0, symbol=symbol, qty=str(moved))
    rig.rebalance(on="2024-03-12 17:00")
    assert (rig.book.holdings, rig.book.others, rig.status["return"]) == ({"NEW": shares}, {}, 0)


@pytest.mark.parametrize(
    ("kind", "amount", "fields", "gains"),
    [
        ("REORG", 30, {"symbol": "KO"}, {"a": 10, "b": 20}),
        ("NEWTYPE", 30, {"symbol": "KO"}, {"a": 10, "b": 20}),
        ("DIVCGL", 30, {"symbol": "KO"}, {"a": 10, "b": 20}),
        ("PTC", -3, {"symbol": "KO"}, {"a": -1, "b": -2}),
        ("FEE", -3, {"activity_sub_type": "CAT"}, {"a": -1, "b": -2}),
        ("FEE", -3, {"activity_sub_type": "ORF"}, {"user": -3}),
        ("INT", 82, {"symbol": "SWEEPFDIC"}, {"a": 14, "b": 18, "c": 40, "user": 10}),
        ("INT", -5, {"activity_sub_type": "MGN"}, {"user": -5}),
        ("OPTRD", -500, {"symbol": "KO"}, {"user": -500}),
        ("NEWTYPE", 7, {}, {"user": 7}),
        ("REORG", 30, {"symbol": "TSLA"}, {"user": 30}),
    ],
)
def test_each_kind_of_activity_reaches_its_owners(shared, kind, amount, fields, gains):
    trade(shared, "2024-03-01", a={"KO": 0.3}, b={"KO": 0.4})
    before = look(shared, "2024-03-04 09:00")[0]
    shared.alpaca.post_activity(kind, amount, **fields)
    after = look(shared, "2024-03-04 17:00")[0]
    assert {owner: gain for owner in after if (gain := after[owner] - before[owner])} == gains


def test_cash_in_lieu_that_an_activity_names_pays_for_the_fraction(on_alpaca):
    rig = on_alpaca(cash=2100)
    rig.rebalance({"AAPL": 1.0})
    rig.go_to("2024-03-12 08:00")
    rig.alpaca.announce_split("AAPL", "2024-03-12", 0.125)
    rig.alpaca.apply_split("AAPL", 0.125)
    rig.alpaca.set_position("AAPL", 1)  # of 1.3125
    rig.alpaca.post_activity("SPLIT", 500, symbol="AAPL")
    rescale_history(rig, "2024-03-12", 0.125)
    rig.rebalance(on="2024-03-13 17:00")
    assert {(row.equity, row.flow, row.growth) for row in rig.closes} == {(2100, 0, 1)}


def test_a_dividend_on_shares_that_a_split_explains_only_later_is_the_holders(shared):
    trade(shared, "2024-03-01", a={"KO": 0.75})
    shared.go_to("2024-03-12 08:00")
    shared.alpaca.apply_split("KO", "1.01")  # too small to show in the prices
    look(shared, "2024-03-12 17:00")
    shared.go_to("2024-03-14 08:00")
    shared.alpaca.declare_dividend("KO", 1, paid_on="2024-03-15")
    assert look(shared, "2024-03-15 17:00")[0] == {"a": 5_300, "b": 30_000, "c": 40_000, "user": 10_003}
    shared.alpaca.announce_split("KO", "2024-03-12", "1.01")
    assert look(shared, "2024-03-18 17:00")[0] == {"a": 5_303, "b": 30_000, "c": 40_000, "user": 10_000}
