"""`kellybot pause` and `resume`."""

from datetime import UTC, datetime
from itertools import chain

from msgspec.structs import replace

from bot.alerts import Alerts
from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, say
from bot.ledger import find_portfolio, has_several, open_ledger
from bot.settings import Settings
from storage.ledger.database import Ledger
from storage.ledger.records import EVERY, Pause, Record, Resume


@with_settings()
def pause(settings: Settings, portfolio: opt.Portfolio = None, as_json: opt.Json = False) -> None:
    """Example: kellybot pause"""
    with open_ledger(settings) as ledger:
        ledger.commit(Pause(_chosen(ledger, portfolio), "Paused by `kellybot pause`"))
        _report(ledger, settings, portfolio, as_json, "Paused. No order is sent until `kellybot resume`.")


@with_settings()
def resume(settings: Settings, portfolio: opt.Portfolio = None, as_json: opt.Json = False) -> None:
    """Example: kellybot resume"""
    with open_ledger(settings) as ledger:
        key = _chosen(ledger, portfolio)
        was_paused = ledger.pause(None if key == EVERY else key)
        halts = (
            a.portfolio for a in ledger.active_alerts() if a.key == "guard" and key in (EVERY, a.portfolio)
        )
        ended = (
            Alerts(ledger, datetime.now(UTC), halted).resolve("guard", "Trading has resumed")
            for halted in halts
        )
        records: list[Record] = [Resume(key), *chain(*ended)]
        if key != EVERY and ledger.pause(EVERY):  # the others stay paused, each on its own
            others = {other.id: ledger.pause(other.id) for other in ledger.portfolios() if other.id != key}
            records += [
                Resume(EVERY),
                *(replace(held, portfolio=other) for other, held in others.items() if held),
            ]
        ledger.commit(*records)
        going_on = "Resumed. An unfinished rebalance goes on, and the next is traded when due."
        _report(ledger, settings, portfolio, as_json, going_on if was_paused else "Not paused.")


def _chosen(ledger: Ledger, name: str | None) -> str:
    found = find_portfolio(ledger, name) if name else None
    return found.id if found else EVERY


def _report(ledger: Ledger, settings: Settings, name: str | None, as_json: bool, text: str) -> None:
    def state(key: str) -> dict[str, str | None]:
        held = ledger.pause(key)
        return {"paused": held.reason if held else None}

    if not as_json:
        say(text)
    elif has_several(ledger, settings) and not name:
        print_json({"portfolios": {each: state(found.id) for each, found in ledger.named().items()}})
    else:
        print_json(state(_chosen(ledger, name)))
