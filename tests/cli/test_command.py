import csv
import json
import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import lineal
from support import run_lineal, table

FORMULA = "y ~ x + g"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_csv("a.csv", index=False)
    lineal.fit(FORMULA, "a.csv").save("m.json")
    return tmp_path


def test_the_example_runs_and_says_that_it_is_synthetic():
    result = run_lineal("example")
    assert "Synthetic" in result.stdout
    assert "district[T.hills]" in result.stdout


def test_json_is_the_models_dict_and_a_saved_model_prints_the_same(here):
    fitted = run_lineal(
        "fit", "a.csv", FORMULA, "--weights", "w", "--cluster", "firm", "--format", "json", "--save", "b.json"
    )
    assert json.loads(fitted.stdout) == lineal.fit(FORMULA, "a.csv", weights="w", cluster="firm").to_dict()
    assert run_lineal("summary", "b.json", "--format", "json").stdout == fitted.stdout
    rows = list(csv.DictReader(run_lineal("summary", "b.json", "--format", "csv").stdout.splitlines()))
    assert {row["term"]: float(row["coef"]) for row in rows} == json.loads(fitted.stdout)["coef"]


def test_an_error_is_one_message_and_status_two(here):
    result = run_lineal("fit", "a.csv", "y ~ yaer")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: There is no column `yaer`. Did you mean `year`?")


def test_standard_input_serves_several_passes_and_a_report(here):
    options = "--cov", "HC1", "--folds", 3, "--report", "r.html", "--format", "json", "--chunk-rows", 7
    fitted = run_lineal("fit", "-", "y ~ center(x)", *options, input=(here / "a.csv").read_text())
    wanted = lineal.fit("y ~ center(x)", "a.csv", cov="HC1").std_err.to_dict()
    assert json.loads(fitted.stdout)["std_err"] == pytest.approx(wanted)
    assert "only once" not in (here / "r.html").read_text("utf-8")


def test_predict_keeps_the_rows_and_columns_and_disarms_formulas(here):
    (here / "new.csv").write_text("id,g,x,prediction\n007,b,1.50,=1+1\n008,a,,ok\n009,q,2,ok\n")
    result = run_lineal("predict", "m.json", "new.csv", "--interval", "prediction", "--unseen", "nan")
    header, *rows = csv.reader(result.stdout.splitlines())
    assert header == ["id", "g", "x", "prediction", "prediction_new", "lower_new", "upper_new"]
    assert rows[0][:4] == ["007", "b", "1.50", "'=1+1"]
    assert float(rows[0][4]) == lineal.load("m.json").predict({"x": [1.5], "g": ["b"]})[0]
    assert rows[1][4:] == rows[2][4:] == ["", "", ""]
    run_lineal("predict", "m.json", "a.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == lineal.load("m.json").predict("a.csv").tolist()


def test_update_stepwise_and_diagnose(here):
    assert "Rows        240" in run_lineal("update", "m.json", "a.csv", "--save", "b.json").stdout
    assert (lineal.load("m.json").n_obs, lineal.load("b.json").n_obs) == (120, 240)
    assert "Chosen stepwise by BIC" in run_lineal("stepwise", "a.csv", "y ~ .", "--criterion", "bic").stdout
    assert "Breusch-Pagan" in run_lineal("diagnose", "m.json", "a.csv").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "a.csv", FORMULA, "--save", "r", "--report", "./r"], "two results"),
        (["fit", "a.csv", FORMULA, "--save", "-"], "Name a file"),
        (["fit", "a.csv", *FORMULA.split()], "quotes"),
        (["predict", "m.json", "a.csv", "--level", "0.9"], "--interval"),
    ],
)
def test_a_slip_in_the_arguments_is_explained(here, arguments, cause):
    assert cause in run_lineal(*arguments).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", "m.json", "a.csv", "-o", "old.csv"],
        ["predict", "m.json", "a.csv", "-o", "old.parquet"],
        ["update", "m.json", "a.csv", "--save", "m.json"],
    ],
)
def test_a_failed_write_leaves_the_old_file(here, arguments):
    resource = pytest.importorskip("resource")
    (here / "old.csv").write_text("old")
    before = {path: path.read_bytes() for path in here.iterdir()}
    full = run_lineal(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)))
    assert (full.returncode, len(full.stderr.splitlines())) == (2, 1)
    assert f"Cannot write `{arguments[-1]}`" in full.stderr
    assert {path: path.read_bytes() for path in here.iterdir()} == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("arguments", [["predict", "m.json", "a.csv"], ["summary", "m.json"]])
def test_a_closed_or_full_standard_output_ends_cleanly(here, arguments):
    command, (reader, writer) = [sys.executable, "-m", "lineal", *arguments], os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer, stderr=subprocess.PIPE).stderr == b""
    os.close(writer)
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


@pytest.mark.parametrize(("name", "output"), [("SIGINT", "o.csv"), ("SIGTERM", "o.csv.gz"), ("SIGHUP", "o.parquet")])
def test_an_interrupt_leaves_no_partial_output(here, name, output):
    stop = getattr(signal, name, None) or pytest.skip(f"there is no {name}")
    before, command = sorted(os.listdir()), [sys.executable, "-m", "lineal", "predict", "m.json", "-", "-o", output]
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL), **options) as process:
        process.stdin.write(b"x,g\n" + b"1.25,a\n" * 2_000_000)
        process.stdin.flush()
        while sorted(os.listdir()) == before and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(stop)
        assert process.wait(60) == 128 + stop
        assert b"Traceback" not in process.stderr.read()
    assert sorted(os.listdir()) == before


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_names_print_where_the_terminal_cannot_show_them(here):
    (here / "b.csv").write_text("y,größe\n1,1\n2,3\n4,4\n", encoding="utf-8")
    command, (screen, terminal) = [sys.executable, "-m", "lineal", "fit", "b.csv", "y ~ ."], os.openpty()
    subprocess.run(command, stdout=terminal, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=True)
    assert b"gr\\xf6\\xdfe" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)
