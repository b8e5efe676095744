"""The settings of `kmeans`."""

from pydantic import Field

from strategies.settings import StrategySettings


class KMeansSettings(StrategySettings):
    kmeans_stocks: int = Field(
        150, ge=4, le=5000, description="How many of the most traded stocks to cluster."
    )
    kmeans_max_weight: float = Field(0.1, gt=0, le=1, description="Cap on one stock in kmeans.")
