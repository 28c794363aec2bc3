"""Errors and notes say what they are about as data."""

import json
import pickle
import re
from pathlib import Path
from typing import get_args

import pytest

import oncourse
from oncourse import InputError
from oncourse.errors import Kind, Note
from oncourse.explore.answers import FieldError
from oncourse.tables import read_bytes


def test_a_bad_cell_gives_its_column_its_row_in_the_file_and_the_bare_cause():
    table = read_bytes(b"A title\n\nid,age,site\na,61,x\nb,old,y\nc,70,z\n", "t.csv")
    with pytest.raises(InputError) as caught:
        table.numbers("age", "id")
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.kind, error.column, error.row) == ("value", "age", 5)
        assert str(error) == f"t.csv, column 'age', patient b (row 5): {error.cause}"


def test_an_absent_column_has_no_row():
    with pytest.raises(InputError) as caught:
        read_bytes(b"id,age\na,61\n", "t.csv").require("sex")
    error = caught.value
    assert (error.kind, error.column, error.row, error.cause) == ("column", "sex", None, str(error))


def test_a_forms_mistakes_survive_pickling():
    assert pickle.loads(pickle.dumps(FieldError({"age": "No."}))).messages == {"age": "No."}


def test_a_note_is_a_string_everywhere_and_keeps_its_data_through_pickling():
    note = pickle.loads(pickle.dumps(Note("Read thus.", "repair", "age")))
    assert (note, json.dumps(note), note.kind, note.column) == ("Read thus.", '"Read thus."', "repair", "age")


def test_the_manual_gives_every_kind():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
    table = page.partition("| `kind` | Meaning |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == set(get_args(Kind))


@pytest.fixture
def load(two_stages):
    table, study = two_stages
    return lambda settings=study, **columns: oncourse.load(settings, table.assign(**columns))


def at_row_5(name, cell):
    return {name: lambda table: table[name].astype(object).mask(table.index == 4, cell)}


@pytest.mark.parametrize(
    ("change", "about"),
    [
        (at_row_5("dead", None), ("blank", "dead", 5)),
        (at_row_5("y", -1), ("value", "y", 5)),
        (at_row_5("a1", 7), ("size", "a1", 5)),
        ({"x0": lambda table: table["dead"]}, ("bias", "x0", None)),
        ({"x0": lambda table: "note " + table["id"].astype(str)}, ("size", "x0", None)),
    ],
)
def test_a_refused_cohort_says_which_column_and_why(load, change, about):
    with pytest.raises(InputError) as caught:
        load(**change)
    assert (caught.value.kind, caught.value.column, caught.value.row) == about


def test_notes_keep_their_kind_and_column_in_a_saved_run(load, tmp_path):
    cohort = load(x1=1, **at_row_5("x0", "n/a"))
    about = [(note, note.kind, note.column) for note in cohort.notes]
    assert {("repair", "x0"), ("exclusion", "x1"), ("assumption", "dead")} <= {each[1:] for each in about}
    oncourse.fit(cohort, "bj", bootstrap=0).save(tmp_path / "run")
    opened = oncourse.open_run(tmp_path / "run")
    for notes in opened.result.notes, opened.cohort.notes:
        assert [(note, note.kind, note.column) for note in notes][: len(about)] == about
