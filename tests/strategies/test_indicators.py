import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import talib
from statsmodels.regression.rolling import RollingOLS

from strategies import indicators
from strategies.kmeans.features import FACTORS, factor_betas


@pytest.fixture
def bars(market):
    """Three stocks: one whole, one that lists late, and one with missing bars."""
    fields = [getattr(market, name)[:700, :3].copy() for name in ("high", "low", "close")]
    for field in fields:
        field[:200, 1] = np.nan
        field[[40, 41, 690], 2] = np.nan
    fields[0][500, 2] = np.nan
    return fields


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda high, low, close: indicators.rsi(close, 20), lambda high, low, close: talib.RSI(close, 20)),
        (lambda *bars: indicators.atr(*bars, 14), lambda *bars: talib.ATR(*bars, 14)),
        (
            lambda high, low, close: indicators.macd(close),
            lambda high, low, close: talib.EMA(close, 12) - talib.EMA(close, 26),
        ),
    ],
    ids=["rsi", "atr", "macd"],
)
def test_smoothed_indicators_match_talib_on_the_bars_that_exist(bars, ours, theirs):
    expected = [
        theirs(*pd.DataFrame([field[:, i] for field in bars]).T.dropna().to_numpy().T) for i in range(3)
    ]
    indicators.close_gaps(*bars)
    result = ours(*bars)
    for column, values in enumerate(expected):
        np.testing.assert_allclose(result[-len(values) :, column], values, rtol=1e-9, atol=1e-9)
        assert np.isnan(result[: -len(values), column]).all()


def test_macd_converges_on_talibs_which_starts_its_fast_mean_later(market):
    close = market.close[:400, :1]
    np.testing.assert_allclose(
        indicators.macd(close)[200:, 0], talib.MACD(close[:, 0].copy())[0][200:], atol=1e-9
    )


def test_bollinger_bands_match_talib(market):
    values = np.log1p(market.close[:100, 0])
    upper, middle, lower = (band[-1] for band in talib.BBANDS(values, 20, 2, 2))
    assert indicators.bollinger(values[-20:]) == pytest.approx((lower, middle, upper))


def test_garman_klass_of_a_known_bar():
    assert indicators.garman_klass(100, 110, 95, 105) == pytest.approx(0.0107463 - 0.0009196, abs=1e-7)


def test_a_price_that_never_moves_has_a_neutral_rsi():
    assert indicators.rsi(np.full((50, 1), 7.0), 20)[-1] == 50


def test_too_few_bars_give_no_value():
    assert np.isnan(indicators.rsi(np.arange(1.0, 11)[:, None], 20)).all()


def test_betas_match_rolling_ols_on_excess_returns(market):
    factors = market.factors.iloc[:40]
    rng = np.random.default_rng(0)
    returns = factors.to_numpy() @ rng.normal(1, 0.5, (6, 3)) + rng.normal(0, 0.03, (40, 3))
    returns[[30, 33], 1] = np.nan
    returns[:32, 2] = np.nan  # eight months are too few

    betas = factor_betas(returns, factors.index.to_numpy().astype("datetime64[M]"), factors)

    terms = sm.add_constant(factors[list(FACTORS)])
    for stock in (0, 1):
        fit = RollingOLS(returns[:, stock] - factors["RF"], terms, window=24).fit(params_only=True)
        np.testing.assert_allclose(betas[stock], fit.params.iloc[-1, 1:], atol=1e-8)
    assert np.isnan(betas[2]).all()
