"""Model files of every released format version open whole.

`released/N/` holds files that a release wrote, and `released/N.json` what that release made of them: never regenerate
either. A later release may add keys and notes.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lineal

FOLDER = Path(__file__).with_name("released")

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")


@pytest.fixture(params=sorted(FOLDER.glob("*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def released(request):
    """A loaded model, new rows for it as the arguments of `update`, and the release's answers."""
    recorded = json.loads((FOLDER / f"{request.param.parent.name}.json").read_text())
    rows, answers = pd.DataFrame(recorded["rows"]).astype({"day": "M8[us]"}), recorded[request.param.stem]
    data = (rows[["area", "age"]].to_numpy(), rows.price.to_numpy()) if answers["arrays"] else (rows,)
    return lineal.load(request.param), data, answers


def assert_holds(found, wanted, rtol):
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            if key == "notes":
                assert set(value) <= set(found[key])
            else:
                assert_holds(found[key], value, rtol)
    elif isinstance(wanted, list):
        for ours, theirs in zip(found, wanted, strict=True):
            assert_holds(ours, theirs, rtol)
    else:
        assert found == (pytest.approx(wanted, rel=rtol, abs=0) if isinstance(wanted, float) else wanted)


def test_it_gives_the_results_that_it_gave(released):
    model, data, answers = released
    assert_holds(model.to_dict(), answers["to_dict"], 1e-12)
    assert list(model.to_dict()["coef"]) == list(answers["to_dict"]["coef"])
    np.testing.assert_allclose(model.predict(data[0]), answers["predict"], rtol=1e-14)
    for kind, wanted in answers.get("intervals", {}).items():
        np.testing.assert_allclose(model.predict(data[0], interval=kind).select("lower", "upper"), wanted, rtol=1e-13)


def test_it_updates_as_it_did(released):
    model, data, answers = released
    if answers["update"] is None:
        with pytest.raises((lineal.LinealError, AttributeError)):
            model.update(*data)
    else:
        assert_holds(
            model.update(*data).to_dict(), answers["update"], 1e-7 if "n_epochs" in answers["update"] else 1e-11
        )


def test_saving_it_again_loses_no_result(released, tmp_path):
    model, data, answers = released
    model.save(tmp_path / "m.json")
    again = lineal.load(tmp_path / "m.json")
    assert again.to_dict() | {"notes": None} == model.to_dict() | {"notes": None}
    np.testing.assert_array_equal(again.predict(data[0]), model.predict(data[0]))
    if answers["update"]:
        assert again.update(*data).coef.to_dict() == model.update(*data).coef.to_dict()


@pytest.mark.parametrize("name", ["float32", "zoned"])
def test_levels_that_are_now_spelt_otherwise_still_match(name):
    levels = np.float32([0.1, 0.2]) if name == "float32" else pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo")
    model, data = lineal.load(FOLDER / f"1-{name}.json"), pd.DataFrame({"y": [1, 2, 3, 5], "g": levels.repeat(2)})
    assert model.predict(data).tolist() == [1.5, 1.5, 4, 4]
    assert model.update(data).coef.to_dict() == model.coef.to_dict()
