import gzip
import os
import stat

import polars as pl
import pytest

from lineal.errors import LinealError
from lineal.output.saving import replacing
from lineal.output.tables import write_frames

FRAME = pl.DataFrame({"g": ["a,b", None], "y": [0.1, 2.0]})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.csv", 'g,y\n"a,b",0.1\n,2.0\n'),
        ("a.TSV", "g\ty\na,b\t0.1\n\t2.0\n"),
        ("a.csv.gz", 'g,y\n"a,b",0.1\n,2.0\n'),
    ],
)
def test_the_extension_chooses_the_text_format(name, expected, tmp_path):
    write_frames(FRAME.iter_slices(1), tmp_path / name)
    data = (tmp_path / name).read_bytes()
    assert (gzip.decompress(data) if name.endswith(".gz") else data).decode() == expected


@pytest.mark.parametrize("rows", [1, 250_000])
def test_parquet_keeps_rows_in_order_and_text_as_it_is(rows, tmp_path):
    frame = pl.select(y=pl.int_range(rows), g=pl.lit("=1"))
    write_frames(frame.iter_slices(30_000), tmp_path / "a.parquet")
    assert pl.read_parquet(tmp_path / "a.parquet").equals(frame)
    assert os.listdir(tmp_path) == ["a.parquet"]


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    risky, harmless = (
        ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"],
        ["-1.5", "+3", "-1e-5", "-", "a=b", "+44 20", "-$5"],
    )
    write_frames([pl.DataFrame({"=x": risky + harmless}).cast(pl.Categorical)], "-")
    assert capsys.readouterr().out.splitlines() == [f"'{text}" for text in ["=x", *risky]] + harmless


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left on device"), LinealError)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(name, fault, raised, save, tmp_path):
    def frames():
        yield FRAME
        raise fault

    with pytest.raises(raised):
        write_frames(frames(), save("old", name))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


@pytest.mark.parametrize("name", ["absent/a.csv", "a.xls", "a.dta", "a.xlsx.gz", "a.parquet.gz", "."])
def test_a_target_that_cannot_be_written_is_refused(name, tmp_path):
    with pytest.raises(LinealError, match="Cannot write"):
        write_frames([FRAME], tmp_path / name)
    assert not os.listdir(tmp_path)


def test_replacing_keeps_the_mode_and_the_link(save, tmp_path):
    (path := save("old")).chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (True, "new", 0o640)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_in_place_and_its_closing_passes_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(BrokenPipeError), replacing(pipe) as stream:
        stream.write(b"a")
        stream.flush()
        assert os.read(reader, 9) == b"a"
        os.close(reader)
        stream.write(b"b")
    assert pipe.is_fifo()


def test_a_redirected_standard_output_is_shared_not_replaced(capfd):
    os.write(1, b"before ")
    with replacing("/dev/stdout") as stream:
        stream.write(b"during")
    os.write(1, b" after")
    assert capfd.readouterr().out == "before during after"
