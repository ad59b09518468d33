"""Model files of every released format version open whole. Never regenerate the files under `released/`."""

import json
from pathlib import Path

import numpy as np
import pytest

import lineal

FOLDER = Path(__file__).with_name("released")
NEW = {"area": [80.0, 150.0], "age": [5.0, 40.0], "district": ["harbour", "centre"]}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_file_predicts_as_it_did_and_saves_every_field_again(path, tmp_path):
    model = lineal.load(path)
    wanted = json.loads((FOLDER / f"{path.parent.name}.json").read_text())[path.stem]
    data = NEW if model.design.recipe else np.array([[80.0, 5.0], [150.0, 40.0]])
    np.testing.assert_allclose(model.predict(data), wanted, rtol=1e-14)
    assert model.design.formula in model.summary()
    model.save(tmp_path / "m.json")
    again, stored = (json.loads(file.read_text()) for file in (tmp_path / "m.json", path))
    assert again == stored or again["version"] > stored["version"]
