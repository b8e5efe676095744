"""`kellybot status` and `history`, and how a run and a status read in the terminal."""

from typing import Annotated, Any

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, say, show_parts
from bot.errors import UsageError
from bot.formats import money, percent, shares
from bot.ledger import known_account, open_ledger
from bot.reports.status import ACCOUNTS, read_history, read_status
from bot.settings import Settings


@with_settings()
def status(settings: Settings, account: opt.Account = None, as_json: opt.Json = False) -> None:
    """Example: kellybot status --json"""
    with open_ledger(settings) as ledger:
        result = read_status(ledger, known_account(ledger, account))
    print_json(result) if as_json else show_status(result)


@with_settings()
def history(
    settings: Settings,
    run_id: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id, to see its orders.")
    ] = None,
    last: Annotated[int | None, typer.Option("--last", min=1, max=10**6, help="Only this many runs.")] = None,
    account: opt.Account = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot history --last 6"""
    with open_ledger(settings) as ledger:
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


def show_run(run: dict[str, Any]) -> None:
    title = "Dry run" if run["dry_run"] else run["kind"].capitalize()
    decided = f", on data to {run['as_of']}" if run["as_of"] else ""
    say(f"{title} {run['id']} of {run['date']}{decided}.")
    if run["kind"] == "rebalance":
        invested = sum(run["targets"].values())
        regime, count = run["regime"] or "unknown", len(run["targets"])
        if (scale := run["regime_scale"] or 1) < 1:
            regime += f", which scaled the weights by {scale:g}"
        say(f"Regime: {regime}. Targets: {count} stocks, {percent(invested)} invested.")
    if run["orders"]:
        say()
        print_table(
            ["Side", "Symbol", "Shares", "Price", "Value", "Target", "Status"],
            (
                [
                    *(o["side"], o["symbol"], shares(o["quantity"]), money(o["price"]), money(o["value"])),
                    *(percent(run["targets"].get(o["symbol"], 0)), o["status"]),
                ]
                for o in run["orders"]
            ),
            left=(0, 1, 6),
        )
        say()
    for symbol, note in run["notes"].items():
        say(f"{symbol}: {note}")
    for fallback in run["fallbacks"]:
        say(f"Fallback: {fallback}")


def show_status(status: dict[str, Any]) -> None:
    if status["account"]:
        _show_account(status)
    else:
        say("Nothing has been traded yet. Try `kellybot rebalance --dry-run`, or `kellybot demo`.")
    if status["paused"]:
        say(f"{status['paused']}. Run `kellybot resume` to go on.")
    for alert in status["alerts"]:
        say(f"Alert since {alert['since']:%Y-%m-%d}: {alert['title']}. {alert['text']}")


def _show_account(status: dict[str, Any]) -> None:
    name = ACCOUNTS.get(status["account"], f"Alpaca paper account {status['account']}")
    say(f"{name}, as of {status['updated']:%Y-%m-%d}")
    cash = f"{money(status['cash'])} ({percent(status['cash_share'])})"
    say(f"Equity {money(status['equity'])}, of which cash {cash}")
    if status["valued_on"]:
        ours, whole = (
            percent(status["return"], signed=True),
            percent(status["return_with_dividends"], signed=True),
        )
        unpaid = f" ({whole} with unpaid dividends)" if whole != ours else ""
        spy = percent(status["benchmark_return"], signed=True)
        fall = percent(-status["drawdown"])
        say(f"Return to {status['valued_on']}: {ours}{unpaid}; SPY {spy}; {fall} below the peak")
    if last := status["last_rebalance"]:
        say(f"Last rebalance {last['date']}: {last['state']}, in a {status['regime'] or 'unknown'} regime")
    if status["holdings"]:
        say()
        print_table(
            ["Symbol", "Shares", "Price", "Value", "Weight", "Target"],
            (
                [
                    *(h["symbol"], shares(h["quantity"]), money(h["price"]), money(h["value"])),
                    *(percent(h["weight"]), percent(h["target"])),
                ]
                for h in status["holdings"]
            ),
        )
    show_parts(status["parts"])
    if status["not_managed"]:
        theirs = ", ".join(
            f"{shares(quantity)} {symbol}" for symbol, quantity in status["not_managed"].items()
        )
        say(f"\nYours, which the bot leaves alone: {theirs}")
