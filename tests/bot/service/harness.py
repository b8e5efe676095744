"""The real daemon in a process of its own, trading at a loopback Alpaca."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread

import psutil

from bot.home import wake_daemon
from storage.market.market import last_closes
from tests.fakes.smtp import free_port

SYMBOLS = ("SYN001", "SYN002", "SYN003", "SYN004")


def trading_env(alpaca, data_folder):
    return alpaca.env() | {
        "KELLYBOT_DATA": str(data_folder),
        "KELLYBOT_STRATEGY": "equal",
        "KELLYBOT_UNIVERSE": ",".join(SYMBOLS),
        "KELLYBOT_REGIME_WINDOW": "252",
    }


def move_to(alpaca, market, when):
    alpaca.set_time(when)
    alpaca.set_prices(
        {s: round(p, 2) for s, p in last_closes(market, [*SYMBOLS, "SPY"], alpaca.today).items()}
    )


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def fetch(port, path, method="GET", **headers):
    """The status, the body and the headers."""
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode(), reply.headers
    finally:
        connection.close()


class Daemon:
    def __init__(self, *arguments, **variables):
        self.port, self.log = free_port(), []
        environment = os.environ | {"KELLYBOT_HTTP_PORT": str(self.port)} | variables
        self.home = Path(environment["KELLYBOT_HOME"])
        command = [sys.executable, "-m", "bot", "run", *arguments]
        self.process = psutil.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self._reader = Thread(target=lambda: self.log.extend(self.process.stdout), daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.stop()
        if failure:
            print("".join(self.log[-30:]))

    def stop(self):
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
        return self.wait()

    def wait(self):
        code = self.process.wait(60)
        self._reader.join(10)
        self.process.stdout.close()
        return code

    def get(self, path):
        return fetch(self.port, path)

    def health(self):
        assert self.process.poll() is None, "".join(self.log)
        with suppress(OSError):
            return json.loads(self.get("/healthz")[1])
        return {"status": "down", "jobs": {"trade": 0, "report": 0}}

    def settle(self, trades=1):
        """Wait for that many trading jobs since the start, and then for no job to be running."""
        eventually(lambda: self.health()["jobs"]["trade"] >= trades)
        eventually(lambda: all(time.sleep(0.05) or not self.process.children() for _ in range(4)))
        return self.health()

    def wake(self):
        """As a command that changes the ledger does. The broker's clock is the one that counts."""
        done = self.health()["jobs"]["trade"]
        wake_daemon(self.home)
        return self.settle(done + 1)

    def kill_jobs(self):
        for child in self.process.children():
            with suppress(psutil.NoSuchProcess):
                child.kill()
