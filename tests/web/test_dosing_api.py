import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncourse import dosing
from oncourse.web.app import create_app

PATIENT = {"T": 2e8, "kill": 2.8, "toxicity": 0.07}


def ask(api, path, **question):
    reply = api.post(f"/api/{path}", json={"patient": PATIENT, **question})
    assert reply.status_code == 200, reply.text
    return reply.json()


def doses(*pairs):
    return [{"hour": 24 * day, "doses": {"chemo": dose}} for day, dose in pairs]


def as_doses(table):
    return [{"hour": row.hour, "doses": {"chemo": row.chemo}} for row in table.itertuples() if row.chemo]


def test_untreated_the_tumour_grows_logistically_and_nobody_is_cured(dosing_api):
    course = ask(dosing_api, "simulate", schedule=[])
    truth = 1e12 / (1 + (1e12 / 2e8 - 1) * np.exp(-0.03 * np.array(course["days"])))
    assert course["tumour"] == pytest.approx(truth, rel=1e-2)
    assert (course["chance"], course["cured"], course["days"][-1]) == (0, False, 120)


def test_each_arm_is_the_librarys(dosing_api, dosing_folder):
    run = dosing.open_run(dosing_folder)
    plans = dosing.plan(run.model, pd.DataFrame([{"patient": 1, **PATIENT}]), 0.15)
    expected = {
        "standard": (
            dosing.standard_schedule(run.model),
            dosing.chance_of_success(run.model, PATIENT, None, 0.15),
        ),
        "plan": (plans.schedule, plans.summary["chance"][0]),
        "controller": (
            dosing.roll_out(run.controller, PATIENT),
            dosing.chance_under_control(run.controller, PATIENT, 0.15),
        ),
    }
    for arm, (schedule, chance) in expected.items():
        course = ask(dosing_api, "propose", arm=arm, uncertainty=0.15)
        assert (course["schedule"], course["chance"], course["broken"]) == (as_doses(schedule), chance, [])


def test_measurement_error_turns_a_certain_outcome_into_a_chance(dosing_api):
    exact, noisy = (ask(dosing_api, "propose", arm="standard", uncertainty=error) for error in (0, 0.3))
    assert 0 < noisy["chance"] < 1
    assert noisy["chance"] != exact["chance"]
    assert noisy["tumour"] == exact["tumour"]


def test_each_broken_limit_is_placed(dosing_api):
    broken = ask(dosing_api, "simulate", schedule=doses((0, 1), (1, 0.5), (20, 2.5)))["broken"]
    assert [(each["hour"], each["limit"]) for each in broken] == [
        (24, "hours_between"),
        (480, "max_dose"),
        (480, "window_dose"),
    ]


def test_a_cure_by_overdose_is_no_success(dosing_api):
    course = ask(dosing_api, "simulate", schedule=doses(*((day, 2) for day in range(20))))
    assert (course["tumour"][-1] < 1, course["cured"], course["chance"]) == (True, False, 0)
    assert course["unsafe"]


@pytest.mark.parametrize(
    ("question", "field"),
    [
        ({"patient": {"T": -1}}, "T"),
        ({"patient": {"T": "big"}}, "T"),
        ({"patient": {"tumor": 1}}, "tumor"),
        ({"uncertainty": 20}, "uncertainty"),
        ({"schedule": doses((0, 1), (56, 1))}, "schedule.1.hour"),
        ({"schedule": doses((0, -1))}, "schedule.0.doses.chemo"),
        ({"schedule": doses((0, None))}, "schedule.0.doses.chemo"),
        ({"schedule": [{"hour": 0, "doses": {"bcg": 1}}]}, "schedule.0.doses.bcg"),
    ],
)
def test_each_bad_value_is_refused_at_its_field(dosing_api, question, field):
    reply = dosing_api.post("/api/simulate", json={"patient": {}, "schedule": []} | question)
    assert (reply.status_code, [each["field"] for each in reply.json()["errors"]]) == (422, [field])


@settings(max_examples=30)
@given(
    st.dictionaries(
        st.sampled_from(["T", "N", "kill", "capacity", "half"]),
        st.sampled_from([0, 1e-300, 1e-9, 1e30, 9e99, None, "", True]),
        max_size=2,
    ),
    st.sampled_from(["standard", "controller"]),
)
def test_no_value_is_a_server_error(dosing_api, patient, arm):
    body = json.dumps({"patient": patient, "arm": arm})
    reply = dosing_api.post("/api/propose", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code in (200, 422)


def test_an_upload_of_visits_gets_the_controllers_doses(dosing_api, dosing_folder):
    visits = pd.DataFrame({"patient": ["a", "b"], "T": [1e7, 9e8]})
    expected = dosing.open_run(dosing_folder).recommend(visits).to_csv(index=False)
    assert dosing_api.post("/api/table", content=visits.to_csv(index=False)).text == expected


def test_a_regimen_is_shown_in_its_units_with_its_rules_and_nadirs(serving, tmp_path):
    dosing.trial("myelosuppression", size=20, arms=["hold and step down"], sensitivities=False).save(
        tmp_path / "run"
    )
    with serving(create_app(tmp_path / "run")) as api:
        assert "Neutrophils before treatment <small>(10⁹/L)" in api.get("/").text
        about, patient = api.get("/api/run").json(), {"circ0": 2.0, "CL": 500, "slope": 14}
        standard, ruled = (
            ask(api, "propose", patient=patient, arm=it, uncertainty=0) for it in ("standard", "rule1")
        )
        assert api.post("/api/propose", json={"patient": {}, "arm": "rule3"}).status_code == 422
    assert (about["doses"]["docetaxel"]["unit"], about["rules"]["rule1"]["name"]) == (
        "mg/m²",
        "hold and step down",
    )
    assert standard["breach"] == 1
    assert standard["nadirs"][0]["median"] == pytest.approx(min(standard["states"]["ANC"]), rel=0.1)
    assert standard["bounds"] == {"ANC": 0.5, "": pytest.approx(0.7 * standard["tumour"][0])}
    assert [it["doses"]["docetaxel"] for it in ruled["schedule"][:2]] == [75, 55]
