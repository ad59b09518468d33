import contextlib
import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lineal
from lineal.storage import file
from support import run_python, table

FORMULA = "y ~ poly(x, 2) * g + C(firm) + scale(log(z)) + I(0 * z)"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "m.json"
    lineal.fit("y ~ center(x) * h + C(year)", table(), weights="w", cov="HC1").save(path)
    return path


@pytest.mark.parametrize("options", [{}, {"cluster": "year", "weights": "w"}])
def test_a_loaded_model_predicts_bit_for_bit_the_same_in_another_process(tmp_path, options):
    model, new = lineal.fit(FORMULA, table(), **options), table(seed=1)
    model.save(tmp_path / "m.json")
    new.to_parquet(tmp_path / "new.parquet")
    code = "import lineal; print(lineal.load('m.json').predict('new.parquet', interval='confidence').rows())"
    assert run_python(code, cwd=tmp_path).strip() == str(model.predict(new, interval="confidence").rows())
    assert lineal.load(tmp_path / "m.json").to_dict() == model.to_dict()


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    for n in (100, 100_000):
        lineal.fit("y ~ x + g", table(n), cluster="firm").save(tmp_path / f"{n}.json")
    assert (tmp_path / "100000.json").stat().st_size < (tmp_path / "100.json").stat().st_size + 50


def test_levels_keep_their_exact_values(tmp_path):
    data = {"y": [1, 2, 3, 5], "id": [2**62, 2**62 + 1] * 2, "flag": [True, True, False, False]}
    lineal.fit("y ~ C(id) + C(flag)", data).save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").coef.keys()[1:] == [f"C(id)[T.{2**62 + 1}]", "C(flag)[T.True]"]


def test_the_file_keeps_nothing_from_dropped_rows(tmp_path):
    data = table().assign(id=lambda d: "id" + d.firm.astype(str))
    data.loc[0, ["g", "id", "y"]] = "private-level", "private-id", np.nan
    data.loc[1, ["g", "w"]] = "private-weightless", 0.0
    for model in (
        lineal.fit("y ~ x * g", data, weights="w", cluster="id"),
        lineal.stepwise("y ~ x + g", data, weights="w"),
        lineal.lasso("y ~ x + g", data, weights="w"),
        lineal.descend("y ~ x + g", data, weights="w"),
    ):
        model.save(tmp_path / "m.json")
        assert "private" not in (tmp_path / "m.json").read_text()


def test_the_checksum_is_that_of_the_sorted_json(saved):
    content = json.loads(saved.read_text())
    assert content.pop("sha256") == hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@pytest.mark.parametrize("width", [40, 310])
def test_a_wide_model_stores_triangles_and_loads_the_same_bits(tmp_path, width):
    x = np.random.default_rng(0).normal(size=(700, width + 1))
    model = lineal.fit(x[:, 1:], x[:, 0])
    model.save(path := tmp_path / "m.json")
    assert path.stat().st_size < 30 * (width + 2) ** 2
    before, after = model._fit, lineal.load(path)._fit
    assert before.moments.gram.tobytes() == after.moments.gram.tobytes()
    assert before.solution.basis.tobytes() == after.solution.basis.tobytes()


def test_reformatting_is_harmless(saved, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(json.loads(saved.read_text()), indent=2, sort_keys=True), "utf-8-sig")
    assert lineal.load(tmp_path / "m.json").to_dict() == lineal.load(saved).to_dict()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"n_rows": 120', '"n_rows": 121'), "checksum"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer lineal"),
        (lambda text: "[1, 2]", "not a lineal model"),
        (lambda text: "[" * 100_000, "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(saved, tmp_path, change, words):
    (tmp_path / "m.json").write_text(change(saved.read_text()))
    with pytest.raises(lineal.ModelFileError, match=words):
        lineal.load(tmp_path / "m.json")


def places(node):
    """Every container in a JSON value, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


DATED = table().assign(t=pd.date_range("2021-01-01", periods=120, freq="77h", tz="Europe/Paris"))
SAME_ROWS = [{"where": "firm > 0"}, {"weights": "w"}]
VALUES = [None, 0, -1, 3, 10**30, 0.5, 1e308, True, "", "x", "g", "read_csv", [], [0], {}, ...]
VALUES += ["label", "text", "column", "in", "year", "piecewise", "date", ["text", "a"], ["label", "g"], ["number", 1]]


@pytest.fixture(scope="module")
def curved(saved):
    terms = "ns(x, 2) + C(cut(z, 2), Sum) + C(hour(t) > 9) + I(g in ('a', 'b') | is.na(x)) + offset(pmin(w, 1))"
    lineal.fit(f"log(z) ~ {terms}", DATED, where="firm > 0").save(saved.with_name("curved.json"))
    return saved.with_name("curved.json")


@settings(max_examples=600)
@given(st.booleans(), st.integers(0, 10**6), st.sampled_from(VALUES))
def test_any_edit_gives_a_model_or_an_error_even_with_a_matching_checksum(saved, curved, plain, where, value):
    content = json.loads((saved if plain else curved).read_text())
    del content["sha256"]
    options = list(places(content))
    node, key = options[where % len(options)]
    if value is ...:
        del node[key]
    else:
        node[key] = value
    edited = saved.with_name("edited.json")
    edited.write_text(json.dumps({**content, "sha256": file.checksum(content)}))
    with contextlib.suppress(lineal.LinealError), np.errstate(all="ignore"):
        model = lineal.load(edited)
        assert model.to_dict()["n_obs"] > 0
        with contextlib.suppress(lineal.LinealError):
            assert model.to_sql()
        with contextlib.suppress(lineal.LinealError):
            assert model.test(lineal.fit(f"{'y' if plain else 'log(z)'} ~ I(2 * x)", DATED, **SAME_ROWS[plain]))
        assert model.predict(DATED, interval="confidence").height == 120
        assert model.score(DATED, scale="mean").n_obs > 0


def test_only_a_path_can_be_loaded():
    with pytest.raises(lineal.ModelFileError, match="not a file name"):
        lineal.load(None)
