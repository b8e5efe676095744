"""Paths as users type them."""

import os
from pathlib import Path


def user_path(text: str | Path) -> Path:
    """Expands `~`. `Path.expanduser` raises on a `~name` that is no user's; this leaves it, as shells do."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def exists(path: Path) -> bool:
    """Raises OSError if the system will not say, as in a folder that may not be read.

    `Path.exists` answers False then, and settings that cannot be reached would give way to the defaults.
    """
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True
