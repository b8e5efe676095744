"""What commands and the daemon share in the home folder."""

from contextlib import suppress
from pathlib import Path

SIMULATED_ACCOUNT = "simulated"
REPLAY_ACCOUNT = "replay"  # the simulator when it trades in the past; its record never mixes with a live one
CHANGED = "changed"  # a file in the home, whose time the daemon watches
PROGRESS = "progress"  # another, which a trading job touches as its orders move
IN_JOB = "IN_KELLYBOT_JOB"  # set for the daemon's own jobs, which must not wake it
LOCK_WAIT = 60.0  # seconds for a running job to finish, or to see the pause


def account_kind(account: str) -> str:
    """Replay, simulated or alpaca. Each portfolio on the simulator has an account, `simulated:NAME`."""
    kind = account.partition(":")[0]
    return kind if kind in (SIMULATED_ACCOUNT, REPLAY_ACCOUNT) else "alpaca"


def wake_daemon(home: Path) -> None:
    with suppress(OSError):  # it then finds out at its next hourly look
        (home / CHANGED).touch()
