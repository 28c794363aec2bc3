"""How many cases of the SBML Test Suite `simulate` matches, and why it refuses the others.

    python benchmarks/sbml_suite.py FOLDER

FOLDER holds a folder for each case, with model.xml, results.csv and settings.txt. A case matches if each
reported value is within the case's own tolerances. The script exits with 1 if one that loads is wrong.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd

from oncourse import dosing
from oncourse.errors import InputError


def worst_error(case):
    """The greatest error, as a multiple of what the case allows."""
    lines = (line.partition(":") for line in (case / "settings.txt").read_text().splitlines())
    settings = {key: value.replace(",", " ").split() for key, _, value in lines}
    content = {"sbml": str(case / "model.xml"), "sbml_time_unit": "day"}
    dosing.load_model({**content, "course": {"treat_days": 1, "total_days": 1}})  # some cases have no times
    start, days, steps, absolute, relative = (
        float(settings[key][0]) for key in ("start", "duration", "steps", "absolute", "relative")
    )
    model = dosing.load_model({**content, "course": {"treat_days": days, "total_days": start + days}})
    states = dosing.simulate(model, pd.DataFrame({"patient": [1]}), every=days / steps)[-int(steps) - 1 :]
    values = model.at(model.typical, states["day"].to_numpy(), states[list(model.states)].to_numpy().T)

    document, options = libsbml.readSBML(content["sbml"]), libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    document.convert(options)
    expected, worst = pd.read_csv(case / "results.csv", dtype=float, skipinitialspace=True), 0.0
    for name, right in zip(settings["variables"], expected.to_numpy().T[1:], strict=True):
        found = values[name]
        if species := document.getModel().getSpecies(name):
            place = document.getModel().getCompartment(species.getCompartment())
            if place.getSpatialDimensionsAsDouble() != 0:
                power = (name in settings["amount"]) - species.getHasOnlySubstanceUnits()
                found = found * values[place.getId()] ** float(power)
        with np.errstate(invalid="ignore"):
            error = np.abs(found - right) / (absolute + relative * np.abs(right))
        same = (found == right) | (np.isnan(found) & np.isnan(right))
        worst = max(worst, np.where(same, 0, np.nan_to_num(error, nan=np.inf)).max())
    return worst


def main():
    tally = Counter()
    for case in sorted(path.parent for path in Path(sys.argv[1]).glob("*/model.xml")):
        try:
            error = worst_error(case)
        except InputError as refusal:
            reason = re.sub(r",? '.*?'|, which oncourse.*|\. .*", "", str(refusal).split("model.xml")[-1])
            tally[f"refused: {reason.strip()}"] += 1
            continue
        tally["match" if error <= 1 else "wrong"] += 1
        if error > 1:
            print(f"{case.name} is off by {error:.3g} times its tolerance", flush=True)
    for verdict, count in tally.most_common():
        print(f"{count:4} {verdict}")
    sys.exit(1 if tally["wrong"] else 0)


if __name__ == "__main__":
    main()
