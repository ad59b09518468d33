"""Rules of the source that import-linter does not hold."""

import ast
from collections import Counter

import lineal
from support import ROOT

TREES = [ast.parse(path.read_text("utf-8")) for path in (ROOT / "src" / "lineal").rglob("*.py")]
NODES = [node for tree in TREES for node in ast.walk(tree)]


def test_each_class_name_means_one_thing():
    names = Counter(node.name for node in NODES if isinstance(node, ast.ClassDef))
    assert [name for name, uses in names.items() if uses > 1] == []


def test_no_cast_stands_in_for_a_type_and_nothing_is_evaluated():
    called = {node.func.id for node in NODES if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    assert not called & {"cast", "eval", "exec"}


def test_every_kind_of_model_shares_the_same_keys():
    data = {"y": [1.0, 2.5, 4, 3, 7, 8], "x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 0, 1, 1, 0]}
    models = [
        lineal.fit("y ~ .", data),
        lineal.stepwise("y ~ .", data),
        lineal.ridge("y ~ .", data, alpha=1),
        lineal.descend("y ~ .", data),
    ]
    for model in models:
        assert isinstance(model, lineal.LinearModel)
        assert model.to_dict().keys() >= {"kind", "formula", "coef", "r_squared", "n_obs", "n_dropped", "notes"}
