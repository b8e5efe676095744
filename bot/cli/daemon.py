"""`kellybot run` and `health`. They import little, since the idle daemon holds all of it."""

import gc
from typing import Annotated

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, say
from bot.errors import UsageError
from bot.portfolios import Roster
from bot.service.supervisor import run_daemon
from bot.service.web import ask_health, dashboard_url
from bot.settings import Settings


@with_settings("data", "strategy", "universe")
def run(
    roster: Roster,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Plan each rebalance and send nothing.")] = False,
    portfolio: opt.Portfolio = None,
) -> None:
    """Ctrl-C or SIGTERM stops it at any moment, and the next start goes on from there.

    Example: kellybot run --dry-run
    """
    gc.set_threshold(10_000)  # unlike other commands it never ends, so its garbage must not pile up
    run_daemon((roster.changed(dry_run=True) if dry_run else roster).chosen(portfolio))


@with_settings()
def health(settings: Settings, as_json: opt.Json = False) -> None:
    """Exits 1 if it is not, or does not answer.

    Example: kellybot health
    """
    if not (url := dashboard_url(settings)):
        raise UsageError("The daemon answers over HTTP, and KELLYBOT_HTTP_PORT is 0. Give it a port.")
    found = ask_health(settings) or {
        "healthy": False,
        "status": "down",
        "detail": f"No daemon answers at {url}",
    }
    if as_json:
        print_json(found)
    else:
        verdict = "Healthy" if found["healthy"] else "Not healthy"
        say(f"{verdict}: {found['status'].replace('_', ' ')}. {found['detail']}")
    raise typer.Exit(int(not found["healthy"]))
