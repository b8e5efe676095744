"""What a reader must know before trusting a backtest, in the words of both the terminal and the page."""

from collections.abc import Callable, Mapping
from typing import Any

from bot.formats import count, percent
from bot.research.unheld import missed_targets, passed_over
from storage.wording import some

Summary = Mapping[str, Any]
WELL_COVERED = 0.97
HINDSIGHT = {
    "large50": (
        "large50 holds today's survivors, which flatters the strategy and equal weight alike. From 2015 to "
        "2024 its equal weight made 17.6% a year; top50, chosen on each date, made 13.3%."
    ),
    "list": (
        "The universe is a fixed list. If it was drawn up after the start, it holds only survivors, which "
        "flatters the strategy and equal weight alike."
    ),
}


def warnings(summary: Summary) -> list[str]:
    """What changes the meaning of the result, the gravest first. Most backtests have one or none."""
    lines = []
    if summary["halted"]:
        lines.append(f"Trading halted, and the holdings were kept to the end. {summary['halted']}.")
    if not summary["orders"]:
        lines.append("Nothing was bought: the account stayed in cash.")
    lines += missed_targets(summary["unheld"])
    unpriced = [entry for entry in summary["unheld"] if entry["kind"] == "data"]
    all_named = unpriced and all(entry["target"] for entry in unpriced)
    if summary["members_priced"] < WELL_COVERED and not all_named:
        lines.append(
            f"{_coverage(summary)} The rest could not be held, and those that failed are the likeliest to be "
            "missing."
        )
    if summary["hindsight"]:
        lines.append(HINDSIGHT[summary["hindsight"]])
    return lines


def notes(summary: Summary) -> list[str]:
    """What happened on the way, and remarks on the data."""
    lines = passed_over(summary["unheld"])
    if WELL_COVERED <= round(summary["members_priced"], 3) < 1:
        lines.append(_coverage(summary))
    if scaled := summary["regime_scaled"]:
        lines.append(
            f"The regime scaled positions down at {count(scaled, 'rebalance')}. "
            "Set regime_scaling=false to stop that."
        )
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
    if summary["benchmark"]["total_return"] is None:
        lines.append("The data has no prices for the benchmark. Add them, or name another as `benchmark`.")
    if summary["bill_rate"] is None:
        lines.append("The data has no Treasury bill rate, so Sharpe ratios and edges take it as zero.")
    return lines + summary["notes"]


def caveats(summary: Summary) -> list[str]:
    return warnings(summary) + notes(summary)


def caveats_of_all(summaries: Mapping[str, Summary], lines_of: Callable[[Summary], list[str]]) -> list[str]:
    """Each line once, with the strategies' names unless it holds for them all."""
    owners: dict[str, list[str]] = {}
    for name, summary in summaries.items():
        for line in lines_of(summary):
            owners.setdefault(line, []).append(name)
    return [
        line if len(names) == len(summaries) else f"{', '.join(names)}: {line}"
        for line, names in owners.items()
    ]


def _coverage(summary: Summary) -> str:
    return f"{percent(summary['members_priced'])} of the universe's members had prices."
