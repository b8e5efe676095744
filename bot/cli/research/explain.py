"""`kellybot explain`: from a stock's features down to its order."""

from typing import Annotated, Any

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, say
from bot.formats import MISSING, money, number, percent, shares
from bot.ledger import open_ledger
from bot.reports.explain import explain_symbol
from bot.reports.why import EXCLUDED
from bot.settings import Settings
from strategies.base import WHY

STAGES = {
    "selection": "as selected",
    "trade_fraction": "trade_fraction: {:g} of the way from the last target",
    "tranches": "tranches: the mean of the last {} selections",
    "exclude": "exclude",
}
NOT_CHANCES = "Scores are not chances: from 2012 to 2024 the ensemble's picks claimed 58% and won 49%."


@with_settings()
def explain(
    settings: Settings,
    symbol: Annotated[str, typer.Argument(help="A ticker, held or not.")],
    run: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="A run's id or day; the last by default.")
    ] = None,
    portfolio: opt.Portfolio = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot explain NVDA --run 2024-06-03"""
    with open_ledger(settings) as ledger:
        found = explain_symbol(ledger, symbol, run, portfolio)
    print_json(found) if as_json else _show(found)


def _show(found: dict[str, Any]) -> None:
    kind = "dry run" if found["dry_run"] else "rebalance"
    say(f"{found['symbol']} in {kind} {found['run']} of {found['date']}, on data to {found['as_of']}")
    for part in found["parts"]:
        _show_part(part, found["regime"])
    if found["stages"]:
        say()
        print_table(["Stage", "Target"], ([_stage(s), _weight(s["target"])] for s in found["stages"]))
    worth = f" of {money(found['capital'])}" if found["capital"] and found["target"] else ""
    say(f"\nTarget: {_weight(found['target'])}{worth}. {EXCLUDED * found['excluded']}".rstrip())
    for order in found["orders"]:
        size = f" {shares(order['quantity'])} at {money(order['price'])} for {money(order['value'])}"
        say(f"Order: {order['side']}{size if order['quantity'] else ''} ({order['status']}).")
    if not found["orders"]:
        say(_no_order(found))
    elif found["band"] and not found["excluded"]:
        say(f"Band: {found['band'] * 100:g} points. Not all was within it, so all traded to target.")
    for line in filter(None, [*(f"Note: {note}." for note in found["notes"]), found["hint"]]):
        say(line)


def _stage(stage: dict[str, Any]) -> str:
    return STAGES[stage["stage"]].format(stage["setting"])


def _no_order(found: dict[str, Any]) -> str:
    if found["skipped"]:
        return f"No order. {found['skipped']}"
    at_target = found["target"] and not found["notes"]
    return "No order: the holding was at its target." if at_target else "No order."


def _show_part(part: dict[str, Any], regime: str | None) -> None:
    say(f"\n{part['name']}. {part['why']}")
    if part["features"]:
        _show_features(part["features"])
    steps = [
        [name.replace("_", " "), _value(value)]
        for name, value in part["reasons"].items()
        if not (name in WHY and isinstance(value, str))  # it is in the sentence above
    ]
    steps += [[f"{model}'s vote", number(vote, 3)] for model, vote in part["votes"].items()]
    if part["probability"] is not None and not part["hold"]:
        steps.append(["score p", number(part["probability"], 3)])
    if part["picked"] and not part["hold"]:
        steps += [[step, _weight(weight)] for step, weight in _sizing(part, regime)]
    if steps:
        say()
        print_table(["Step", "Result"], steps)
    if part["probability"] is not None:
        say(NOT_CHANCES)
    if part["fallback"]:
        say(f"Fallback: {part['fallback']}.")


def _show_features(features: dict[str, dict[str, Any]]) -> None:
    header, note = ["Feature", "Value", "Rank"], "Rank 1 is the highest."
    rows = [
        [
            name,
            _value(f["value"]),
            f"{f['rank']} of {f['of']}" if f["rank"] else MISSING,
            number(f["logistic_weight"], 3),
            percent(f["importance"]),
        ]
        for name, f in features.items()
    ]
    if any(f["logistic_weight"] is not None or f["importance"] is not None for f in features.values()):
        header += ["Logistic weight", "Importance"]
        note += " A weight is the log-odds that one deviation more adds; importance is the forest's."
    say()
    print_table(header, (row[: len(header)] for row in rows))
    say(note)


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
