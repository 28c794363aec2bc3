import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from oncourse import dosing
from oncourse.dosing.planning.limits import within_limits


def test_each_broken_limit_is_listed(content):
    content["limits"]["total_dose"] = 6
    schedule = pd.DataFrame({"hour": [0, 23, 71, 95, 190], "drug": [2.1, 0.5, 0.5, 1.25, 2]})
    found = dosing.broken_limits(content, schedule)
    expected = [
        (0, "max_dose"),
        (23, "hours_between"),
        (71, "window_dose"),
        (95, "dose_step"),
        (190, "total_dose"),
    ]
    assert list(zip(found.hour, found.limit, strict=True)) == expected


def test_the_largest_weekly_doses_and_the_standard_protocol_break_nothing(bcg):
    assert dosing.broken_limits(bcg, pd.DataFrame({"hour": [0, 168], "bcg": 3, "il2": 3})).empty
    assert dosing.broken_limits(bcg, None).empty


@given(arrays(float, (40, 2), elements=st.floats(0, 5), fill=st.just(0.0)))
def test_any_wish_is_brought_within_the_limits(bcg, wanted):
    hours = 12.0 * np.arange(40)
    doses = within_limits(bcg, hours, wanted[None])[0]
    assert (np.diff(hours[doses.any(axis=1)]) >= 24).all()
    assert all((doses[first : first + 14].sum(axis=0) <= 3 + 1e-9).all() for first in range(40))
    assert np.allclose(doses * 10, np.round(doses * 10))
    assert (doses.cumsum(axis=0) <= wanted.cumsum(axis=0) + 0.0501).all()
