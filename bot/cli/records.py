"""Commands that only read: status, history and regime."""

from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli import options as opt
from bot.cli.output import print_json, print_table, say
from bot.cli.views import show_run, show_status
from bot.errors import UsageError
from bot.formats import money, percent

if TYPE_CHECKING:
    from storage.ledger.database import Ledger

app = typer.Typer()
Account = Annotated[
    str | None, typer.Option("--account", help="An earlier account, in place of the last used.")
]


@app.command()
def status(account: Account = None, assignments: opt.Set = None, as_json: opt.Json = False) -> None:
    """Show the holdings, the cash, the return and any alerts.

    \b
    Example: kellybot status --json
    """
    from bot.home import open_ledger
    from bot.status import read_status

    with open_ledger(opt.settings_from(assignments)) as ledger:
        result = read_status(ledger, known_account(ledger, account))
    print_json(result) if as_json else show_status(result)


@app.command()
def history(
    run_id: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id, to see its orders.")
    ] = None,
    last: Annotated[int | None, typer.Option("--last", min=1, max=10**6, help="Only this many runs.")] = None,
    account: Account = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """List past runs, or show one run's orders.

    \b
    Example: kellybot history --last 6
    """
    from bot.home import open_ledger
    from bot.status import read_history

    with open_ledger(opt.settings_from(assignments)) as ledger:
        runs = [
            run
            for run in read_history(ledger, known_account(ledger, account), last)
            if run_id in (None, run["id"])
        ]
    if run_id and not runs:
        raise UsageError(f"There is no run {run_id}. `kellybot history` lists their ids.")
    if as_json:
        print_json({"runs": runs})
    elif run_id:
        show_run(runs[0])
    elif not runs:
        say("There has been no run yet.")
    else:
        rows = (
            [
                *(str(run["date"]), run["id"], "dry run" if run["dry_run"] else run["kind"], run["state"]),
                *(run["regime"] or "-", percent(sum(run["targets"].values())), str(len(run["orders"]))),
                money(sum(order["value"] for order in run["orders"]))[:-3],
            ]
            for run in runs
        )
        print_table(
            ["Date", "Run", "Kind", "State", "Regime", "Invested", "Orders", "Traded"], rows, left=range(5)
        )


@app.command()
def regime(
    as_of: Annotated[date | None, opt.day_option("--as-of", "Use data up to this day's close.")] = None,
    data: opt.Data = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """Show the market regime, and how it scales positions.

    \b
    Example: kellybot regime --as-of 2020-03-31
    """
    settings = opt.settings_from(assignments, data=data)
    from bot.research.regime import regime_on

    day, found = regime_on(settings, as_of)
    if as_json:
        print_json(
            {"as_of": day, "regime": found.name, "scale": found.scale, "probabilities": found.probabilities}
        )
    else:
        say(
            f"At the close of {day} the regime was {found.name}, which scales positions by {found.scale:g}.\n"
        )
        print_table(
            ["Regime", "Probability"], ([name, percent(p)] for name, p in found.probabilities.items())
        )


def known_account(ledger: "Ledger", account: str | None) -> str | None:
    if account and account not in (accounts := ledger.accounts()):
        raise UsageError(f"The ledger has no account {account}. It has: {', '.join(accounts) or 'none'}.")
    return account
