import numpy as np
import pytest

from oncourse import dosing
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.solver.batch import Batch


def watching(*texts):
    """From x = 1, x = exp(r t). After one dose on day 0, C = 5 exp(-2t) and E = 5 (exp(-t) - exp(-2t))."""
    model = dosing.load_model(
        {
            "parameters": {"r": 0.1, "level": 1},
            "states": {"x": 1, "C": 0, "E": 0},
            "equations": {"x": "r*x", "C": "-2*C", "E": "C - E"},
            "drugs": {"drug": {"adds_to": "C", "standard_dose": 5}},
            "course": {"treat_days": 50, "total_days": 50},
        }
    )
    model.watched = [model.parsed(text, "watched") for text in texts]
    return model


def dose_on(day, count=1):
    return Schedules.shared(np.array([24.0 * day]), np.ones((1, 1)), count)


@pytest.mark.parametrize("days", [[50], [3, 7, 50]])
def test_crossings_are_dated_inside_a_step_and_carried_on(days):
    rates = np.random.default_rng(0).uniform(0.02, 0.3, 30)
    batch = Batch(watching("x - 2", "x", "-x", "C - 1", "t - 20.5"), {"r": rates}, 30)
    for day in days:
        batch.advance(dose_on(4, 30), np.array([day]))
    assert batch.crossed[:, 0] == pytest.approx(np.log(2) / rates, rel=2e-4)
    assert batch.crossed[:, 1:] == pytest.approx(np.tile([0, np.inf, 4, 20.5], (30, 1)))


@pytest.mark.parametrize("rough", [False, True])
def test_a_crossing_that_is_over_within_a_step_is_found(rough):
    levels = np.array([1, 1.24, 1.249, 1.251])
    batch = Batch(watching("E - level"), {"level": levels}, 4, rough=rough)
    batch.advance(dose_on(0, 4), np.array([50]))
    assert batch.peaks[:, 0] + levels == pytest.approx(1.25, rel=1e-4)
    first = -np.log((1 + np.sqrt(1 - levels[:3] / 1.25)) / 2)
    assert batch.crossed[:, 0] == pytest.approx([*first, np.inf], abs=2e-3)


def test_a_patient_is_frozen_at_the_chosen_crossing():
    batch = Batch(watching("x - 2.001", "x - 2", "t"), {"r": np.array([0.1, 0.01])}, 2, until=1)
    batch.advance(dose_on(30, 2), np.array([10]))
    states = batch.advance(dose_on(30, 2), np.array([31, 50]))
    day = 10 * np.log(2)
    assert states[0] == pytest.approx(np.array([[2, 0, 0], [2, 0, 0]]))
    assert batch.peaks[0] == pytest.approx([-0.001, 0, day], rel=1e-4, abs=1e-9)
    assert batch.crossed[0] == pytest.approx([np.inf, day, 0], rel=1e-4, abs=1e-9)
    assert batch.states[1, 0] == pytest.approx(np.exp(0.5), rel=1e-4)
    assert np.isinf(batch.failed).all()
