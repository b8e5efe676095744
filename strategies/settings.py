"""The built-in strategies' settings, apart from their maths so that reading them imports no pandas."""

from pydantic import BaseModel, ConfigDict, Field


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


class BuiltInSettings(EnsembleSettings):
    """All of them together."""
