"""The settings of `clustered`."""

from typing import Literal

from pydantic import Field

from strategies.ensemble.settings import EnsembleSettings
from strategies.settings import SeededSettings

Pruning = Literal["none", "clusters", "points"]
ClusterFeatures = Literal["returns", "technical", "signals"]


class ClusterSettings(SeededSettings):
    cluster_count: int = Field(11, ge=2, le=100, description="Clusters before pruning.")
    cluster_prune: Pruning = Field("points", description="What to prune: none, clusters or points.")
    cluster_features: ClusterFeatures = Field(
        "returns", description="Cluster on returns, technical features, or your signals."
    )
    cluster_health: float = Field(0.1, ge=0, lt=1, description="Health below which pruning removes.")
    cluster_window: int = Field(252, ge=20, le=2520, description="Sessions of returns to cluster on.")


class ClusteredSettings(EnsembleSettings, ClusterSettings):
    cluster_min_stocks: int = Field(10, ge=2, le=5000, description="Smaller clusters share one model.")
