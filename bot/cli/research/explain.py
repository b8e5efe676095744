"""`kellybot explain`: from a stock's features down to its order."""

from typing import Annotated, Any

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, say
from bot.formats import MISSING, money, percent, shares
from bot.ledger import open_ledger
from bot.reports.explain import explain_symbol
from bot.settings import Settings


@with_settings()
def explain(
    settings: Settings,
    symbol: Annotated[str, typer.Argument(help="A ticker, held or not.")],
    run: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="A run's id or day; the last by default.")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot explain NVDA --run 2024-06-03"""
    with open_ledger(settings) as ledger:
        found = explain_symbol(ledger, symbol, run)
    print_json(found) if as_json else _show(found)


def _show(found: dict[str, Any]) -> None:
    kind = "dry run" if found["dry_run"] else "rebalance"
    say(f"{found['symbol']} in {kind} {found['run']} of {found['date']}, on data to {found['as_of']}")
    for part in found["parts"]:
        _show_part(part, found["regime"])
    worth = f" of {money(found['capital'])}" if found["capital"] and found["target"] else ""
    say(f"\nTarget: {_weight(found['target'])}{worth}.")
    for order in found["orders"]:
        size = f" {shares(order['quantity'])} at {money(order['price'])} for {money(order['value'])}"
        say(f"Order: {order['side']}{size if order['quantity'] else ''} ({order['status']}).")
    if not found["orders"]:
        say(
            "No order: the holding was at its target."
            if found["target"] and not found["notes"]
            else "No order."
        )
    for line in filter(None, [*(f"Note: {note}." for note in found["notes"]), found["hint"]]):
        say(line)


def _show_part(part: dict[str, Any], regime: str | None) -> None:
    say(f"\n{part['name']}. {part['why']}")
    if part["features"]:
        say()
        print_table(
            ["Feature", "Value", "Rank, from the highest"],
            (
                [name, _value(f["value"]), f"{f['rank']} of {f['of']}" if f["rank"] else MISSING]
                for name, f in part["features"].items()
            ),
        )
    steps = [[name.replace("_", " "), _value(value)] for name, value in part["reasons"].items()]
    steps += [[f"{model}'s vote", percent(vote)] for model, vote in part["votes"].items()]
    if part["probability"] is not None:
        steps.append(["probability p", percent(part["probability"])])
    if part["picked"]:
        steps += [[step, _weight(weight)] for step, weight in _sizing(part, regime)]
    if steps:
        say()
        print_table(["Step", "Result"], steps)
    if part["fallback"]:
        say(f"Fallback: {part['fallback']}.")


def _sizing(part: dict[str, Any], regime: str | None) -> list[tuple[str, float]]:
    steps = [("the strategy's weight", part["weight"])]
    if stake := part["stake"]:
        sizing = part["sizing"]
        steps = [
            (f"Kelly stake: {sizing['kelly_fraction']:g} x (2p - 1)", stake["kelly"]),
            (f"stakes sum to {'' if sizing['fully_invested'] else 'at most '}100%", stake["fitted"]),
            (f"capped at {percent(sizing['max_weight'])}", stake["capped"]),
        ]
    scaled = f"x {part['scale']:g} for" if part["scale"] < 1 else "not scaled by"
    steps.append((f"{scaled} the regime ({regime or 'unknown'})", part["target"]))
    if part["share"] < 1:
        steps.append((f"x {part['share']:g}, its share of the blend", part["target"] * part["share"]))
    return steps


def _weight(weight: float) -> str:
    return f"{weight:.2%}"


def _value(value: Any) -> str:
    return MISSING if value is None else f"{value:z.4g}" if isinstance(value, float) else str(value)
