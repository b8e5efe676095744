"""What a notice says of a plug-in's trades."""

from pathlib import Path

import pytest

from bot.notify.messages import compose
from tests.rig import scale_prices

PLUGIN = """
from strategies.base import *
class Mine(Strategy):
    history = 1
    def select(self, view, previous):
        if view.trade_date.month == 3:
            return Selection(weights={{"AAPL": 0.5, "KO": 0.5}})
        return Selection(weights={{"KO": 0.5}}, {reason})
"""


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("reasons={'AAPL': 'it broke its trend.'}", "Not picked: it broke its trend."),
        ("reasons={'AAPL': {'gap': -0.04, 'reason': 'weak'}}", "Not picked: weak (gap -0.04)."),
        ("reasons={'AAPL': {**dict.fromkeys('abcd', 1), 'exit': 'stop hit'}}", "(exit stop hit, a 1,"),
        ("details={'why': 'risk is off'}", "Not picked: risk is off."),
    ],
)
def test_a_sale_has_the_plug_ins_reason_and_a_bystander_is_not_listed(on_simulator, reason, words):
    Path("mine.py").write_text(PLUGIN.format(reason=reason))
    rig = on_simulator(strategy="mine.py:Mine", universe="AAPL,KO,TSLA")
    rig.rebalance()
    scale_prices(rig.market, "TSLA", 2, since="2024-03-20")
    run = rig.rebalance(on="2024-04-01").run
    assert "TSLA" in rig.ledger.decision(run.id).warnings

    notice = next(notice for notice in rig.ledger.notices() if notice.run_id == run.id)
    message = compose(notice, run, rig.ledger)
    assert words in dict(message.sections[0].rows)["AAPL"] and "TSLA" not in message.text()
