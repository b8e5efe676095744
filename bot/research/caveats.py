"""What a reader must know before trusting a backtest, in the words of both the terminal and the page."""

from typing import Any

from bot.formats import count, percent
from storage.wording import some

WELL_COVERED = 0.97
SURVIVORS = (
    "The universe is a fixed list. If it was drawn up after the start, it holds only survivors, which "
    "flatters the strategy and equal weight alike, but not SPY."
)


def caveats(summary: dict[str, Any]) -> list[str]:
    priced = summary["members_priced"]
    lines = [f"{percent(priced)} of the universe's members had prices."]
    if priced < WELL_COVERED:
        lines[0] += " The rest could not be held, and those that failed are the likeliest to be missing."
    if summary["fixed_universe"]:
        lines.append(SURVIVORS)
    if summary["halted"]:
        lines.append(f"Trading halted, and the holdings were kept to the end. {summary['halted']}.")
    if not summary["orders"]:
        lines.append("Nothing was bought: the account stayed in cash.")
    if gone := summary["delisted"]:
        lines.append(f"{count(len(gone), 'holding')} became cash when the prices stopped: {some(gone)}.")
    if waits := summary["deferred"]:
        days = some(map(str, waits), 3)
        lines.append(f"A rebalance waited for sound data on {count(len(waits), 'session')}: {days}.")
    if reasons := summary["fallback_reasons"]:
        which = f", of {len(reasons)} kinds. The commonest" if len(reasons) > 1 else ""
        why = max(reasons, key=reasons.get).rstrip(".")
        lines.append(f"Fallback in {count(summary['fallbacks'], 'decision')}{which}: {why}.")
    if odd := summary["warnings"]:
        lines.append(f"Odd prices in holdings: {some((f'{s} ({why})' for s, why in odd.items()), 3)}.")
    return lines + summary["notes"]


def caveats_of_all(summaries: dict[str, dict[str, Any]]) -> list[str]:
    """Each line once, with the strategies' names unless it holds for them all."""
    owners: dict[str, list[str]] = {}
    for name, summary in summaries.items():
        for line in caveats(summary):
            owners.setdefault(line, []).append(name)
    return [
        line if len(names) == len(summaries) else f"{', '.join(names)}: {line}"
        for line, names in owners.items()
    ]
