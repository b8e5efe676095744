"""The settings of `ensemble`."""

from pydantic import Field

from strategies.settings import SeededSettings


class EnsembleSettings(SeededSettings):
    min_dollar_volume: float = Field(
        25e6, ge=0, description="Least mean daily dollar volume over 60 sessions."
    )
    train_months: int = Field(12, ge=3, le=120, description="Months of matured labels to train on.")
    forest_trees: int = Field(200, ge=1, le=5000, description="Trees in the random forest.")
    boosting_rounds: int = Field(100, ge=1, le=5000, description="Rounds of gradient boosting.")
