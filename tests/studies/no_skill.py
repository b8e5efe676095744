"""How often strategies that have no skill pass an audit or a sweep, on real prices.

python -m tests.studies.no_skill audits|sweeps DATA
"""

import sys
from collections import Counter, defaultdict
from datetime import date
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bot import api
from bot.decision.sources import open_source
from bot.logs import quiet
from bot.research.audit.audit import run_audit
from bot.settings import Settings
from storage.market.market import EXTRAS
from storage.market.synthetic import InMemory
from strategies.base import Selection, Strategy
from strategies.settings import SeededSettings

SPANS = [(date(year, 1, 2), date(year + 1, 12, 31)) for year in range(2015, 2025, 2)]
STRATEGY = f"{__file__}:NoSkill"
PORTFOLIOS = [("large50", 5), ("large50", 12), ("sp500", 10), ("sp500", 25)]
KINDS = {
    "random": [{"rule": "random", "seed": seed} for seed in range(6)],
    "price level": [{"rule": rule} for rule in ("cheap", "dear")],
    "size": [{"rule": rule} for rule in ("small", "large")],
    "beta": [{"rule": rule} for rule in ("calm", "wild")],
    "index-like": [{"rule": "index"}],
}


class NoSkillSettings(SeededSettings):
    rule: str = "random"
    names: int = 10


class NoSkill(Strategy):
    name = "no skill"
    regime_scaled = False
    history = 126
    Settings = NoSkillSettings

    def select(self, view, previous):
        rule, names = self.settings.rule, self.settings.names
        if rule == "index":
            sizes = dollar_volume(view).nlargest(3 * names)
            return Selection(weights=(sizes / sizes.sum()).to_dict())
        if rule == "random":
            rng = np.random.default_rng([self.settings.seed, view.as_of.year, view.as_of.month])
            scores = pd.Series(rng.random(len(view.symbols)), view.symbols)
        else:
            measure, sign = RULES[rule]
            scores = sign * measure(view)
        return Selection(weights=dict.fromkeys(scores.dropna().nlargest(names).index, 1 / names))


def last_close(view):
    return view.close.iloc[-1]


def dollar_volume(view):
    return (view.close * view.volume).mean()


def beta(view):
    index = view.benchmark.pct_change()
    return view.adj_close.pct_change().mul(index - index.mean(), axis=0).mean() / index.var()


RULES = {
    "cheap": (last_close, -1),
    "dear": (last_close, 1),
    "small": (dollar_volume, -1),
    "large": (dollar_volume, 1),
    "calm": (beta, -1),
    "wild": (beta, 1),
}


def verdict(source, span, **changes):
    settings = Settings(strategy=STRATEGY, **changes)
    with quiet():
        found = run_audit(settings, source, *span, seeds=0, days=1, draws=0)
        # The other reruns are the slow part, so only those near an edge get the whole audit.
        if found.edge.low > -0.02:
            found = run_audit(settings, source, *span, seeds=3, days=4, draws=10)
    return found.verdict


def audits(data):
    everything = open_source(Settings(data=data)).load(None, date(2005, 1, 1), date(2025, 1, 31), EXTRAS)
    source, found = InMemory(everything), defaultdict(Counter)
    for (kind, rules), span in product(KINDS.items(), SPANS):
        for rule, (universe, names) in product(rules, PORTFOLIOS):
            found[kind][key := verdict(source, span, universe=universe, names=names, **rule)] += 1
            if key == "edge":
                print("edge:", span[0].year, universe, names, rule, flush=True)
    for kind, verdicts in found.items():
        print(kind, dict(verdicts))
    print("all", dict(sum(found.values(), Counter())))


def sweeps(data):
    """Fifty sweeps, each of twenty random portfolios."""
    passed = 0
    with TemporaryDirectory() as home:
        for number in range(50):
            grid, own = {"seed": range(20 * number, 20 * number + 20)}, {"strategy": STRATEGY, "home": home}
            passed += api.sweep(*SPANS[-1], grid, data=data, jobs=1, **own).deflated_sharpe >= 0.95
    print(f"The deflated Sharpe ratio passed in {passed} of 50 sweeps.")


if __name__ == "__main__":
    {"audits": audits, "sweeps": sweeps}[sys.argv[1]](sys.argv[2])
