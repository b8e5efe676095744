"""What follows trading, and may fail without harming it: a backup, and the notices."""

import logging
from datetime import timedelta

from bot.home import REPLAY_ACCOUNT, account_kind
from bot.ledger import open_ledger
from bot.notify.delivery import deliver
from bot.settings import Settings
from storage.errors import LedgerError
from storage.ledger.backup import keep_backup
from storage.ledger.database import Ledger

log = logging.getLogger(__name__)


def after_command(settings: Settings) -> None:
    """For a one-off command that traded, once it has let go of the trading lock. It only logs a failure."""
    try:
        with open_ledger(settings) as ledger:
            deliver(settings, ledger, at_once=True)
            back_up_rebalance(settings, ledger)
    except (LedgerError, OSError) as error:
        log.warning("The notices or the backup must wait", extra={"detail": str(error)})


def back_up_rebalance(settings: Settings, ledger: Ledger) -> None:
    """One backup for each finished rebalance. PostgreSQL has tools of its own."""
    live = (p for p in ledger.named().values() if account_kind(p.account) != REPLAY_ACCOUNT)
    runs = [run for p in live if (run := ledger.last_run(p.id, "rebalance")) and run.state == "done"]
    if runs and not settings.database_url:
        run = max(runs, key=lambda run: run.started_at)
        keep_backup(settings.home, "rebalance", f"{run.started_at:%Y%m%d-%H%M%S}-{run.id}")
        if any(r.period.end - r.period.start < timedelta(days=27) for r in runs):  # those soon rotate away
            keep_backup(settings.home, "monthly", f"{run.started_at:%Y%m}")
