"""How a portfolio stands, in the words that the terminal, the dashboard and /healthz share."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from bot.formats import count, money, percent, shares
from bot.home import account_kind
from bot.reports.status import Status
from bot.trading.runs import WORKING
from storage.ledger.records import MAIN
from storage.wording import some

NEW_YORK = ZoneInfo("America/New_York")  # as in the calendar, which would cost `status` the import of NumPy
ACCOUNTS = {
    "replay": "Simulated account, trading in the past",
    "simulated": "Simulated account",
    "alpaca": "Alpaca paper account",
}
KINDS = {"rebalance": "rebalance", "flatten": "flatten", "split": "step around a corporate action"}
STALE = "stale_prices"  # the key of its alert


class Remark(NamedTuple):
    """Something that the user should see first. Commands in `text` stand between backticks."""

    title: str
    text: str
    tone: str = ""  # on the page: calm, grave, or between them
    since: datetime | None = None  # only of an alert


def new_york(moment: datetime) -> str:
    return f"{moment.astimezone(NEW_YORK):%Y-%m-%d %H:%M}"


def fill_time(moment: datetime, session: date) -> str:
    """To the second, and with its day only if that is not the `session`'s."""
    return f"{moment.astimezone(NEW_YORK):%Y-%m-%d %H:%M:%S}".removeprefix(f"{session} ")


def account_name(account: str) -> str:
    kind = account_kind(account)
    return f"{ACCOUNTS[kind]} {account}" if kind == "alpaca" else ACCOUNTS[kind]


def benchmark_name(benchmark: str) -> str:
    """A mix such as SPY:0.6,AGG:0.4 reads "60% SPY + 40% AGG"."""
    parts = (part.partition(":") for part in benchmark.split(","))
    return " + ".join(
        f"{100 * float(share):.3g}% {symbol}" if share else symbol for symbol, _, share in parts
    )


def is_replay(status: Status) -> bool:
    return bool(status["account"]) and account_kind(status["account"]) == "replay"


def is_trading(status: Status) -> bool:
    """In an outage or after a fault, orders may be open with nothing moving."""
    run = status["unfinished"]
    is_cut_off = any(alert["key"] in ("outage:broker", "fault") for alert in status["alerts"])
    return bool(run) and run["state"] in WORKING and not is_cut_off


def state(status: Status) -> str:
    """A word or two for a table: whichever matters most."""
    states = {
        "trading": is_trading(status),
        "retired": status["retired"],
        "paused": status["paused"],
        "alert": status["alerts"],
        "partial": status["unfinished"],
        "old prices": status["stale"],
        "replay": is_replay(status),
        "not started": not status["started"],
    }
    return next((word for word, holds in states.items() if holds), "ok")


def next_rebalance(status: Status) -> str:
    """Its time in New York, or why there is none."""
    if status["retired"] or is_replay(status):
        return "none"
    if status["paused"]:
        return "after resume"
    if is_trading(status) and status["unfinished"]["kind"] == "rebalance":
        return "under way"
    return new_york(status["next_rebalance"]) if status["next_rebalance"] else "not known yet"


def remarks(status: Status) -> list[Remark]:
    found = [Remark(alert["title"], alert["text"], "grave", alert["since"]) for alert in status["alerts"]]
    if status["retired"]:
        holds = f" It keeps its holdings until `{command('flatten', status)}`." if status["holdings"] else ""
        found.append(
            Remark("Retired", f"It was taken out of the file on {status['retired']}.{holds}", "calm")
        )
    elif reason := status["paused"]:
        resume = "kellybot resume" if status["paused_with_all"] else command("resume", status)
        found.append(Remark("Paused", f"{plain_pause(reason)}. Run `{resume}` to go on."))
    if status["unfinished"]:
        found.append(progress(status))
    if status["stale"] and not any(alert["key"] == STALE for alert in status["alerts"]):
        found.append(old_prices(status))
    return found


def plain_pause(text: str) -> str:
    """A pause's reason, for after the word "paused"."""
    return text.replace("Paused by `", "You ran `", 1)


def shared_remarks(statuses: Mapping[str, Status]) -> dict[Remark, list[str]]:
    """Each remark once, with the names of the portfolios that it concerns."""
    concerned = defaultdict(list)
    for name, status in statuses.items():
        for remark in remarks(status):
            concerned[remark].append(name)
    return concerned


def command(name: str, status: Status) -> str:
    return f"kellybot {name}" + ("" if status["portfolio"] == MAIN else f" --portfolio {status['portfolio']}")


def progress(status: Status) -> Remark:
    """Of its unfinished run."""
    run = status["unfinished"]
    name, total = f"The {KINDS[run['kind']]} of {run['date']}", run["filled"] + len(run["left"])
    done = f"{run['filled']} of {count(total, 'trade')} filled"
    if is_trading(status):
        return Remark(
            f"{name} is under way", f"{done}, {count(run['open'], 'order')} open at the broker.", "calm"
        )
    if run["state"] in WORKING:
        return Remark(f"{name} is held up", f"When the broker last answered: {done}, {run['open']} open.")
    if run["state"] == "planned":
        return Remark(f"{name} is waiting", "It starts once the market is open.")
    left = f" Left for later: {some(run['left'], 10)}." if run["left"] else ""
    when = "" if status["paused"] or run["state"] == "halted" else " It goes on at the next trade time."
    return Remark(
        f"{name} is {'partial' if run['state'] == 'partial' else 'unfinished'}", f"{done}.{left}{when}"
    )


def old_prices(status: Status) -> Remark:
    valued = status["valued_on"]
    since = (
        f"Returns stop at the close of {valued}"
        if valued
        else f"No close since {status['started']} is valued"
    )
    return Remark(
        "The prices are out of date", f"{since}: the data has nothing later. Run `kellybot data check`."
    )


def unpaid_dividends(status: Status) -> str:
    """Why the return with dividends is not the account's own, if the two read differently."""
    whole, paid = (percent(status[key], signed=True) for key in ("return_with_dividends", "return"))
    if whole == paid:
        return ""
    return (
        f"The return of {whole} counts the dividends that the holdings earned, as the benchmark's does. "
        f"With only those that the broker has paid so far it is {paid}, to the same close of "
        f"{status['valued_on']}."
    )


def owed(status: Status) -> str:
    """What the broker has failed to deliver, and how that counts."""
    if not (due := status.get("owed")):
        return ""
    amounts = [(quantity, f"{shares(abs(quantity))} {symbol}") for symbol, quantity in due["shares"].items()]
    amounts.append((due["cash"], money(abs(due["cash"]))))
    lacking, extra = (" and ".join(text for amount, text in amounts if amount * sign > 0) for sign in (1, -1))
    facts = [
        f"The broker owes this portfolio {lacking}." if lacking else "",
        f"The broker shows {extra} too many." if extra else "",
    ]
    return (
        f"{' '.join(filter(None, facts))} The equity is what the broker shows. Until the next trade, the "
        f"return is worked out on {money(status['equity'] + due['value'])}, which is what it should show."
    )


def users_shares(status: Status) -> str:
    return ", ".join(f"{shares(quantity)} {symbol}" for symbol, quantity in status["not_managed"].items())


def describe_version(version: dict[str, Any]) -> str:
    changes = "; ".join(version["changes"]) or version["strategy"]
    return f"Version {version['number']}, since {version['since']}: {changes}"
