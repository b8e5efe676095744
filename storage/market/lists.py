"""Users' universe and weights files."""

from datetime import date
from pathlib import Path

import pandas as pd


def parse_symbols(text: str) -> list[str]:
    """Symbols typed with commas or spaces between them, once each, in Yahoo's spelling."""
    return list(dict.fromkeys(text.upper().replace(".", "-").replace(",", " ").split()))


def read_universe(path: Path) -> list[str]:
    return parse_symbols(path.read_text())


def read_weights(path: Path) -> dict[date, dict[str, float]]:
    """Weights by date; a fixed mix comes under `date.min`."""
    schedule: dict[date, dict[str, float]] = {}
    for row in pd.read_csv(path).to_dict("records"):
        day = date.fromisoformat(row["date"]) if "date" in row else date.min
        schedule.setdefault(day, {})[row["symbol"]] = row["weight"]
    return schedule
