"""A dry run: the trader's decision and plan, journalled apart and never sent."""

from collections.abc import Collection
from decimal import Decimal

from msgspec.structs import replace

from bot.trading.life import first_cash
from bot.trading.plan import fit_buys
from bot.trading.runner import Outcome
from bot.trading.tick import Tick
from bot.trading.trader import Trader
from broker.base import ZERO
from storage.market.market import last_closes


def preview(trader: Trader, *, force: bool = False) -> Outcome:
    """When the market is closed, it plans the next session. The trader's journal must keep only dry runs."""

    def work(tick: Tick) -> Outcome:
        if halt := tick.synchronise():
            return Outcome("halted", halt)
        if not (force or trader.is_due(tick.session.day)):
            return Outcome("not_due", "No rebalance is due. Add --force to see what one would do.")
        tick.books.add(first_cash(tick))
        plan, decision = trader.propose(tick, lambda symbols: _prices(tick, symbols))
        run, fee = plan.run, trader.broker.fee_rate
        tick.books.add(plan.entries)
        proceeds = sum((trade.amount for trade in run.trades if trade.side == "sell"), ZERO) * (1 - fee)
        trades = fit_buys(
            run.trades, tick.balance.cash + proceeds - run.surplus, fee, trader.settings.min_trade
        )
        run = replace(run, dry_run=True, trades=trades, finished_at=tick.now)
        title = f"Dry run for {tick.session.day}: {len(trades)} orders planned, none sent"
        notice = tick.alerts.notice("run", title, run.skipped or "", run_id=run.id)
        named = [replace(tick.portfolio, strategy=run.strategy)] if trader.settings.portfolios else []
        trader.journal.commit(run, decision, notice, *named)
        return Outcome("planned", f"{run.skipped or ''} Nothing was sent.".strip(), run)

    return trader.attempt(work)


def _prices(tick: Tick, symbols: Collection[str]) -> dict[str, Decimal]:
    """The last closes make do while nothing is trading."""
    if tick.clock.is_open and (prices := tick.broker.prices(symbols)):
        return prices
    closes = last_closes(tick.loader.market(tick.as_of, symbols), symbols, tick.as_of)
    return {symbol: Decimal(f"{close:.8g}") for symbol, close in closes.items()}
