"""What is written to .xlsx is what another library reads back, cell by cell."""

from datetime import UTC, date, datetime

import openpyxl
import polars as pl
import pytest

import lineal
from lineal.errors import LimitError
from lineal.output import workbook
from lineal.output.tables import write_frames
from support import run_lineal

TEXTS = ["=1+1", "{=A1}", "+A1", "@SUM(A1)", "https://example.org", "mailto:a@example.org", "007", "1e5", " a\nb "]
TEXTS += ["<r><t>x</t></r>", "TRUE", "#N/A", "2024-01-02"]


def cells(path):
    return list(openpyxl.load_workbook(path).active.iter_cols())


def test_text_stays_text(tmp_path):
    write_frames([pl.DataFrame({"=name": [text]}) for text in TEXTS], tmp_path / "a.xlsx")
    (column,) = cells(tmp_path / "a.xlsx")
    assert [(one.value, one.data_type, one.hyperlink) for one in column] == [(t, "s", None) for t in ["=name", *TEXTS]]


def test_a_value_that_a_cell_would_alter_becomes_text(tmp_path):
    columns = {
        "x": ([0.1 + 0.2, float("inf"), float("nan")], [0.1 + 0.2, "inf", None]),
        "id": ([7, 1234567890123456789, None], [7, "1234567890123456789", None]),
        "day": ([date(2024, 2, 29), date(1850, 1, 2), None], [datetime(2024, 2, 29), "1850-01-02", None]),
        "at": ([datetime(2024, 1, 2, tzinfo=UTC)] * 3, ["2024-01-02 00:00:00.000000+00:00"] * 3),
        "^f.*$": ([True, False, None], [True, False, None]),
    }
    write_frames([pl.DataFrame({name: given for name, (given, _) in columns.items()})], tmp_path / "a.xlsx")
    found = {name.value: [one.value for one in rest] for name, *rest in cells(tmp_path / "a.xlsx")}
    assert found == {name: wanted for name, (_, wanted) in columns.items()}


def test_the_command_writes_the_input_beside_exact_predictions(save, tmp_path):
    data = save("y,x,zip,day,^n.*$\n1,1.50,007,2024-01-02,=A1\n3,2,12,2024-01-03,b\n4.5,NA,3,,c\n8,7,3,2024-01-05,d\n")
    (model := lineal.fit("y ~ x", data)).save(tmp_path / "m.json")
    for name in ("a.XLSX", "a.csv", "a.parquet"):
        assert run_lineal("predict", tmp_path / "m.json", data, "-o", tmp_path / name).stderr == ""
    columns = cells(tmp_path / "a.XLSX")
    assert [one[1].value for one in columns] == [1, 1.5, "007", datetime(2024, 1, 2), "=A1", model.predict(data)[0]]
    assert columns[-1][3].value is None


def test_text_cells_of_a_workbook_stay_text(tmp_path):
    frame = pl.DataFrame({"y": [1, 3, 4], "x": [1, 2, 4], "code": ["12", "13", "14"]})
    write_frames([frame], data := tmp_path / "in.xlsx")
    lineal.fit("y ~ x", data).save(tmp_path / "m.json")
    run_lineal("predict", tmp_path / "m.json", data, "-o", tmp_path / "out.xlsx")
    assert [one[1].value for one in cells(tmp_path / "out.xlsx")[:3]] == [1, 1, "12"]


@pytest.mark.parametrize(("values", "cause"), [([1] * 4, "3 rows below"), (["a" * 32_768], "32,767 characters")])
def test_what_a_sheet_cannot_hold_is_refused_and_the_old_file_kept(values, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 4)
    write_frames([pl.DataFrame({"a": [1, 2, 3]})], path := tmp_path / "a.xlsx")
    with pytest.raises(LimitError, match=rf"{cause}.*\.parquet"):
        write_frames([pl.DataFrame({"a": [value]}) for value in values], path)
    assert ([one.value for one in cells(path)[0]], list(tmp_path.iterdir())) == (["a", 1, 2, 3], [path])
