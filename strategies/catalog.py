"""The built-in strategies by name. Their maths is imported only when one is asked for."""

from pkgutil import resolve_name

from strategies.base import Explanation, Strategy
from strategies.clustered.explanation import ClusteredExplanation
from strategies.ensemble.explanation import EnsembleExplanation
from strategies.equal import EqualExplanation
from strategies.kmeans.explanation import KMeansExplanation
from strategies.replicate.explanation import ReplicateExplanation
from strategies.tracker.explanation import TrackerExplanation
from strategies.weights import WeightsExplanation

BUILT_IN: dict[str, tuple[str, Explanation]] = {
    "ensemble": ("ensemble.strategy:Ensemble", EnsembleExplanation()),
    "kmeans": ("kmeans.strategy:KMeansMomentum", KMeansExplanation()),
    "replicate": ("replicate.strategy:Replicate", ReplicateExplanation()),
    "clustered": ("clustered.strategy:Clustered", ClusteredExplanation()),
    "tracker": ("tracker.strategy:Tracker", TrackerExplanation()),
    "equal": ("equal:Equal", EqualExplanation()),
    "weights": ("weights:Weights", WeightsExplanation()),
}


def built_in(name: str) -> type[Strategy]:
    return resolve_name(f"strategies.{BUILT_IN[name][0]}")


def explanation(name: str | None) -> Explanation:
    """A built-in strategy's, or the plain one that serves any plug-in."""
    return BUILT_IN[name][1] if name in BUILT_IN else Explanation()
