import os
import pickle

import pandas as pd
import polars as pl
import pytest

import lineal
from lineal.errors import DataError
from lineal.sources import ReadOptions
from lineal.sources.opening import open_files


@pytest.mark.parametrize("name", ["a[1].csv", "my data.TSV", "данные*.Txt", "no-extension"])
def test_an_existing_path_is_never_a_glob(name, save, read):
    save("y\n2\n", "a1.csv")
    assert read(save("y\n1\n", name), "y") == [(1,)]


def test_many_files_are_matched_by_name_in_sorted_order(save, read, tmp_path, monkeypatch):
    last, first = save("X;y\n4,5;3\n", "run[1]/c.csv"), save("y,x\n1,2\n", "run[1]/b.csv")
    for name, content in {"a.csv": "", "a2.csv": "y,x\n", "_SUCCESS": "", ".b.csv": "junk"}.items():
        save(content, f"run[1]/{name}")
    monkeypatch.setenv("HOME", str(tmp_path))
    for source in first.parent, first.parent / "*", "~/run[1]/*.csv", [first, str(last)]:
        assert read(source, "yx") == [(1, 2), (3, 4.5)]
    stored = [chunk.original for chunk in open_files(first.parent, ReadOptions(), "y").chunks({}, original=True)]
    assert [frame.to_dicts() for frame in stored] == [[{"y": "1", "x": "2"}], [{"y": "3", "x": "4,5"}]]


def test_a_file_that_lacks_a_column_is_named(save, read):
    with pytest.raises(DataError, match=r"no column `x`.*b\.csv"):
        read([save("y,x\n1,2\n", "a.csv"), save("y,z\n1,2\n", "b.csv")], "yx")


def test_pieces_survive_a_change_of_folder(save, tmp_path, monkeypatch):
    save("y,g\n1,a\n2,b\n", "a.csv"), save("y,g\n3,7\n", "b.csv")
    monkeypatch.chdir(tmp_path)
    _, piece = open_files("*.csv", ReadOptions(), ["y"]).split()
    monkeypatch.chdir(tmp_path.parent)
    assert [(chunk.start, chunk.frame.rows()) for chunk in piece.chunks({"g": False})] == [(0, [("7",)])]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("absent.csv", "no such file"),
        ("*.tsv", "No data files"),
        ("scheme://a.csv", "no known kind of URL"),
        ([], "empty"),
        ([3], "not a file name"),
        (["a.csv", "*.csv"], "twice"),
        (".", "one kind of file"),
    ],
)
def test_sources_that_cannot_be_meant_are_refused(source, cause, save, read, tmp_path, monkeypatch):
    save("y\n1\n", "a.csv"), save("", "a.parquet")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DataError, match=cause):
        read(source, "y")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_worker_may_have_its_own_copy_of_a_file(name, tmp_path):
    def write(path, values):
        frame = pl.DataFrame({"y": values})
        frame.write_csv(path) if name == "a.csv" else frame.write_parquet(path, compression="uncompressed")

    write(path := tmp_path / name, [1, 2, 4])
    (piece,) = pickle.loads(pickle.dumps(open_files(path, ReadOptions(), ["y"]).split()))
    path.rename(tmp_path / "first")
    write(path, [1, 2, 4])
    os.utime(path, (0, 0))
    assert [int(y) for chunk in piece.chunks({"y": True}) for y in chunk.frame["y"]] == [1, 2, 4]
    write(path, [1, 3, 4])
    with pytest.raises(DataError, match="changed"):
        list(piece.chunks({"y": True}))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("version", [114, 118])
def test_a_stata_file_is_named_whatever_the_encoding(version, encoding, tmp_path, read):
    pd.DataFrame({"y": [1.0, 3, 5], "x": [0, 1, 2]}).to_stata(path := tmp_path / "a.bin", version=version)
    with pytest.raises(DataError, match=r"Stata data\. .* ends in \.dta"):
        read(path, "y", encoding=encoding)
    assert lineal.fit("y ~ x", path.rename(path.with_suffix(".dta"))).coef["x"] == pytest.approx(2)
