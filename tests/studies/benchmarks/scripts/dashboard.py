"""Writes the dashboard of the home's ledger, as the daemon does after a job."""

from pathlib import Path

from bot.ledger import open_ledger
from bot.reports.dashboard import write_dashboard
from bot.settings import load_settings

with open_ledger(load_settings()) as ledger:
    write_dashboard(Path("dashboard.html"), ledger)
