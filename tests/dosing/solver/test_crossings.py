import numpy as np
import pandas as pd
import pytest

from oncourse import dosing
from oncourse.dosing.schedules import Schedules
from oncourse.dosing.solver.batch import Batch
from oncourse.errors import InputError

ONE = pd.DataFrame({"patient": [1]})


def model_of(states, equations, days=100, **more):
    course = {"treat_days": days, "total_days": days}
    return dosing.load_model({"states": states, "equations": equations, "course": course, **more})


def last_day(model, patients=ONE, schedule=None, every=None):
    states = dosing.simulate(model, patients, schedule, every or model.total_days)
    return states[states.day == model.total_days]


PULSES = {
    "(u >= a)*(u < a + w)": 1,
    "abs(u - a) < w": 2,
    "(u - a)^2 < w^2": 2,
    "floor((u - a)/w/100) == 0": 100,
    "max(0, 1 - abs(u - a)/w)": 1,
    "max(0, 1 - ((u - a)/w)^2)": 4 / 3,
    "sqrt(max(0, 1 - ((u - a)/w)^2))": np.pi / 2,
    "if(abs(u - a) < w, sqrt(1 - ((u - a)/w)^2), 0)": np.pi / 2,
    "exp(-((u - a)/w)^2)": np.sqrt(np.pi),
    "exp(-abs(u - a)/w)": 2,
    "2^-((u - a)/w)^2": np.sqrt(np.pi / np.log(2)),
    "1/(1 + ((u - a)/w)^4)": np.pi / np.sqrt(2),
    "1/(1 + ((u - a)/w)^12)": np.pi / 6 / np.sin(np.pi / 12),
    "1/cosh((u - a)/w)": np.pi,
    "(1 + ((u - a)/w)^2)^-3": 3 * np.pi / 8,
    "tanh((u - a)/w) - tanh((u - a)/w - 3)": 6,
    "1/(1 + exp((a - u)/w)) - 1/(1 + exp((a - u)/w + 3))": 3,
}


@pytest.mark.parametrize("clock", ["t", "T"])
@pytest.mark.parametrize("pulse", PULSES)
def test_a_narrow_pulse_has_its_area_whatever_the_output_interval(pulse, clock):
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({"a": rng.uniform(20, 80, 24), "w": 10 ** rng.uniform(-3, -1, 24)})
    tables = {"parameters": {"a": 50, "w": 1}, "definitions": {"u": clock}}
    model = model_of({"x": 1, "T": 0}, {"x": f"({pulse})/w", "T": 1}, **tables)
    for every in (100, 7):
        assert last_day(model, patients, every=every).x.tolist() == pytest.approx(
            [1 + PULSES[pulse]] * 24, 1e-3
        )


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("mod(t, 7) < 0.001", 0.015),
        ("sin(2*pi*t) > 0.9999", 100 * np.arccos(0.9999) / np.pi),
        ("sin(pi*t)^400", 100 * np.prod(1 - 1 / np.arange(2, 401, 2))),
    ],
)
def test_every_pulse_of_a_train_is_met(pulse, area):
    assert last_day(model_of({"x": 0}, {"x": pulse})).x.item() == pytest.approx(area, 2e-3)


@pytest.mark.parametrize("window", ["(y > 50)*(y < 50.001)", "abs(y - 50.0005) < 0.0005"])
def test_a_narrow_window_in_a_state_is_met(window):
    found = last_day(model_of({"x": 0, "y": 1}, {"x": window, "y": "0.05*y"}))
    assert found.x.item() == pytest.approx(20 * np.log(50.001 / 50), 1e-3)


@pytest.mark.parametrize(
    ("term", "area"),
    [("t^n", 2000 / 3), ("max(0, t - 19)^n", 486), ("if(t > 0, t/t^n, 0)", 2000 / 3)],
)
def test_a_power_of_time_can_start_from_zero(term, area):
    found = last_day(model_of({"x": 0}, {"x": term}, parameters={"n": 0.5}))
    assert found.x.item() == pytest.approx(area, 1e-4)


def test_a_brief_rise_over_a_threshold_is_timed():
    model = model_of({"x": 0, "C": 5, "E": 0}, {"x": "E > 1.24", "C": "-2*C", "E": "C - E"})
    root = np.sqrt(1 - 1.24 / 1.25)
    assert last_day(model).x.item() == pytest.approx(np.log((1 + root) / (1 - root)), 2e-3)


def test_a_switch_can_hold_a_state_on_its_threshold():
    # N reaches 2 on day 10 ln 2. To hold it there, treatment is on a third of the time.
    equations = {"N": "0.1*N - 0.3*N*on", "given": "on"}
    model = model_of({"N": 1, "given": 0}, equations, definitions={"on": "N > 2"})
    found = last_day(model)
    assert [found.N.item(), found.given.item()] == pytest.approx([2, (100 - 10 * np.log(2)) / 3], 1e-4)


def test_a_large_count_is_not_followed_by_ones():
    found = last_day(model_of({"x": 1e9}, {"x": "0.05*floor(x)"}))
    assert found.x.item() == pytest.approx(1e9 * np.exp(5), 1e-4)


def test_a_peak_and_a_crossing_stop_at_a_switch():
    model = model_of({"x": 0}, {"x": "if(t < 30.5, 1, -1)"})
    model.watched = [model.parsed(text, "watched") for text in ("x - 30.4", "x - 30.6")]
    batch = Batch(model, {}, 1)
    batch.advance(Schedules.standard(model, 1), np.array([100]))
    assert [*batch.peaks[0], *batch.crossed[0]] == pytest.approx([0.1, -0.1, 30.4, np.inf])


def test_an_event_fires_each_time_that_its_condition_turns_true():
    events = {"surgery": {"when": "T > 8", "set": {"T": "T/4", "count": "count + 1"}}}
    model = model_of({"T": 1, "count": 0}, {"T": "r*T", "count": 0}, parameters={"r": 1}, events=events)
    rates = np.random.default_rng(0).uniform(0.01, 0.3, 40)
    count = np.ceil((100 * rates - np.log(8)) / np.log(4)).clip(0)
    for every in (100, 1):
        found = last_day(model, pd.DataFrame({"r": rates}), every=every)
        assert found["count"].tolist() == count.tolist()
        assert found["T"].tolist() == pytest.approx(np.exp(100 * rates) / 4**count, 1e-3)


@pytest.mark.parametrize(
    ("when", "count"), [("t == 33.3", 1), ("mod(t, 0.7) == 0", 143), ("mod(t, 7) == 6", 14), ("y == 0", 1)]
)
def test_an_equality_is_met_between_outputs(when, count):
    events = {"visit": {"when": when, "set": {"x": "x + 1"}}}
    assert (
        last_day(model_of({"x": 0, "y": 1}, {"x": 0, "y": "-0.1 - y/100"}, events=events)).x.item() == count
    )


def test_a_dose_sets_off_an_event_and_the_event_is_carried_between_calls():
    tables = {
        "drugs": {"drug": {"adds_to": "C", "standard_dose": 1}},
        "events": {"rescue": {"when": "C > 1.5", "set": {"first": "if(x, first, t)", "x": "x + 1"}}},
    }
    model = model_of({"C": 0, "x": 0, "first": 0}, {"C": "-C/10", "x": 0, "first": 0}, **tables)
    batch, doses = (
        Batch(model, {}, 1),
        Schedules.shared(24.0 * np.array([0, 2, 3, 60, 61]), np.ones((5, 1)), 1),
    )
    for day in range(1, 101):
        batch.advance(doses, np.array([day]))
    assert batch.states[0, 1:].tolist() == [2, 2]


@pytest.mark.parametrize(
    "events",
    [
        {"a": {"when": "x < 0", "set": {"x": 0}}},
        {"a": {"when": "x < 0", "set": {"v": "-v/2"}}},  # a ball that bounces for ever in a finite time
        {"a": {"when": "(x < 0)*(n == 0)", "set": {"n": 1}}, "b": {"when": "n == 1", "set": {"n": 0}}},
    ],
)
def test_an_event_that_never_settles_is_refused(events):
    model = model_of({"x": 1, "v": 0, "n": 0}, {"x": "v", "v": -2, "n": 0}, events=events)
    with pytest.raises(InputError, match=r"the event '[ab]' never settles: on day [13] "):
        last_day(model)


def test_an_event_that_sets_an_undefined_value_fails_the_solve():
    model = model_of({"x": 1}, {"x": 0}, events={"a": {"when": "t >= 100", "set": {"x": "log(-x)"}}})
    with pytest.raises(InputError, match=r"undefined.* day 100"):
        last_day(model)


@pytest.mark.parametrize(
    ("name", "message"), [("k", r"Move it to \[states\]"), ("z", "'z', which is no state")]
)
def test_an_event_sets_only_states(name, message):
    with pytest.raises(InputError, match=message):
        model_of({"x": 1}, {"x": 0}, parameters={"k": 1}, events={"a": {"when": "t > 1", "set": {name: 1}}})


@pytest.mark.parametrize("rough", [False, True])
def test_a_state_that_decays_to_nothing_is_never_seen_below_it(rough):
    equations = {"C": "-k*C", "x": "sqrt(C) + (mod(t, 3) < 1)"}
    model = model_of({"C": 1, "x": 0}, equations, 99, parameters={"k": 1})
    model.watched = [model.parsed(text, "watched") for text in ("C^1.5", "-C - 1e-9")]
    rates = 10 ** np.random.default_rng(0).uniform(-0.3, 3, 500)
    batch = Batch(model, {"k": rates}, 500, rough=rough)
    batch.advance(Schedules.standard(model, 500), np.array([99]))
    assert batch.states[:, 1] == pytest.approx(33 + 2 / rates, 1e-3)
    assert (batch.peaks[:, 0] == 1).all()
    assert np.isinf(batch.crossed[:, 1]).all()


def test_functions_of_a_state_that_stands_still_are_exact():
    found = last_day(
        model_of({"x": 0, "n": 3}, {"x": "(2^n == 8) + (10^n == 1000)*min(abs(n), ceil(n/4))", "n": 0})
    )
    assert found.x.item() == pytest.approx(200)


def test_a_floor_can_hold_a_state_on_a_whole_number():
    found = last_day(model_of({"x": 0, "sum": 0}, {"x": "1.25 - floor(x)", "sum": "floor(x)"}, 10))
    assert [found.x.item(), found["sum"].item()] == pytest.approx([2, 10.5], 1e-4)


def test_sides_that_differ_only_by_rounding_do_not_stall_a_solve():
    model = model_of({"x": 1, "y": 1}, {"x": "r*x", "y": "r*y/3*3"}, parameters={"r": 1})
    model.watched = [model.parsed("max(x, y)", "watched")]
    rates = np.random.default_rng(0).uniform(0.01, 0.1, 50)
    batch = Batch(model, {"r": rates}, 50)
    batch.advance(Schedules.standard(model, 50), np.array([100]))
    assert batch.peaks[:, 0] == pytest.approx(np.exp(100 * rates), 1e-3)


def test_a_switch_that_has_chattered_stays_sharp_as_its_sides_shrink():
    # x is held on y until day 1. Both then fall by e^20, x the further, and x is back above y on day 31.
    equations = {
        "x": "if(t < 1, if(x > y, -1, 1)*x, if(t < 21, -1.1*x, 0.2*x))",
        "y": "-y*(t > 1)*(t < 21)",
        "above": "(x > y)*(t > 2)",
    }
    found = last_day(model_of({"x": 1e12, "y": 1e12, "above": 0}, equations, 40))
    assert found.above.item() == pytest.approx(9, 1e-3)
