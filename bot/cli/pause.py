"""`kellybot pause` and `resume`."""

from datetime import UTC, datetime

from bot.alerts import Alerts
from bot.cli.options import with_settings
from bot.cli.output import say
from bot.ledger import open_ledger
from bot.settings import Settings
from storage.ledger.records import Pause


@with_settings()
def pause(settings: Settings) -> None:
    """Example: kellybot pause"""
    with open_ledger(settings) as ledger:
        ledger.commit(Pause("Paused by `kellybot pause`"))
    say("Paused. No order is sent until `kellybot resume`.")


@with_settings()
def resume(settings: Settings) -> None:
    """Example: kellybot resume"""
    with open_ledger(settings) as ledger:
        was_paused = ledger.pause()
        ledger.resume()
        ledger.commit(*Alerts(ledger, datetime.now(UTC)).resolve("guard", "Trading has resumed"))
    say(
        "Resumed. An unfinished rebalance goes on, and the next is traded when due."
        if was_paused
        else "Not paused."
    )
