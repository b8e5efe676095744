from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.trading.plan import fit_buys, plan_trades

SYMBOLS = list("ABCDEFGH")
PRICES = {"A": Decimal(100), "B": Decimal(50), "C": Decimal(10)}


def trades(legs):
    return [(leg.side, leg.symbol, leg.amount) for leg in legs]


def test_only_the_differences_trade_and_sales_come_first():
    holdings = {"A": Decimal(5), "B": Decimal(10)}
    legs = plan_trades({"A": 0.2, "C": 0.7}, holdings, PRICES, capital=1000, frozen={})
    assert trades(legs) == [("sell", "B", 500), ("sell", "A", 300), ("buy", "C", 700)]


@pytest.mark.parametrize(("weight", "bought"), [(0.9, 900), (0.995, 995), (1.0, 995)])
def test_targets_shrink_only_if_they_would_eat_the_buffer(weight, bought):
    assert trades(plan_trades({"A": weight}, {}, PRICES, capital=1000, frozen={}, buffer=0.005)) == [
        ("buy", "A", bought)
    ]


def test_the_others_fit_around_a_frozen_holding():
    legs = plan_trades({"A": 0.5, "C": 0.5}, {"B": Decimal(4)}, PRICES, capital=1000, frozen={"B": 200})
    assert trades(legs) == [("buy", "A", 400), ("buy", "C", 400)]


def test_small_trades_are_skipped_but_an_exit_is_not():
    holdings = {"A": Decimal(5), "C": Decimal("0.01")}
    legs = plan_trades(
        {"A": 0.49, "B": 0.01}, holdings, PRICES, capital=1000, frozen={}, min_trade=Decimal(25)
    )
    assert trades(legs) == [("sell", "C", Decimal("0.10"))]


@given(
    raw=st.dictionaries(st.sampled_from(SYMBOLS), st.floats(0, 1)),
    holdings=st.dictionaries(st.sampled_from(SYMBOLS), st.decimals("1e-9", 5000, places=9)),
    prices=st.fixed_dictionaries(dict.fromkeys(SYMBOLS, st.decimals("0.01", 9000, places=4))),
    cash=st.decimals(0, 10**6, places=2),
    whole=st.sets(st.sampled_from(SYMBOLS)),
    stuck=st.sets(st.sampled_from(SYMBOLS), max_size=2),
    buffer=st.floats(0, 0.1),
    fee=st.decimals(0, "0.01", places=4),
)
def test_nothing_goes_short_over_target_or_below_zero_cash(
    raw, holdings, prices, cash, whole, stuck, buffer, fee
):
    targets = {symbol: weight / max(sum(raw.values()), 1) for symbol, weight in raw.items()}
    values = {symbol: float(holdings.get(symbol, 0) * prices[symbol]) for symbol in SYMBOLS}
    capital = float(cash) + sum(values.values())
    frozen = {symbol: values[symbol] for symbol in stuck}
    legs = plan_trades(targets, holdings, prices, capital=capital, frozen=frozen, whole=whole, buffer=buffer)

    assert not stuck & {leg.symbol for leg in legs}
    for sale in (leg for leg in legs if leg.side == "sell"):
        assert 0 < sale.quantity <= holdings[sale.symbol]
        cash += sale.quantity * sale.price * (1 - fee)
    for buy in (leg for leg in fit_buys(legs, cash, fee, Decimal(1)) if leg.side == "buy"):
        assert values[buy.symbol] + float(buy.amount) <= targets[buy.symbol] * capital + 0.01
        assert buy.amount >= 1
        assert buy.symbol not in whole or buy.quantity % 1 == 0
        cash -= buy.amount * (1 + fee)
    assert cash >= 0
