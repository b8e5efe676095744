"""How often the audit finds a planted edge, and how often it claims one in noise.

python -m tests.studies.power [MARKETS] [EDGE ...]
"""

import sys
from collections import Counter
from datetime import date
from statistics import mean

from bot.logs import quiet
from bot.research.audit.audit import run_audit
from bot.settings import Settings
from storage.market.synthetic import InMemory, synthetic_market
from tests.bot.research.support import plugin

FIRST, START, END = date(2020, 11, 1), date(2022, 1, 1), date(2024, 12, 31)


def audit_momentum(seed, edge, days=4, draws=10):
    """Three years of the top 8 of 40 stocks by 12-month momentum."""
    source = InMemory(synthetic_market(FIRST, END, 40, seed=seed, edge=edge))
    settings = Settings(strategy=plugin("Momentum"))
    with quiet():
        return run_audit(settings, source, START, END, seeds=0, days=days, draws=draws)


if __name__ == "__main__":
    markets = int(sys.argv[1]) if sys.argv[1:] else 100
    for edge in map(float, sys.argv[2:] or (0, 0.1, 0.15, 0.2)):
        audits = [audit_momentum(seed, edge, draws=0) for seed in range(markets)]
        # Random picks are the slow part, and can only take an edge away.
        audits = [audit_momentum(s, edge) if a.verdict == "edge" else a for s, a in enumerate(audits)]
        measured = mean(audit.edge.value for audit in audits)
        print(
            f"planted {edge}: mean edge {measured:+.1%}", dict(Counter(a.verdict for a in audits)), flush=True
        )
