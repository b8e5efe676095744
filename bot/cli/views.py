"""How a run and the account's status read in the terminal."""

from typing import Any

from bot.cli.output import print_table, say
from bot.formats import money, percent, shares

ACCOUNTS = {"replay": "Simulated account, trading in the past", "simulated": "Simulated account"}


def show_run(run: dict[str, Any]) -> None:
    title = "Dry run" if run["dry_run"] else run["kind"].capitalize()
    decided = f", on data to {run['as_of']}" if run["as_of"] else ""
    say(f"{title} {run['id']} of {run['date']}{decided}.")
    if run["kind"] == "rebalance":
        invested = sum(run["targets"].values())
        regime, count = run["regime"] or "unknown", len(run["targets"])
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


def show_parts(profits: dict[str, float]) -> None:
    if profits:
        say()
        print_table(["Part", "Profit"], ([part, money(profit)] for part, profit in profits.items()))
