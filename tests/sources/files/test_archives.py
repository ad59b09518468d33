"""A zip archive with one table reads as that table does."""

import gzip
import io
import pickle
import zipfile

import pandas as pd
import pytest

import lineal
from lineal.errors import DataError
from lineal.sources import ReadOptions
from lineal.sources.opening import open_files
from support import assert_same_fit

DATA = pd.DataFrame({"y": [k * 7 % 31 + 0.5 for k in range(90)], "x": range(90), "g": list("abc") * 30})
CSV = DATA.to_csv(index=False).encode()
FROM_MACOS = {"Sales/": b"", "__MACOSX/Sales/._a.csv": b"\0\5\x16\7", "Sales/.DS_Store": b"\0\0\0\1Bud1"}
FROM_WINDOWS = {"Sales\\Thumbs.db": b"\xd0\xcf", "Sales\\desktop.ini": b"[x]", "Sales\\~$a.xlsx": b"me"}
PAPERS = {"README.txt": b"Sales", "LICENSE": b"Free", "codebook.pdf": b"%PDF-", "clean.do": b"use a"}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


TABLES = {
    "Sales/März.CSV": lambda: CSV,
    "./a.data": lambda: CSV,
    "a.csv.gz": lambda: gzip.compress(CSV),
    "a.parquet": lambda: written(DATA.to_parquet),
    "a.xlsx": lambda: written(lambda to: DATA.to_excel(to, index=False)),
    "a.dta": lambda: written(DATA.to_stata),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_table_is_found_among_litter_and_papers(name, save, tiny_blocks):
    path = save(zipped({**FROM_MACOS, **FROM_WINDOWS, name: TABLES[name](), **PAPERS}), "a.ZIP")
    assert_same_fit(lineal.fit("y ~ x + g", path, cov="HC1"), lineal.fit("y ~ x + g", DATA, cov="HC1"))
    (piece,) = pickle.loads(pickle.dumps(open_files(path, ReadOptions(), ["y"]).split(1 << 20)))
    assert sum(chunk.frame.height for chunk in piece.chunks({"y": True})) == 90


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_archives_and_plain_files_are_one_table(method, save):
    save(zipped({"a.csv": CSV}, method), "a.zip")
    assert lineal.fit("y ~ x", str(save(CSV, "a.csv").with_suffix(".*"))).n_obs == 180


def test_a_folder_is_not_counted_again_for_the_archive_that_it_came_from(save):
    save(zipped({"a.csv": CSV}), "a.zip")
    assert lineal.fit("y ~ x", save(CSV).parent).n_obs == 90


def patched(offset, byte):
    content = bytearray(zipped({"a.csv": CSV}))
    content[content.index(b"PK\1\2") + offset] = byte
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"train.csv": CSV, "more/test.txt": CSV, **PAPERS}), r"2 files .* `train\.csv`, `more/test\.txt`"),
        (zipped(FROM_MACOS), "holds no files"),
        (zipped({"a.csv": CSV})[:-30], "truncated"),
        (zipped({"a.csv": CSV}, zipfile.ZIP_STORED).replace(b"89,c", b"88,c"), "damaged"),
        (patched(8, 1), "password"),
        (patched(10, 9), "Unpack it"),
        (zipped({"a.csv": CSV + b"1,oops,a\n"}), r"line 92 of `a\.csv` in `.*a\.zip`"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_named(content, cause, save, tiny_blocks):
    with pytest.raises(DataError, match=cause):
        lineal.fit("y ~ x", save(content, "a.zip"))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | g"])
def test_an_unpacked_copy_goes_when_the_call_ends(formula, tmp_path, monkeypatch):
    DATA.to_stata(table := io.BytesIO())
    (path := tmp_path / "a.zip").write_bytes(zipped({"a.dta": table.getvalue()}))
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    model = lineal.fit(formula, path, cov="HC1")
    assert (model.n_obs, list(folder.iterdir())) == (90, [])
