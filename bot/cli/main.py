"""The `kellybot` entry point: it imports the command that was asked for, runs it, and sets the exit code."""

import atexit
import gc
import os
import sys
from importlib import import_module
from inspect import getdoc
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from bot.cli.output import say
from bot.errors import TEMPORARY_ERRORS, USER_ERRORS, describe
from bot.logs import redact

# Each command's module in bot.cli, and what it does. Its docstring is the rest of its help.
COMMANDS = {
    "demo": ("demo", "Trade two years of a synthetic market, offline."),
    "init": ("init", "Write a commented .env and example portfolios in this folder."),
    "doctor": ("doctor", "Check the settings, keys, data, database and notices."),
    "rebalance": ("trade", "Do the rebalance that is due; safe to repeat."),
    "replay": ("trade", "Run the daemon's jobs over history, into the ledger."),
    "run": ("daemon", "Run the daemon: trade when due, notify, serve the dashboard."),
    "health": ("daemon", "Ask the running daemon whether it is making progress."),
    "status": ("status", "Compare the portfolios, or show one with its holdings."),
    "history": ("status", "List past runs, or show one run's orders."),
    "dashboard": ("dashboard", "Write the dashboard to a file, with no daemon."),
    "explain": ("research.explain", "Show why a rebalance did or did not pick a stock."),
    "pause": ("pause", "Stop trading before the next order; holdings stay."),
    "resume": ("pause", "Trade again after a pause, a flatten or a drawdown halt."),
    "flatten": ("manual", "Sell all that the bot holds, and pause."),
    "adopt": ("manual", "Hand your shares to the bot, or end a halt over them."),
    "deposit": ("manual", "Move cash into a portfolio, or out of it."),
    "write-off": ("manual", "Settle a holding that cannot be sold."),
    "backup": ("archive", "Copy the ledger, also while the daemon runs."),
    "restore": ("archive", "Put a backup in the ledger's place."),
    "export": ("export", "Write trades.csv, equity.csv and entries.csv."),
    "backtest": ("research.backtest", "Run a strategy over history; never touches the ledger."),
    "audit": ("research.audit", "Say whether a strategy's edge can be told from luck."),
    "sweep": ("research.sweep", "Backtest a grid of settings, and measure the overfitting."),
    "compare": ("research.compare", "Split the gap between the account and its backtest."),
    "regime": ("research.regime", "Show the market regime, and how it scales positions."),
    "clusters": ("research.clusters", "Find groups of stocks that move together, and test them."),
    "data": ("data", "Download, check and export market data."),
}


class LazyCommands(TyperGroup):
    """Lists the commands without importing them, since most of them need pandas or SQLAlchemy."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        name, (module, summary) = str(name), COMMANDS[str(name)]
        found, loaded = (
            getattr(import_module(f"bot.cli.{module}"), name.replace("-", "_")),
            typer.Typer(**STYLE),
        )
        if isinstance(found, typer.Typer):
            loaded.add_typer(found, name=name)
        else:
            context = {"ignore_unknown_options": name == "deposit"}  # -500 is its amount, and no option
            loaded.command(name, help=f"{summary}\n\n{getdoc(found)}", context_settings=context)(found)
        return name, typer.main.get_group(loaded).commands[name], rest


STYLE: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}
app = typer.Typer(
    cls=LazyCommands,
    callback=lambda: None,
    help="Paper-trade a stock strategy forward, unattended. Start with: kellybot demo",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    **STYLE,
)


def main() -> None:
    # Dates run in parallel, so the maths libraries' own threads would only compete.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own pool keeps what a load has freed
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads the metadata of every package
    # Nearly all that a command builds lives until it ends, so searching it for garbage is wasted time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="kellybot")
    except USER_ERRORS as error:
        say(redact(f"Error: {describe(error)}"), error=True)
        sys.exit(1 if isinstance(error, TEMPORARY_ERRORS) else 2)
