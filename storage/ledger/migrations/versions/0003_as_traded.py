"""A run lists the trades that it has put off, and the simulator's payments may have a record date."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("postponed", sa.JSON(), nullable=False, server_default="[]"))
    _convert_simulators()


def _convert_simulators() -> None:
    documents, connection = _table("documents"), op.get_bind()
    changed = []
    for key, body in connection.execute(documents.select().where(documents.c.key.startswith("simulator/"))):
        document = json.loads(body) | {"version": 3}
        if "/Payment/" in key:
            document["record_date"] = None
        changed.append({"wanted": key, "body": json.dumps(document)})
    if changed:
        connection.execute(documents.update().where(documents.c.key == sa.bindparam("wanted")), changed)


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())
