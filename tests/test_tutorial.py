"""The tutorial's files and commands, as they are printed, on a synthetic market."""

import re
import shlex
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()


@pytest.mark.slow
def test_the_tutorial_goes_from_an_idea_to_a_verdict(cli, data_folder, monkeypatch):
    monkeypatch.setenv("KELLYBOT_DATA", str(data_folder))
    monkeypatch.setenv("KELLYBOT_UNIVERSE", ",".join(f"SYN{n:03}" for n in range(1, 13)))
    blocks = re.findall(r"(?:Save this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", PAGE, re.S)
    for name, language, text in blocks:
        if name:
            Path(name).write_text(text)
        for line in text.splitlines() if language == "sh" else ():
            result = cli(*shlex.split(line)[1:])
            assert result.code == 0, (line, result.err)
    statuses = cli("status", "--json", "--set", "home=trial").json["portfolios"]
    assert list(statuses) == ["winners", "equal"] and Path("winners.html").exists()
    assert len(statuses["winners"]["holdings"]) == 10 and statuses["equal"]["verdict"] == "luck"
