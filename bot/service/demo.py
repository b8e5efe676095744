"""Two years of three portfolios on an invented market, in a folder of its own."""

from datetime import date
from pathlib import Path
from typing import Any

from bot.decision.decider import Decider
from bot.environment import read_variables
from bot.errors import UsageError
from bot.home import REPLAY_ACCOUNT, account_kind
from bot.ledger import open_ledger
from bot.logs import quiet
from bot.paths import user_path
from bot.portfolios import Roster
from bot.reports.dashboard import write_dashboard
from bot.reports.status import read_statuses
from bot.reports.tearsheet import write_tearsheet
from bot.research.backtest import run_backtest
from bot.research.lineup import line_up
from bot.settings import Settings
from bot.wiring.judging import judge_portfolios
from bot.wiring.turns import deciders_of, replay_turns
from storage.ledger.backup import ledger_files
from storage.ledger.lock import hold_lock
from storage.market.market import Progress
from storage.market.synthetic import synthetic_market, write_folder

START, END = date(2023, 1, 3), date(2024, 12, 31)
PORTFOLIOS: dict[str, dict[str, Any]] = {
    "ensemble": {},
    "half-kelly": {"kelly_fraction": 0.5},
    "equal-weight": {"strategy": "equal", "cadence": "quarterly"},
}
CAPTION = "Demo on a synthetic market: no price is real, and the returns say nothing about real ones."


def users_home() -> Path:
    """The one setting that the demo heeds. The others may be half filled in, and are not even checked."""
    named = read_variables(["home"]).get("home")
    return user_path(named) if named else Settings.model_fields["home"].default


def run_demo(home: Path, progress: Progress) -> dict[str, Any]:
    folder = home / "demo"
    report, dashboard = folder / "report.html", folder / "dashboard.html"
    # Defaults alone: built the usual way, settings would take in the environment's.
    settings = Settings.model_construct(home=folder, data=str(folder / "market"), universe="all")
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    with hold_lock(home / "demo.lock"):
        _clear(settings)
        write_folder(synthetic_market(end=END), folder / "market")
        portfolios = {name: settings.model_copy(update=changes) for name, changes in PORTFOLIOS.items()}
        roster = Roster(settings, portfolios, dict.fromkeys(portfolios, ""))
        with quiet():
            turns = replay_turns(roster, START, END, progress, daily=False)
            deciders = deciders_of(turns)
            judge_portfolios(roster, deciders, expect=False)
            # Only equal weight is quick enough to backtest over the years before, for its expectation.
            judge_portfolios(roster, {"equal-weight": deciders["equal-weight"]})
        bot = turns["ensemble"].bot
        assert bot and isinstance(bot.trader.decider, Decider)
        with open_ledger(settings) as ledger, quiet():
            write_dashboard(dashboard, ledger, caption=CAPTION)
            statuses = read_statuses(ledger, {})
            # The same decider hands the backtest the decisions that it has just made.
            backtest = run_backtest(settings, START, END, decider=bot.trader.decider)
            write_tearsheet(report, line_up([backtest]))
    return statuses["ensemble"] | {
        "portfolios": statuses,
        "synthetic": True,
        "home": str(folder),
        "report": str(report),
        "dashboard": str(dashboard),
    }


def _clear(settings: Settings) -> None:
    with open_ledger(settings) as ledger:
        if set(map(account_kind, ledger.accounts())) - {REPLAY_ACCOUNT}:
            raise UsageError(
                f"{settings.home} holds a live record, which the demo would replace. "
                "Set KELLYBOT_HOME to another folder."
            )
    for file in ledger_files(settings.home):
        file.unlink(missing_ok=True)
