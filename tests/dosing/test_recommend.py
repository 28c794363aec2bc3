import numpy as np
import pandas as pd
import pytest

from oncourse import dosing
from oncourse.errors import InputError


@pytest.fixture(scope="module")
def visits(toy, trained):
    """The daily readings and doses of a patient whom the controller treats."""
    schedule = dosing.roll_out(trained.controller, {"T": 5e5})
    states = dosing.simulate(toy, pd.DataFrame({"T": [5e5]}), schedule)[:8]
    return states.assign(hour=24 * states.pop("day")).merge(schedule, how="left").fillna(0)


def test_recommendations_are_the_doses_of_the_closed_loop(trained, visits):
    histories = [visits[: k + 1].assign(patient=k, drug=[*visits.drug[:k], np.nan]) for k in range(8)]
    found = trained.recommend(pd.concat(histories).sample(frac=1, random_state=0)).sort_values("patient")
    assert found.hour.tolist() == visits.hour.tolist()
    assert found.drug.tolist() == visits.drug.tolist()
    assert not found.note.str.contains("missing|Unlike").any()


def test_what_was_really_given_sets_the_limits(trained, visits):
    found = trained.recommend(visits[:3].assign(T=5e5, drug=[2, 0.75, 0]))
    assert found.drug[0] == 0.2
    assert "limits hold" in found.note[0]
    assert trained.recommend(visits[:2].assign(T=5e5, hour=[0, 13], drug=[0, 0.1])).drug[0] == 0


def test_doubts_are_noted(trained, visits):
    def note(table):
        return trained.recommend(table).note[0]

    assert "already given" in note(visits[:1])
    assert "readings were missing" in note(visits.iloc[[0, 4]].assign(drug=[2, 0]))
    assert "Unlike anything seen in training: T." in note(pd.DataFrame({"T": [1e12]}))
    late = trained.recommend(visits.iloc[[0, 4]].assign(hour=[0, 400], drug=[2, 0]))
    assert "no decision left" in late.note[0]
    assert np.isnan(late.drug[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it[1:], "never is 0"),
        (lambda it: it.drop(columns="drug"), "no column 'drug'"),
        (lambda it: it.assign(T=np.nan), "needs a reading at hour 0"),
        (lambda it: it.assign(T=-5.0), "'T' is negative"),
        (lambda it: it.assign(hour=0), "repeats"),
    ],
)
def test_a_history_that_cannot_be_trusted_is_refused(trained, visits, change, message):
    with pytest.raises(InputError, match=message):
        trained.recommend(change(visits))


def test_a_clinics_controller_recommends_its_own_closed_loop_in_cycles_and_from_states(content):
    content["definitions"] = {"burden": "2*T"}
    content["drugs"]["drug"] |= {"cycle_days": "1-2", "levels": [0.5, 1, 2]}
    content |= {
        "course": {"cycles": 3, "cycle_length": 4, "total_days": 20},
        "limits": None,
        "standard": None,
    }
    content["observation"]["clinic"] = {"reads": ["burden", "C"], "every_hours": 48, "less_often": {"C": 96}}
    run = dosing.train(content, effort=0.03)
    schedule = dosing.roll_out(run.controller, {"T": 5e5})
    states = dosing.simulate(content, pd.DataFrame({"T": [5e5]}), schedule)[:9]
    visits = states.assign(hour=24 * states.pop("day")).merge(schedule, how="left").fillna(0)
    visits = visits.assign(
        T=visits["T"].where(visits.hour % 48 == 0), C=visits.C.where(visits.hour % 96 == 0)
    )
    histories = [visits[: k + 1].assign(patient=k, drug=[*visits.drug[:k], np.nan]) for k in (0, 4, 8)]
    found = run.recommend(pd.concat(histories))
    assert (found.hour.tolist(), found.drug.tolist()) == ([0, 96, 192], visits.drug[::4].tolist())
    assert "Repeat it each time that it is due before hour 96" in found.note[0]
    assert not found.note.str.contains("missing").any()
