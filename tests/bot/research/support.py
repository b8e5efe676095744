import json
from datetime import date
from pathlib import Path

from bot.research.backtest import run_backtest
from bot.settings import Settings
from storage.market.synthetic import InMemory

PLUGINS = Path(__file__).with_name("plugins.py")
START, END = date(2023, 1, 3), date(2024, 12, 31)


def plugin(name):
    return f"{PLUGINS}:{name}"


def backtest(market, strategy, start=START, end=END, **changes):
    return run_backtest(Settings(strategy=strategy, **changes), start, end, source=InMemory(market))


def strict_json(outcome):
    """A command's output, which must have succeeded and hold no NaN."""
    assert outcome.code == 0, outcome.err

    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(outcome.out, parse_constant=refuse)


def prose(outcome):
    """A command's output without its wrapping, which must fit 80 columns."""
    assert outcome.code == 0, outcome.err
    assert max(map(len, outcome.out.splitlines())) <= 80
    return " ".join(outcome.out.split())
