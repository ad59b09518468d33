import csv
import io
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lineal
from lineal.errors import LinealError
from lineal.sources import ReadOptions
from lineal.sources.opening import open_files

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
PIECES = [*(bytes([byte]) for byte in b',;\t "\r\n\0\xffyx1.-%'), b"NA", b"2024-01-02", b"1,2\n", b"TRUE"]


@seeded
@given(
    st.sampled_from([b"", b"y,x\n", b"y,x\n" + b"1,2\n" * 30, b"\x1f\x8b"]),
    st.binary() | st.lists(st.sampled_from(PIECES), max_size=60).map(b"".join),
    st.sampled_from(["a.csv", "a.csv", "a.csv", "a.parquet", "a.xlsx"]),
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
