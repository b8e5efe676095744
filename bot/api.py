"""Kellybot for notebooks and scripts. The commands call these same functions.

Settings come from keywords, the environment and `.env`, in that order; or hand in ready `settings`.
`data`, `strategy`, `weights` and `signals` may be objects as well as names of files.
A function that needs Plotly, joblib or SQLAlchemy imports its module when it is called.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import pandas as pd

from bot.blend import is_plugin
from bot.decision.allocations import variants
from bot.decision.objects import as_setting, check_portable
from bot.decision.sources import open_source
from bot.decision.universe import parse_universe
from bot.environment import setting_name
from bot.errors import UsageError
from bot.given import Given
from bot.logs import quiet
from bot.paths import exists, user_path
from bot.reports.notebook import NotebookBacktest
from bot.research.audit.audit import Audit, run_audit
from bot.research.backtest import Backtest, run_backtest
from bot.research.lineup import Lineup, line_up
from bot.settings import Settings, load_settings
from storage.market.market import FIELDS, Progress

if TYPE_CHECKING:
    from bot.research.compare.compare import Comparison
    from bot.research.sweep.sweep import Sweep
    from bot.research.sweep.walk_forward import WalkForward

Day = date | str


def prices(
    symbols: str | Iterable[str],
    start: Day,
    end: Day,
    field: str = "adj_close",
    *,
    settings: Settings | None = None,
    **changes: Any,
) -> pd.DataFrame:
    """A row per session and a column per symbol. `symbols` is a list, or a universe such as "sp500"."""
    if field not in FIELDS:
        raise UsageError(f"There is no field {field!r}. Choose from {', '.join(FIELDS)}.")
    source, span = open_source(_settings(settings, changes)), (_day(start), _day(end))
    universe = parse_universe(symbols if isinstance(symbols, str) else ",".join(symbols))
    market = source.load(universe.symbols(source, *span), *span)
    universe.refuse_typos(market, universe.fixed)
    if not market.days:
        raise UsageError(
            f"The data has no prices for these symbols from {span[0]} to {span[1]}. Check them and the dates."
        )
    return pd.DataFrame(getattr(market, field), pd.DatetimeIndex(market.dates, name="date"), market.symbols)


def backtest(
    start: Day,
    end: Day,
    *,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> NotebookBacktest:
    """The trading path over history, on the simulator. It never touches the ledger."""
    settings = _settings(settings, changes)
    with quiet():
        result = run_backtest(
            settings, _day(start), _day(end), source=open_source(settings, progress), progress=progress
        )
    return NotebookBacktest.of(result)


def report(
    path: Path | str, results: Backtest | Sequence[Backtest] | Mapping[str, Backtest] | WalkForward
) -> Lineup:
    """Write the tear sheet of one backtest, or of several side by side. Returns them with their controls."""

    from bot.reports.tearsheet import write_tearsheet
    from bot.research.sweep.walk_forward import WalkForward

    path = report_path(path)
    forward, results = (results, results.results) if isinstance(results, WalkForward) else (None, results)
    if not results:
        raise UsageError("A report needs at least one backtest.")
    with quiet():
        lineup = line_up([results] if isinstance(results, Backtest) else results)
    write_tearsheet(path, lineup, walk_forward=forward)
    return lineup


def report_path(path: Path | str) -> Path:
    """Refuses, before any long work, a path that a report cannot or should not be written to."""
    path = user_path(path)
    try:
        if path.is_dir() or (exists(path) and path.suffix.lower() not in (".html", ".htm")):
            raise UsageError(f"{path} exists, and is not an HTML file. Name one, such as report.html.")
        TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()
    except OSError as error:
        raise UsageError(f"A report cannot be written to {path}: {error.strerror}. Choose another.") from None
    return path


def audit(
    start: Day,
    end: Day,
    *,
    seeds: int = 3,
    days: int = 4,
    draws: int = 40,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> Audit:
    """Reruns with other `seeds` and rebalance `days`, beside `draws` random portfolios; and a verdict."""
    settings, span = _settings(settings, changes), (_day(start), _day(end))
    with quiet():
        return run_audit(
            settings, open_source(settings), *span, seeds=seeds, days=days, draws=draws, progress=progress
        )


def sweep(
    start: Day,
    end: Day,
    grid: Mapping[str, Iterable[Any]],
    *,
    rank: str = "sharpe",
    walk_forward: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> Sweep:
    """A backtest for each combination in `grid`, on `jobs` cores (all by default) or a Dask `scheduler`.

    Results are kept in the home, and used again unless `fresh`.
    """

    from bot.research.sweep.sweep import run_sweep

    if jobs is not None and jobs < 1:
        raise UsageError("jobs should be at least 1. Leave it out to use all cores.")
    grid = {name: _choices(setting_name(name), values) for name, values in grid.items()}
    if plugins := [strategy for strategy in grid.get("strategy", ()) if is_plugin(strategy)]:
        changes.setdefault("strategy", plugins[0])  # its own settings are accepted only with it
    elif any(isinstance(weights, Given) for weights in grid.get("weights", ())):
        changes.setdefault("weights", grid["weights"][0])
    settings, span = _settings(settings, changes), (_day(start), _day(end))
    if scheduler or jobs != 1:
        check_portable([settings.strategy, *plugins])
    how: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "fresh": fresh, "progress": progress}
    return run_sweep(settings, grid, *span, rank=rank, walk_forward=walk_forward, **how)


def explain(
    symbol: str,
    run: Day | None = None,
    *,
    portfolio: str | None = None,
    settings: Settings | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Why a rebalance did or did not hold `symbol`. `run` is an id or a day; by default, the last."""

    from bot.ledger import open_ledger
    from bot.reports.explain import explain_symbol

    with open_ledger(_settings(settings, changes)) as ledger:
        return explain_symbol(ledger, symbol, str(_day(run)) if isinstance(run, date) else run, portfolio)


def compare(
    account: str | None = None,
    *,
    portfolio: str | None = None,
    settings: Settings | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> Comparison:
    """The ledger's record against a backtest of its dates, under its last run's settings and `changes`."""

    from bot.ledger import open_ledger
    from bot.research.compare.compare import compare_record
    from bot.research.compare.record import read_record

    present = _settings(settings, changes)
    keep = {*changes, *({"data"} & (settings or present).model_fields_set)}
    with open_ledger(present) as ledger:
        record = read_record(ledger, account, portfolio)
    with quiet():
        return compare_record(record, record.backtest_settings(present, keep), progress)


def _settings(settings: Settings | None, changes: Mapping[str, Any]) -> Settings:
    changes = {name: as_setting(name, value) for name, value in changes.items()}
    if isinstance(changes.get("weights"), Given) and not (
        settings and "strategy" in settings.model_fields_set
    ):
        changes.setdefault("strategy", "weights")
    if settings is None:
        return load_settings(changes)
    if "strategy" in changes:  # a setting that only the old strategy has stays behind
        return variants(settings, [{}, changes])[1]
    return settings.replace(**changes) if changes else settings


def _choices(name: str, values: Any) -> list[Any]:
    """One setting's values in a grid."""
    one = isinstance(values, str | Mapping | pd.DataFrame) or not isinstance(values, Iterable)
    return [as_setting(name, value) for value in ([values] if one else values)]


def _day(day: Day) -> date:
    try:
        day = day if isinstance(day, date) else datetime.fromisoformat(day)
    except TypeError, ValueError:
        raise UsageError(f"{day!r} is not a date. Write it as YYYY-MM-DD, such as 2024-06-03.") from None
    return day.date() if isinstance(day, datetime) else day
