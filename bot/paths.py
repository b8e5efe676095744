"""Paths as users type them."""

import os
from pathlib import Path


def user_path(text: str | Path) -> Path:
    """Expands `~`. `Path.expanduser` raises on a `~name` that is no user's; this leaves it, as shells do."""
    return Path(os.path.expanduser(text))  # noqa: PTH111
