"""The errors that reach the user, and their wording."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from errno import EACCES, EDQUOT, EEXIST, EFBIG, ENOSPC, ENOTDIR, EPERM
from pathlib import Path

from broker.base import BrokerError, BrokerUnavailable
from storage.errors import DataError, DataUnavailable, LedgerBusy, LedgerError
from strategies.errors import StrategyError


class UsageError(Exception):
    """Bad usage, settings or input. The message names the cause and the remedy."""


def did_you_mean(word: str, known: Iterable[str], shown: str = "{}") -> str:
    """A sentence that suggests the nearest known word, or nothing."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {shown.format(nearest[0])}?" if nearest else ""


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


# Errors whose message is written for the user. Temporary ones may end without any change on their part.
TEMPORARY_ERRORS = (BrokerUnavailable, DataUnavailable, LedgerBusy)
USER_ERRORS = (UsageError, DataError, DataUnavailable, StrategyError, BrokerError, LedgerError, OSError)
FAULT_REMEDY = (
    "Waiting is unlikely to mend this, so upgrade Kellybot. If it still fails, report it with this message. "
    "For Alpaca, add the file that `kellybot doctor --save-replies FILE` writes."
)
