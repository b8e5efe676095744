import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.linear_model import OLS

from bot.research.edge import active_returns, measure_edge, regress, sequential_z
from storage.market.bills import bill_returns

RNG = np.random.default_rng(0)
CONTROL, OTHER, NOISE = RNG.normal(0.002, 0.01, 2000), RNG.normal(0, 0.004, 2000), RNG.normal(0, 0.0005, 2000)


def test_the_regression_is_that_of_statsmodels():
    causes = np.column_stack([CONTROL, OTHER])
    outcome = causes @ [0.7, 0.2] + np.convolve(NOISE, [1, 0.5, 0.3], "same") * (1 + 100 * abs(CONTROL))
    model = OLS(outcome, np.column_stack([np.ones(2000), causes]))
    fit = model.fit(cov_type="HAC", cov_kwds={"maxlags": 5, "use_correction": True})
    found = regress(outcome, causes, lags=5, z=3)
    assert [one.value for one in found] == pytest.approx(fit.params, rel=1e-9)
    assert [one.high - one.value for one in found] == pytest.approx(3 * fit.bse, rel=1e-9)


def test_a_higher_beta_is_no_edge_and_a_steady_gain_is_one():
    assert measure_edge(1.5 * CONTROL + NOISE, CONTROL, CONTROL).reading == "luck"
    ahead = measure_edge(CONTROL + NOISE + 0.05 / 252, CONTROL, CONTROL + OTHER)
    assert (ahead.reading, ahead.over_control.value) == ("edge", pytest.approx(0.05, abs=0.007))
    active = active_returns(CONTROL + NOISE + 0.05 / 252, CONTROL)
    assert active.mean() * 252 == pytest.approx(ahead.over_control.value)
    assert measure_edge(CONTROL + NOISE - 0.05 / 252, CONTROL, CONTROL + OTHER).reading == "worse"


@pytest.mark.parametrize("lead", [0.15, -0.15])
def test_a_copy_of_the_benchmark_has_no_edge_however_far_that_leads_or_trails(lead):
    benchmark = CONTROL + OTHER + lead / 252
    found = measure_edge(benchmark + NOISE, CONTROL, benchmark)
    assert found.over_control.low * found.over_control.high > 0
    assert found.reading == "luck"


def test_the_confidence_sequence_has_its_published_widths():
    assert [round(sequential_z(n), 3) for n in (63, 252, 1260)] == [4.041, 3.168, 3.050]


def test_looking_every_day_fools_the_usual_interval_but_not_the_sequence():
    sessions = np.arange(1, 1261)
    scores = (np.random.default_rng(1).normal(size=(1000, 1260)).cumsum(axis=1) / sessions**0.5)[:, 62:]
    assert (scores > 1.96).any(axis=1).mean() > 0.1
    assert (scores > [sequential_z(n) for n in sessions[62:]]).any(axis=1).mean() < 0.025


def test_the_bill_rate_is_that_of_the_month_and_is_carried_forward():
    factors = pd.DataFrame({"RF": [0.001, 0.004]}, pd.DatetimeIndex(["2024-01-31", "2024-02-29"]))
    days = pd.DatetimeIndex(["2023-12-29", "2024-01-02", "2024-01-31", "2024-02-01", "2024-09-03"])
    monthly = (1 + bill_returns(factors, days)) ** 21 - 1
    assert monthly.tolist() == pytest.approx([0, 0.001, 0.001, 0.004, 0.004])
    assert not bill_returns(None, days).any()
