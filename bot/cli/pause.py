"""`kellybot pause` and `resume`."""

from datetime import UTC, datetime
from itertools import chain

from bot.alerts import Alerts
from bot.cli.options import with_settings
from bot.cli.output import say
from bot.ledger import open_ledger
from bot.settings import Settings
from storage.ledger.records import EVERY, Pause, Resume


@with_settings()
def pause(settings: Settings) -> None:
    """Example: kellybot pause"""
    with open_ledger(settings) as ledger:
        ledger.commit(Pause(EVERY, "Paused by `kellybot pause`"))
    say("Paused. No order is sent until `kellybot resume`.")


@with_settings()
def resume(settings: Settings) -> None:
    """Example: kellybot resume"""
    with open_ledger(settings) as ledger:
        was_paused = ledger.pause()
        halts = (alert.portfolio for alert in ledger.active_alerts() if alert.key == "guard")
        ended = (
            Alerts(ledger, datetime.now(UTC), key).resolve("guard", "Trading has resumed") for key in halts
        )
        ledger.commit(Resume(EVERY), *chain(*ended))
    say(
        "Resumed. An unfinished rebalance goes on, and the next is traded when due."
        if was_paused
        else "Not paused."
    )
