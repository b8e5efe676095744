"""Times whole processes."""

import os
import shlex
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

KELLYBOT = Path(sys.executable).with_name("kellybot")
IGNORED = ("KELLYBOT_", "APCA_", "PYTHONDONTWRITEBYTECODE")


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    each: tuple[float, ...] = ()  # the seconds of each round

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run(command, folder, **environment):
    """`command` runs in `folder`, which also holds its home."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith(IGNORED)}
    environment = clean | {"KELLYBOT_HOME": f"{folder}/home"} | environment
    words = shlex.split(command)
    with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(
            [KELLYBOT if words[0] == "kellybot" else words[0], *words[1:]],
            cwd=folder,
            env=environment,
            stdout=out,
            stderr=err,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        out.seek(0), err.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{out.read()[-1000:]}{err.read()[-1000:]}")
        return Timing(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), out.read())


def rounds(commands, repeat, self_timed=False, **environment):
    """The median of each command. A round runs them all in turn, in a new home.

    A command that is `self_timed` prints its seconds last.
    """
    results = []
    for _ in range(repeat):
        with TemporaryDirectory() as folder:
            results.append([run(command, folder, **environment) for command in commands])
    timings = []
    for runs in zip(*results, strict=True):
        each = tuple(float(t.output.split()[-1]) if self_timed else t.seconds for t in runs)
        timings.append(Timing(median(each), max(t.megabytes for t in runs), runs[-1].output, each))
    return timings


def speed(ours, theirs):
    """How many times as long `theirs` took: the range over the rounds."""
    ratios = [other / own for own, other in zip(ours.each, cycle(theirs.each))]
    return " to ".join(dict.fromkeys(f"{ratio:.1f}x" for ratio in (min(ratios), max(ratios))))


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
