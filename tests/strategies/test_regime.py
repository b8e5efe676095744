from datetime import date

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from bot.cli.research.regime import regime_on
from bot.settings import load_settings
from strategies.errors import StrategyError
from strategies.regime import detect_regime, regime_inputs, starting_groups


@pytest.mark.parametrize(("sessions", "window"), [(400, 252), (900, 2520), (1300, 756), (1760, 2520)])
def test_the_fit_is_scikit_learns(market, sessions, window):
    prices = market.adj_close[:sessions, market.columns["SPY"]]
    points = regime_inputs(prices, window)
    groups = [points[starting_groups(points) == group] for group in range(3)]
    reference = GaussianMixture(
        3,
        weights_init=[len(group) / len(points) for group in groups],
        means_init=[group.mean(axis=0) for group in groups],
        precisions_init=[np.linalg.inv(np.cov(group.T, ddof=0) + 1e-6 * np.eye(2)) for group in groups],
    ).fit(points)
    bear_to_bull = np.argsort(reference.means_[:, 0] - reference.means_[:, 1])
    expected = reference.predict_proba(points[-1:])[0, bear_to_bull]
    assert list(detect_regime(prices, window).probabilities.values()) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("drift", "noise", "name", "scale"), [(0.002, 0.003, "bull", 1), (-0.01, 0.03, "bear", 0.5)]
)
def test_a_calm_rise_is_bull_and_a_wild_fall_is_bear(market, drift, noise, name, scale):
    past = market.adj_close[:, market.columns["SPY"]]
    spell = past[-1] * np.cumprod(1 + drift + noise * np.resize([1, -1], 30))
    regime = detect_regime(np.append(past, spell), 2520)
    assert (regime.name, regime.scale) == (name, scale)


def test_flat_prices_give_probabilities_all_the_same():
    assert sum(detect_regime(np.full(400, 100.0), 2520).probabilities.values()) == pytest.approx(1)


def test_too_little_history_is_refused():
    with pytest.raises(StrategyError, match="273 sessions"):
        detect_regime(np.linspace(100, 110, 272), 2520)


@pytest.mark.parametrize(
    ("day", "window", "name"),
    [
        ("2008-10-31", 2520, "bear"),
        ("2020-03-31", 2520, "bear"),
        ("2017-10-31", 2520, "bull"),
        ("2024-07-31", 252, "bear"),
        ("2024-08-30", 252, "bear"),
    ],
)
def test_real_markets(real_data, day, window, name):
    settings = load_settings({"data": str(real_data), "regime_window": window})
    assert regime_on(settings, date.fromisoformat(day))[1].name == name
