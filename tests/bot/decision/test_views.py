from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from bot.decision.decider import build_decider
from bot.decision.views import build_view
from bot.settings import load_settings
from storage.market.market import FIELDS
from storage.market.synthetic import InMemory

AS_OF, NEXT = date(2022, 6, 30), date(2022, 7, 1)


def test_no_array_of_a_view_reaches_the_markets(market):
    view = build_view(market, ["SYN001", "SYN002"], AS_OF, NEXT, 100)
    assert (len(view.close), view.close.index[-1].date()) == (100, AS_OF)
    pairs = [(getattr(view, name).to_numpy(), getattr(market, name)) for name in FIELDS]
    pairs += [(view.benchmark.to_numpy(), market.adj_close), (view.close.index.to_numpy(), market.dates)]
    pairs += [(view.factors.to_numpy(), market.factors.to_numpy())]
    assert not any(np.may_share_memory(ours, theirs) for ours, theirs in pairs)


def test_factors_wait_for_their_publication(market):
    assert build_view(market, ["SYN001"], AS_OF, NEXT, 5).factors.index[-1].date() == date(2022, 4, 30)


def test_caps_are_the_last_snapshot_moved_by_price_however_little_is_loaded(market):
    one_snapshot = replace(market, caps=market.caps.iloc[:1])
    settings = load_settings({"strategy": "replicate", "universe": "all"})
    loaded = build_decider(settings, InMemory(one_snapshot)).loader.market(AS_OF)
    moved = market.close[market.rows_through(AS_OF) - 1, 1] / market.close[0, 1]
    assert build_view(loaded, ["SYN001"], AS_OF, NEXT, 5).caps["SYN001"] == pytest.approx(
        market.caps.iloc[0, 1] * moved
    )
