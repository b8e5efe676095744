"""A portfolio's life: its first cash, its versions, and its retirement."""

from collections.abc import Collection
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from bot.accounting.books import Books
from bot.accounting.remainder import spare_cash
from bot.alerts import Alerts
from bot.decision.decider import Decider
from bot.errors import UsageError
from bot.formats import money
from bot.settings import Settings, affects_results
from bot.trading.tick import Tick
from broker.base import ZERO
from storage.ledger.records import USER, Entry, Notice, Portfolio, Run, Version
from storage.market.calendar import local_day
from strategies.built_in_settings import BuiltInSettings

# The strategy's name and the hash of its files speak for the first two, wherever the files are kept.
NO_NEW_VERSION = {"strategy", "weights", "starting_cash"}
DEFAULTS = Settings.model_construct().public()


def unclaimed_cash(tick: Tick) -> Decimal:
    """The account's cash that is no portfolio's, and that the user's short sales do not owe."""
    prices = {symbol: float(held.price) for symbol, held in tick.positions.items() if held.price}
    return max(spare_cash(tick.books.balances[USER], prices.get), ZERO)


def first_cash(tick: Tick) -> list[Entry]:
    """The transfer that opens a portfolio in an account that it shares, unless it has had it."""
    portfolio, wanted = tick.portfolio, tick.settings.starting_cash
    if not (tick.shares_account and tick.reconciled) or portfolio.started or portfolio.retired:
        return []
    if has_had_cash(tick.books, portfolio.id, tick.state.opened):
        return []
    refuse_uncovered(portfolio.name, wanted, unclaimed_cash(tick))
    return tick.books.transfer(portfolio.id, tick.today, wanted)


def has_had_cash(books: Books, portfolio: str, opened: date) -> bool:
    return any(entry.portfolio == portfolio for entry in books.entries(opened, ["transfer"]))


def refuse_uncovered(name: str, wanted: Decimal, unclaimed: Decimal) -> None:
    if wanted > unclaimed:
        raise UsageError(
            f"{name} needs {money(wanted)} to start, and the account has {money(unclaimed)} of cash "
            "that no other portfolio has. Lower its starting_cash, or free some with "
            "`kellybot deposit --portfolio OTHER -AMOUNT`."
        )


def last_cash(tick: Tick) -> list[Entry]:
    """A retired portfolio that holds no stock gives its cash back to the account that it shares."""
    is_empty = tick.portfolio.retired and tick.reconciled and not tick.balance.shares
    amount = -tick.balance.cash if is_empty and tick.shares_account else ZERO
    return tick.books.transfer(tick.portfolio.id, tick.session.day, amount)


def refuse_default_switch(settings: Settings, last: Run | None) -> None:
    """A forgotten flag must not sell one strategy's holdings to buy the default's."""
    before = last and last.settings.get("strategy")
    if before and before != settings.strategy and "strategy" not in settings.model_fields_set:
        raise UsageError(
            f"The last rebalance followed {before}, and now no strategy is named. Name it again with "
            f"--strategy or the strategy setting, or name {settings.strategy} to switch to the default."
        )


def next_version(portfolio: Portfolio, run: Run, last: Run | None, decider: Decider) -> list[Version]:
    """The portfolio's versions, with a new one if `run` differs from the `last` rebalance."""
    first = Version(1, portfolio.started or local_day(run.started_at), (last or run).strategy, [])
    versions = portfolio.versions or [first]
    if not last or (last.code_hash, last.settings) == (run.code_hash, run.settings):
        return versions
    own = {name for allocation in decider.allocations for name in allocation.strategy.Settings.model_fields}
    ignored = NO_NEW_VERSION | (BuiltInSettings.model_fields.keys() - own)
    changes = _changes(last, run, ignored)
    return (
        [*versions, Version(len(versions) + 1, local_day(run.started_at), run.strategy, changes)]
        if changes
        else versions
    )


def _changes(last: Run, run: Run, ignored: Collection[str]) -> list[str]:
    changes = []
    if last.strategy != run.strategy and last.settings.get("strategy") != run.settings.get("strategy"):
        changes.append(f"strategy: {last.strategy} to {run.strategy}")
    elif last.code_hash and last.code_hash != run.code_hash:
        changes.append("its code or its weights file changed")
    # A run from before a setting existed had its default.
    earlier = DEFAULTS | last.settings
    for name, now in run.settings.items():
        if (
            (before := earlier.get(name, now)) != now
            and affects_results(name)
            and name not in ignored
            and not _is_same_number(before, now)
        ):
            changes.append(
                f"{name}: {'unset' if before is None else before} to {'unset' if now is None else now}"
            )
    return changes


def _is_same_number(one: object, other: object) -> bool:
    """Exact amounts are journalled as text, where 10 and 10.0 differ."""
    try:
        return float(str(one)) == float(str(other))
    except ValueError:
        return False


def version_notice(version: Version, alerts: Alerts) -> Notice:
    text = f"What changed: {'; '.join(version.changes)}. The record and its return run on."
    return alerts.notice("info", f"Version {version.number} begins", text)


def retirement(portfolio: Portfolio, is_declared: bool, alerts: Alerts) -> list[Portfolio | Notice]:
    """What must be journalled if a portfolio has left the file, or come back to it."""
    if is_declared != bool(portfolio.retired):
        return []
    if is_declared:
        return [replace(portfolio, retired=None), alerts.notice("info", f"{portfolio.name} trades again")]
    text = (
        "It is not in the portfolios file. It keeps its record and its holdings, and rebalances no more. "
        f"`kellybot flatten --portfolio {portfolio.name}` sells them. To go on with it under another name, "
        f'write formerly = "{portfolio.name}" in that table.'
    )
    return [
        replace(portfolio, retired=local_day(alerts.now), next_rebalance=None),
        alerts.notice("info", f"{portfolio.name} is retired", text),
        *(notice for key in (f"failed:{portfolio.name}", "overdue") for notice in alerts.resolve(key)),
    ]
