"""`kellybot data`: download, check and export market data."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

from bot.cli.options import Json, day_option, with_settings
from bot.cli.output import print_json, print_table, progress_bar, say
from bot.decision.inventory import Inventory, refuse_as_output, take_inventory
from bot.decision.sources import data_path
from bot.formats import count
from bot.paths import user_path
from bot.settings import Settings
from storage.market import quality
from storage.market.checks.road import describe
from storage.market.files.export import export_bars
from storage.market.market import Fault
from storage.market.quality import survey
from storage.wording import some

data = typer.Typer(
    help="Download, check and export market data.\n\nExample: kellybot data check", no_args_is_help=True
)

Start = Annotated[date | None, day_option("--start", "First day. Default: all of a file, or 11 years back.")]
End = Annotated[date | None, day_option("--end", "Last day. Default: the last completed session.")]
AsOf = Annotated[date | None, day_option("--as-of", "The close to judge. Default: the latest.")]
MOST_ROWS, MOST_FAULTS = 25, 100


@data.command()
@with_settings("data", "strategy", "universe")
def update(settings: Settings, start: Start = None, json: Json = False) -> None:
    """Bring the cache of prices up to date.

    Other commands do this as they need to. Exits 1 if a download failed.

    Example: kellybot data update --universe sp500 --start 2015-01-01
    """
    inventory = _load(settings, start, None)
    summary = _summary(inventory)
    if json:
        print_json(summary)
    else:
        _print_summary(summary)
        if data_path(settings):
            say("The data comes from a path, so nothing was downloaded.")
    raise typer.Exit(1 if summary["failed"] else 0)


@data.command()
@with_settings("data", "strategy", "universe")
def check(settings: Settings, as_of: AsOf = None, json: Json = False) -> None:
    """Run the quality gate, and list bad bars, jumps and gaps.

    Exits 1 if a rebalance would be deferred on this data.

    Example: kellybot data check --data prices/ --as-of 2024-05-31
    """
    inventory = _load(settings, None, as_of)
    members, found = inventory.members(), survey(inventory.market)
    gate = quality.check(inventory.market, members, inventory.end)
    result = _summary(inventory) | {
        "status": "deferred" if gate.defer else "ok",
        "reason": gate.defer,
        "as_of": inventory.end,
        "members": len(members),
        "coverage": len(gate.sound) / max(len(members), 1),
        "bad": gate.bad,
        "warnings": gate.warnings,
        "jumps": [{"symbol": symbol, "date": day, "move": move} for symbol, day, move in found.jumps],
        "missing_bars": found.gaps,
        "left_out": [name for universe in inventory.universes for name in universe.left_out],
    }
    if json:
        print_json(result)
    else:
        _print_check(result, inventory.market.faults)
    raise typer.Exit(1 if gate.defer else 0)


@data.command()
@with_settings("data", "strategy", "universe")
def export(
    settings: Settings,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The CSV file to write.")],
    start: Start = None,
    end: End = None,
    json: Json = False,
) -> None:
    """Write the universe's bars, and SPY's, as one CSV file.

    Prices and volume are split-adjusted. --data reads the file back.

    Example: kellybot data export prices.csv --universe AAPL,MSFT
    """
    target = user_path(file).resolve()
    refuse_as_output(target, settings)
    inventory = _load(settings, start, end, former=True)
    export_bars(inventory.market, target)
    summary = _summary(inventory) | {"file": str(file)}
    if json:
        print_json(summary)
    else:
        _print_summary(summary)
        say(f"Written to {file}.")
    raise typer.Exit(1 if summary["failed"] else 0)


def _load(settings: Settings, start: date | None, end: date | None, *, former: bool = False) -> Inventory:
    with progress_bar("Loading prices") as progress:
        return take_inventory(settings, start, end, progress, former=former)


def _summary(inventory: Inventory) -> dict[str, Any]:
    market = inventory.market
    return {
        "symbols": len(market.symbols),
        "bars": int((market.close > 0).sum()),
        "start": market.days[0],
        "end": market.days[-1],
        "unknown": sorted(market.unknown),
        "failed": sorted(market.failed),
        "notes": list(market.notes),
        "faults": [fault.listed() for fault in market.faults],
    }


def _print_summary(summary: dict[str, Any]) -> None:
    say("Symbols: {symbols:,}. Bars: {bars:,}, from {start} to {end}.".format(**summary))
    if summary["unknown"]:
        say(f"Not in this source: {some(summary['unknown'], MOST_ROWS)}.")
    for note in summary["notes"]:
        say(f"Note: {note}")


def _print_check(result: dict[str, Any], faults: Sequence[Fault]) -> None:
    _print_summary(result | {"notes": [note for note in result["notes"] if note not in describe(faults)]})
    if result["left_out"]:
        say(f"Left out as not US stocks: {some(result['left_out'], MOST_ROWS)}.")
    if faults:
        say()
        rows = [(fault.symbol, str(fault.day), fault.verdict) for fault in faults[:MOST_FAULTS]]
        print_table(["Symbol", "Day", "Fault"], rows, left=(0, 1, 2))
        if len(faults) > MOST_FAULTS:
            say(f"These are the largest of {len(faults):,}. --json lists them all.")
    for title, findings in (("Neither bought nor sold", result["bad"]), ("Worth a look", result["warnings"])):
        by_reason: dict[str, list[str]] = {}
        for symbol, why in findings.items():
            by_reason.setdefault(why, []).append(symbol)
        if by_reason:
            say()
            print_table(
                [title, "Why"], [(some(s, MOST_ROWS), why) for why, s in by_reason.items()], left=(0, 1)
            )
    say()
    if result["jumps"]:
        jumps = ("{symbol} {move:+.0%} on {date}".format(**jump) for jump in result["jumps"])
        say(f"Daily jumps beyond 30%, which may be real: {some(jumps, 10)}.")
    if result["missing_bars"]:
        say(f"Missing bars: {some((f'{s} ({n})' for s, n in result['missing_bars'].items()), 10)}.")
    say("Coverage on {as_of}: {coverage:.1%} of {members:,} members have sound prices.".format(**result))
    passes = (
        f"The gate passes, with {count(len(faults), 'fault')} named above." if faults else "The gate passes."
    )
    say(f"A rebalance would be deferred: {result['reason']}." if result["reason"] else passes)
