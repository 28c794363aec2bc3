import libsbml
import numpy as np
import pandas as pd
import pytest

from oncourse import dosing
from oncourse.errors import InputError

math = libsbml.parseL3Formula


def add(create, **fields):
    element = create()
    for name, value in fields.items():
        getattr(element, f"set{name}")(value)
    return element


@pytest.fixture
def document():
    """2 A -> B at the rate k*A*V, from 12 units of A in a volume of 4. So [A] = 3 exp(-2 k t)."""
    document = libsbml.SBMLDocument(3, 1)
    model = document.createModel()
    unit = add(model.createUnitDefinition, Id="day").createUnit
    add(unit, Kind=libsbml.UNIT_KIND_SECOND, Exponent=1, Scale=0, Multiplier=86400)
    model.setTimeUnits("day")
    add(model.createCompartment, Id="V", Size=4, Constant=True)
    common = {"Compartment": "V", "BoundaryCondition": False, "Constant": False}
    add(model.createSpecies, Id="A", InitialAmount=12, HasOnlySubstanceUnits=False, **common)
    add(model.createSpecies, Id="B", InitialConcentration=1, HasOnlySubstanceUnits=True, **common)
    add(model.createParameter, Id="k", Value=99, Constant=True)
    add(model.createFunctionDefinition, Id="law", Math=math("lambda(A, k, A*k)"))
    reaction = add(model.createReaction, Id="step", Reversible=False, Fast=False)
    add(reaction.createReactant, Species="A", Stoichiometry=2, Constant=True)
    add(reaction.createProduct, Species="B", Stoichiometry=1, Constant=True)
    add(add(reaction.createKineticLaw, Math=math("V*law(k, A)")).createLocalParameter, Id="k", Value=0.25)
    return document


@pytest.fixture
def on_day_2(tmp_path):
    def run(document, patient=None, shown=(), **more):
        libsbml.writeSBMLToFile(document, str(tmp_path / "model.xml"))
        content = {"sbml": str(tmp_path / "model.xml"), "course": {"treat_days": 1, "total_days": 2}, **more}
        return dosing.simulate(
            content, pd.DataFrame([{"patient": 1, **(patient or {})}]), definitions=shown
        ).iloc[-1]

    return run


def test_reactions_compartments_functions_and_local_parameters(document, on_day_2):
    found = on_day_2(document)
    assert pytest.approx([3 / np.e, 4 + 6 * (1 - 1 / np.e)], 1e-5) == [found.A, found.B]


def test_rules_and_initial_assignments_follow_a_patients_values(document, on_day_2):
    model = document.getModel()
    for name in ("x", "twice"):
        add(model.createParameter, Id=name, Constant=False)
    add(model.createAssignmentRule, Variable="twice", Math=math("2*k"))
    add(
        model.createInitialAssignment,
        Symbol="x",
        Math=math("twice + root(3, 8) + log(100) + pow(2, 2) - ln(1)"),
    )
    add(model.createRateRule, Variable="x", Math=math("piecewise(twice, time < 1 && k > 0, -1, !(k > 0), 1)"))
    assert on_day_2(document, {"k": 3}).x == pytest.approx(14 + 6 + 1, 1e-4)


def test_a_growing_compartment_dilutes(document, on_day_2):
    document.getModel().getCompartment("V").setConstant(False)
    add(document.getModel().createRateRule, Variable="V", Math=math("2"))
    assert pytest.approx(12 / np.e / 8, 1e-5) == on_day_2(document).A


def test_declared_hours_become_days_and_seconds_are_questioned(document, on_day_2):
    model = document.getModel()
    unit = add(model.createUnitDefinition, Id="hour").createUnit
    add(unit, Kind=libsbml.UNIT_KIND_SECOND, Exponent=1, Scale=0, Multiplier=3600)
    model.setTimeUnits("hour")
    assert pytest.approx(3 / np.e, 1e-5) == on_day_2(document, parameters={"step_k": 0.25 / 24}).A
    model.setTimeUnits("second")
    with pytest.raises(InputError, match="sbml_time_unit"):
        on_day_2(document)
    assert pytest.approx(3 / np.e, 1e-5) == on_day_2(document, sbml_time_unit="day").A


def test_a_misspelt_change_to_a_parameter_is_refused(document, on_day_2):
    with pytest.raises(InputError, match="Did you mean 'step_k'"):
        on_day_2(document, parameters={"stepk": 1})


def rule(model, formula, name="x"):
    add(model.createParameter, Id=name, Value=0, Constant=False)
    add(model.createRateRule, Variable=name, Math=math(formula))


def event(
    model, when, name="surgery", *, priority=None, initial=True, early=True, persistent=True, **changes
):
    made = add(model.createEvent, Id=name, UseValuesFromTriggerTime=early)
    add(made.createTrigger, Math=math(when), Persistent=persistent, InitialValue=initial)
    for variable, formula in changes.items():
        add(made.createEventAssignment, Variable=variable, Math=math(formula))
    if priority:
        add(made.createPriority, Math=math(priority))
    return made


def law(formula):
    return lambda model: model.getReaction(0).getKineticLaw().setMath(math(formula))


@pytest.mark.parametrize("level", [(2, 4), (3, 1)])
def test_no_unit_of_time_is_guessed(on_day_2, level):
    document = libsbml.SBMLDocument(*level)
    rule(document.createModel(), "1")
    with pytest.raises(InputError, match=r"declares no unit of time.*sbml_time_unit"):
        on_day_2(document)
    for unit, days in {"second": 1 / 86400, "hour": 1 / 24, "month": 30.4375, "year": 365.25}.items():
        assert on_day_2(document, sbml_time_unit=unit).x == pytest.approx(2 / days)


@pytest.mark.parametrize("name", ["t", "time", "pi"])
def test_an_undeclared_symbol_is_not_taken_for_a_built_in_one(document, on_day_2, name):
    rule(document.getModel(), "symbol")
    document.getModel().getRule("x").renameSIdRefs("symbol", name)
    with pytest.raises(InputError, match=f"'{name}', which it does not declare"):
        on_day_2(document)


def test_no_name_takes_over_the_clock(document, on_day_2):
    model = document.getModel()
    rule(model, "time")
    with pytest.raises(InputError, match="'time', which would stop the clock"):
        on_day_2(document, parameters={"time": 5})
    assert on_day_2(document, definitions={"time": 5, "t": 5}).x == pytest.approx(2)
    for name in ("t", "time"):
        add(model.createParameter, Id=name, Value=7, Constant=True)
    assert on_day_2(document, parameters={"time": 5}).x == pytest.approx(2)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("root(3, -8) + root(4, 16) + sqrt(9)", 3),
        ("xor(k > 0, k > 1) + 2*xor(true, true, true) + 4*xor(k > 0, false)", 6),
        ("implies(k < 0, false) + 2*implies(k > 0, false)", 1),
        ("rem(-7, 3) + 10*quotient(-7, 3)", -21),
        ("factorial(5) + factorial(0)", 121),
        ("min(3) + max(1, 4, 2)", 7),
        ("sec(1) + csc(1) + cot(1)", 1 / np.cos(1) + 1 / np.sin(1) + 1 / np.tan(1)),
        ("sech(1) + csch(2) + coth(3)", 1 / np.cosh(1) + 1 / np.sinh(2) + 1 / np.tanh(3)),
        ("arcsec(2) + arccsc(2) + arccot(1)", np.pi * (1 / 3 + 1 / 6 + 1 / 4)),
        ("arcsech(0.5) + arccsch(-2) + arccoth(4)", np.arccosh(2) + np.arcsinh(-0.5) + np.arctanh(0.25)),
        ("piecewise(1, k < INF, NaN)", 1),
        ("rateOf(B) + rateOf(k)", 3 * (1 - 1 / np.e)),
        pytest.param(" + ".join(["k"] * 3000), 99 * 3000, id="a long sum"),
        pytest.param(" - ".join(["k"] * 150), -99 * 148, id="a long difference"),
        pytest.param(" || ".join(f"k == {i}" for i in range(200)), 1, id="many alternatives"),
        pytest.param(f"piecewise({', '.join(f'{i}, k < {i}' for i in range(200))})", 100, id="many pieces"),
    ],
)
def test_mathml_has_its_meaning(document, on_day_2, formula, value):
    document.setLevelAndVersion(3, 2, False)
    rule(document.getModel(), formula)
    assert on_day_2(document).x == pytest.approx(2 * value, 1e-5)


def test_functions_that_call_each_other_twice_over_are_not_written_out(document, on_day_2):
    model = document.getModel()
    for i in range(30):
        inner = f"f{i - 1}(x) + f{i - 1}(x)" if i else "x"
        add(model.createFunctionDefinition, Id=f"f{i}", Math=math(f"lambda(x, {inner})"))
    rule(model, "f29(k)")
    assert on_day_2(document).x == pytest.approx(2 * 99 * 2**29)


def test_conversion_factors_and_variable_stoichiometry_scale_a_reaction(document, on_day_2):
    model = document.getModel()
    add(model.createParameter, Id="double", Value=2, Constant=True)
    model.setConversionFactor("double")
    model.getSpecies("B").setConversionFactor("k")
    model.getReaction(0).getProduct(0).setId("n")
    add(model.createInitialAssignment, Symbol="n", Math=math("3"))
    found = on_day_2(document)
    assert pytest.approx([3 * np.exp(-2), 4 + 99 * 3 * 3 * (1 - np.exp(-2))], 1e-5) == [found.A, found.B]


def test_an_event_changes_a_species_and_a_parameter_in_the_files_own_time(document, on_day_2):
    model = document.getModel()
    model.getReaction(0).getKineticLaw().getLocalParameter(0).setValue(0.25 / 24)
    event(model, "time >= 24", A="A + 1", k="A")
    found = on_day_2(document, sbml_time_unit="hour")
    then = 3 * np.exp(-0.5)
    assert pytest.approx([(then + 1) * np.exp(-0.5), then], 1e-5) == [found.A, found.k]


@pytest.mark.parametrize(
    ("settings", "value"),
    [({}, 100), ({"early": False}, 1), ({"persistent": False}, 0), ({"priority": "3"}, 0)],
)
def test_events_at_one_instant_follow_their_settings(document, on_day_2, settings, value):
    event(document.getModel(), "time > 1 && k == 99", "second", **{"priority": "1", **settings}, k="k + 1")
    event(document.getModel(), "time > 1", "first", priority="2", k="0")
    assert on_day_2(document).k == value


@pytest.mark.parametrize(("initial", "value"), [(True, 99), (False, 0)])
def test_a_trigger_that_holds_from_the_start_fires_only_if_it_was_false(document, on_day_2, initial, value):
    event(document.getModel(), "A > 0", initial=initial, k="0")
    assert on_day_2(document).k == value


@pytest.mark.parametrize("by_event", [True, False])
def test_amounts_are_conserved_when_a_compartment_jumps(document, on_day_2, by_event):
    model = document.getModel()
    if by_event:
        event(model, "time > 1", V="8")
    else:
        add(model.createAssignmentRule, Variable="V", Math=math("piecewise(8, time > 1, 4)"))
    assert pytest.approx(12 / np.e / 8, 1e-5) == on_day_2(document, shown=["A"]).A


def test_a_concentration_with_a_rate_rule_is_diluted_by_an_event(document, on_day_2):
    model = document.getModel()
    model.removeReaction(0)
    add(model.createRateRule, Variable="A", Math=math("1"))
    event(model, "time > 1", V="8")
    assert pytest.approx((3 + 1) / 2 + 1) == on_day_2(document, shown=["A"]).A


def composed(document, *references):
    """The document's model as the definition `inner`, and a main model of submodels."""
    document.enablePackage(libsbml.CompExtension.getXmlnsL3V1V1(), "comp", True)
    document.setPackageRequired("comp", True)
    inner = libsbml.ModelDefinition(document.getModel())
    inner.setId("inner")
    document.getPlugin("comp").addModelDefinition(inner)
    main = add(document.createModel, Id="main")
    for i, reference in enumerate(references):
        add(main.getPlugin("comp").createSubmodel, Id=f"site{i}", ModelRef=reference)
    return document


def test_submodels_are_flattened(document, on_day_2):
    found = on_day_2(composed(document, "inner", "inner"), {"site1__A": 1}, sbml_time_unit="day")
    assert pytest.approx([3 / np.e, 1 / np.e], 1e-5) == [found.site0__A, found.site1__A]


@pytest.mark.parametrize(
    ("references", "message"),
    [(["main"], "contains itself"), (["absent"], "not valid SBML"), (["inner"] * 501, "over 500 submodels")],
)
def test_submodels_that_cannot_be_flattened_are_refused(document, on_day_2, references, message):
    with pytest.raises(InputError, match=message):
        on_day_2(composed(document, *references), sbml_time_unit="day")


def test_a_submodel_in_another_file_is_refused(document, on_day_2):
    external = composed(document, "far").getPlugin("comp").createExternalModelDefinition
    add(external, Id="far", Source="other.xml")
    with pytest.raises(InputError, match=r"in another file, 'other\.xml'"):
        on_day_2(document)


def lottery(model):
    for name in ("heads", "tails"):
        event(model, "time > 1", name, priority="1", k=str(len(model.getListOfEvents())))


def branching(model):
    for i in range(30):
        inner = f"f{i - 1}(x + 1) + f{i - 1}(x*2)" if i else "x"
        add(model.createFunctionDefinition, Id=f"f{i}", Math=math(f"lambda(x, {inner})"))
    law("f25(A)")(model)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda model: add(event(model, "A < 2", A="3").createDelay, Math=math("1")), "a delay, 'surgery'"),
        (lambda model: (event(model, "time > 1", "a", V="1"), event(model, "time > 1", A="1")), "may resize"),
        (lottery, "left to chance.*'heads' and 'tails'"),
        (lambda model: add(model.createAlgebraicRule, Math=math("A - B")), "algebraic rule"),
        (lambda model: add(model.createConstraint, Math=math("A > 0")), "constraint"),
        (lambda model: model.getReaction(0).setFast(True), "fast reaction, 'step'"),
        (lambda model: model.getParameter("k").unsetValue(), "'k' no finite value"),
        (law("delay(A, 1)"), "delay"),
        (branching, "over 50,000 terms"),
        (
            lambda model: model.getSBMLDocument().enablePackage(
                libsbml.QualExtension.getXmlnsL3V1V1(), "qual", True
            ),
            "package 'qual'",
        ),
    ],
)
def test_what_is_not_supported_is_refused_by_name(document, on_day_2, change, name):
    change(document.getModel())
    with pytest.raises(InputError, match=name):
        on_day_2(document)


@pytest.mark.parametrize("text", ["", "<sbml", "<html/>", "<a>" * 5000, '<!DOCTYPE a [<!ENTITY b "c">]><a/>'])
def test_a_file_that_is_no_sbml_is_refused(tmp_path, text):
    (tmp_path / "model.xml").write_text(text)
    with pytest.raises(InputError, match=r"model\.xml"):
        dosing.load_model({"sbml": str(tmp_path / "model.xml"), "course": {"treat_days": 1, "total_days": 2}})


@pytest.mark.parametrize(("number", "days"), [(732, 236), (779, 236), (1034, 236), (791, 100), (814, 1000)])
def test_published_models_match_libroadrunner(shared, number, days):
    path = str(shared / f"sbml/BIOMD{number:010}.xml")
    runner = pytest.importorskip("roadrunner").RoadRunner(path)
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-11, 1e-14
    model = dosing.load_model({"sbml": path, "course": {"treat_days": 56, "total_days": days}})
    species = runner.model.getFloatingSpeciesIds() + runner.model.getBoundarySpeciesIds()
    names = [f"[{state}]" if state in species else state for state in model.states]
    expected = np.array(runner.simulate(0, days, days + 1, names))
    found = dosing.simulate(model, pd.DataFrame({"patient": [1]}))[list(model.states)].to_numpy()
    assert (np.abs(found - expected) <= 1e-4 * (np.abs(expected) + 1e-3)).all()
    last = dosing.simulate(model, pd.DataFrame({"patient": [1]}), every=days)[list(model.states)]
    assert last.iloc[-1].tolist() == pytest.approx(expected[-1], rel=1e-3, abs=1e-6)
