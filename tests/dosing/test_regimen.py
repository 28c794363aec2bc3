import numpy as np
import pandas as pd
import pytest

from oncourse import dosing


def test_an_on_off_drug_holds_its_state_at_the_latest_dose(content):
    content["drugs"]["drug"] = {"adds_to": "C", "standard_dose": 1, "lasts_days": 2}
    content["definitions"] = {"burden": "2*T"}
    content["equations"] = {"T": "-C*start(burden)/100", "C": 0}
    schedule = pd.DataFrame({"day": [0, 2, 3, 7], "drug": [1, 1, 3, 2]})
    states = dosing.simulate(content, pd.DataFrame({"T": [100]}), schedule)
    on = np.array([1, 1, 1, 3, 3, 0, 0, 2, 2, *[0] * 11])
    assert states.C.tolist() == [0, *on]
    assert states["T"][1:].tolist() == pytest.approx(100 - 2 * on.cumsum())
