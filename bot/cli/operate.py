"""Commands that steer the bot: pause, resume, flatten, adopt and write-off."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli import options as opt
from bot.cli.output import confirm, print_json, progress_bar, say
from bot.cli.trade import describe_outcome, report_outcome
from bot.errors import UsageError
from bot.formats import money, shares

if TYPE_CHECKING:
    from bot.settings import Settings
    from bot.wiring import Bot

app = typer.Typer()
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Now = Annotated[date | None, opt.day_option("--now", "Act on this past day, on the simulated broker.")]
LOCK_WAIT = 60.0  # seconds for a running job to finish, or to see the pause


@app.command()
def pause(assignments: opt.Set = None) -> None:
    """Stop trading before the next order; holdings stay.

    \b
    Example: kellybot pause
    """
    from bot.home import open_ledger
    from storage.ledger.records import Pause

    with open_ledger(opt.settings_from(assignments)) as ledger:
        ledger.commit(Pause("Paused by `kellybot pause`"))
    say("Paused. No order is sent until `kellybot resume`.")


@app.command()
def resume(assignments: opt.Set = None) -> None:
    """Trade again after a pause, a flatten or a drawdown halt.

    \b
    Example: kellybot resume
    """
    from bot.home import open_ledger
    from bot.trading.notices import Alerts

    with open_ledger(opt.settings_from(assignments)) as ledger:
        was_paused = ledger.pause()
        ledger.resume()
        ledger.commit(*Alerts(ledger, datetime.now(UTC)).resolve("guard", "Trading has resumed"))
    say(
        "Resumed. An unfinished rebalance goes on, and the next is traded when due."
        if was_paused
        else "Not paused."
    )


@app.command()
def flatten(
    yes: Yes = False,
    now: Now = None,
    data: opt.Data = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """Sell all that the bot holds, and pause.

    \b
    Example: kellybot flatten --yes
    """
    settings = opt.settings_from(assignments, data=data)
    from bot.home import open_ledger
    from bot.trading.operate import FLATTENED, start_flatten

    _confirm(settings, yes, "Sell all that the bot holds, and pause?")
    with open_ledger(settings) as ledger:
        ledger.commit(FLATTENED)  # first, so that a running rebalance stops and frees the lock
    say("The bot is paused until `kellybot resume`.", error=True)  # even if the sale now fails
    with progress_bar("Selling"), _current_bot(settings, now) as bot:
        start_flatten(bot.trader)
        outcome = bot.trader.finish(bot.sleep)
        result = describe_outcome(bot, outcome)
    report_outcome(result, outcome, as_json)


@app.command()
def adopt(
    symbols: Annotated[
        list[str] | None, typer.Argument(help="Which to hand over; all if none is named.")
    ] = None,
    data: opt.Data = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """Hand your shares to the bot, or end a halt over them.

    The bot counts adopted shares as capital, and may sell them. During a halt, with no symbol named, it takes
    over only what another copy of the bot bought.

    \b
    Example: kellybot adopt TSLA
    """
    settings = opt.settings_from(assignments, data=data)
    from bot.trading import operate
    from storage.market.lists import parse_symbols

    _refuse_dry_run(settings)
    named = parse_symbols(" ".join(symbols), "The symbols") if symbols else []

    def ask(found: list[str]) -> None:
        at_a_terminal = sys.stdin is not None and sys.stdin.isatty()
        _confirm(settings, not at_a_terminal, f"Let the bot count and sell your {', '.join(found)}?")

    with _current_bot(settings) as bot:
        adopted = operate.adopt(bot.trader, named, ask)
    if as_json:
        print_json({"adopted": adopted})
    else:
        listed = ", ".join(f"{shares(quantity)} {symbol}" for symbol, quantity in adopted.items())
        say(f"Adopted {listed or 'no shares'}. The ledger agrees with the broker.")


@app.command("write-off")
def write_off(
    symbol: Annotated[str, typer.Argument(help="A ticker that the bot holds.")],
    yes: Yes = False,
    data: opt.Data = None,
    assignments: opt.Set = None,
) -> None:
    """Book a holding that cannot be sold as a total loss.

    \b
    Example: kellybot write-off SIVB
    """
    settings = opt.settings_from(assignments, data=data)
    from bot.trading import operate

    _confirm(settings, yes, f"Book all of {symbol.upper()} as a loss?")
    with _current_bot(settings) as bot:
        loss = operate.write_off(bot.trader, symbol.upper().replace(".", "-"))
    say(f"Wrote off {money(loss)}. `kellybot adopt {symbol.upper()}` would take the shares back.")


def _refuse_dry_run(settings: "Settings") -> None:
    if settings.dry_run:
        raise UsageError("This changes the account, and dry_run is set. Add --set dry_run=false.")


def _confirm(settings: "Settings", yes: bool, question: str) -> None:
    _refuse_dry_run(settings)
    if not yes:
        confirm(question)


@contextmanager
def _current_bot(settings: "Settings", now: date | None = None) -> Iterator["Bot"]:
    """The bot on the account that `status` shows: a record made in the past keeps its day and data."""
    from bot.home import REPLAY_ACCOUNT, open_ledger
    from bot.service.upkeep import after_command
    from bot.wiring import live_bot, past_bot
    from storage.market.calendar import local_day

    with open_ledger(settings) as ledger:
        book, run = ledger.book(REPLAY_ACCOUNT), ledger.last_run(REPLAY_ACCOUNT, "rebalance")
        if book and run and ledger.account() == REPLAY_ACCOUNT and settings.broker == "simulated":
            now = now or local_day(book.checked_at)
            if settings.data == "yahoo":
                settings = settings.replace(data=run.settings["data"])
    with past_bot(settings, now) if now else live_bot(settings, wait=LOCK_WAIT) as bot:
        yield bot
    after_command(settings)
