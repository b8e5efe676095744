"""`kellybot compare`: why the account did not do what its backtest does."""

from typing import Any

from bot import api
from bot.cli import options as opt
from bot.cli.output import print_json, print_table, progress_bar, say
from bot.settings import setting_name

PARTS = {
    "timing": ("Timing", "rebalances that were late, skipped or forced"),
    "decisions": ("Decisions", "other settings, revised data, or a flatten"),
    "missed_fills": ("Missed fills", "orders that filled late, in part or not at all"),
    "slippage": ("Slippage", "fills at other prices than the open"),
    "costs": ("Costs", "fees other than the backtest's"),
    "deposits": ("Deposits", "cash paid in or out between rebalances"),
    "dividends": ("Dividends", "those that the broker did not pay"),
    "other": ("Other", "rounding, trades by hand, steps around splits"),
}
FINDINGS = 12
VISIBLE = 0.00005


def compare(
    account: opt.Account = None,
    portfolio: opt.Portfolio = None,
    data: opt.Data = None,
    strategy: opt.Strategy = None,
    universe: opt.Universe = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """The backtest has the last rebalance's settings, unless a flag changes them.

    Example: kellybot compare
    """
    flags = {"data": data, "strategy": strategy, "universe": universe}
    settings = opt.settings_from(assignments, **flags)

    typed = [setting_name(text.partition("=")[0]) for text in assignments or ()]
    changes = {name: value for name, value in settings if name in typed or flags.get(name)}
    with progress_bar("Comparing") as progress:
        summary = api.compare(
            account, portfolio=portfolio, settings=settings, progress=progress, **changes
        ).summary()
    print_json(summary) if as_json else _show(summary)


def _show(found: dict[str, Any]) -> None:
    say(f"Account {found['account']} against a backtest of {found['strategy']}")
    say(f"{found['start']} to {found['end']}\n")
    rows = [[PARTS[name][0], _points(part), PARTS[name][1]] for name, part in found["parts"].items()]
    print_table(
        ["", "Return", ""],
        [
            ["Backtest", _points(found["backtest_return"]), ""],
            *([f"  {title}", *rest] for title, *rest in rows),
            ["Live", _points(found["live_return"]), ""],
        ],
        left=(0, 2),
    )
    causes = sorted(found["parts"].items(), key=lambda item: -abs(item[1]))
    if abs(causes[0][1]) < VISIBLE:
        say("\nThere is no gap.")
    else:
        say(f"\nThe gap is {_points(found['gap'])}. Its largest part: {PARTS[causes[0][0]][0].lower()}.")
    for finding in found["findings"][-FINDINGS:]:
        say(f"{finding['date']} {PARTS[finding['part']][0]}: {finding['text']}.")
    if len(found["findings"]) > FINDINGS:
        say(f"--json lists {len(found['findings']) - FINDINGS} earlier findings too.")


def _points(ratio: float) -> str:
    return f"{ratio:+z.2%}"
