import pytest
from hypothesis import given
from hypothesis import strategies as st

from strategies.sizing import size

DEFAULTS = {"top_n": 15, "fraction": 0.25, "cap": 0.2, "fully_invested": False, "scale": 1.0}


def weights(probabilities, **changes):
    return {symbol: stake.weight for symbol, stake in size(probabilities, **DEFAULTS | changes).items()}


def test_the_published_example():
    assert weights({"A": 0.787}, scale=0.75) == pytest.approx({"A": 0.25 * 0.574 * 0.75})


def test_no_edge_means_cash():
    assert weights({"A": 0.5, "B": 0.2}, fully_invested=True) == {}


def test_only_the_best_are_held():
    assert list(weights({"A": 0.6, "B": 0.7, "C": 0.65}, top_n=2)) == ["B", "C"]


def test_stakes_above_one_are_scaled_down_and_the_cap_is_not_shared_out():
    # Stakes of 0.8, 0.4 and 0.4 become a half and two quarters.
    assert weights({"A": 0.9, "B": 0.7, "C": 0.7}, fraction=1, cap=0.4) == pytest.approx(
        {"A": 0.4, "B": 0.25, "C": 0.25}
    )


def test_fully_invested_shares_the_excess_and_then_scales():
    # 6:3:1 is 0.6, 0.3, 0.1. Capping A lifts B to 0.45, so B is capped too, and C takes the rest.
    found = weights({"A": 0.8, "B": 0.65, "C": 0.55}, cap=0.4, fully_invested=True, scale=0.5)
    assert found == pytest.approx({"A": 0.2, "B": 0.2, "C": 0.1})


@given(
    probabilities=st.dictionaries(st.text("ABCDEF", min_size=1, max_size=3), st.floats(0, 1), max_size=40),
    top_n=st.integers(1, 30),
    fraction=st.floats(0.01, 1),
    cap=st.floats(0.01, 1),
    fully_invested=st.booleans(),
    scale=st.sampled_from([0.5, 0.75, 1.0]),
)
def test_caps_and_the_scale_always_hold(probabilities, top_n, fraction, cap, fully_invested, scale):
    found = weights(
        probabilities, top_n=top_n, fraction=fraction, cap=cap, fully_invested=fully_invested, scale=scale
    )
    assert len(found) <= top_n
    assert all(0 <= weight <= cap * scale for weight in found.values())
    assert sum(found.values()) <= scale + 1e-9
    if fully_invested:
        assert sum(found.values()) == pytest.approx(min(1, cap * len(found)) * scale)
