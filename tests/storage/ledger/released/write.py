"""Writes the fixtures of one format, with its release checked out in FOLDER:

PYTHONPATH=FOLDER python tests/storage/ledger/released/write.py 0002
"""

import gzip
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from stories import BLEND, STORIES, write_blend_data

from tests import rig as rigs

HERE = Path(__file__).resolve().parent / sys.argv[1]


def rig_of(broker):
    if HERE.name == "0002":
        return {"simulator": rigs.SimulatorRig, "alpaca": Alpaca, "shared": rigs.SharedRig}[broker]

    class Simulator(rigs.TwinRig):
        def resume(self):
            self.ledger.resume()

    return {"simulator": Simulator, "alpaca": Alpaca}[broker]


class Alpaca(rigs.AlpacaRig):
    def die_after_first_buy(self):
        """The broker has the order, and the ledger only the intent."""

        def submit(request):
            order = send(request)
            if request.side == "buy":
                raise rigs.Crash
            return order

        trader = self.trader()
        send, trader.broker.submit = trader.broker.submit, submit
        with suppress(rigs.Crash):
            trader.finish(self.sleep)


def kellybot(home, *arguments):
    command = [sys.executable, "-m", "bot", *arguments, "--json"]
    done = subprocess.run(command, env=os.environ | {"KELLYBOT_HOME": str(home)}, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def save(name, home):
    """The ledger as SQL, with what `status` made of it."""
    with closing(sqlite3.connect(home / "ledger.db")) as connection:
        fixture = {"sql": "\n".join(connection.iterdump()), "status": kellybot(home, "status")}
    text = json.dumps(fixture).replace(f"{Path.cwd()}/", "")
    (HERE / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def main():
    if HERE.name == "0001":
        write_blend_data(Path.cwd())
        kellybot(Path("replay").resolve(), "replay", "--start", "2024-03-01", "--end", "2024-04-03", *BLEND)
        save("replayed-blend", Path("replay").resolve())
    for name, (play, broker, settings, version) in STORIES.items():
        if version == HERE.name:
            with rig_of(broker)(Path(name).resolve(), **settings) as rig:
                for moment in play(rig):
                    save(f"{name}-{moment}", rig.home)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
