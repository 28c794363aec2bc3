import sys
from pathlib import Path

import pandas as pd
import pytest

from oncourse.cli import main

MODEL = """
states = { x = 1 }
equations = { x = 1 }
definitions = { twice = "2*x", square = "x^2" }
events.cut = { when = "x > 2.5", set = { x = %s } }
course = { treat_days = 2, total_days = 2 }
"""


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    def run(left, options=""):
        monkeypatch.chdir(tmp_path)
        Path("model.toml").write_text(MODEL % left)
        Path("in.csv").write_text("patient,Remarks\na,checked\n")
        command = f"oncourse dose simulate model.toml --patients in.csv --out out.csv {options}"
        monkeypatch.setattr(sys, "argv", command.split())
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    return run


def test_definitions_are_written_after_the_states(simulate):
    assert simulate(1, "--definitions square,twice") == 0
    last = pd.read_csv("out.csv").iloc[-1]
    assert last[2:].to_dict() == pytest.approx({"x": 1.5, "square": 2.25, "twice": 3})


def test_an_event_that_never_settles_exits_with_2(simulate, capsys):
    assert simulate(2.5) == 2
    assert "the event 'cut' never settles" in capsys.readouterr().err
    assert not Path("out.csv").exists()
