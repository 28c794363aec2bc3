import json

import pandas as pd

from oncourse import dosing
from oncourse.dosing import load_model
from oncourse.dosing.model.loading import revise
from oncourse.reproduce import bcg


def test_the_papers_limits_allow_three_doses_every_hour():
    schedule = pd.DataFrame({"hour": range(8), "bcg": 3})
    assert dosing.broken_limits(bcg.paper_model(0.25, 0.25), schedule).empty
    assert not dosing.broken_limits("bcg-il2", schedule).empty


def test_the_reproduction_sets_ours_beside_the_published(tmp_path, monkeypatch):
    # One weighting, a course of one day and hardly any training keep this short.
    def short(name, parameters=None):
        standard = {"days": [0], "doses": {"bcg": 3, "il2": 3}}
        return revise(
            load_model(name, parameters), course={"treat_days": 1, "total_days": 236}, standard=standard
        )

    monkeypatch.setattr(bcg, "load_model", short)
    monkeypatch.setattr(bcg, "STEPS", (1,))
    monkeypatch.setattr(bcg, "PUBLISHED", {(0.25, 0.25): bcg.PUBLISHED[0.25, 0.25]})
    bcg.reproduce(tmp_path / "out", size=400, effort=0.02)
    result = json.loads((tmp_path / "out/result.json").read_text(encoding="utf-8"))
    standard, *_, personalised = result["table_2"]
    assert 0.2 < standard["ours"]["success"] < 0.4
    assert personalised["published"] == {
        "tumour": [0.302, 0.07],
        "bcg": [5.7, 0.58],
        "il2": [5.52, 0.35],
        "isr": [1.58, 0.14],
        "success": 0.767,
    }
    assert all(row["ours"]["harm"] < 1e-6 for row in result["table_2"])
    cured = {row["patient"]: row["cured"] for row in result["figure_4"] if row["arm"] == "standard"}
    assert (cured["mild"], cured["severe"]) == (True, False)
    assert (tmp_path / "out/report.html").read_text(encoding="utf-8").count("<svg") == 3
