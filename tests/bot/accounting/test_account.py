"""The broker is the authority, and the user's own shares and money stay theirs."""

import shutil

import numpy as np
import pytest

from bot.errors import UsageError
from bot.trading.manual import adopt, write_off
from tests.rig import PRICES, AlpacaRig, stocks


def test_shares_that_the_bot_did_not_buy_are_neither_sold_nor_capital_until_adopted(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_position("TSLA", 30)
    rig.alpaca.set_position("AAPL", 10)
    rig.rebalance({"AAPL": 0.5})
    assert rig.positions == {"TSLA": 30, "AAPL": 260}
    rig.rebalance({"KO": 0.5}, on="2024-04-01")
    assert rig.positions == {"TSLA": 30, "AAPL": 10, "KO": 1000}
    assert (rig.status["equity"], rig.status["not_managed"]) == (100_000, {"TSLA": 30, "AAPL": 10})

    assert adopt(rig.trader(), ["TSLA"])["main"] == {"TSLA": 30}
    rig.rebalance(on="2024-05-01")
    assert rig.positions == {"AAPL": 10, "KO": 1075}
    assert rig.status["return"] == pytest.approx(0)


def test_adopting_what_the_account_does_not_hold_is_refused(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    with pytest.raises(UsageError, match="TSLA"):
        adopt(rig.trader(), ["TSLA"])


@pytest.mark.parametrize("sold", [100, 250])
def test_a_sale_by_hand_is_taken_and_reported(on_alpaca, sold):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.go_to("2024-03-12")
    rig.alpaca.trade("AAPL", -sold)
    assert rig.rebalance({"KO": 0.1}, on="2024-04-01").status == "done"
    assert rig.positions == {"KO": 200}
    assert not rig.alpaca.oversells
    assert "AAPL was sold outside the bot" in rig.titles("info")
    assert rig.status["return"] == pytest.approx(0)


def test_an_empty_positions_list_halts_until_the_holdings_return(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.2, "KO": 0.2})
    rig.alpaca.hide_positions = True
    assert [rig.rebalance(on=day).status for day in ("2024-04-01", "2024-04-02")] == ["halted"] * 2
    assert len(rig.alpaca.orders) == 2
    assert len(rig.titles("alert")) == 1
    rig.alpaca.hide_positions = False
    assert rig.rebalance().status == "done"
    assert (rig.positions, rig.alerts) == ({"AAPL": 100, "KO": 400}, set())


def test_adopt_accepts_that_holdings_are_gone(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.2})
    rig.alpaca.set_position("AAPL", 0)
    assert rig.rebalance(on="2024-04-01").status == "halted"
    adopt(rig.trader(), [])
    assert rig.rebalance().status == "done"
    assert rig.positions == {"AAPL": 80}


def test_a_delisted_holding_is_frozen_and_can_be_written_off(on_alpaca):
    prices = stocks(15)
    rig = on_alpaca(prices)
    rig.rebalance(dict.fromkeys(prices, 0.05))
    rig.alpaca.delist("S000")
    rig.move("S000", np.nan, since="2024-03-22")
    outcome = rig.rebalance(dict.fromkeys(prices, 0.04), on="2024-04-01")
    assert (outcome.status, len(rig.orders(outcome))) == ("done", 14)
    assert (rig.positions["S000"], rig.alerts) == (250, {"frozen:S000"})

    assert write_off(rig.trader(), "S000") == 5000
    rig.rebalance(on="2024-04-01 17:00")
    assert rig.status["return"] == pytest.approx(-0.05)
    assert "S000" not in rig.book.holdings
    assert not rig.alerts


def test_each_account_has_its_own_record(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    first = rig.book
    rig.alpaca.new_account(10_000)
    assert rig.rebalance(on="2024-03-05").status == "done"
    assert (rig.book.holdings, rig.status["equity"]) == ({"AAPL": 25}, 10_000)
    assert rig.ledger.balances(first.account)[first.account].shares == {"AAPL": 250}


def test_a_deposit_is_no_return(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.move("AAPL", 1.1, since="2024-03-05")
    rig.rebalance(on="2024-03-08")
    rig.alpaca.deposit(50_000)
    rig.rebalance(on="2024-03-08 17:00")
    assert rig.closes[-1].equity == 155_000
    assert rig.status["return"] == pytest.approx(0.05)


def test_a_restored_backup_halts_until_adopt(on_alpaca, tmp_path):
    rig = on_alpaca()
    rig.alpaca.set_position("TSLA", 30)
    rig.rebalance({"AAPL": 0.5})
    rig.ledger.engine.dispose()
    shutil.copytree(rig.home, tmp_path / "backup")
    rig.rebalance({"KO": 0.5}, on="2024-04-01")
    rig.ledger.engine.dispose()
    shutil.rmtree(rig.home)
    shutil.copytree(tmp_path / "backup", rig.home)

    sent = len(rig.alpaca.orders)
    assert [rig.rebalance(on=day).status for day in ("2024-04-02", "2024-04-20")] == ["halted"] * 2
    assert adopt(rig.trader(), [])["main"] == {"KO": 1000}
    assert rig.rebalance(on="2024-04-22").status == "done"
    assert (rig.book.holdings, rig.book.others, rig.alerts) == ({"KO": 1000}, {"TSLA": 30}, set())
    assert len(rig.alpaca.orders) == sent
    assert rig.status["return"] == pytest.approx(0)


def test_a_second_home_halts_until_adopt(on_alpaca, tmp_path):
    first = on_alpaca()
    first.rebalance({"AAPL": 0.5})
    with AlpacaRig(tmp_path / "second", PRICES) as second:
        second.alpaca = first.alpaca
        second.want({"AAPL": 0.5})
        first.go_to("2024-03-20")
        assert second.trader().finish(first.sleep).status == "halted"
        assert adopt(second.trader(), [])["main"] == {"AAPL": 250}
        assert second.trader().finish(first.sleep).status == "done"
    assert len(first.alpaca.orders) == 1


def test_adopt_as_the_halt_alert_advises_never_takes_the_users_shares(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_position("TSLA", 30)
    rig.rebalance({"AAPL": 0.5})
    rig.alpaca.hide_positions = True
    assert rig.rebalance(on="2024-04-01").status == "halted"
    rig.alpaca.hide_positions = False  # status still shows the halt, and says to run `kellybot adopt`
    assert rig.alerts == {"halt:vanished"}
    adopt(rig.trader(), [])
    rig.rebalance()
    assert rig.positions.get("TSLA") == 30


def test_adopt_during_a_drawdown_halt_takes_only_what_is_named(on_alpaca):
    rig = on_alpaca(drawdown_halt=0.1)
    rig.alpaca.set_position("TSLA", 30)
    rig.rebalance({"AAPL": 1.0})
    rig.move("AAPL", 0.8, since="2024-03-05")
    assert rig.rebalance(on="2024-03-08").status == "halted"
    assert adopt(rig.trader(), [])["main"] == {}


def test_one_holding_missing_from_one_reply_is_not_bought_twice(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.2, "KO": 0.2})
    rig.alpaca.set_position("AAPL", 0)
    rig.rebalance(on="2024-03-20")
    rig.alpaca.set_position("AAPL", 100)
    rig.rebalance(on="2024-04-01")
    assert (rig.positions, rig.book.others) == ({"AAPL": 100, "KO": 400}, {})


@pytest.mark.parametrize("amount", [100_000, -50_000])
def test_a_deposit_between_two_monthly_runs_moves_no_return(on_alpaca, amount):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.move("AAPL", 1.2, since="2024-03-05")
    rig.set_price("AAPL", 240)
    rig.go_to("2024-03-27")
    rig.alpaca.deposit(amount)
    rig.rebalance(on="2024-03-28 17:00")
    assert rig.status["return"] == pytest.approx(0.10)


@pytest.mark.parametrize("sold", [249, 250])
def test_a_loss_stays_a_loss_when_the_holding_is_sold_by_hand(on_alpaca, sold):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5, "KO": 0.2})
    rig.rebalance(on="2024-03-11 16:30")
    rig.move("AAPL", 0.7, since="2024-03-12")
    rig.go_to("2024-03-12 11:00")
    rig.set_price("AAPL", 140)
    rig.alpaca.trade("AAPL", -sold)
    rig.rebalance(on="2024-03-12 16:30")
    assert (rig.status["equity"], rig.status["return"]) == (85_000, pytest.approx(-0.15))


def test_a_restored_backup_keeps_the_return_history_true(on_alpaca, tmp_path):
    rig = on_alpaca(drawdown_halt=0.2)
    rig.move("KO", 0.7, until="2024-03-20")
    rig.rebalance({"AAPL": 1.0})
    rig.ledger.engine.dispose()
    shutil.copytree(rig.home, tmp_path / "backup")
    rig.rebalance({"KO": 1.0}, on="2024-04-01")
    rig.ledger.engine.dispose()
    shutil.rmtree(rig.home)
    shutil.copytree(tmp_path / "backup", rig.home)
    assert rig.rebalance(on="2024-04-02").status == "halted"
    adopt(rig.trader(), [])
    assert (min(r.equity for r in rig.closes), rig.status["paused"]) == (
        100_000,
        None,
    )


def test_adopt_undoes_a_write_off(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.3, "KO": 0.3})
    write_off(rig.trader(), "KO")
    adopt(rig.trader(), ["KO"])
    rig.rebalance(on="2024-03-01 16:30")
    assert (rig.status["equity"], rig.status["return"], rig.alerts) == (100_000, pytest.approx(0), set())
