"""The clock of a run over history."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from bot.settings import Settings
from bot.simulation.market import SimulatedMarket
from bot.trading import schedule
from storage.market import calendar


@dataclass
class SimulatedClock:
    now: datetime

    def __call__(self) -> datetime:
        return self.now

    def sleep(self, seconds: float) -> None:
        self.now += timedelta(seconds=seconds)


def trading_time(day: date, settings: Settings) -> datetime:
    sessions = SimulatedMarket.sessions(day, day)
    if sessions:
        return schedule.trading_starts(sessions[0], settings.trade_time)
    return datetime.combine(day, settings.trade_time, calendar.NEW_YORK)
