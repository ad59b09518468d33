"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil

import matplotlib
import pytest
from matplotlib import pyplot

from support import ROOT, run_lineal

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
matplotlib.use("Agg")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def check_commands(text):
    """Run each `$ lineal ...` line. The lines shown under it must be in its output, in order."""
    for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        program, *arguments = shlex.split(command, comments=True)
        assert program == "lineal"
        result = run_lineal(*arguments)
        assert result.returncode == (2 if shown and shown[0].startswith("Error") else 0), result.stderr
        check_output(shown, result.stdout + result.stderr)


def check_output(shown, output):
    printed = (line.rstrip() for line in output.splitlines())
    assert all(line.rstrip() in printed for line in shown if line != "..."), output


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch, capsys):
    """A `text` block that directly follows a `python` block shows lines that it prints."""
    for target in re.findall(r"\]\((?!http|#)([^)#\s]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "src" / "lineal" / "cli" / "homes.csv", tmp_path)
    names, printed = {}, None
    for language, code in blocks(page):
        if language == "python":
            capsys.readouterr()
            exec(compile(code, page.name, "exec"), names)
        elif language == "text" and printed is not None:
            check_output(code.splitlines(), printed)
        elif language == "console":
            check_commands(code)
        printed = capsys.readouterr().out if language == "python" else None
    pyplot.close("all")
