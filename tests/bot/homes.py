"""Writes a home's files, and reads its ledger, for tests that go through the commands."""

from pathlib import Path

from bot.ledger import open_ledger
from bot.settings import load_settings


def declare(**tables):
    lines = (
        f"[{name}]\n" + "".join(f"{k} = {v!r}\n" for k, v in table.items()) for name, table in tables.items()
    )
    Path("portfolios.toml").write_text("\n".join(lines))


def following(file, weights, **more):
    Path(file).write_text("symbol,weight\n" + "".join(f"{s},{w}\n" for s, w in weights.items()))
    return {"strategy": "weights", "weights": file, **more}


def books():
    with open_ledger(load_settings()) as ledger:
        return {name: ledger.balances(p.account).get(p.id) for name, p in ledger.named().items()}


def records():
    with open_ledger(load_settings()) as ledger:
        return ledger.named(), [notice.title for notice in ledger.notices()], ledger.alerts()
