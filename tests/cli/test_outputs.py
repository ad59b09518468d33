"""Where results go: never over or among the data, never in part, and never as codes that steer a terminal."""

import io
import os
import pickle
import sys
from pathlib import Path

import polars as pl
import pytest

import lineal
from lineal.cli import app
from support import run_lineal, table

FORMULA = "y ~ x + g"
WRITERS = [
    ["fit", "{data}", FORMULA, "--save"],
    ["fit", "{data}", FORMULA, "--report"],
    ["stepwise", "{data}", FORMULA, "--save"],
    ["update", "m.json", "{data}", "--save"],
    ["descend", "{data}", FORMULA, "--save"],
    ["descend", "{data}", FORMULA, "--history"],
    ["ridge", "{data}", FORMULA, "--save"],
    ["lasso", "{data}", FORMULA, "--save"],
    ["elastic-net", "{data}", FORMULA, "--save"],
    ["predict", "m.json", "{data}", "-o"],
    ["example", "--save"],
]


def writers(*options):
    chosen = [words for words in WRITERS if not options or (words[-1] in options and words[0] != "example")]
    return pytest.mark.parametrize("writer", chosen, ids=lambda words: words[0] + words[-1])


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("a.csv", "test.csv", "parts/1.csv", "parts/2.csv"):
        save(table(30).to_csv(index=False), name)
    lineal.fit(FORMULA, "a.csv").save("m.json")


def command(*words, data="a.csv"):
    """In this process, which is many times quicker than `run_lineal`."""
    app._run([word.replace("{data}", data) for word in words])


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(words, data="a.csv", match=None):
    before = files()
    with pytest.raises(lineal.LinealError, match=match):
        command(*words, data=data)
    assert files() == before


@writers()
def test_no_result_replaces_an_input_by_any_of_its_names(writer):
    os.symlink("a.csv", "soft.csv")
    os.link("a.csv", "hard.csv")
    for target in ("a.csv", "parts/../a.csv", "~/a.csv", "soft.csv", "hard.csv"):
        assert_refused([*writer, target])
    for data, target in [("soft.csv", "a.csv"), ("parts", "parts/2.csv"), ("parts/*.csv", "parts/1.csv")]:
        assert_refused([*writer, target], data)


@writers("--save", "--report")
def test_a_model_or_a_report_replaces_no_other_data(writer):
    assert_refused([*writer, "test.csv"], match="something other")


@writers("--report", "--history", "-o")
def test_only_a_model_replaces_a_model(writer):
    assert_refused([*writer, "m.json"], match="something other")


@writers("--save", "--report", "--history", "-o")
def test_a_result_replaces_an_earlier_one(writer):
    for _ in range(2):
        command(*writer, "result")


@writers()
def test_a_folder_that_is_absent_is_named_before_anything_is_printed(writer, capsys):
    assert_refused([*writer, "absent/result"], match="Cannot write `absent/result`")
    assert capsys.readouterr().out == ""


def test_the_methods_refuse_as_the_commands_do():
    model, before = lineal.load("m.json"), files()
    for target in ("a.csv", "test.csv"):
        with pytest.raises(lineal.LinealError, match="destroy"):
            model.save(target)
        with pytest.raises(lineal.LinealError, match="destroy"):
            model.report([Path("a.csv")], target)
    assert files() == before


@pytest.mark.parametrize(
    ("data", "target"),
    [
        ("parts", "parts/out.csv"),
        ("parts/", "parts/out.parquet"),
        ("parts/*.csv", "./parts/out.csv"),
        ("par*", "parts/out.csv"),
        ("**/?.csv", "parts/3.csv"),
        ("*.csv", "out.csv"),
    ],
)
def test_predictions_do_not_join_the_files_that_they_came_from(data, target):
    assert_refused(["predict", "m.json", data, "-o", target], match="would be read as part of")


@pytest.mark.parametrize(
    "words",
    [
        ["predict", "m.json", "parts/*.csv", "-o", "parts/out.parquet"],
        ["predict", "m.json", "*.csv", "-o", "parts/out.csv"],
        ["fit", "parts", FORMULA, "--save", "parts/m.json", "--report", "parts/r.html"],
    ],
)
def test_a_result_may_lie_beside_the_data_where_it_would_not_be_read(words):
    command(*words)
    assert os.path.exists(words[-1])


def test_predictions_are_not_appended_to_their_input(monkeypatch):
    before, kept = files(), os.dup(1)
    with open("a.csv", "ab") as stream:
        os.dup2(stream.fileno(), 1)
        try:
            for output in ([], ["-o", "/dev/stdout"]):
                assert_refused(["predict", "m.json", "a.csv", *output], match="is an input")
        finally:
            os.dup2(kept, 1)
            os.close(kept)
    assert files() == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@writers("--save", "--report", "--history", "-o")
def test_a_full_disk_is_an_error_that_names_the_file(writer):
    os.symlink("/dev/full", "full.parquet")
    assert_refused([*writer, "full.parquet"], match="Cannot write `full.parquet`: .*No space")


COPIED = {
    "version": ["3.10", "3.1"],
    "well": ["12E3", "1E5"],
    "zip": ["01234", "99999"],
    "phone": ["+44 20 7946", "+1 (555) 010-2000"],
    "signed": ["+44", "+1"],
    "owed": ["-$5.00", "$1"],
    "account": ["12345678901234567890", "1"],
    "precise": ["0.12345678901234567890", "1"],
    "flag": ["TRUE", "false"],
    "day": ["01/02/2024", "2024-1-2"],
    "country": ["NA", "DE"],
}


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("chunk_rows", ["1", "100"])
def test_copied_columns_survive_as_written(name, chunk_rows):
    pl.DataFrame({"x": ["1.50", "-999"], "g": ["a", "b"], "n": [-999, 7], **COPIED}).write_csv("new.csv")
    command("predict", "m.json", "new.csv", "-o", name, "--chunk-rows", chunk_rows, "--na=-999")
    if name.endswith(".csv"):
        written = [line.rpartition(",")[0] for line in Path(name).read_text().splitlines()]
        assert written == Path("new.csv").read_text().splitlines()
    else:
        expected = {"x": [1.5, None], "g": ["a", "b"], "n": [-999, 7], **COPIED}
        assert pl.read_parquet(name).drop("prediction").to_dict(as_series=False) == expected


CODES = "\x1b[2J\x9b\x07\u202e\u2066\r"
NAME, LEVEL = f"x{CODES}x", f"b{CODES}b"


def coded():
    return pl.from_pandas(table()).select("y", pl.col("g").replace("b", LEVEL), "z", pl.col("x").alias(NAME))


def assert_harmless(text):
    assert "\\x1b[2J" in text
    assert text.replace("\n", "").isprintable()


def test_returned_tables_keep_their_names_and_print_them_spelt_out():
    model = lineal.fit("y ~ .", data := coded())
    path, steps = lineal.path("y ~ .", data), lineal.stepwise("y ~ .", data, direction="forward")
    tables = [model.table(), model.anova(), model.diagnose(data).gvif, steps.steps, lineal.ridge("y ~ .", data).table()]
    for one in tables:
        assert NAME in one["term"]
    assert NAME in path.table().columns
    derived = [tables[0].sort("coef").filter(pl.col("coef") != 0).head(), pickle.loads(pickle.dumps(tables[0]))]
    for one in [*tables, *derived, path.table(), model, model.coef, path, steps, lineal.compare({NAME: model})]:
        assert_harmless(str(one))
        assert_harmless(repr(one))
    assert type(lineal.fit(FORMULA, "a.csv").table()) is pl.DataFrame


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    "words",
    [
        ["fit", "c.parquet", "y ~ ."],
        ["fit", "c.parquet", "y ~ .", "--format", "csv"],
        ["fit", "c.parquet", "y ~ .", "--format", "latex"],
        ["path", "c.parquet", "y ~ .", "--format", "csv"],
        ["stepwise", "c.parquet", "y ~ ."],
        ["predict", f"{NAME}.json", "c.parquet"],
        ["diagnose", f"{NAME}.json", "c.parquet"],
        ["compare", f"{NAME}.json", "m.json"],
        ["sql", f"{NAME}.json"],
    ],
    ids=lambda words: f"{words[0]} {words[-1]!r}",
)
def test_no_command_sends_a_code_to_the_terminal(words, monkeypatch):
    coded().write_parquet("c.parquet")
    lineal.fit("y ~ .", "c.parquet").save(f"{NAME}.json")
    monkeypatch.setattr(sys, "stdout", Terminal())
    command(*words)
    assert sys.stdout.getvalue().replace("\n", "").isprintable()


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_predictions_sent_to_a_terminal_by_its_name_are_spelt_out():
    coded().head(2).with_columns(x=1.0, g=pl.lit("a")).write_parquet("c.parquet")
    screen, terminal = os.openpty()
    command("predict", "m.json", "c.parquet", "-o", os.ttyname(terminal))
    assert_harmless(os.read(screen, 4096).decode().replace("\r\n", "\n"))
    os.close(screen), os.close(terminal)


def test_an_error_about_an_argument_is_spelt_out():
    assert_harmless(run_lineal("summary", "m.json", NAME).stderr)


@pytest.mark.parametrize(
    ("words", "stream"),
    [(["sql", "p.json"], "stdout"), (["summary", "p.json", "--format", "html"], "stdout"), (["sql", "Łódź"], "stderr")],
)
def test_redirected_output_is_utf8_whatever_the_code_page(words, stream):
    lineal.fit("y ~ g", {"y": [1, 2, 4, 4], "g": ["Łódź", "a"] * 2}).save("p.json")
    result = run_lineal(*words, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="utf-8")
    assert "Łódź" in getattr(result, stream)
