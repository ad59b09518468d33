"""The steps from each released version of the format to the next. They work on plain JSON values."""

from __future__ import annotations

import base64
import itertools
from typing import Any, TypeAlias

import numpy as np

from lineal.formula.spec import code_terms
from lineal.kernels import Floats
from lineal.storage.schema import VERSION

Json: TypeAlias = dict[str, Any]
_Column: TypeAlias = tuple[tuple[str, ...], tuple[int, ...]]


def migrate(version: int, kind: str, model: Json) -> Json:
    """A model of a released version, in the current one."""
    if version not in range(1, VERSION + 1):
        raise ValueError("its version is unknown")
    for step in _STEPS[version - 1 :]:
        model = step(kind, model)
    return model


def _from_1(kind: str, old: Json) -> Json:
    """Version 1 compared levels exactly, and did not record whether times had a zone."""
    new, design = dict(old), old["design"]
    lost = new.pop("lost", None) or new.pop("lost_levels", None) or {}
    if tally := new.pop("tally", None):
        new |= {"counts": tally["counts"], **new.pop("solution")}
        new["statistics"] = _statistics_1(design, tally["parts"][0], new.pop("noise"), tally["cells"])
        for f, operand in enumerate(design["recipe"]["operands"] if design["recipe"] else ()):
            seen = [level for other, level in sorted(map(tuple, tally["seen"]), key=str) if other == f]
            met = dict.fromkeys([*(operand["order"] or ()), *seen])
            lost[operand["name"]] = [level for level in met if level not in design["levels"][f]]
    elif kind == "descent":
        spread, sums = new.pop("spread"), new.pop("sums")
        new |= {"line": new.pop("estimate"), "history": new.pop("record")}
        new |= {name: spread[name] for name in ("weight", "mean", "variance")}
        new["statistics"] = sums and _statistics_1(design, sums["moments"], sums["noise"], None)
        if isinstance(rate := old["settings"]["learning_rate"], dict):
            new["settings"] = old["settings"] | {"learning_rate": [rate["t0"], rate["t1"]]}
    else:
        new["line"] = new.pop("coefficients")
        if curve := new.pop("curve", None):
            trace = curve.pop("trace")
            new["validation"] = curve | {"traced_columns": trace["columns"], "traced_values": trace["values"]}
    new["design"] = {name: design[name] for name in ("intercept", "width", "labels", "picked")}
    new["design"]["formula"] = design["recipe"] and _formula_1(design["recipe"], design["levels"], lost)
    return {name: value for name, value in new.items() if name not in ("kind", "lost", "lost_levels")}


def _formula_1(recipe: Json, levels: list[list[Any]], lost: Json) -> Json:
    def operand(old: Json, own: list[Any]) -> Json:
        new = {"name": old["name"], "variables": old["variables"], "ref": old["ref"], "levels": own}
        if basis := old["basis"]:
            columns = list(zip(basis["names"], map(_expression_1, basis["nodes"]), strict=True))
            return new | {"columns": columns, "offset": basis["offset"]}
        return new | {"lost": lost.get(old["name"], [])}

    orders = {
        old["variables"][0]: old["order"]
        for old in recipe["operands"]
        if old["order"] or (old["declared"] and old["name"] == old["variables"][0])
    }
    variables = [
        old | {"categories": orders.get(old["name"]), "spelling": "plain" if old["kind"] == "text" else "typed"}
        for old in recipe["variables"]
    ]
    return {
        "text": recipe["formula"],
        "variables": variables,
        "response": operand(recipe["response"], []),
        "operands": [operand(*pair) for pair in zip(recipe["operands"], levels, strict=True)],
        "terms": recipe["terms"],
        "learned": recipe["learned"],
        "letter_case": "keep",
    }


def _expression_1(node: Json) -> list[Any]:
    leaf = {"column": [node["name"]], "number": [node["value"]]}
    return [node["op"], *(leaf.get(node["op"]) or map(_expression_1, node["args"]))]


def _statistics_1(design: Json, moments: Json, noise: Json, cells: list[Any] | None) -> Json:
    """Least squares kept its dense columns, the response and then the `cells`; and its noise by design column."""
    new = {name: moments[name] for name in ("shift", "gram", "log_weight")} | {
        "precise": moments["assured"],
        "noise": noise,
    }
    if cells is None or not design["recipe"]:
        return new
    slots, of_columns = _slots_1(design)
    dense, known = [slot for slot in slots if not slot[1]], _decode(noise)
    by_slot = dict(zip(of_columns, known[1:-1], strict=True))
    stored: list[tuple[_Column, list[Any]]] = [
        *((slot, []) for slot in dense),
        *((slots[number], levels) for number, levels in cells),
    ]
    order = np.array([*range(len(dense)), *range(len(dense) + 1, len(stored) + 1), len(dense)])
    with_constant = np.append(0, order + 1)
    return new | {
        "shift": _encode(_decode(moments["shift"])[order]),
        "gram": _encode(_decode(moments["gram"])[:, with_constant][:, :, with_constant]),
        "noise": _encode(np.array([known[0], *(by_slot.get(slot, known[0]) for slot, _ in stored), known[-1]])),
        "columns": [(slot[0], list(zip(slot[1], levels, strict=True))) for slot, levels in stored],
    }


def _slots_1(design: Json) -> tuple[list[_Column], list[_Column]]:
    """The products of numeric columns and factors as version 1 numbered them, and that of each design column."""
    recipe = design["recipe"]
    bases = [operand["basis"] for operand in recipe["operands"]]
    slots, columns = dict[_Column, None](), []
    for pieces in code_terms(recipe["terms"], [basis is None for basis in bases], recipe["intercept"]):
        for piece in pieces:
            factors = tuple(f for f, _ in piece if not bases[f])
            for names in itertools.product(*(bases[f]["names"] for f, _ in reversed(piece) if bases[f])):
                slots[names[::-1], factors] = None
            options = (
                bases[f]["names"] if bases[f] else [None] * (len(design["levels"][f]) - less) for f, less in piece[::-1]
            )
            columns += [(tuple(filter(None, names[::-1])), factors) for names in itertools.product(*options)]
    return sorted(slots, key=lambda slot: bool(slot[1])), columns


def _decode(array: Json) -> Floats:
    return np.frombuffer(base64.b64decode(array["float64"], validate=True), "<f8").reshape(array["shape"])


def _encode(values: Floats) -> Json:
    return {"shape": values.shape, "float64": base64.b64encode(values.astype("<f8").tobytes()).decode()}


_STEPS = (_from_1,)
