import numpy as np
import openpyxl
import pandas as pd
import pytest

from oncourse.errors import InputError
from oncourse.tables import as_csv, read_table, write_table

RISKY = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "{=1+1}", "https://example.org"]
FRAME = pd.DataFrame({"=id": [*RISKY, "-1", None], "gain": [-0.5] * 9})


def test_text_is_never_a_formula_in_a_workbook(tmp_path):
    write_table(FRAME, tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][:9]
    assert [cell.value for cell in cells] == ["=id", *RISKY, "-1"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_text_is_never_a_formula_in_a_csv_and_numbers_stay_numbers(capsys):
    write_table(FRAME)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:6] == ["'=id,gain", *(f"'{text},-0.5" for text in RISKY[:5])]
    assert lines[-2:] == ["-1,-0.5", ",-0.5"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_a_table_is_read_back_as_written(tmp_path, suffix):
    write_table(pd.DataFrame({"id": ["007", "é"], "gain": [1.234, 2]}), tmp_path / f"out{suffix}")
    table = read_table(tmp_path / f"out{suffix}")
    assert (table.ids("id").tolist(), table.numbers("gain").tolist()) == (["007", "é"], [1.234, 2])
    assert len(list(tmp_path.iterdir())) == 1


def test_a_text_table_is_spelled_as_pandas_does():
    frame = pd.DataFrame(
        {
            'a, "b"': ["x,y", 'a "b"', "two\nlines", "", None],
            "float": [1.0, -2.0, 0.1, np.nan, np.inf],
            "small": np.float32([0.1, 1, 2, 3, 4]),
            "nullable": pd.array([1, None, 2**60, 4, 5]),
            "flag": [True, False, True, True, True],
            "mixed": [1, "é", 2.5, None, True],
            "level": pd.Categorical(["a", "b", None, "a", "a"]),
            "date": pd.to_datetime(["2020-01-31", None, "2021-02-03", "2021-02-03", "2021-02-03"]),
        }
    )
    joined = pd.concat([frame, frame]).astype({"float": "Float64", "flag": "int64[pyarrow]"})
    for part in (frame, frame[:0], frame[['a, "b"']], frame[["float"]], pd.concat([joined, joined])):
        assert as_csv(part) == part.to_csv(index=False, lineterminator="\n")


def test_every_number_of_a_long_text_table_is_read_back_exactly():
    rng = np.random.default_rng(0)
    values = rng.normal(size=150_000) * 10.0 ** rng.integers(-30, 30, 150_000)
    frame = pd.DataFrame({"value": values, "whole": values.round()})
    found = [[float(cell) for cell in line.split(",")] for line in as_csv(frame).splitlines()[1:]]
    assert found == frame.to_numpy().tolist()


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.csv"):
        write_table(FRAME, tmp_path / "out.docx")
