"""Why `clustered` picked a stock or passed it over."""

from strategies.base import Explanation
from strategies.ensemble.explanation import EnsembleExplanation


class ClusteredExplanation(Explanation):
    passed_over = f"pruning removed it from its cluster, or {EnsembleExplanation.passed_over}"
