"""Prices as traded, recovered from a history that the vendor has rescaled rightly or not."""

from datetime import date
from decimal import Decimal

import pytest

from bot.accounting.basis import price_factors, take_anchors
from broker.base import CorporateAction
from tests.rig import SimulatorRig, rescale_history, scale_prices, steady_market

DAYS = "2024-03-07", "2024-03-22"


@pytest.mark.parametrize("applied", [0, 1, 2])
@pytest.mark.parametrize("ratios", [(2, 2), (2, 0.5), (10, 0.125), (1.05, 1.05), (1.05, 2), (2, 1.05)])
def test_the_second_of_two_splits_may_be_applied_any_number_of_times(ratios, applied):
    market, splits = steady_market({"AAPL": 200}), []
    anchor = take_anchors(market, ["AAPL"], date(2024, 3, 1))["AAPL"]
    for day, ratio in zip(DAYS, ratios, strict=True):
        scale_prices(market, "AAPL", 1 / ratio, since=day)
        splits.append(CorporateAction("AAPL", date.fromisoformat(day), "split", Decimal(str(ratio))))
    as_traded = market.close[:, 0].copy()
    for day, ratio, times in zip(DAYS, ratios, (1, applied), strict=True):
        scale_prices(market, "AAPL", ratio**-times, until=day)

    assert market.close[:, 0] * price_factors(market, 0, anchor, splits)[:-1] == pytest.approx(as_traded)


def test_the_simulator_sells_no_shares_that_a_reverse_split_may_have_taken(tmp_path):
    with SimulatorRig(tmp_path / "home") as rig:
        rig.rebalance({"AAPL": 0.4})
        scale_prices(rig.market, "AAPL", 8, since="2024-03-28")
        rig.rebalance({"KO": 0.4}, on="2024-04-01")
        assert rig.positions["AAPL"] == 200

        scale_prices(rig.market, "AAPL", 1 / 8, since="2024-03-28")
        rescale_history(rig, "2024-03-28", 0.125)
        rig.rebalance(on="2024-04-02")
        assert "AAPL" not in rig.positions
        assert rig.closes[-1].total_growth == pytest.approx(1)
