"""Stata, SPSS and SAS: labelled codes are levels as predictors and otherwise numbers, and missing codes are gaps."""

import json
import shutil
import sqlite3
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lineal
from lineal.errors import DataError
from lineal.sources.files import statistical
from lineal.storage import file
from support import assert_same_fit, run_lineal

RNG = np.random.default_rng(3)
REGIONS = {1: "North", 2: "South", 5: "East", 7: "Abroad"}
DATA = pd.DataFrame({"y": RNG.normal(size=250), "x": RNG.normal(size=250), "r": np.resize([5.0, 1, 2], 250)})
NAMED = DATA.assign(r=pd.Categorical(DATA.r.map(REGIONS), ["North", "South", "East"]))
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
WRITERS["zsav"] = partial(pyreadstat.write_sav, compress=True)
WRITERS["por"] = pyreadstat.write_por
LEVELS = st.sampled_from([0, 1, 5, 1000, 9900, 10**30, 0.5, True, "", "North", "text", "date"])
EDITS = st.none() | LEVELS | st.lists(LEVELS, max_size=3) | st.lists(st.tuples(LEVELS, LEVELS), max_size=3)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(statistical, "_BATCH_CELLS", 1)

    def store(data, labels=None, name="a.dta", **options):
        options |= {"variable_value_labels": labels} if labels else {}
        WRITERS[name.split(".")[1]](data, tmp_path / name, **options)
        return tmp_path / name

    return store


@pytest.mark.parametrize("rows", [200, 250])
@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_every_row_once(kind, rows, store):
    data = DATA.assign(g=np.resize(["a", "b", "", "c"], 250), x=DATA.x.mask(DATA.x > 1.5)).head(rows)
    assert_same_fit(lineal.fit("y ~ x + g", store(data, name=f"a.{kind}")), lineal.fit("y ~ x + g", data))


@pytest.mark.parametrize("name", ["a.dta", "a.sav"])
def test_a_labelled_predictor_has_levels_in_the_order_of_its_codes(name, store):
    path = store(DATA, {"r": REGIONS}, name)
    for formula in ("y ~ x * r", "y ~ C(r, ref='East')", "y ~ ."):
        assert_same_fit(lineal.fit(formula, path), lineal.fit(formula, NAMED))
    assert lineal.fit("y ~ r", path).coef.keys() == ["Intercept", "r[T.South]", "r[T.East]"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [("r ~ x", {}), ("y ~ I(r) + log(r)", {}), ("y ~ x", {"weights": "r"}), ("y ~ x", {"cluster": "r"})],
)
def test_in_any_other_role_it_is_its_codes(formula, options, store):
    path = store(DATA, {"r": {1: "Same", 2: "Same", 5: "Other"}})
    assert_same_fit(lineal.fit(formula, path, **options), lineal.fit(formula, DATA, **options))
    assert ("its codes as numbers" in str(lineal.fit(formula, path, **options))) == (not options)


@pytest.mark.parametrize("where", ["r != 2", "r != 'South'", "r in (1, 'East')", "r < 2 | r > 4", "r != '2'"])
@pytest.mark.parametrize("formula", ["y ~ r", "y ~ C(r)", "y ~ x"])
def test_a_condition_may_name_a_code_or_a_label(formula, where, store):
    assert lineal.fit(formula, store(DATA, {"r": REGIONS}), where=where).n_obs == (DATA.r != 2).sum()


def test_a_model_predicts_from_codes_or_labels(store, reloaded):
    path, wanted = store(DATA, {"r": REGIONS}), lineal.fit("y ~ r", NAMED).predict(NAMED)
    model = reloaded(lineal.fit("y ~ r", path))
    recoded = store(DATA.assign(r=DATA.r % 5 + 1), {"r": {1: "East", 2: "North", 3: "South"}}, "b.sav")
    for new in (path, DATA, NAMED, NAMED.astype(str), recoded):
        assert model.predict(new) == pytest.approx(wanted)
    for other in (lineal.fit("y ~ C(r)", DATA), lineal.fit("y ~ r", NAMED)):
        assert other.predict(path) == pytest.approx(wanted)
    assert model.update(recoded).coef.to_dict() == pytest.approx(model.update(DATA).coef.to_dict())
    assert model.means("r", path)["r"].to_list() == ["North", "South", "East"]
    for value in (5, "East"):
        query = f"SELECT {model.to_sql('sqlite')} FROM (SELECT ? AS r)"
        assert sqlite3.connect(":memory:").execute(query, [value]).fetchone()[0] == pytest.approx(wanted[0])


@pytest.mark.parametrize(
    ("codes", "labels", "names"),
    [
        ([1, 2, 3, 4], {1: "Disagree", 4: "Agree"}, ["r"]),
        ([-2, -1, 0, 1, 2], {-2: "Against", 2: "For"}, ["r"]),
        ([20, 35, 50, 99], {99: "99 or older"}, ["r"]),
        ([20, 35, 50], {99: "Refused"}, ["r"]),
        ([1, 2, 3, 4], {1: "North", 2: "South", 4: "East"}, ["r[T.South]", "r[T.3]", "r[T.East]"]),
        ([1, 2, 3], {1: "A", 2: "Other", 3: "Other"}, ["r[T.Other (2)]", "r[T.Other (3)]"]),
        ([1, 2, 9], {1: "None", 2: "NA", 9: "Don't know"}, ["r[T.NA]", "r[T.Don't know]"]),
        ([1, 2, 3], {1: "2", 2: "3", 3: "10"}, ["r[T.3]", "r[T.10]"]),
    ],
)
def test_partly_labelled_codes_are_levels_unless_they_form_a_scale(codes, labels, names, store):
    data = DATA.assign(r=np.resize(codes, 250))
    model, plain = lineal.fit("y ~ r", path := store(data, {"r": labels})), "y ~ r" if names == ["r"] else "y ~ C(r)"
    assert model.coef.keys()[1:] == names
    assert model.predict(path) == pytest.approx(lineal.fit(plain, data).predict(data))


@pytest.mark.parametrize(("code", "label"), [(99, "Refused"), (-1, "Ei vastausta"), (999, "Ei vastausta")])
@pytest.mark.parametrize("formula", ["y ~ r", "r ~ x"])
def test_a_code_for_no_answer_never_counts_as_an_amount(formula, code, label, store):
    data = DATA.assign(r=[*np.resize(range(20, 60), 249), code])
    path, wanted = store(data, {"r": {code: label}}), lineal.fit(formula, data.head(249))
    with pytest.raises(DataError, match=rf"{code}` at row 249 .* `{label}` .* --na={code}"):
        lineal.fit(formula, path)
    for advice in ({"na": [str(code)]}, {"na": label}, {"where": f"r != {code}"}):
        assert lineal.fit(formula, path, **advice).coef.to_dict() == pytest.approx(wanted.coef.to_dict())


def test_declared_missing_codes_are_gaps(store):
    wanted = lineal.fit("y ~ x + r", NAMED.iloc[2:]).coef.to_dict()
    tagged = DATA.astype({"x": object, "r": object})
    tagged.loc[0, "x"], tagged.loc[1, "r"] = "a", "z"
    ranged = DATA.copy()
    ranged.loc[0, "x"], ranged.loc[1, "r"] = 950, 7
    for path in (
        store(tagged, {"r": REGIONS | {"z": "Refused"}}, missing_user_values={"x": ["a"], "r": ["z"]}),
        store(ranged, {"r": REGIONS}, "a.sav", missing_ranges={"x": [{"lo": 900, "hi": 999}], "r": [7]}),
    ):
        assert lineal.fit("y ~ x + r", path).coef.to_dict() == pytest.approx(wanted)


def test_text_may_have_labels_too(store):
    data = DATA.assign(s=np.resize(["M", "F", "X"], 250))
    path = store(data, {"s": {"M": "Male", "F": "Female"}}, "a.sav", missing_ranges={"s": ["X"]})
    model = lineal.fit("y ~ s", path)
    assert (model.coef.keys()[1:], model.n_obs) == (["s[T.Male]"], 167)
    assert model.predict({"s": ["M"]}) == model.predict({"s": ["Male"]})
    assert (
        lineal.fit("y ~ x", path, where="s == 'M'").n_obs == lineal.fit("y ~ x", path, where="s == 'Male'").n_obs == 84
    )


MAY = date(2021, 5, 1)
DAYS, SINCE_1960 = (MAY - date(1970, 1, 1)).days, (MAY - date(1960, 1, 1)).days
SINCE_1582 = (MAY - date(1582, 10, 14)).days * 86400


@pytest.mark.parametrize(
    ("kind", "form", "stored", "value"),
    [
        ("dta", "%tdDD/NN/CCYY", SINCE_1960, DAYS),
        ("dta", "%tc", (SINCE_1960 + 0.5) * 864e5, DAYS + 0.5),
        ("dta", "%tm", 61 * 12 + 4, DAYS),
        ("dta", "%tq", 61 * 4 + 1, DAYS - 30),
        ("dta", "%tw", 61 * 52 + 17, DAYS - 1),
        ("dta", "%th", 19, -184),
        ("dta", "%ty", 2021, 2021),
        ("dta", "%tcHH:MM", 9e5, 900),
        ("sav", "EDATE10", SINCE_1582, DAYS),
        ("sav", "MOYR8", SINCE_1582, DAYS),
        ("sav", "DATETIME20", SINCE_1582 + 43200, DAYS + 0.5),
        ("sav", "TIME8", 30 * 3600, 30 * 3600),
        ("xpt", "MONYY7.", SINCE_1960, DAYS),
        ("xpt", "DATETIME20.", (SINCE_1960 + 0.5) * 86400, DAYS + 0.5),
        ("xpt", "DOLLAR8.2", 12.5, 12.5),
    ],
)
def test_dates_count_from_1970_whatever_their_format(kind, form, stored, value, store):
    path = store(pd.DataFrame({"t": [stored, stored, np.nan]}), name=f"a.{kind}", variable_format={"t": form})
    assert lineal.fit("t ~ 1", path).coef[0] == value


def test_files_must_agree_on_what_a_code_means(store):
    paths = [store(DATA, {"r": REGIONS}), store(DATA, {"r": {1: "South"}}, "b.dta")]
    assert lineal.fit("y ~ x", paths).n_obs == 500
    with pytest.raises(DataError, match=r"means `South` in .* but `North`"):
        lineal.fit("y ~ r", paths)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_short_is_refused(kind, store):
    path = store(DATA, name=f"a.{kind}")
    path.write_bytes(path.read_bytes()[:-1001])
    with pytest.raises(DataError, match="truncated"):
        lineal.fit("y ~ x", path)


def test_a_transport_file_with_two_tables_is_refused(store):
    path = store(DATA, name="a.xpt")
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(DataError, match="several tables"):
        lineal.fit("y ~ x", path)


def test_the_command_copies_the_codes_beside_the_predictions(store, tmp_path):
    lineal.fit("y ~ r", path := store(DATA, {"r": REGIONS})).save(tmp_path / "m.json")
    lines = run_lineal("predict", tmp_path / "m.json", path).stdout.splitlines()
    assert (len(lines), lines[1].split(",")[2]) == (251, "5.0")


def test_sas_takes_its_labels_from_the_catalogue_beside_it(store, tmp_path):
    """ReadStat's C library wrote these: 250 compressed rows of y = 1 + 3 (r - 1) + 2 t from 1970, one of them `.A`."""
    shutil.unpack_archive(archive := Path(__file__).with_name("sas.zip"), tmp_path)
    for path in (archive, tmp_path / "sales.sas7bdat"):
        model = lineal.fit("y ~ r + t", path)
        assert (model.n_obs, model.coef.to_dict()) == (249, pytest.approx({"Intercept": 1, "r[T.South]": 3, "t": 2}))


@given(st.sampled_from(["value_labels", "categories", "first_year", "kind"]), st.integers(0, 2), EDITS)
def test_any_edit_to_remembered_labels_gives_a_model_or_an_error(store, tmp_path, key, which, value):
    data = DATA.head(12).assign(t=[f"13/02/{year}" for year in range(60, 72)])
    lineal.fit("y ~ r + t", store(data, {"r": REGIONS})).save(path := tmp_path / "m.json")
    content = json.loads(path.read_text())
    del content["sha256"]
    content["model"]["design"]["formula"]["variables"][which][key] = value
    path.write_text(json.dumps({**content, "sha256": file.checksum(content)}))
    with suppress(lineal.LinealError):
        model = lineal.load(path)
        assert len(model.predict(data, unseen="nan")) == 12
        assert str(model) and model.to_sql()


@pytest.mark.parametrize(
    ("labels", "width"),
    [
        ({0: "Less than 1 year old", **{k: str(k) for k in range(1, 30)}, 30: "30 (30+ in 1980)"}, 2),
        ({0: "Left", **{k: str(k) for k in range(1, 10)}, 10: "Right"}, 2),
        ({k: f"{k} hours" for k in range(1, 40)}, 2),
        ({k: f"{k} cylinders" for k in (4, 6, 8)}, 3),
        ({1: "1. North", 2: "2. South", 3: "3. East"}, 3),
        ({1: "10", 2: "20", 3: "50"}, 3),
    ],
)
def test_a_label_that_only_repeats_its_code_makes_no_level(labels, width, store):
    path = store(DATA.assign(r=np.resize(list(labels), 250)), {"r": labels})
    assert len(lineal.fit("y ~ r", path).coef) == width
    assert len(lineal.fit("y ~ C(r)", path).coef) == len(labels)


@pytest.mark.parametrize("labels", [{-1: "[-1] keine Angabe", -2: "[-2] trifft nicht zu"}, {999: "999. Proxy"}])
def test_a_missing_code_is_refused_where_its_label_starts_with_it(labels, store):
    path = store(DATA.assign(r=[*labels, *range(10, 260 - len(labels))]), {"r": labels})
    with pytest.raises(DataError, match="would count as an amount"):
        lineal.fit("y ~ r", path)
    assert lineal.fit("y ~ r", path, na=list(map(str, labels))).n_obs == 250 - len(labels)
