"""Gathers the commands, and turns their errors into exit codes."""

import sys

import typer

from bot.cli import clusters, data, operate, records, research, service, trade
from bot.cli.output import say
from bot.errors import UsageError
from bot.paths import describe
from broker.base import BrokerError, BrokerUnavailable
from storage.errors import DataError, DataUnavailable, LedgerBusy, LedgerError
from strategies.errors import StrategyError

NEEDS_ATTENTION = (BrokerUnavailable, DataUnavailable, LedgerBusy)
BAD_INPUT = (UsageError, DataError, StrategyError, BrokerError, LedgerError, OSError)

app = typer.Typer(
    help="Paper-trade a stock strategy forward, unattended. Start with: kellybot demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (trade, service, records, operate, research, clusters):
    app.add_typer(module.app)
app.add_typer(data.app, name="data")


def run() -> None:
    try:
        app(prog_name="kellybot")
    except (*NEEDS_ATTENTION, *BAD_INPUT) as error:
        from bot.logs import redact

        say(redact(f"Error: {describe(error)}"), error=True)
        sys.exit(1 if isinstance(error, NEEDS_ATTENTION) else 2)
