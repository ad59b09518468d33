"""Values to entries of the schema, and back. Reading raises `ValueError` for parts that do not fit together.

Kernels take shapes on trust, so each array is read against the shape that it must have.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import asdict

from lineal.data.levels import levels_of
from lineal.formula import Basis, Cell, Design, Level, ModelSpec, Node, Operand, Variable
from lineal.inference import Covariance, Dependencies
from lineal.kernels import Floats, Mask
from lineal.moments import Moments, RowCounts, Statistics
from lineal.storage import schema

_PACKED_SIZE = 32
"""Smaller matrices are written whole, which is quicker."""


def write_array(values: Floats) -> schema.ArrayEntry:
    """An array as an entry."""
    values = values.astype("<f8", copy=False)
    if values.ndim > 1 and values.shape[-1] == values.shape[-2] > _PACKED_SIZE:
        bits, upper = values.view(np.int64), _upper(values.shape)
        if (triangular := not bits[~upper].any()) or (bits == bits.swapaxes(-1, -2)).all():
            return schema.ArrayEntry(values.shape, values[upper].tobytes(), "triangular" if triangular else "symmetric")
    return schema.ArrayEntry(values.shape, values.tobytes())


def _upper(shape: tuple[int, ...]) -> Mask:
    return np.broadcast_to(~np.tri(shape[-1], k=-1, dtype=bool), shape).copy()


def read_array(entry: schema.ArrayEntry, *shape: int | None) -> Floats:
    """An array of this shape, in which None stands for any length."""
    if len(shape) != len(entry.shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, entry.shape, strict=True)
    ):
        raise ValueError("an array does not match the columns")
    stored = np.frombuffer(entry.float64, "<f8")
    if not entry.packed:
        return stored.reshape(entry.shape).astype(np.float64)
    *planes, height, width = entry.shape
    if height != width or not 0 < 2 * len(stored) == math.prod(planes) * width * (width + 1):
        raise ValueError("an array does not match its shape")
    values, upper = np.zeros(entry.shape), _upper(entry.shape)
    values[upper] = stored
    return np.where(upper, values, values.swapaxes(-1, -2)) if entry.packed == "symmetric" else values


def write_common(design: Design, counts: RowCounts, weights: str | None) -> dict[str, Any]:
    """The fields that every kind of model has."""
    dropped = counts.n_missing, counts.n_zero_weight, counts.missing, counts.n_totals, counts.n_excluded
    stored = schema.CountsEntry(counts.n_rows, *dropped, counts.n_held_out, counts.n_singletons, counts.n_undefined)
    return {"design": write_design(design), "counts": stored, "weights": weights}


def read_common(entry: schema.ModelEntry) -> tuple[Design, RowCounts, str | None]:
    """The design, the counts of rows and the name of the weights."""
    stored = entry.counts
    left_out = stored.n_totals, stored.n_excluded
    counts = RowCounts(
        stored.n_rows, stored.n_missing, stored.n_zero_weight, stored.missing, stored.n_undefined, *left_out
    )
    counts.n_held_out, counts.n_singletons = stored.n_held_out, stored.n_singletons
    if counts.n_used < 1:
        raise ValueError("no row was used")
    return read_design(entry.design), counts, entry.weights


def write_design(design: Design) -> schema.DesignEntry:
    """A design as an entry, without any fixed effects."""
    formula = None
    if spec := design.spec:
        fields = schema.VariableEntry.__struct_fields__
        variables = tuple(schema.VariableEntry(*(getattr(v, name) for name in fields)) for v in spec.variables)
        operands = tuple(write_operand(design, *pair) for pair in zip(spec.operands, design.levels, strict=True))
        response, offset = (
            write_operand(design, spec.response, ()),
            write_operand(design, spec.offset, ()) if spec.offset else None,
        )
        remembered = spec.learned, spec.na, spec.letter_case, offset, spec.where, spec.absorbed, spec.instrumented
        formula = schema.FormulaEntry(spec.formula, variables, response, operands, spec.terms, *remembered)
    return schema.DesignEntry(design.intercept, design.width, formula, design.labels, design.picked)


def read_design(entry: schema.DesignEntry) -> Design:
    """A design whose parts fit together."""
    design = Design(entry.intercept, entry.width, labels=entry.labels, picked=entry.picked)
    if stored := entry.formula:
        variables = tuple(Variable(**asdict(entry)) for entry in stored.variables)
        response, *operands = map(read_operand, (stored.response, *stored.operands))
        offset = read_operand(stored.offset) if stored.offset else None
        remembered = (
            stored.learned,
            stored.na,
            stored.letter_case,
            offset,
            stored.where,
            stored.absorbed,
            stored.instrumented,
        )
        spec = ModelSpec(stored.text, entry.intercept, variables, response, tuple(operands), stored.terms, *remembered)
        lost = {one.name: list(one.lost) for one in stored.operands if one.lost}
        design = Design(
            entry.intercept, entry.width, spec, tuple(one.levels for one in stored.operands), lost_levels=lost
        )
        if not all(v.decimal in (None, ".", ",") and v.date_order in (None, "dmy", "mdy") for v in variables):
            raise ValueError("a notation is unknown")
    design.check()
    return design


def write_operand(design: Design, operand: Operand, levels: tuple[Level, ...]) -> schema.OperandEntry:
    if basis := operand.basis:
        columns = tuple(zip(basis.names, map(_write_node, basis.nodes), strict=True))
        return schema.OperandEntry(operand.name, operand.variables, columns, basis.offset)
    declared = set(design.by_name.variable[operand.source].categories or ())  # The others are from dropped rows.
    lost = tuple(level if level in declared else None for level in design.lost_levels.get(operand.name, ()))
    computed = _write_node(operand.computed) if operand.computed else None
    return schema.OperandEntry(
        operand.name,
        operand.variables,
        (),
        0.0,
        levels,
        operand.ref,
        lost,
        operand.sum_coded,
        computed,
        operand.held,
    )


def read_operand(entry: schema.OperandEntry) -> Operand:
    nodes = tuple(_read_node(node) for _, node in entry.columns)
    basis = Basis(tuple(name for name, _ in entry.columns), nodes, entry.offset) if nodes else None
    computed = _read_node(entry.computed) if entry.computed else None
    return Operand(entry.name, entry.variables, basis, entry.ref, entry.sum_coded, computed, entry.held)


def _write_node(node: Node) -> list[Any]:
    if not node.args:
        return [node.op, node.value if node.op == "number" else node.name]
    more = [{"pieces": node.pieces}] if node.pieces else [{"zone": node.name}] if node.name else []
    return [node.op, *map(_write_node, node.args), *more]


def _read_node(stored: Any) -> Node:
    match stored:
        case ["column" | "label" | "text" as op, str(name)]:
            return Node(op, name=name)
        case ["piecewise", arg, {"pieces": list(pieces)}]:
            return Node("piecewise", (_read_node(arg),), pieces=tuple(tuple(map(float, piece)) for piece in pieces))
        case [str(op), arg, {"zone": str(zone)}]:
            return Node(op, (_read_node(arg),), ZoneInfo(zone).key)
        case ["number", int(value) | float(value)]:
            return Node("number", value=value)
        case [str(op), *args] if op not in ("column", "label", "text", "number"):
            return Node(op, tuple(map(_read_node, args)))
    raise ValueError("an expression is malformed")


def write_cells(cells: Sequence[Cell], design: Design) -> schema.Cells:
    """What each column of some statistics stands for."""
    slots = list(design.spec.slots) if design.spec else []
    return tuple((slots[k].names, tuple(zip(slots[k].operands, levels, strict=True))) for k, levels in cells)


def write_statistics(statistics: Statistics, design: Design) -> schema.StatisticsEntry:
    """Statistics of one response as an entry."""
    moments, columns = statistics.moments, write_cells(statistics.columns, design)
    shift, gram, noise = map(write_array, (moments.shift, moments.gram, statistics.noise))
    return schema.StatisticsEntry(shift, gram, moments.log_weight, moments.precise, noise, columns)


def read_cells(columns: schema.Cells, design: Design) -> tuple[Cell, ...]:
    """Those of statistics that hold the design's columns."""
    numbers = {(slot.names, slot.operands): k for slot, k in design.spec.slots.items()} if design.spec else {}
    cells = tuple(
        (numbers[names, tuple(f for f, _ in pairs)], tuple(level for _, level in pairs)) for names, pairs in columns
    )
    if cells and (
        len(set(cells)) < len(cells)
        or list(map(set, levels_of(design.by_name, cells))) != list(map(set, design.levels))
    ):
        raise ValueError("the stored sums do not match the levels")
    return cells


def read_statistics(entry: schema.StatisticsEntry, design: Design, counts: RowCounts) -> Statistics:
    """Statistics that hold the design's columns."""
    cells = read_cells(entry.columns, design)
    size = (len(cells) or design.width) + 2
    shift, gram = read_array(entry.shift, size - 1), read_array(entry.gram, 2, size, size)
    moments = Moments(counts.n_used, shift, gram, entry.log_weight, entry.precise)
    if not moments.weight > 0:
        raise ValueError("the weights do not add up")
    return Statistics({0: moments}, read_array(entry.noise, size), counts, columns=cells)


def write_covariance(covariance: Covariance) -> schema.CovarianceEntry:
    """A robust covariance as an entry."""
    parts = covariance.meat, covariance.blind, covariance.rotation
    arrays = (None if part is None else write_array(part) for part in parts)
    return schema.CovarianceEntry(covariance.name, covariance.description, covariance.df, covariance.scale, *arrays)


def read_covariance(entry: schema.CovarianceEntry, rank: int) -> Covariance:
    """The covariance of a fit of this rank."""
    meat, rotation = (read_array(part, rank, rank) if part else None for part in (entry.meat, entry.rotation))
    blind = read_array(entry.blind, None, rank) if entry.blind else None
    return Covariance(entry.name, entry.description, entry.df, entry.scale, meat, blind, rotation)


def write_dependencies(found: Dependencies | None) -> tuple[schema.ArrayEntry, schema.ArrayEntry] | None:
    """Their vectors and their tolerances."""
    return (write_array(found.vectors), write_array(found.tolerances)) if found else None


def read_dependencies(entry: tuple[schema.ArrayEntry, schema.ArrayEntry] | None, design: Design) -> Dependencies | None:
    """Those among the design's columns."""
    if entry is None:
        return None
    tolerances = read_array(entry[1], None)
    return Dependencies(read_array(entry[0], 2, len(tolerances), design.width + 1), tolerances)
