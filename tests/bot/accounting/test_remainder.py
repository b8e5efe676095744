"""The user's loans, short sales and dividends, and the broker's slips, move no return of the bot's."""

import pytest

from bot.trading.manual import adopt, start_flatten
from storage.ledger.backup import LEDGER_FILE, copy_ledger, restore
from tests.fakes.alpaca import Fill
from tests.rig import rescale_history, scale_prices


def move(rig, symbol, day, price):
    """From that day on. Returns the bot's return at its close."""
    rig.move(symbol, price / float(rig.alpaca.prices[symbol]), since=day)
    rig.set_price(symbol, price)
    rig.rebalance(on=f"{day} 17:00")
    return round(rig.status["return_with_dividends"], 6)


@pytest.mark.parametrize("factor", [0.5, 100])
def test_a_wrong_close_leaves_no_drawdown_or_alert_once_it_is_corrected(on_alpaca, factor):
    rig = on_alpaca(drawdown_alert=0.02, drawdown_halt=0.1)
    rig.rebalance({"AAPL": 0.25})
    for wrong, days in ((factor, ("12", "13")), (1 / factor, ("14",))):
        scale_prices(rig.market, "AAPL", wrong, since="2024-03-12", until="2024-03-13")
        for day in days:
            rig.rebalance(on=f"2024-03-{day} 17:00")
    assert [row.total_growth for row in rig.closes] == pytest.approx([1] * 10)
    assert (rig.status["drawdown"], rig.status["paused"], rig.alerts) == (0, None, set())


def test_the_users_purchase_on_margin_is_theirs_to_repay(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 1.0})
    rig.go_to("2024-03-05")
    rig.alpaca.trade("TSLA", 380)
    assert [move(rig, "AAPL", "2024-03-06", 188), move(rig, "AAPL", "2024-03-08", 200)] == [-0.06, 0]
    outcome = rig.rebalance(on="2024-04-01")
    assert (outcome.status, rig.orders(outcome), rig.status["equity"]) == ("done", [], 100_000)
    assert rig.titles("info") == ["Your own trades or withdrawals have borrowed $95,000.00"]


@pytest.mark.parametrize("amounts", [(2_000, -30_000), (-30_000, 2_000)])
@pytest.mark.parametrize("looks_between", [False, True])
def test_a_days_cash_counts_net_whenever_the_bot_looks(on_alpaca, amounts, looks_between):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 1.0})
    rig.go_to("2024-03-05")
    rig.alpaca.trade("TSLA", 200)  # on a loan of 50,000
    rig.rebalance(on="2024-03-05 17:00")
    rig.rebalance({"AAPL": 0.5}, on="2024-04-01")
    rig.go_to("2024-04-02")
    rig.alpaca.deposit(amounts[0])
    if looks_between:
        rig.rebalance(on="2024-04-02 11:00")
    rig.alpaca.deposit(amounts[1])
    rig.rebalance(on="2024-04-02 17:00")
    assert (rig.closes[-1].flow, rig.closes[-1].equity, rig.closes[-1].growth) == (-28_000, 72_000, 1)


def test_the_proceeds_of_the_users_short_sale_are_never_capital(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 1.0})
    rig.go_to("2024-03-20")
    rig.alpaca.trade("TSLA", -300)
    rig.rebalance(on="2024-04-01")
    rig.go_to("2024-04-03")
    rig.alpaca.trade("TSLA", 300)
    assert move(rig, "AAPL", "2024-04-05", 190) == -0.05
    assert [row.equity for row in rig.closes] == [100_000] * 24 + [95_000]


@pytest.mark.parametrize(("after", "own"), [("/v2/orders", 100), ("/v2/account", 0)])
def test_a_sale_by_hand_between_two_reads_leaves_no_phantom_holding(on_alpaca, after, own):
    def sell(request):
        reading_orders.append(request.path == "/v2/orders")
        if any(reading_orders) and request.path == after:
            rig.alpaca.after_request = None
            rig.alpaca.trade("AAPL", -100)

    rig, reading_orders = on_alpaca(), []
    rig.alpaca.set_position("AAPL", own)
    rig.rebalance({"AAPL": 0.25})
    rig.alpaca.after_request = sell
    for when in ("2024-03-12", "2024-03-12 17:00", "2024-03-13"):
        rig.rebalance(on=when)
    assert (rig.book.holdings, rig.book.others) == ({"AAPL": 25 + own}, {})
    assert (rig.book.cash, rig.status["return"]) == (rig.cash, pytest.approx(0))


@pytest.mark.parametrize("bots", ["AAPL", "KO"])
def test_a_dividend_on_shares_that_the_user_has_sold_is_theirs(on_alpaca, bots):
    rig = on_alpaca()
    rig.alpaca.set_position("KO", 1000)
    rig.rebalance({bots: 0.25})
    held = rig.positions["KO"]
    rig.go_to("2024-03-12")
    rig.alpaca.trade("KO", -1000)
    rig.rebalance(on="2024-03-12 17:00")
    rig.go_to("2024-03-20")
    rig.alpaca.set_position("KO", held)  # as on the ex-date
    rig.alpaca.pay_dividend("KO", 1)
    rig.alpaca.set_position("KO", held - 1000)
    rig.rebalance(on="2024-03-20 17:00")
    its_own = float(held - 1000) / 151_000  # the user's $50,000 and their $1,000 have joined the capital
    assert rig.status["return"] == pytest.approx(its_own)


@pytest.mark.parametrize("listed_on", ["2024-03-01 12:00", "2024-03-04"])
def test_an_opening_balance_that_is_listed_after_the_first_trade_is_no_deposit(on_alpaca, listed_on):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.25})
    rig.go_to(listed_on)
    rig.alpaca.deposit(100_000)
    rig.alpaca.activities[-1]["activity_type"], rig.alpaca.cash = "JNLC", 75_000
    rig.rebalance(on="2024-03-05 17:00")
    assert {(row.equity, row.flow, row.growth) for row in rig.closes} == {(100_000, 0, 1)}
    assert rig.titles("info") == []


@pytest.mark.parametrize("fate", ["forgotten", "pending_cancel"])
def test_an_order_that_the_broker_never_closes_is_given_up_after_its_session(on_alpaca, fate):
    rig = on_alpaca(now="2024-03-01 15:00")
    rig.set_fill(Fill(after=None, cancel_after=1e9), "AAPL", times=1)
    rig.want({"AAPL": 0.25, "KO": 0.25})
    assert rig.trader().finish(rig.sleep, limit=1).status == "working"
    (stuck,) = rig.alpaca.open_orders
    stuck.expires_at = stuck.expires_at.replace(year=2030)
    if fate == "forgotten":
        rig.alpaca.forget(stuck)
    rig.go_to("2024-03-01 15:59:55")
    assert rig.rebalance().status == "partial"
    assert rig.rebalance(on="2024-03-04").status == "done"
    assert (rig.book.holdings, len(rig.closes)) == ({"AAPL": 125, "KO": 500}, 1)
    assert rig.titles("info") == ["The order to buy AAPL was given up"]
    if fate == "pending_cancel":
        rig.alpaca.fill(stuck)
        rig.rebalance(on="2024-03-04 17:00")
        assert (rig.book.holdings, rig.book.others) == ({"AAPL": 250, "KO": 500}, {})
    rig.go_to("2024-03-05")
    start_flatten(rig.trader())
    assert (rig.rebalance().status, rig.positions, rig.status["return"]) == ("done", {}, 0)


@pytest.mark.parametrize(("held", "month"), [("KO", "2024-05"), ("AAPL", "2024-07")], ids=["sold", "kept"])
def test_adopt_after_a_restore_follows_a_stock_that_was_bought_and_split(on_alpaca, tmp_path, held, month):
    rig = on_alpaca()
    rig.rebalance({"KO": 0.25})
    copy_ledger(rig.home / LEDGER_FILE, tmp_path / "backup.db")
    rig.rebalance({"AAPL": 0.25}, on="2024-04-01")
    rig.go_to("2024-04-10")
    rig.alpaca.apply_split("AAPL", 4)
    rig.alpaca.announce_split("AAPL", "2024-04-10", 4)
    rescale_history(rig, "2024-04-10", 4)
    rig.rebalance({held: 0.25}, on=f"{month}-01")
    rig.ledger.engine.dispose()
    restore(tmp_path / "backup.db", rig.home)
    assert rig.rebalance(on=f"{month}-02").status == "halted"
    adopt(rig.trader(), [])
    rig.rebalance(on=f"{month}-02 17:00")
    assert {(row.equity, row.total_growth) for row in rig.closes} == {(100_000, 1)}
    assert (rig.book.holdings, rig.book.others, rig.alerts) == ({held: 500}, {}, set())
