"""Periods as dates, and more of each decision."""

from datetime import date, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("hold", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("decisions", sa.Column("tranche", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("decisions", sa.Column("stages", sa.JSON(), nullable=False, server_default="{}"))
    for name in ("period_start", "period_end"):
        op.add_column("runs", sa.Column(name, sa.Date(), nullable=False, server_default="1990-01-01"))
    runs = sa.table(
        "runs", sa.column("period"), sa.column("period_start", sa.Date()), sa.column("period_end", sa.Date())
    )
    for text in op.get_bind().scalars(sa.select(runs.c.period).distinct()).all():
        start, end = _period(text)
        op.execute(runs.update().where(runs.c.period == text).values(period_start=start, period_end=end))
    op.drop_column("runs", "period")


def _period(text: str) -> tuple[date, date]:
    """From 2024-06, 2024-W23 or a day."""
    if "W" in text:
        return date.fromisoformat(f"{text}-1"), date.fromisoformat(f"{text}-7")
    start = date.fromisoformat(f"{text}-01"[:10])
    return start, start if len(text) == 10 else (start + timedelta(days=31)).replace(day=1) - timedelta(
        days=1
    )
