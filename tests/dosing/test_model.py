import json
from pathlib import Path

import pandas as pd
import pytest

from oncourse import dosing
from oncourse.dosing.model.dynamics import MAX_STATES
from oncourse.dosing.model.spec import ModelFile
from oncourse.errors import InputError

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        (
            "equations",
            {"T": "r*T - kk*C*T"},
            r"\[equations\] T uses the unknown symbol 'kk'. Did you mean 'k'",
        ),
        ("states", {"N": 1}, "the state 'N' has no equation"),
        ("equations", {"X": "1"}, "'X', which is no state"),
        ("states", {"T": "C", "C": "T"}, "circle"),
        ("parameters", {"T": 1}, "in both"),
        ("parameters", {"time": 1}, "would stop the clock"),
        ("parameters", {"a b": 1}, "A name is letters"),
        ("parameters", {"r": "1/0"}, "'r' is inf"),
        ("parameters", {"r": True}, "parameters.r"),
        ("drugs", {"other": {"adds_to": "D", "standard_dose": 1}}, "'D', which is no state"),
        ("drugs", {"hour": {"adds_to": "C", "standard_dose": 1}}, "'hour' names a column"),
        ("course", {"treat_days": 30}, "at most total_days"),
        ("course", {"total_day": 30}, "Did you mean 'total_days'"),
        ("course", {"risk": 0.1}, r"course: there is no key 'risk'.*belong in \[success\]"),
        ("course", {"caveat": "A toy."}, "belong above the first table"),
        (
            "limits",
            {"max_dose": {"drug": -1}},
            r"limits\.max_dose\.drug: it should be greater than 0, not -1",
        ),
        ("standard", {"days": [0, -1]}, r"standard\.days\[2\]: .* See docs/model-file.md"),
        ("standard", {"days": [0, 8]}, "after treatment ends"),
        ("standard", {"doses": {"drug": -1}}, "standard.doses.drug"),
        ("limits", {"max_dose": {"drugs": 1}}, "'drugs', which is no drug"),
        ("success", {"always": ["T + 1"]}, "no inequality"),
        ("population", {"k": {"distribution": "normal", "cv": 0.5}}, "reaches zero"),
        ("population", {"q": {"distribution": "normal", "cv": 0.1}}, "'q', which is no state or parameter"),
        ("states", {f"x{i}": 0 for i in range(MAX_STATES)}, f"at most {MAX_STATES}"),
    ],
)
def test_a_mistake_in_a_model_is_named(content, table, change, message):
    content[table] |= change
    with pytest.raises(InputError, match=message):
        dosing.load_model(content)


def test_planning_names_the_tables_that_it_lacks(content):
    del content["success"], content["limits"]
    with pytest.raises(InputError, match=r"needs \[success\] and \[limits\]"):
        dosing.plan(content, pd.DataFrame({"T": [1.0]}))


def test_a_file_that_is_absent_or_no_toml_is_refused(tmp_path):
    with pytest.raises(InputError, match="Built in: adaptive-therapy, bcg-il2, chemo"):
        dosing.load_model("bcg")
    (tmp_path / "model.xml").write_text("<sbml/>")
    with pytest.raises(InputError, match="An SBML file goes in one"):
        dosing.load_model(tmp_path / "model.xml")


def test_day_zero_follows_from_a_patients_own_values(bcg):
    values = bcg.day_zero({"gamma": 380.0, "T_u": 166e4})
    assert (values["A"], values["F_beta"]) == pytest.approx((1e4, 1.38))
    assert bcg.day_zero({"gamma": 380.0, "A": 5.0})["A"] == 5


@pytest.mark.parametrize("name", ["printed", "repaired", "working"])
def test_parameter_sets_are_those_of_the_reference(shared, name):
    expected = pd.read_csv(shared / "bcg/parameters.csv", index_col="name")
    expected = pd.to_numeric(expected[name], errors="coerce").dropna()
    model = dosing.load_model("bcg-il2", name)
    for parameter in set(model.parameters) & set(expected.index):
        assert model.typical[parameter] == expected[parameter], parameter


def test_the_published_schema_is_current():
    assert json.loads((DOCS / "schemas/model.json").read_bytes()) == ModelFile.model_json_schema()


def test_every_key_is_documented():
    page = "".join((DOCS / name).read_text(encoding="utf-8") for name in ("model-file.md", "equations.md"))
    schema = ModelFile.model_json_schema()
    keys = {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}
    assert not [key for key in keys if not any(form in page for form in (f"`{key}`", f"[{key}]", f"[{key}."))]
