from datetime import date
from itertools import combinations

import empyrical
import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from bot.research import metrics, significance
from bot.research.controls import diluted, equal_weight, random_picks
from bot.research.factors import fit_factors
from bot.research.forecasts import judge_forecasts
from tests.bot.research.support import backtest, plugin


@pytest.fixture(scope="module")
def result(market):
    return backtest(market, plugin("Scorer"))


def test_figures_agree_with_empyrical(result):
    equity = pd.Series([100_000, *result.equity["equity"]])
    returns, summary = equity.pct_change().dropna(), result.summary()
    for name, measure in {
        "total_return": empyrical.cum_returns_final,
        "cagr": empyrical.annual_return,
        "volatility": empyrical.annual_volatility,
        "max_drawdown": empyrical.max_drawdown,
    }.items():
        assert summary[name] == pytest.approx(measure(result.returns), rel=1e-9), name
        assert summary[name] == pytest.approx(measure(returns), abs=1e-4), name  # equity is in whole cents
    charged = 0.00006 * result.equity["exposure"].shift().bfill()  # the synthetic bill rate, on stocks alone
    for name, measure in {"sharpe": empyrical.sharpe_ratio, "sortino": empyrical.sortino_ratio}.items():
        assert summary[name] == pytest.approx(measure(result.returns - charged), abs=0.002), name
        spy = measure(result.equity["benchmark_returns"], 0.00006)
        assert summary["benchmark"][name] == pytest.approx(spy, abs=0.002), name
    monthly = empyrical.aggregate_returns(result.returns, "monthly")
    assert metrics.monthly_returns(result.returns).tolist() == pytest.approx(monthly.tolist())


def test_a_loss_on_the_first_day_is_a_drawdown():
    returns = pd.Series([-0.1, 0.05, 0.02])
    assert metrics.performance(returns, returns)["max_drawdown"] == pytest.approx(-0.1)


def test_the_deflated_sharpe_ratio_of_the_published_example():
    found = significance.deflated_sharpe(
        2.5, days=1250, year=250, trials=100, variance=0.5, skew=-3, kurtosis=10
    )
    assert round(found, 4) == 0.9004


def test_overfitting_agrees_with_a_plain_loop(monkeypatch):
    monkeypatch.setattr(significance, "SLICES", 8)
    returns = np.random.default_rng(1).normal(0, 0.01, (403, 12))
    slices, logits = np.array_split(returns, 8), []
    for half in combinations(range(8), 4):
        inside, outside = (np.vstack([slices[i] for i in range(8) if (i in half) == side]) for side in (1, 0))
        best = (inside.mean(0) / inside.std(0)).argmax()
        rank = rankdata(outside.mean(0) / outside.std(0))[best] / 13
        logits.append(np.log(rank / (1 - rank)))
    assert significance.overfitting_probability(pd.DataFrame(returns)) == pytest.approx(
        np.mean(np.array(logits) < 0)
    )


def test_overfitting_is_a_half_in_noise_and_nil_with_a_true_winner():
    noises = [pd.DataFrame(np.random.default_rng(seed).normal(0, 0.01, (500, 20))) for seed in range(20)]
    assert np.mean([significance.overfitting_probability(noise) for noise in noises]) == pytest.approx(
        0.5, abs=0.1
    )
    assert significance.overfitting_probability(noises[0].assign(winner=noises[1][0] + 0.004)) < 0.01


def test_the_sharpe_interval_covers_the_truth_at_the_width_that_theory_gives():
    samples = np.random.default_rng(0).normal(0.01 / 252**0.5, 0.01, (100, 1260))  # a Sharpe ratio of 1
    found = [significance.sharpe_interval(pd.Series(sample)) for sample in samples]
    assert sum(one.low < 1 < one.high for one in found) >= 88
    assert np.mean([one.high - one.low for one in found]) == pytest.approx(2 * 1.96 / 5**0.5, rel=0.1)


def test_factors_planted_in_monthly_returns_are_recovered_from_whole_months_only(market):
    factors = market.factors
    noise = np.random.default_rng(0).normal(0, 1e-4, len(factors))
    monthly = 0.002 + 1.2 * factors["Mkt-RF"] - 0.5 * factors["HML"] + noise
    days = pd.Series(0.0, pd.DatetimeIndex(market.dates))
    days[days.groupby(days.index.to_period("M")).tail(1).index] = monthly.to_numpy()
    fit = fit_factors(days["2019-01-15":"2024-12-13"], factors)
    assert fit.months == 70
    assert fit.alpha.low < 0.024 < fit.alpha.high < 0.025
    assert [beta.value for beta in fit.betas.values()] == pytest.approx([1.2, 0, -0.5, 0, 0], abs=0.005)
    assert fit_factors(days["2024"], factors) is None


def test_perfect_foresight_scores_perfectly(market):
    (judged,) = judge_forecasts(backtest(market, plugin("Oracle"), date(2024, 1, 2))).values()
    assert judged.hit_rate == 1
    assert judged.correlations.tolist() == pytest.approx([1] * 11)
    assert judged.calibration["won"].tolist() == [0, 0, 0.5, 1, 1]


def test_equal_weight_is_the_equal_strategy_and_is_diluted_by_the_cash_held(market, result):
    control = equal_weight(result)
    assert control.returns.equals(backtest(market, "equal", universe="all").returns)
    half = backtest(market, "equal:0.5", universe="all")
    assert diluted(control, half)["returns"].tolist() == pytest.approx(half.returns.tolist(), abs=5e-4)


def test_random_picks_keep_the_weights_and_the_turnover(result):
    one, other = random_picks(result, 0), random_picks(result, 1)
    ours, theirs = (np.sort(run.targets.to_numpy())[:, -16:] for run in (result, one))
    assert np.array_equal(ours, theirs)
    assert one.summary()["turnover"] == pytest.approx(result.summary()["turnover"], rel=0.25)
    assert len({tuple(run.targets.columns) for run in (result, one, other)}) == 3
