"""Gathers what a plan needs from the broker and the data, and returns the plan."""

from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from bot.accounting.account import renames_in
from bot.accounting.owed import total
from bot.formats import count, money
from bot.trading.guards import guard_buys, within_band
from bot.trading.life import unclaimed_cash
from bot.trading.plan import plan_trades
from bot.trading.tick import Tick
from broker.base import MIN_BUY, ZERO, Asset, BrokerUnavailable, CorporateAction
from storage.errors import DataUnavailable
from storage.ledger.decisions import Decision
from storage.ledger.records import (
    USER,
    Attribution,
    BenchmarkQuote,
    BuyBack,
    Entry,
    PlannedTrade,
    Portfolio,
    Run,
)
from storage.market.market import BENCHMARK, last_closes
from storage.market.symbols import KNOWN

NO_PRICE = "it has no price"
SUSPECTED = "it seems to have had a split that the data does not show yet"
SUSPECTED_ADVICE = "It is neither bought nor sold until the split is known, or a week has passed without one."
LISTED_WITHIN = timedelta(days=7)  # of a split, the broker or the vendor nearly always lists it
QUOTE_WAIT = timedelta(days=10)  # then a holding that is still not quoted waits for the next rebalance
ATTRIBUTED = timedelta(days=90)  # more than the closes that may be valued again

Quotes = Callable[[Collection[str]], dict[str, Decimal]]


class Plan(NamedTuple):
    run: Run  # with its trades for this session
    portfolio: Portfolio
    entries: list[Entry]  # the cash that the portfolio takes from the user's remainder


class Planner:
    """Plans trades for the session that is open or opens next."""

    def __init__(self, tick: Tick, quotes: Quotes | None = None) -> None:
        self.tick, self.broker, self.settings = tick, tick.broker, tick.settings
        self.holdings, self.day, self._quotes = (
            tick.balance.shares,
            tick.session.day,
            quotes or tick.broker.prices,
        )

    def plan_decision(self, run: Run, decision: Decision) -> Plan:
        """The first plan of a rebalance, with the decision's targets under tickers that can be traded."""
        spelling, targets = self._spellings({*decision.targets, *decision.excluded}), dict[str, float]()
        for symbol, weight in decision.targets.items():
            targets[spelling[symbol]] = targets.get(spelling[symbol], 0.0) + weight
        frozen = {spelling[symbol]: why for symbol, why in decision.excluded.items()}
        own = {*self.holdings, *self.tick.portfolio.buy_back}
        run = replace(
            run,
            targets=targets,
            frozen={s: why for s, why in frozen.items() if s in targets or s in own},
        )
        if decision.hold:
            run = replace(run, scope=[], skipped="The strategy chose to hold, so nothing was traded.")
        plan = self.plan(run)
        attributions = self._attributions(decision, spelling)
        return plan._replace(portfolio=replace(plan.portfolio, attributions=attributions))

    def coming_actions(self, symbols: Collection[str]) -> list[CorporateAction]:
        """Those of this session and the next that the broker may ignore. A rename needs no care."""
        if self.broker.can.apply_actions or not symbols:
            return []
        listed = self.broker.corporate_actions(symbols, self.day, self.tick.next_day)
        return [action for action in listed if action.kind != "rename"]

    def plan(self, run: Run) -> Plan:
        """The run's trades for this session, from the holdings and prices of now."""
        tick, settings = self.tick, self.settings
        symbols, is_first = {*run.targets, *self.holdings}, run.kind == "rebalance" and not run.plan_number
        prices = self._prices(symbols)
        if self.holdings.keys() - prices.keys():
            tick.value_waiting_closes()
        portfolio = tick.portfolio
        suspected = self.broker.suspected_splits(symbols - prices.keys()) | self.shrunk()
        known = (
            portfolio.closes
            | portfolio.prices
            | {s: float(price) for s, price in (prices | suspected).items()}
        )
        values = {s: float(self.holdings[s]) * known.get(s, 0.0) for s in sorted(self.holdings)}
        capital, surplus, entries = self._capital(run, sum(values.values()), is_first)
        if run.kind == "flatten":  # selling all of a holding needs no quote
            prices = {symbol: Decimal(f"{known.get(symbol, 0):.8g}") for symbol in self.holdings} | prices
        scope = symbols if run.scope is None else symbols.intersection(run.scope)
        assets = self.broker.assets(scope)
        frozen = run.frozen | {
            s: why for s in scope - run.frozen.keys() if (why := self._obstacle(s, assets))
        }
        waiting, unpriced = self._unquoted(run, scope - frozen.keys(), prices | suspected, is_first)
        waiting = sorted({*waiting, *(scope - frozen.keys()).intersection(suspected)})
        frozen |= dict.fromkeys(unpriced, NO_PRICE)
        actions = [] if run.kind == "flatten" else self.coming_actions(symbols)
        ahead = [action for action in actions if action.day > self.day and action.symbol in scope]
        if (
            is_first
            and scope
            and not ahead
            and not surplus
            and self._is_in_band(run, values, capital, frozen)
        ):
            why = f"Every weight was within {settings.band:.1%} of its target, so nothing was traded."
            run, scope, waiting = replace(run, scope=[], skipped=why), set(), []
        earlier = portfolio.buy_back
        if run.kind != "split" and not run.plan_number and run.scope is None:
            # The new targets take the place of a buy-back, unless they leave that stock alone.
            earlier = {symbol: sold for symbol, sold in earlier.items() if symbol in run.frozen}
        targets, buy_back, notes = self._step_around(run, ahead, earlier, values, capital)
        blocked = {
            symbol: frozen.get(symbol, SUSPECTED if symbol in suspected else NO_PRICE)
            for symbol in scope.intersection([*frozen, *waiting])
        }
        whole = {symbol for symbol, asset in assets.items() if not asset.fractionable}
        trades = plan_trades(
            targets,
            self._sellable(whole),
            prices,
            capital=float(capital),
            frozen={symbol: values.get(symbol, 0.0) for symbol in sorted((symbols - scope).union(blocked))},
            whole=whole,
            buffer=settings.cash_buffer,
            min_trade=settings.min_trade,
        )
        unbought = {s for s in scope - blocked.keys() - self.holdings.keys() if targets.get(s)}
        skipped = run.skipped or self._too_small(
            unbought.difference(t.symbol for t in trades), trades, capital
        )
        # A pick that the broker will not take today, or that a guard stops or cuts, is tried again.
        postponed = {s for s in blocked.keys() - run.frozen.keys() - self.holdings.keys() if targets.get(s)}
        if any(trade.side == "buy" for trade in trades):
            today = [action for action in actions if action.day == self.day]
            trades, guarded = guard_buys(trades, tick.loader.market(tick.as_of, symbols), tick.as_of, today)
            notes |= guarded
            postponed |= guarded.keys()
        # What was put off keeps its reason, so that a backtest can say why it was late.
        made_up = run.notes.keys() & set(run.postponed) & {trade.symbol for trade in trades}
        notes = (
            {s: why for s, why in run.notes.items() if s not in scope}
            | {s: f"{run.notes[s]}; tried again on {self.day}" for s in sorted(made_up)}
            | notes
        )
        notes |= {s: f"{'frozen' if s in values else 'not bought'}: {why}" for s, why in blocked.items()}
        run = replace(
            run,
            plan_number=run.plan_number + 1,
            session=self.day,
            capital=capital,
            surplus=surplus,
            trades=trades,
            frozen={s: why for s, why in frozen.items() if s in run.frozen or s in self.holdings},
            waiting=waiting,
            postponed=sorted(postponed),
            notes=notes,
            skipped=skipped,
        )
        portfolio = replace(portfolio, prices={s: known[s] for s in symbols if s in known}, buy_back=buy_back)
        return Plan(run, portfolio if portfolio.started else self._started(portfolio, prices), entries)

    def shrunk(self) -> dict[str, Decimal]:
        """The holdings of which the user has just lost shares with no explanation, at their last closes.

        That is nearly always a reverse split which nobody lists yet. It has then shrunk the portfolio's
        shares too, and to sell as many as the books show would be to sell the user's.
        """
        if not self.broker.can.serve_others:
            return {}
        recent = self.tick.books.entries(self.day - LISTED_WITHIN, ["unexplained", "explained", "lost"])
        changes = total([entry for entry in recent if entry.portfolio == USER]).shares
        closes = self.tick.portfolio.prices | self.tick.portfolio.closes
        return {s: Decimal(f"{closes.get(s, 0):.8g}") for s in self.holdings if changes.get(s, 0) <= -1}

    def _sellable(self, whole: Collection[str]) -> Mapping[str, Decimal]:
        """Sharing by holding can leave a portfolio a fraction of a stock that trades only in whole shares."""
        if not self.tick.shares_account:
            return self.holdings
        floored = {symbol: held // 1 if symbol in whole else held for symbol, held in self.holdings.items()}
        return {symbol: held for symbol, held in floored.items() if held}

    def _prices(self, symbols: set[str]) -> dict[str, Decimal]:
        if not (prices := self._quotes(sorted({*symbols, *self.settings.benchmark_mix}))) and symbols:
            raise BrokerUnavailable(f"No stock has a price on {self.day}, not even {BENCHMARK}.")
        return prices

    def _started(self, portfolio: Portfolio, prices: Mapping[str, Decimal]) -> Portfolio:
        """The record, and the benchmark, begin at the first trade's prices."""
        quoted = self.settings.benchmark_mix.keys() & prices.keys()
        market = self.tick.market(quoted, self.tick.as_of)
        closes = last_closes(market, quoted, self.tick.as_of) if market else {}
        quotes = {symbol: BenchmarkQuote(float(prices[symbol]), closes.get(symbol)) for symbol in quoted}
        return replace(portfolio, started=self.day, benchmark_quotes=quotes)

    def _capital(self, run: Run, invested: float, is_first: bool) -> tuple[Decimal, Decimal, list[Entry]]:
        """What the targets are shares of, the equity beyond that, and the user's cash that joins it.

        The only portfolio of an account takes in its spare cash at each rebalance, up to `max_capital`.
        """
        tick, limit = self.tick, self.settings.max_capital
        equity, taken, surplus = tick.balance.cash + Decimal(f"{invested:.2f}"), ZERO, run.surplus
        if is_first:
            spare = ZERO if tick.shares_account else unclaimed_cash(tick)
            taken = max(min(spare, limit - equity), ZERO) if limit else spare
            surplus = max(equity - limit, ZERO) if limit and run.scope is None else ZERO
        return (
            max(equity + taken - surplus, ZERO),
            surplus,
            tick.books.transfer(run.portfolio, tick.today, taken),
        )

    def _is_in_band(
        self, run: Run, values: Mapping[str, float], capital: Decimal, frozen: Collection[str]
    ) -> bool:
        if not self.settings.band:
            return False
        targets, held = (
            {s: v for s, v in table.items() if s not in frozen} for table in (run.targets, values)
        )
        banned = (name for symbol in self.settings.excluded_symbols for name in KNOWN.names(symbol))
        is_invested = bool(values) or not any(targets.values())  # small weights must still be bought once
        return (
            is_invested
            and held.keys().isdisjoint(banned)
            and within_band(targets, held, float(capital), self.settings.band)
        )

    def _too_small(self, unbought: set[str], trades: list[PlannedTrade], capital: Decimal) -> str | None:
        if not unbought:
            return None
        least = money(max(self.settings.min_trade, MIN_BUY))
        what = (
            f"{count(len(unbought), 'stock')} could not be bought"
            if trades or self.holdings
            else "Nothing was bought"
        )
        return f"{what}: with {money(capital)}, each order would be under {least}, or under one whole share."

    def _unquoted(
        self, run: Run, wanted: set[str], prices: Mapping[str, Decimal], is_first: bool
    ) -> tuple[list[str], set[str]]:
        """Stocks that should soon have a quote, and those with no close either or that waited too long."""
        if not (unquoted := wanted - prices.keys()):
            return [], set()
        as_of = self.tick.as_of
        closes = last_closes(self.tick.loader.market(as_of, unquoted), unquoted, as_of)
        waiting = sorted(unquoted.intersection([*closes, *run.waiting]))
        if is_first and len(waiting) > max(len(wanted) / 2, 1):
            raise DataUnavailable(f"{len(waiting)} of the {len(wanted)} stocks to trade have no price yet.")
        if self.day - run.started_at.date() > QUOTE_WAIT:
            waiting = []
        return waiting, unquoted.difference(waiting)

    def _step_around(
        self,
        run: Run,
        actions: Collection[CorporateAction],
        earlier: Mapping[str, BuyBack],
        values: Mapping[str, float],
        capital: Decimal,
    ) -> tuple[dict[str, float], dict[str, BuyBack], dict[str, str]]:
        """Hold nothing over an ex-date, and remember the weight to buy back if the stock goes on."""
        targets, buy_back, notes = dict(run.targets), dict(earlier), {}
        for action in actions:
            symbol, name = action.symbol, action.kind.replace("_", "-")
            held = values.get(symbol, 0.0) / float(capital or 1) if run.kind == "split" else 0.0
            weight, targets[symbol] = run.targets.get(symbol) or held, 0.0
            if weight and action.ratio:
                buy_back[symbol] = BuyBack(
                    action.day, max(weight, earlier[symbol].weight if symbol in earlier else 0)
                )
            if weight:
                notes[symbol] = f"kept out {'until' if action.ratio else 'for'} its {name} of {action.day}"
        return targets, buy_back, notes

    def _obstacle(self, symbol: str, assets: Mapping[str, Asset]) -> str | None:
        if symbol not in assets or not assets[symbol].tradable:
            return "the broker does not trade it"
        return (
            "the account is short of it"
            if self.tick.books.balances[USER].shares.get(symbol, ZERO) < 0
            else None
        )

    def _spellings(self, symbols: set[str]) -> dict[str, str]:
        """Each company's ticker: the one that it is held by, or else one that the broker trades."""
        renames = renames_in(self.tick.actions)
        tickers = self.tick.loader.market(self.tick.as_of).tickers.extended(renames)
        names = {s: found for s in symbols if len(found := tickers.names(s)) > 1}
        assets = self.broker.assets({name for found in names.values() for name in found}) if names else {}
        tradable = {symbol for symbol, asset in assets.items() if asset.tradable}
        # A ticker that the broker retired and trades again has gone to another company.
        reused = {r.old for r in renames if r.old in tradable and len(KNOWN.names(r.old)) == 1}

        def spelling(symbol: str) -> str:
            first = KNOWN.today(symbol) if KNOWN.is_reused(symbol) else symbol
            known = [name for name in (first, *names[symbol]) if name not in reused]
            return next(
                (name for group in (self.holdings, tradable) for name in known if name in group), first
            )

        return {s: spelling(s) if s in names and s not in reused else s for s in symbols}

    def _attributions(self, decision: Decision, spelling: Mapping[str, str]) -> list[Attribution]:
        """A stock that no part holds any more stays with those that did."""
        earlier = self.tick.portfolio.attributions
        if len(decision.parts) == 1 and not (earlier and earlier[-1].shares):
            return earlier
        shares = (
            {s: found for s, found in earlier[-1].shares.items() if s in self.holdings} if earlier else {}
        )
        for symbol in decision.targets:
            stakes = {
                part.name: part.share * part.targets[symbol]
                for part in decision.parts
                if symbol in part.targets
            }
            if total := sum(stakes.values()):
                shares[spelling[symbol]] = {name: stake / total for name, stake in stakes.items()}
        old = sum(attribution.day < self.day - ATTRIBUTED for attribution in earlier)
        return [*earlier[max(old - 1, 0) :], Attribution(self.day, shares if len(decision.parts) > 1 else {})]
