"""Gathers what a plan needs from the broker and the data, and writes the plan into a run."""

from collections.abc import Collection, Mapping
from datetime import date, timedelta
from decimal import Decimal

from bot.accounting.book import set_reserve
from bot.accounting.corporate import names_of
from bot.accounting.valuation import start_record
from bot.decision.loader import MarketLoader
from bot.settings import Settings
from bot.trading.guards import guard_buys
from bot.trading.plan import plan_trades
from broker.base import ZERO, Asset, Broker, BrokerUnavailable, Position, Split
from storage.errors import DataUnavailable
from storage.ledger.decisions import Decision
from storage.ledger.records import Book, Run
from storage.market.market import BENCHMARK, last_closes

NO_PRICE = "it has no price"
QUOTE_WAIT = timedelta(days=4)  # then a stock that is still not quoted waits for the next rebalance


class Planner:
    """Plans trades for the session `day`. The sessions on either side of it are `as_of` and `next_day`."""

    def __init__(
        self,
        broker: Broker,
        loader: MarketLoader,
        settings: Settings,
        book: Book,
        as_of: date,
        day: date,
        next_day: date,
    ) -> None:
        self.broker, self.loader, self.settings, self.book = broker, loader, settings, book
        self.as_of, self.day, self.next_day = as_of, day, next_day

    def in_brokers_spelling(self, decision: Decision) -> tuple[dict[str, float], dict[str, str]]:
        """Targets and frozen symbols under the names that they are held or can be traded by."""
        book = self.book
        names = {s: names_of(s, book) for s in (*decision.targets, *decision.excluded)}
        doubtful = [name for s in decision.targets if len(names[s]) > 1 for name in names[s]]
        tradable = (
            {s for s, asset in self.broker.assets(doubtful).items() if asset.tradable} if doubtful else set()
        )

        def spelling(symbol: str) -> str:
            known = names[symbol]
            if len(known) == 1:
                return symbol
            return next((n for group in (book.holdings, tradable) for n in known if n in group), symbol)

        targets: dict[str, float] = {}
        for symbol, weight in decision.targets.items():
            targets[spelling(symbol)] = targets.get(spelling(symbol), 0.0) + weight
        frozen = {spelling(symbol): why for symbol, why in decision.excluded.items()}
        if len(decision.parts) > 1:
            for symbol, weight in decision.targets.items():
                owners = {
                    p.name: p.share * p.targets[symbol] / weight
                    for p in decision.parts
                    if symbol in p.targets
                }
                book.owners[spelling(symbol)] = owners
        else:
            book.owners = {}
        return targets, {s: why for s, why in frozen.items() if s in targets or s in book.holdings}

    def splits(self, symbols: Collection[str]) -> list[Split]:
        """Those of this session and the next that the broker may ignore."""
        if self.broker.applies_actions or not symbols:
            return []
        return [
            a for a in self.broker.corporate_actions(symbols, self.day, self.next_day) if isinstance(a, Split)
        ]

    def plan(self, run: Run, positions: Mapping[str, Position]) -> None:
        """Set the run's trades for this session, from the holdings and prices of now."""
        book, settings = self.book, self.settings
        symbols = {*run.targets, *book.holdings}
        prices = self._prices(symbols, run.dry_run)
        assets = self.broker.assets(symbols if run.scope is None else run.scope)
        book.prices |= {symbol: float(prices[symbol]) for symbol in book.holdings if symbol in prices}
        values = {symbol: float(held) * book.prices[symbol] for symbol, held in book.holdings.items()}
        run.capital = self._set_capital(run, sum(values.values()), positions)
        if not book.last:
            start_record(book, self.as_of, run.capital, prices.get(BENCHMARK))

        if run.kind == "flatten":  # selling all of a holding needs no quote
            prices = {symbol: Decimal(f"{price:.8g}") for symbol, price in book.prices.items()} | prices
        splits = [] if run.kind == "flatten" else self.splits(symbols)
        targets, notes = self._step_around(run, [s.symbol for s in splits if s.day == self.next_day], values)
        scope = symbols if run.scope is None else symbols.intersection(run.scope)
        run.frozen |= {s: why for s in scope - run.frozen.keys() if (why := self._obstacle(s, assets))}
        run.waiting = self._waiting(run, scope - run.frozen.keys(), prices)
        blocked = {s: run.frozen.get(s, NO_PRICE) for s in scope.intersection([*run.frozen, *run.waiting])}
        trades = plan_trades(
            targets,
            book.holdings,
            prices,
            capital=float(run.capital),
            frozen={symbol: values.get(symbol, 0.0) for symbol in (symbols - scope).union(blocked)},
            whole={symbol for symbol, asset in assets.items() if not asset.fractionable},
            buffer=settings.cash_buffer,
            min_trade=settings.min_trade,
        )
        if any(trade.side == "buy" for trade in trades):
            ratios = {split.symbol: float(split.ratio) for split in splits if split.day == self.day}
            trades, guarded = guard_buys(trades, self.loader.market(self.as_of, symbols), self.as_of, ratios)
            notes |= guarded
        kept = {symbol: why for symbol, why in run.notes.items() if symbol not in scope}
        run.notes = (
            kept
            | notes
            | {s: f"{'frozen' if s in values else 'not bought'}: {why}" for s, why in blocked.items()}
        )
        run.legs, run.session, run.plan_number = trades, self.day, run.plan_number + 1

    def _prices(self, symbols: set[str], dry_run: bool) -> dict[str, Decimal]:
        """A dry run makes do with the last closes while nothing is trading."""
        wanted = sorted({*symbols, BENCHMARK})
        if (not dry_run or self.broker.clock().is_open) and (prices := self.broker.prices(wanted)):
            return prices
        if not dry_run:
            raise BrokerUnavailable(f"No stock has a price on {self.day}, not even {BENCHMARK}.")
        closes = last_closes(self.loader.market(self.as_of, wanted), wanted, self.as_of)
        return {symbol: Decimal(f"{close:.8g}") for symbol, close in closes.items()}

    def _set_capital(self, run: Run, invested: float, positions: Mapping[str, Position]) -> Decimal:
        """The account's cash and the bot's holdings, within the limit. A short sale's proceeds are owed."""
        book, limit = self.book, self.settings.max_capital
        owed = -sum((p.quantity * (p.price or ZERO) for p in positions.values() if p.quantity < 0), ZERO)
        total, reserve = book.cash + Decimal(f"{invested:.2f}"), book.reserve
        if run.kind == "rebalance" and not run.plan_number:
            reserve = total - limit if limit else ZERO
        set_reserve(book, self.day, round(max(owed, reserve), 2))
        return max(total - book.reserve, ZERO)

    def _waiting(self, run: Run, wanted: set[str], prices: Mapping[str, Decimal]) -> list[str]:
        """Stocks that should soon have a quote. One that had no close either is frozen instead."""
        if not (unquoted := wanted - prices.keys()):
            return []
        waiting = sorted(last_closes(self.loader.market(self.as_of, unquoted), unquoted, self.as_of))
        if run.kind == "rebalance" and not run.plan_number and len(waiting) > max(len(wanted) / 2, 1):
            raise DataUnavailable(f"{len(waiting)} of the {len(wanted)} stocks to trade have no price yet.")
        if self.day - run.started_at.date() > QUOTE_WAIT:
            waiting = []
        run.frozen |= dict.fromkeys(unquoted.difference(waiting), NO_PRICE)
        return waiting

    def _step_around(
        self, run: Run, splitting: list[str], values: Mapping[str, float]
    ) -> tuple[dict[str, float], dict[str, str]]:
        """Hold nothing over an ex-date, and remember the weight to buy back."""
        book, targets, notes = self.book, dict(run.targets), {}
        if run.kind != "split" and run.plan_number == 0:
            book.aside = {}
        for symbol in splitting:
            if run.scope is None or symbol in run.scope:
                held = values.get(symbol, 0.0) / float(run.capital or 1)
                weight = targets.pop(symbol, 0.0) or (held if run.kind == "split" else 0.0)
                targets[symbol] = 0.0
                if weight:
                    book.aside[symbol] = (self.next_day, max(weight, book.aside.get(symbol, (None, 0.0))[1]))
                    notes[symbol] = f"kept out until its split of {self.next_day}"
        return targets, notes

    def _obstacle(self, symbol: str, assets: Mapping[str, Asset]) -> str | None:
        if symbol not in assets or not assets[symbol].tradable:
            return "the broker does not trade it"
        return "the account is short of it" if self.book.others.get(symbol, ZERO) < 0 else None
