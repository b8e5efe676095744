"""Paths as users type them, and what to say when one cannot be used."""

import os
import re
from errno import EACCES, EDQUOT, EEXIST, EFBIG, ENOSPC, ENOTDIR, EPERM
from pathlib import Path


def user_path(text: str | Path) -> Path:
    """Expands `~`. `Path.expanduser` raises on a `~name` that is no user's; this leaves it, as shells do."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def describe(error: Exception) -> str:
    """An error's message. The system's own lack a remedy, so they gain one."""
    if not (isinstance(error, OSError) and error.strerror):
        return str(error)
    if error.errno in (ENOSPC, EDQUOT, EFBIG):
        return f"{error.strerror}. Free some space, or write to another disk."
    if not error.filename:
        return f"{error.strerror}."
    # A draft stands for the file that it was to become.
    path = Path(re.sub(r"(?<![^/])\.([^/]+)\.\d+\.part$", r"\1", str(error.filename)))
    if error.errno in (EEXIST, ENOTDIR):
        file = next(filter(os.path.isfile, (path, *path.parents)), path)
        return f"{file} is a file, where a folder is needed. Move it, or choose another path."
    remedy = "Check its permissions and its folder's" if error.errno in (EACCES, EPERM) else "Check it"
    return f"{path} cannot be used: {error.strerror.lower()}. {remedy}, or choose another path."
