"""The settings of `tracker`."""

from pydantic import Field

from strategies.settings import StrategySettings


class TrackerSettings(StrategySettings):
    tracker_names: int = Field(20, ge=1, le=100, description="Most stocks that the tracker holds.")
    tracker_turnover: float = Field(
        0.12, ge=0, le=1, description="Most that the tracker chooses to trade in a month, one-way."
    )
