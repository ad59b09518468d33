import pytest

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
        ("scheme://a.csv", "local files only"),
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
