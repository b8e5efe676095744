"""Commands that set the bot up and keep it running: demo, init, doctor, run and health."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli import archive
from bot.cli import options as opt
from bot.cli.output import print_json, progress_bar, say, write
from bot.cli.views import show_status
from bot.errors import UsageError

app = typer.Typer()
app.add_typer(archive.app)


@app.command()
def demo(as_json: opt.Json = False) -> None:
    """Trade two years of a synthetic market, offline.

    It uses only the folder `demo` in the home, and none of your other settings.

    \b
    Example: kellybot demo
    """
    from bot.logs import start_logging
    from bot.service.demo import CAPTION, run_demo, users_home

    start_logging("warning", ())
    with progress_bar("Replaying 2023 and 2024") as progress:
        result = run_demo(users_home(), progress)
    if as_json:
        print_json(result)
        return
    say(f"{CAPTION}\n")
    show_status(result)
    write(f"\nOpen the report in a browser:\n  {result['report']}")
    say("Next, on real prices: kellybot rebalance --dry-run")


@app.command()
def init() -> None:
    """Write a commented .env in this folder.

    \b
    Example: kellybot init
    """
    from bot.service.env_file import write_env

    write_env(Path(".env"))
    say("Wrote .env, which only you can read. Edit it, then run `kellybot doctor`.")


@app.command()
def doctor(
    notify: Annotated[bool, typer.Option("--notify", help="Send a test notice to each channel.")] = False,
    order: Annotated[
        bool, typer.Option("--order", help="Place and cancel an order for one SPY at a limit of $1.")
    ] = False,
    data: opt.Data = None,
    strategy: opt.Strategy = None,
    universe: opt.Universe = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """Check the settings, keys, data, database and notices.

    Exits 1 if a check fails.

    \b
    Example: kellybot doctor --notify
    """
    settings = opt.settings_from(assignments, data=data, strategy=strategy, universe=universe)
    if order and (settings.broker != "alpaca" or settings.dry_run):
        raise UsageError("--order tries an Alpaca account. It needs KELLYBOT_BROKER=alpaca, and no dry run.")
    from bot.service.doctor import examine

    findings, checks = [], examine(settings, notify=notify, order=order)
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


@app.command()
def run(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Plan each rebalance and send nothing.")] = False,
    data: opt.Data = None,
    strategy: opt.Strategy = None,
    universe: opt.Universe = None,
    assignments: opt.Set = None,
) -> None:
    """Run the daemon: trade when due, notify, serve the dashboard.

    Ctrl-C or SIGTERM stops it at any moment, and the next start goes on from there.

    \b
    Example: kellybot run --dry-run
    """
    settings = opt.settings_from(
        assignments, data=data, strategy=strategy, universe=universe, dry_run=dry_run or None
    )
    from bot.service.supervisor import run_daemon

    run_daemon(settings)


@app.command()
def health(assignments: opt.Set = None, as_json: opt.Json = False) -> None:
    """Ask the running daemon whether it is making progress.

    Exits 1 if it is not, or does not answer.

    \b
    Example: kellybot health
    """
    settings = opt.settings_from(assignments)
    from bot.service.web import ask_health, dashboard_url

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
