"""The built-in strategies' settings, apart from their maths so that reading them imports no pandas."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Pruning = Literal["none", "clusters", "points"]
ClusterFeatures = Literal["returns", "technical"]


class StrategySettings(BaseModel):
    """A field named `x` is set by `--set x=...` or `KELLYBOT_X`, in every strategy that has it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class SeededSettings(StrategySettings):
    seed: int = Field(42, ge=0, lt=2**31, description="Random seed of the models.")


class EnsembleSettings(SeededSettings):
    min_dollar_volume: float = Field(
        25e6, ge=0, description="Least mean daily dollar volume over 60 sessions."
    )
    train_months: int = Field(12, ge=3, le=120, description="Months of matured labels to train on.")
    forest_trees: int = Field(200, ge=1, le=5000, description="Trees in the random forest.")
    boosting_rounds: int = Field(100, ge=1, le=5000, description="Rounds of gradient boosting.")


class KMeansSettings(StrategySettings):
    kmeans_stocks: int = Field(
        150, ge=4, le=5000, description="How many of the most traded stocks to cluster."
    )
    kmeans_max_weight: float = Field(0.1, gt=0, le=1, description="Cap on one stock in kmeans.")


class ReplicateSettings(SeededSettings):
    replicate_perplexity: float = Field(30, ge=2, le=200, description="Neighbours that t-SNE keeps close.")
    replicate_damping: float = Field(0.9, ge=0.5, le=0.99, description="Damping of affinity propagation.")


class TrackerSettings(StrategySettings):
    tracker_names: int = Field(20, ge=1, le=100, description="Most stocks that the tracker holds.")
    tracker_turnover: float = Field(
        0.12, ge=0, le=1, description="Most that the tracker chooses to trade in a month, one-way."
    )


class ClusterSettings(SeededSettings):
    cluster_count: int = Field(11, ge=2, le=100, description="Clusters before pruning.")
    cluster_prune: Pruning = Field("points", description="What to prune: none, clusters or points.")
    cluster_features: ClusterFeatures = Field(
        "returns", description="Cluster on returns or technical features."
    )
    cluster_health: float = Field(0.1, ge=0, lt=1, description="Health below which pruning removes.")
    cluster_window: int = Field(252, ge=20, le=2520, description="Sessions of returns to cluster on.")


class ClusteredSettings(EnsembleSettings, ClusterSettings):
    cluster_min_stocks: int = Field(10, ge=2, le=5000, description="Smaller clusters share one model.")


class BuiltInSettings(ClusteredSettings, KMeansSettings, ReplicateSettings, TrackerSettings):
    """All of them together."""
