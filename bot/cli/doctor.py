"""`kellybot doctor`: a check of all that the daemon depends on."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, progress_bar, say
from bot.errors import UsageError
from bot.paths import user_path
from bot.portfolios import Roster
from bot.service.doctor import examine


@with_settings("data", "strategy", "universe")
def doctor(
    roster: Roster,
    notify: Annotated[bool, typer.Option("--notify", help="Send a test notice to each channel.")] = False,
    order: Annotated[
        bool, typer.Option("--order", help="Place and cancel an order for one SPY, 5% below the market.")
    ] = False,
    replies: Annotated[
        Path | None,
        typer.Option("--save-replies", metavar="FILE", help="Save Alpaca's replies, without ids or keys."),
    ] = None,
    portfolio: opt.Portfolio = None,
    as_json: opt.Json = False,
) -> None:
    """Exits 1 if a check fails.

    Example: kellybot doctor --notify
    """
    roster = roster.chosen(portfolio)
    if order and not any(each.broker == "alpaca" and not each.dry_run for each in roster.portfolios.values()):
        raise UsageError("--order tries an Alpaca account. It needs KELLYBOT_BROKER=alpaca, and no dry run.")
    if replies and all(each.broker != "alpaca" for each in roster.portfolios.values()):
        raise UsageError("--save-replies saves what Alpaca answers. It needs KELLYBOT_BROKER=alpaca.")

    findings, checks = [], examine(roster, notify=notify, order=order, replies=replies and user_path(replies))
    while True:
        with progress_bar("Checking"):
            if not (finding := next(checks, None)):
                break
        findings.append(finding)
        if not as_json:
            say(f"{'ok' if finding.ok else 'FAILED'}, {finding.name}: {finding.detail}")
            if finding.remedy:
                say(f"  Remedy: {finding.remedy}")
    ok = all(finding.ok for finding in findings)
    if as_json:
        print_json({"ok": ok, "checks": [finding._asdict() for finding in findings]})
    raise typer.Exit(int(not ok))
