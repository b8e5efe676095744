"""The built-in strategies by name, imported only when asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strategies.base import Strategy

BUILT_IN = {
    "ensemble": "Ensemble",
    "kmeans": "KMeansMomentum",
    "replicate": "Replicate",
    "clustered": "Clustered",
    "tracker": "Tracker",
    "equal": "Equal",
    "weights": "Weights",
}


def built_in(name: str) -> "type[Strategy]":
    return getattr(import_module(f"strategies.{name}"), BUILT_IN[name])
