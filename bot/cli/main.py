"""The `kellybot` entry point. It readies the process, and Ctrl-C, before any slow import."""

import atexit
import gc
import io
import os
import signal
import sys
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

INTERRUPTED = 130


def main() -> None:
    # Dates run in parallel, so the maths libraries' own threads would only compete.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own pool keeps what a load has freed
    # Nearly all that a command builds lives until it ends, so searching it for garbage is wasted time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    with _quiet_ctrl_c():
        _mend_streams()
        from bot.cli.app import run

        run()


@contextmanager
def _quiet_ctrl_c() -> Iterator[None]:
    """Whatever error follows Ctrl-C is its doing: an interrupted import may raise anything."""
    pressed, report = False, sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    def press_again(lost: "sys.UnraisableHookArgs") -> None:
        """Python prints and drops an interrupt that lands in a finalizer."""
        if isinstance(lost.exc_value, KeyboardInterrupt):
            Timer(0.01, interrupt_main).start()
        else:
            report(lost)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = press_again
    try:
        yield
    except BaseException:
        if pressed:
            sys.exit(INTERRUPTED)
        raise
    finally:
        sys.unraisablehook = report
        if signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # by then there is nothing left to stop


def _mend_streams() -> None:
    """A closed stream acts as an empty one, and a character that the locale lacks is escaped."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")
