"""Public files, exactly as they were published, give their known answers."""

import json

import pytest

import lineal
from support import SHARED, needs_shared, run_lineal

FOLDER = SHARED / "files"
CASES = json.loads((FOLDER / "files.json").read_text()) if FOLDER.is_dir() else []


def as_flags(options):
    return ["--no-header" if name == "header" else f"--{name.replace('_', '-')}={one}" for name, one in options.items()]


@needs_shared
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_python_and_the_command_give_the_answer(case):
    path, formula, options = FOLDER / case["file"], case["formula"], case["options"]
    printed = run_lineal("fit", path, formula, "--format", "json", *as_flags(options))
    assert printed.returncode == 0, printed.stderr
    for found in (lineal.fit(formula, path, **options).to_dict(), json.loads(printed.stdout)):
        assert found["n_obs"] == case["n_obs"]
        assert found["coef"] == pytest.approx(case["coef"], rel=1e-9)
