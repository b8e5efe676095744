"""An account keeps no anchors, and a portfolio knows what it is owed. A run lists the trades that it put off.

Release 0.2.0 counted nothing as owed, and dated a split that nobody listed by guesswork. So a portfolio that
met either is marked, and its next look works its record out again from as-traded prices.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("postponed", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("portfolios", sa.Column("owed", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("portfolios", sa.Column("restate", sa.Boolean(), nullable=False, server_default=sa.false()))
    _mark_portfolios()
    _convert_actions()
    _convert_simulators()
    op.drop_column("accounts", "anchors")


def _mark_portfolios() -> None:
    entries, portfolios = _table("entries"), _table("portfolios")
    is_simulated = entries.c.account.startswith("simulated") | entries.c.account.startswith("replay")
    doubtful = (entries.c.kind == "error") | (entries.c.kind.in_(("split", "spin_off")) & ~is_simulated)
    marked = sa.select(entries.c.portfolio).where(doubtful)
    op.execute(portfolios.update().where(portfolios.c.id.in_(marked)).values(restate=True))


def _convert_actions() -> None:
    accounts = _table("accounts")
    for account, actions in op.get_bind().execute(sa.select(accounts.c.id, accounts.c.actions)).all():
        op.execute(accounts.update().where(accounts.c.id == account).values(actions=_plain(actions)))


def _plain(actions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Without the ratio that the vendor was taken to have adjusted for."""
    return [{name: value for name, value in action.items() if name != "adjustment"} for action in actions]


def _convert_simulators() -> None:
    documents, connection = _table("documents"), op.get_bind()
    changed = []
    for key, body in connection.execute(documents.select().where(documents.c.key.startswith("simulator/"))):
        document = json.loads(body) | {"version": 3}
        if "/Payment/" in key:
            document["record_date"] = None
        elif key.endswith("/state"):
            document |= {"actions": _plain(document["actions"]), "oversold": []}
        changed.append({"wanted": key, "body": json.dumps(document)})
    if changed:
        connection.execute(documents.update().where(documents.c.key == sa.bindparam("wanted")), changed)


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())
