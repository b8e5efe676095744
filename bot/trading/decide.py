"""From market data to target weights: the gate, the view, the regime, each selection, and sizing."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from hashlib import sha256
from typing import Any

from bot.errors import UsageError
from bot.settings import Settings
from bot.trading.feed import Feed
from bot.trading.parts import Part
from bot.trading.selection import select, unjudged
from bot.trading.views import build_view
from storage.errors import DataUnavailable
from storage.ledger.records import Decision, PartDecision
from storage.market import quality
from strategies.base import Selection
from strategies.errors import StrategyError
from strategies.regime import Regime, detect_regime
from strategies.sizing import size


@dataclass(frozen=True)
class Choice:
    """A part's selection, and the data that it was made on. No sizing setting affects it."""

    selection: Selection
    bad: dict[str, str]
    unjudged: dict[str, str]
    warnings: dict[str, str]
    members: frozenset[str]
    priced: frozenset[str]
    data_hash: bytes


class Decider:
    """`memo` keeps choices and regimes under all that they depend on, so runs over one feed may share it."""

    def __init__(
        self, parts: Sequence[Part], feed: Feed, settings: Settings, memo: dict[Any, Any] | None = None
    ) -> None:
        self.parts, self.feed, self.settings = parts, feed, settings
        self.cadence = parts[0].strategy.cadence
        self._memo = {} if memo is None else memo
        self._keys = {p.name: (p.name, p.strategy.settings.model_dump_json(), p.universe) for p in parts}

    def decide(self, as_of: date, trade_date: date, previous: Decision | None = None) -> Decision:
        """Raises DataUnavailable if the data through `as_of` does not pass the gate."""
        before = {part.name: part for part in previous.parts} if previous else {}
        choices = [self._choice(part, as_of, trade_date, before.get(part.name)) for part in self.parts]
        regime = self._regime(as_of)
        parts = [self._size(p, c.selection, regime) for p, c in zip(self.parts, choices, strict=True)]
        targets: dict[str, float] = {}
        for part in parts:
            for symbol, weight in part.targets.items():
                targets[symbol] = targets.get(symbol, 0.0) + part.share * weight
        excluded: dict[str, str] = {}
        for part, choice in zip(parts, choices, strict=True):
            # A stock that one part cannot judge is kept if that part held it, but is another part's to buy.
            held = before[part.name].targets if part.name in before else {}
            excluded |= {
                s: why for s, why in choice.unjudged.items() if s in held or s not in targets
            } | choice.bad
        return Decision(
            as_of=as_of,
            regime=regime.name if regime else None,
            regime_probabilities=regime.probabilities if regime else {},
            parts=parts,
            targets=targets,
            excluded=excluded,
            warnings={symbol: why for choice in choices for symbol, why in choice.warnings.items()},
            members=len(frozenset().union(*(choice.members for choice in choices))),
            priced=len(frozenset().union(*(choice.priced for choice in choices))),
            data_hash=sha256(b"".join(choice.data_hash for choice in choices)).hexdigest()[:16],
        )

    def prepare(self, dates: Sequence[tuple[date, date]], workers: int, done: Callable[[], None]) -> None:
        """Choose ahead on threads, for each (as_of, trade_date), where no choice needs the one before."""

        def choose(pair: tuple[date, date]) -> None:
            for part in self.parts:
                if part.strategy.history > 1 and not part.strategy.uses_previous:
                    with suppress(DataUnavailable):  # the trading path meets it again, and defers
                        self._choice(part, *pair, None)

        pool = ThreadPoolExecutor(workers)
        try:
            for _ in pool.map(choose, dates):
                done()
        finally:
            pool.shutdown(cancel_futures=True)

    def _regime(self, as_of: date) -> Regime | None:
        key = ("regime", self.settings.regime_window, as_of)
        if key not in self._memo:
            try:
                self._memo[key] = detect_regime(self.feed.benchmark(as_of), self.settings.regime_window)
            except StrategyError:
                if any(map(self._is_scaled, self.parts)):
                    raise
        return self._memo.get(key)

    def _is_scaled(self, part: Part) -> bool:
        return self.settings.regime_scaling and part.strategy.regime_scaled

    def _choice(self, part: Part, as_of: date, trade_date: date, before: PartDecision | None) -> Choice:
        previous, held = None, None
        if before and part.strategy.uses_previous:
            previous = Selection(
                before.probabilities, before.weights, before.reasons, before.details, before.fallback
            )
            held = repr(previous)
        key = (self._keys[part.name], as_of, trade_date, held)
        if key not in self._memo:
            self._memo[key] = self._choose(part, as_of, trade_date, previous)
        return self._memo[key]

    def _choose(self, part: Part, as_of: date, trade_date: date, previous: Selection | None) -> Choice:
        market = self.feed.market(as_of)
        members = part.members(market, as_of, trade_date)
        if part.universe.name == "list" and (unknown := sorted(market.unknown.intersection(members))):
            raise UsageError(f"The data has no prices for {', '.join(unknown[:10])}. Check the spelling.")
        report = quality.check(market, members, as_of)
        if report.defer:
            raise DataUnavailable(f"No decision can be made: {report.defer}.")
        view = build_view(market, report.sound, as_of, trade_date, part.strategy.history, part.strategy.brief)
        digest = sha256(" ".join(report.sound).encode())
        digest.update(view.adj_close.to_numpy().tobytes())
        selection = select(part, view, previous, {*members, *report.sound})
        return Choice(
            selection,
            report.bad,
            unjudged(view, selection),
            report.warnings,
            frozenset(members),
            frozenset(report.sound),
            digest.digest(),
        )

    def _size(self, part: Part, selection: Selection, regime: Regime | None) -> PartDecision:
        settings, scale = self.settings, regime.scale if regime and self._is_scaled(part) else 1.0
        probabilities = None if selection.probabilities is None else dict(selection.probabilities)
        weights = None if selection.weights is None else dict(selection.weights)
        stakes = size(
            probabilities or {},
            top_n=settings.top_n,
            fraction=settings.kelly_fraction,
            cap=settings.max_weight,
            fully_invested=settings.fully_invested,
            scale=scale,
        )
        targets = {symbol: stake.weight for symbol, stake in stakes.items()}
        targets |= {symbol: float(weight) * scale for symbol, weight in (weights or {}).items() if weight}
        return PartDecision(
            part.name,
            part.share,
            scale,
            targets,
            probabilities,
            weights,
            {symbol: vars(stake) for symbol, stake in stakes.items()},
            {symbol: dict(reasons) for symbol, reasons in selection.reasons.items()},
            dict(selection.details),
            selection.fallback,
        )
