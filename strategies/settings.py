"""The base classes of strategies' settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Cadence = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]


class StrategySettings(BaseModel):
    """A field named `x` is set by `--set x=...` or `KELLYBOT_X`, in every strategy that has it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class SeededSettings(StrategySettings):
    seed: int = Field(42, ge=0, lt=2**31, description="Random seed of the models.")
