import csv
import io
import zipfile
from contextlib import suppress

import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lineal
from lineal.errors import LinealError
from lineal.sources import ReadOptions
from lineal.sources.opening import open_files

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
PIECES = [*(bytes([byte]) for byte in b',;\t "\r\n\0\xffyx1.-%'), b"NA", b"2024-01-02", b"1,2\n", b"TRUE", b"Average"]


@seeded
@given(
    st.sampled_from([b"", b"y,x\n", b"y,x\n" + b"1,2\n" * 30, b"\x1f\x8b"]),
    st.binary() | st.lists(st.sampled_from(PIECES), max_size=60).map(b"".join),
    st.sampled_from(["a.csv", "a.csv", "a.csv", "a.parquet", "a.xlsx", "a.ods", "a.zip", "a.dta", "a.sas7bdat"]),
)
def test_any_bytes_give_rows_or_a_lineal_error(tiny_blocks, save, start, rest, name):
    with suppress(LinealError):
        lineal.fit("y ~ .", save(start + rest, name))
    with suppress(LinealError):
        table = open_files(save(start + rest, name), ReadOptions(), ["y"])
        request = dict.fromkeys(table.names, True)
        for chunk in table.chunks(request, 7, original=True):
            assert chunk.frame.columns == list(request)
            assert chunk.frame.height == chunk.original.height <= 7


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    data = pd.DataFrame({"y": [1.5, 2, 4, 3] * 5, "r": [1, 2, 3, 1] * 5, "t": range(20), "s": list("abab") * 5})
    labels = {"variable_value_labels": {"r": {1: "a", 2: "b"}}}
    pyreadstat.write_dta(data, folder / "a.dta", variable_format={"t": "%tm"}, **labels)
    pyreadstat.write_sav(data, folder / "a.sav", row_compress=True, variable_format={"t": "DATE11"}, **labels)
    pyreadstat.write_sav(data, folder / "a.zsav", compress=True, **labels)
    pyreadstat.write_por(data, folder / "a.por")
    pyreadstat.write_xport(data, folder / "a.xpt")
    for name, content in {"a.csv": data.to_csv(), "a.parquet": data.to_parquet()}.items():
        with zipfile.ZipFile(folder / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return sorted(folder.iterdir())


@pytest.mark.filterwarnings("ignore")
@seeded
@given(st.integers(0, 6), st.lists(st.tuples(st.integers(0, 9999), st.binary(min_size=1, max_size=3)), max_size=3))
def test_a_damaged_archive_or_statistical_file_gives_rows_or_a_lineal_error(sound_files, save, which, changes):
    content = bytearray(sound_files[which].read_bytes())
    for at, new in changes:
        content[at % len(content) : at % len(content) + len(new)] = new
    with suppress(LinealError):
        lineal.fit("y ~ .", save(bytes(content), sound_files[which].name))


WORDS = [*"0159.,-–()%$€/ ", "12", "345", "54", "2001", "Rs.", "kr", "Mai", "Jan", "Total", "Average", "Max", "NA"]
CELLS = st.lists(st.sampled_from(WORDS), max_size=6).map("".join)


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
@seeded
@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, 3, 6, 50, None]), CELLS, CELLS), min_size=1, max_size=14))
def test_any_cells_give_a_fit_or_a_lineal_error(tiny_blocks, save, rows):
    frame = pd.DataFrame(rows, columns=["y", "x", "label"])
    for data in (frame, save(frame.to_csv(index=False)), save(frame.to_parquet(), "a.parquet")):
        for formula in ("y ~ 1", "y ~ x"):
            with suppress(LinealError):
                lineal.fit(formula, data)


@seeded
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text('ab,;"\r\n é', max_size=9)), max_size=40),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tiny_blocks, save, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("y", "g"), *rows])
    table = open_files(save(text.getvalue()), ReadOptions(decimal="."), ["y", "g"])
    chunks = list(table.chunks({"y": True}, original=True))
    assert [(float(y), g or "") for c in chunks for y, g in zip(c.frame["y"], c.original["g"], strict=True)] == rows
    assert [float(y) for chunk in table.chunks({"y": True}) for y in chunk.frame["y"]] == [y for y, _ in rows]
