"""Why `ensemble` picked a stock or passed it over."""

from strategies.base import Explanation


class EnsembleExplanation(Explanation):
    passed_over = "it lacks a year of prices or fails the liquidity screen"
