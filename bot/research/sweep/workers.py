"""Where a sweep's work runs: in this process, on every core, or on a Dask cluster."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import joblib

from bot.errors import UsageError

CONNECT_SECONDS = 10
KEPT = "Finished trials are kept: run the sweep again"
Calls = Sequence[tuple[Any, ...]]
ROOT = Path(__file__).parents[3]
PACKAGES = ("bot", "broker", "storage", "strategies")


@dataclass(frozen=True)
class Workers:
    run: Callable[[Callable[..., Any], Calls], Iterator[Any]]  # yields each result when it is ready
    share: Callable[[Any], Any]  # marks an argument that many calls have in common
    count: int
    threads: int = 1  # that a call may use if it is the only one


@contextmanager
def open_workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    if scheduler:
        with _dask(scheduler) as workers:
            yield workers
        return

    count = min(jobs or joblib.cpu_count(), joblib.cpu_count())

    def run(function: Callable[..., Any], calls: Calls) -> Iterator[Any]:
        if count == 1 or len(calls) < 2:
            return (function(*arguments) for arguments in calls)
        # Ctrl-C reaches every process. The workers ignore it, and the parent stops them.
        parallel = joblib.Parallel(
            count,
            return_as="generator_unordered",
            batch_size=1,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
        )
        return parallel(joblib.delayed(function)(*arguments) for arguments in calls)

    try:
        yield Workers(run, lambda value: value, count, threads=count)
    except BrokenExecutor:
        raise UsageError(f"A worker died, perhaps short of memory. {KEPT} with fewer --jobs.") from None


@contextmanager
def _dask(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise UsageError(
            "--scheduler needs the dask extra. In Kellybot's folder, run: pip install '.[dask]'"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give "
            "its address, such as tcp://127.0.0.1:8786."
        ) from None

    def run(function: Callable[..., Any], calls: Calls) -> Iterator[Any]:
        futures = [client.submit(function, *arguments, pure=False) for arguments in calls]
        return (future.result() for future in as_completed(futures, loop=client.loop))

    with client:
        _check_workers(client, address)
        try:
            yield Workers(run, lambda v: client.scatter([v], hash=False)[0], sum(client.nthreads().values()))
        except CancelledError, KilledWorker:
            raise UsageError(f"The cluster stopped, or its workers died. {KEPT} once it is back.") from None


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        raise UsageError(f"The cluster has no workers. Start one with `dask worker {address}`.") from None
    # Results are kept under this code's hash, so no other code may produce them.
    if any(theirs != code_hash() for theirs in client.run(code_hash, on_error="return").values()):
        raise UsageError("A worker lacks Kellybot, or has another version. Install this one, and restart it.")


@cache
def code_hash() -> str:
    """An upgrade or an edit of Kellybot may change any result."""
    paths = sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
