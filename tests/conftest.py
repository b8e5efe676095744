import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")
# curl_cffi would slip past the socket guard.
os.environ["YF_DISABLE_CURL_CFFI"] = "1"

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

REFERENCE = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets its own home and working folder, and none of the developer's settings."""
    for name in list(os.environ):
        if name.upper().startswith(("KELLYBOT_", "APCA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KELLYBOT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KELLYBOT_EXPECTATION_YEARS", "0")  # a backtest for every portfolio would be slow
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def real_data():
    """Real prices, which may not be redistributed: tests that need them skip without them."""
    if not (REFERENCE / "data").is_dir():
        pytest.skip("needs the real market data")
    return REFERENCE / "data"


@pytest.fixture(scope="session")
def market():
    from storage.market.synthetic import synthetic_market

    return synthetic_market()


@pytest.fixture(scope="session")
def data_folder(market, tmp_path_factory):
    from storage.market.synthetic import write_folder

    folder = tmp_path_factory.mktemp("data")
    write_folder(market, folder)
    return folder


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def message(self):
        """Standard error without its line wrapping."""
        return " ".join(self.err.split())


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `kellybot ARGS` in this process."""
    from bot.cli.main import main

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["kellybot", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    handlers = logging.root.handlers[:]
    yield run
    # A command's log goes to this test's captured stream, which later tests would find closed.
    logging.root.handlers[:] = handlers
    for package in ("bot", "broker", "storage"):
        logging.getLogger(package).setLevel(logging.NOTSET)
