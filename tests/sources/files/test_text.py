import csv
import gzip
import io
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from lineal.errors import DataError, LimitError, LinealError
from lineal.sources import ReadOptions
from lineal.sources.files import blocks
from lineal.sources.files.layout import Layout
from lineal.sources.opening import open_files
from lineal.sources.values import to_numbers
from lineal.sources.variables import infer

ROWS = [(i + 0.5, -i / 4, "abc"[i % 3]) for i in range(60)]
LINES = ["y,x,g", *(f"{y},{x},{g}" for y, x, g in ROWS)]
CLEAN = "\n".join(LINES) + "\n"


def each(pattern, first=None):
    lines = [pattern.format(*line.split(","), n=n) for n, line in enumerate(LINES)]
    return "\n".join([first or lines[0], *lines[1:]]) + "\n"


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": each("{:>8} {:>8} {:>3}"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each('"{}","{}",{}').replace(".", ","),
    "byte-order mark": "\ufeff" + each('"{}",{},{}'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN[:-1],
    "quoted": each('"{}","{}","{}"'),
    "padded": each(" {} ,\t{}\xa0, {} "),
    "padded quotes": each('"{}" , "{}", "{}" '),
    "quoted line ends": each('{},"a,\n""b""\n",{},{}'),
    "inch marks": each('{},5" nail,{},{}'),
    "capitals": "Y,X,G\n" + CLEAN[6:],
    "title": 'Sales of y; "May\nExported by,me\n\n' + CLEAN,
    "title that is a name": "y,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("a\n", "a\n\n,,\n \n , , \n") + "\n\n",
    "trailing separators": each("{},{},{},,"),
    "trailing separators in rows": each("{},{},{},", "y,x,g"),
    "trailing separator in header": each("{},{},{}", "y,x,g,"),
    "pandas index": each("{n},{},{},{}", ",y,x,g"),
    "pandas index read back": each("{n},{},{},{}", "Unnamed: 0,y,x,g"),
    "write.csv": each('"{n}",{},{},"{}"', '"","y","x","g"'),
    "write.table": each('"{n}" {} {} "{}"', '"y" "x" "g"'),
    "write.table without quotes": each("{n}\t{}\t{}\t{}", "y\tx\tg"),
    "typographic minus": CLEAN.replace("-", "−"),
    "spaces and tabs": each("{} {}\t{}", "y x g"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.fixture(params=["one block", "many blocks"])
def any_size(request):
    if request.param == "many blocks":
        request.getfixturevalue("tiny_blocks")


@pytest.mark.parametrize("form", FORMS)
def test_tables_as_people_save_them_give_the_clean_rows(form, any_size, save, read):
    path = save(FORMS[form])
    assert read(path, "yxg") == ROWS
    assert read(path, "x", rows=7) == [row[1:2] for row in ROWS]
    if form not in ("quoted line ends", "inch marks"):
        assert [name.lower() for name in open_files(path, ReadOptions(), ["y"]).names] == ["y", "x", "g"]


@pytest.mark.parametrize("form", ["clean", "CRLF", "quoted", "quoted line ends", "decimal commas", "gzip"])
def test_clean_files_never_take_the_careful_path(form, tiny_blocks, save, read, monkeypatch):
    monkeypatch.delattr(Layout, "parse_carefully")
    assert read(save(FORMS[form]), "yxg") == ROWS


@pytest.mark.parametrize("form", FORMS)
def test_pieces_hold_each_row_once(form, tiny_blocks, save):
    options = ReadOptions()
    table = open_files(save(FORMS[form]), options, ["y"])
    variable, pieces = infer(table, "y", options, "values"), pickle.loads(pickle.dumps(table.split(150)))
    chunks = [chunk for piece in pieces for chunk in piece.chunks({"y": True, "g": False})]
    assert [y for chunk in chunks for y in to_numbers(chunk, variable, options)] == [y for y, _, _ in ROWS]
    assert [g.strip() for chunk in chunks for g in chunk.frame["g"]] == [g for _, _, g in ROWS]
    assert len(pieces) > 1 or form in ("gzip", "CR")


@pytest.mark.parametrize("form", ["clean", "CR", "CRLF", "title", "blank rows", "quoted line ends"])
def test_places_are_physical_lines(form, any_size, save):
    lines = FORMS[form].splitlines()
    table = open_files(save(FORMS[form]), ReadOptions(), ["y"])
    for piece in [table, *table.split(150)]:
        for chunk in piece.chunks({"y": True}, 7):
            for row, y in enumerate(chunk.frame["y"]):
                assert lines[int(chunk.locate(row).split()[1]) - 1].startswith(f"{y},")


@pytest.mark.parametrize("names", ["y", "yxg"])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("1,234,5,a", "has 4 fields, where 3"),
        ("1,234,5,", "has 4 fields, where 3"),
        ("1,2", "has 2 fields, where 3"),
        ("1,2\n1,2,3,a", "has 2 fields, where 3"),
        ('1,"2,3"', "has 2 fields, where 3"),
        ('1,2,"a', "does not close"),
        ('1,2,"a\n3,4,"b"', "does not close"),
        ("<0.5,2,a", "not a number"),
        ("y,x,g", "the header again"),
    ],
)
def test_a_broken_row_is_refused_with_its_line(bad, cause, names, any_size, save, read):
    with pytest.raises(DataError, match=rf"line 51 of `.*data.csv`.*{cause}"):
        read(save("\n".join([*LINES[:50], bad, *LINES[50:]])), names)


def test_rows_that_are_all_too_long_are_not_taken_for_row_names(save, read):
    with pytest.raises(DataError, match="has 3 fields, where 2"):
        read(save("y,x\n1,234,5\n2,100,6\n7,300,1\n"), "yx")


def test_one_column_with_decimal_commas(save, read):
    assert read(save("y\n1,5\n2,25\n3,5\n"), "y") == [(1.5,), (2.25,), (3.5,)]


def test_a_misspelt_name_gets_a_suggestion_despite_a_title(save, read):
    with pytest.raises(DataError, match="Did you mean `price`"):
        read(save("Homes, May\n\nprice;area;rooms\n1;2;3\n4;5;6\n"), ["prise"])


def test_the_words_of_a_title_are_not_columns(save, read):
    with pytest.raises(DataError, match="Did you mean `prize`"):
        read(save("Table of price by area\nprize,area\n1,2\n3,4\n"), ["price", "area"])


def test_a_value_is_not_taken_for_the_header(save, read):
    with pytest.raises(DataError, match="no column `yes`"):
        read(save("a,b,c\n1,no,2\n3,yes,4\n5,no,6\n"), ["yes"])
    assert read(save(",y,g\nu,1,n\nv,2,y\nw,3,n\n"), "y") == [(1,), (2,), (3,)]


def test_a_repeated_name_matters_only_when_used(save, read):
    path = save("y,Y,x,x\n1,2,3,4\n")
    assert read(path, "Yy") == [(2, 1)]
    with pytest.raises(DataError, match="`x` could mean 2 columns"):
        read(path, "yx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n ,\n", "is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "truncated"),
        (b"y,g\n1,caf\xe9\n", "line 2 .* --encoding"),
        (CLEAN.encode() + b"1,2,caf\xe9\n", "line 62 .* --encoding"),
        (CLEAN.encode("utf-16"), 'encoding="utf-16"'),
        (b"$FL2@(#) IBM SPSS STATISTICS" + bytes(99), r"SPSS .*\.sav"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(99), r"SAS .*\.sas7bdat"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", r"SAS .*\.xpt"),
        (gzip.compress(b"X\n\0\0\0\3", mtime=0), "R data"),
        (b"\x07abc" + bytes(99), "binary"),
        (b"y,g\n1,a\0b\n", "NUL bytes"),
        (b"PK\x03\x04", "workbook"),
        (b"1,2\n3,4\n", "no header"),
    ],
)
def test_unreadable_files_name_the_cause(content, cause, any_size, save, read):
    with pytest.raises(DataError, match=cause):
        read(save(content), "y")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_the_named_encoding_is_used(encoding, any_size, save, read):
    path = save(CLEAN.replace("a", "é").encode(encoding))
    assert read(path, "g", encoding=encoding) == [(g.replace("a", "é"),) for *_, g in ROWS]


def test_a_runaway_quote_stops_at_the_limit(tiny_blocks, monkeypatch, save, read):
    monkeypatch.setattr(blocks, "LONGEST_RECORD", 500)
    with pytest.raises(LimitError, match="line 62 "):
        read(save(CLEAN + '1,2,"a\n' + CLEAN * 3), "y")


def test_numbers_are_correctly_rounded(tiny_blocks, save, read):
    rng = random.Random(0)
    texts = [f"{rng.getrandbits(90)}e{rng.randint(-340, 270)}" for _ in range(100)] + [
        "9007199254740993",
        "-inf",
    ]
    assert read(save("\n".join(["y", *texts])), "y") == [(float(text),) for text in texts]


def test_original_cells_are_as_written(any_size, save):
    table = open_files(save(",y, g,g,g\n" + '0, 1.50 ,NA,"a,b",\n' * 30), ReadOptions(), ["y"])
    chunks = list(table.chunks({"Y": True}, 1, original=True))
    assert [chunk.start for chunk in chunks] == list(range(30))
    assert chunks[-1].frame.to_dicts() == [{"Y": " 1.50 "}]
    assert chunks[-1].original.to_dicts() == [{"": "0", "y": " 1.50 ", " g": "NA", "g": "a,b", "g_2": None}]


def test_an_empty_request_counts_rows(any_size, save):
    table = open_files(save(FORMS["blank rows"]), ReadOptions(), [])
    assert sum(chunk.frame.height for chunk in table.chunks({})) == 60


def test_a_header_alone_has_no_rows(save):
    table = open_files(save("y,x"), ReadOptions(), ["y"])
    assert list(table.chunks({"y": True})) == []
    assert [chunk.original.columns for chunk in table.chunks({}, original=True)] == [["y", "x"]]


def test_progress_rises_to_one(tiny_blocks, save):
    table = open_files(save(CLEAN), ReadOptions(), ["y"])
    seen = [chunk.done for chunk in table.chunks({"y": True})]
    assert seen == sorted(set(seen))
    assert seen[0] < 0.5 < seen[-1] == 1


def test_a_change_is_noticed_during_and_between_passes(any_size, save):
    table = open_files(save(CLEAN), ReadOptions(), ["y"])
    chunks = table.chunks({"y": True}, 5)
    next(chunks)
    save(CLEAN + "1,2,a\n")
    for attempt in chunks, table.chunks({"y": True}):
        with pytest.raises(DataError, match="changed"):
            list(attempt)


def test_standard_input_streams_and_can_be_read_again(tiny_blocks, monkeypatch):
    stream = io.BytesIO((CLEAN + CLEAN[6:] * 29).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    monkeypatch.setattr("lineal.sources.files.origin.PIECE_BYTES", 100)
    table = open_files("-", ReadOptions(), ["y"])
    assert stream.tell() < len(stream.getvalue())
    assert [sum(chunk.frame.height for chunk in table.chunks({"y": True})) for _ in range(2)] == [1800, 1800]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_of_gzip_streams(tiny_blocks, tmp_path, read):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[FORMS["gzip"]], daemon=True).start()
    assert read(pipe, "yxg") == ROWS


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ",,"},
        {"decimal": ";"},
        {"na": [1]},
        {"encoding": "hex"},
        {"sheet": 0},
        {"sheet": "Data"},
    ],
)
def test_an_option_that_cannot_take_effect_is_named(options, save, read):
    with pytest.raises(LinealError, match=f"`{next(iter(options))}`"):
        read(save(CLEAN), "y", **options)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_an_interrupt_ends_a_wait_for_standard_input():
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from lineal.sources.opening import *; list(open_files('-', ReadOptions(), ['y']).chunks({}))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdin.write(b"y\n" + b"1\n" * 500_000)
        child.stdin.flush()
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.2)  # Lets it drain the pipe and block.
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == -signal.SIGINT


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, lineal.sources.opening; print({'polars', 'pandas', 'pyarrow', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_shared_cases_match_the_csv_module(tiny_blocks, read):
    folders = sorted((Path(__file__).parents[4] / "shared" / "cases").glob("*/"))
    if not folders:
        pytest.skip("../shared/cases is absent")
    for folder in folders:
        names, *rows = csv.reader((folder / "data.csv").read_text().splitlines())
        if "<0.5" in json.loads((folder / "case.json").read_text())["expect"].get("error_mentions", []):
            with pytest.raises(DataError, match=r"`dose` holds `<0\.5`"):
                read(folder / "data.csv", names)
        else:
            assert read(folder / "data.csv", names) == [tuple(map(as_value, row)) for row in rows], folder.name


def as_value(cell):
    try:
        return float(cell) if cell != "NaN" else None
    except ValueError:
        return {"": None, "NA": None, "TRUE": True, "FALSE": False}.get(cell, cell)


HEADERLESS = {
    "commas": CLEAN[6:],
    "commas and spaces": CLEAN[6:].replace(",", ", "),
    "decimal commas": FORMS["decimal commas"][6:],
    "tabs and decimal commas": FORMS["tabs"][6:].replace(".", ","),
    "spaces and decimal commas": CLEAN[6:].replace(",", " ").replace(".", ","),
    "spaces": FORMS["aligned with spaces"].partition("\n")[2],
    "title": "Sales in May\n" + CLEAN[6:],
    "byte-order mark and blank line": "\ufeff\n" + CLEAN[6:],
    "trailing separators": CLEAN[6:].replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", HEADERLESS)
def test_a_file_without_a_header_keeps_its_first_row(form, any_size, save, read):
    path, names = save(HEADERLESS[form]), ["column_1", "column_2", "column_3"]
    assert read(path, names, header=False) == ROWS
    assert open_files(path, ReadOptions(header=False), names[:1]).names == names
    for wanted in names, ["0.5"], ["0,5"], ["a"], ["2.5", "c"]:
        with pytest.raises(DataError, match="header=False"):
            read(path, wanted)


def test_years_are_names_and_other_numbers_can_be(save, read):
    assert read(save("land,2019,2020\na,1,2\nb,3,4\n"), ["2020"]) == [(2,), (4,)]
    assert read(save("y,1,2\n5,1,2\n6,3,4\n"), ["2"]) == [(2,), (4,)]
    assert read(save("1,2\n3,4\n"), ["2"], header=True) == [(4,)]
    for text in "2019,2020\n2020,2021\n", "NA,2020,1\n3,5,4\n":
        with pytest.raises(DataError, match="no header"):
            read(save(text), ["2020"])


def test_spaces_and_tabs_separate_together(any_size, save, read):
    path = save("y x name\n" + '1 2\t"a b"\n2\t 3\t"c\td"\n4  4\te\n' * 20)
    assert read(path, ["y", "x", "name"]) == [(1, 2, "a b"), (2, 3, "c\td"), (4, 4, "e")] * 20
    assert open_files(save("y\tx z\n" + "1\t2 3\n" * 20), ReadOptions(), ["y"]).names == ["y", "x", "z"]
    assert open_files(save("y\tx z\n" + "1\t2 300\n" * 20), ReadOptions(), ["y"]).names == ["y", "x z"]


@pytest.mark.parametrize("form", ["clean", "CRLF", "CR", "gzip", "no last line end"])
def test_the_table_ends_at_the_last_line(form, any_size, save, read):
    path = save(FORMS[form])
    for line in (1, 2, 9, 10, 17, 30, 44, 60, 61, 99):
        assert read(path, "yxg", last_line=line) == ROWS[: line - 1]
    pieces = open_files(path, ReadOptions(last_line=50), ["y"]).split(150)
    assert sum(chunk.frame.height for piece in pieces for chunk in piece.chunks({"y": True})) == 49


def test_nothing_below_the_last_line_is_read(any_size, save, read, monkeypatch):
    content = b"Title\n\n" + CLEAN.encode() + b'\n"caf\xe9\ny;x;g\n'
    assert read(save(content), "yxg", last_line=63) == ROWS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read("-", "yxg", last_line=63) == ROWS
    with pytest.raises(LinealError, match="`last_line` has no effect on several files"):
        read([save(CLEAN, "a.csv"), save(CLEAN, "b.csv")], "y", last_line=5)
