"""Models with some of a formula's terms, picked out of the full formula's statistics without another pass."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lineal.errors import FormulaError, quote
from lineal.formula import Basis, Design, ModelSpec, Node, Operand
from lineal.formula.arithmetic import ConditionParser
from lineal.formula.expression import LEARNED, Pieces, apply, column, product
from lineal.formula.parse import Parser
from lineal.formula.spec import Piece, code_terms
from lineal.kernels import Ints
from lineal.moments import Statistics


class Subsets:
    """Leaving a term out can change how later ones are coded, and then needs the reference levels' columns."""

    def __init__(self, design: Design, statistics: Statistics) -> None:
        self._design, self._spec, self._statistics = design, design.by_name, statistics
        self._categorical = [operand.basis is None for operand in self._spec.operands]
        self._place = {cell: k for k, cell in enumerate(statistics.columns)}
        self._found: dict[Piece, list[int]] = {}

    def columns(self, terms: Collection[int]) -> Ints | None:
        """The columns of the statistics for a model of these terms; None if its coding needs others."""
        if not any(self._categorical) and self._statistics.width == len(self._spec.terms):
            return np.array(sorted(terms), np.int64)
        coded = code_terms([self._spec.terms[k] for k in sorted(terms)], self._categorical, self._design.intercept)
        try:
            return np.array([k for pieces in coded for piece in pieces for k in self._of_piece(piece)], np.int64)
        except KeyError:
            return None

    def _of_piece(self, piece: Piece) -> list[int]:
        if piece not in self._found:
            self._found[piece] = [self._place[cell] for _, cell in self._design.expand(piece) if cell in self._place]
        return self._found[piece]

    def model(self, terms: Collection[int]) -> tuple[Design, Statistics]:
        """What `summarize` would give for only these terms, on the same rows."""
        chosen, full, statistics = sorted(terms), self._design, self._statistics
        if full.spec is None:
            labels = tuple(map(full.name, [*chosen, full.width]))
            design = Design(full.intercept, len(chosen), labels=labels, picked=(full.width, (*chosen,)))
            return design, statistics.select(chosen)
        used = list(dict.fromkeys(f for k in chosen for f in self._spec.terms[k]))
        spec = self._smaller_spec(chosen, used)
        renumbered = (slot._replace(operands=tuple(used[f] for f in slot.operands)) for slot in spec.slots)
        new = {self._spec.slots[slot]: number for number, slot in enumerate(renumbered)}
        cells = {k: (new[slot], levels) for k, (slot, levels) in enumerate(statistics.columns) if slot in new}
        lost = {one.name: full.lost_levels[one.name] for one in spec.operands if one.name in full.lost_levels}
        design = replace(Design.of(spec, tuple(full.levels[f] for f in used)), lost_levels=lost)
        return design, statistics.select(list(cells), columns=tuple(cells.values()))

    def _smaller_spec(self, chosen: list[int], used: list[int]) -> ModelSpec:
        full = self._spec
        written = full.as_typed(full.terms[k] for k in chosen) + full.offsets_as_typed
        response = full.response.as_typed
        operands = tuple(full.operands[f] for f in used)
        needed = {name for one in (full.response, *operands, full.offset) if one for name in (one.name, *one.variables)}
        where = self._same_rows(response, [one for one in full.operands if one not in operands], needed)
        return replace(
            full,
            where=where,
            formula=f"{response} ~ {' + '.join(written if full.intercept else ['0', *written]) or '1'}",
            variables=tuple(variable for variable in full.variables if variable.name in needed or where),
            operands=operands,
            terms=tuple(tuple(map(used.index, full.terms[k])) for k in chosen),
        )

    def _same_rows(self, response: str, dropped: list[Operand], needed: set[str]) -> str | None:
        """A `where` that also leaves out the rows which only the dropped operands could not use."""
        full, missing, tests = self._spec, self._statistics.counts.missing.keys(), list[Node]()
        for operand in (one for one in dropped if missing & {one.name, *one.variables}):
            node = column(operand.name)
            if operand.variables != (operand.name,):
                node = Parser(f"{response} ~ {operand.name}").formula(operand.variables, list).terms[0][0].node
            tests += [apply("!", apply("is.na", part)) for part in node.inputs() if missing & part.variables()]
            if operand.computed and operand.name in missing:
                learns = any(part.op in LEARNED for part in node.walk())
                tests += _in_an_interval(operand.computed.args[0] if learns else node, operand.computed.pieces)
        unread = {apply("!", apply("is.na", column(name))) for name in missing - needed}
        if not tests or (not full.where and unread >= set(tests)):  # The counts of missing values name those columns.
            return full.where
        return " & ".join([f"({full.where})"] * bool(full.where) + [*map(str, dict.fromkeys(tests))])


def _in_an_interval(node: Node, pieces: Pieces) -> Iterator[Node]:
    """The conditions under which `cut` has a level."""
    for outside, start, ops in ((pieces[0], pieces[1][0], (">=", ">")), (pieces[-1], pieces[-1][0], ("<", "<="))):
        bound = min(start, math.nextafter(start, -math.inf), key=lambda one: len(repr(one)))
        if outside[1] < 0:
            yield apply(ops[bound < start], apply("I", node), bound)


def stage_designs(design: Design) -> list[Design]:
    """From the design of all the columns, that of each first stage and then that of the second."""
    spec = design.by_name
    (endogenous, instruments), terms = spec.instrumented, range(len(spec.terms))
    end, absorbed = (
        len(terms) - endogenous - instruments,
        ("^".join(map(str, map(column, one))) for one in spec.absorbed),
    )
    known = [*terms[:end], *terms[end + endogenous :]]
    written = ["0"] * (not spec.intercept and not spec.absorbed) + spec.as_typed(spec.terms[k] for k in known)
    right = " | ".join([" + ".join(written), *filter(None, [" + ".join(absorbed)])])
    responses = [_as_response(design, k) for term in design.terms[end : end + endogenous] for k in term.columns]
    first = [replace(spec, formula=f"{one.as_typed} ~ {right}", response=one, offset=None) for one in responses]
    return [*(_with_terms(design, one, known) for one in first), _with_terms(design, spec, terms[: end + endogenous])]


def _with_terms(design: Design, spec: ModelSpec, terms: Sequence[int]) -> Design:
    used = list(dict.fromkeys(f for k in terms for f in spec.terms[k]))
    operands, chosen = (
        tuple(spec.operands[f] for f in used),
        tuple(tuple(map(used.index, spec.terms[k])) for k in terms),
    )
    spec = replace(spec, operands=operands, terms=chosen, instrumented=(0, 0))
    needed = {*spec.predictors, *spec.response.variables, *(one.name for one in operands)}
    needed.update(ConditionParser(spec.where).names if spec.where else ())
    spec = replace(spec, variables=tuple(one for one in spec.variables if one.name in needed))
    lost = {one.name: design.lost_levels[one.name] for one in operands if one.name in design.lost_levels}
    return replace(Design.of(spec, tuple(design.levels[f] for f in used)), lost_levels=lost)


def _as_response(design: Design, k: int) -> Operand:
    """One column, as an expression."""
    spec, (name, _, (number, levels)) = design.by_name, design.columns[k]
    slot = list(spec.slots)[number]
    nodes = [slot.node] if slot.node else []
    for operand, level in zip((spec.operands[f] for f in slot.operands), levels, strict=True):
        if operand.sum_coded or operand.computed:
            raise FormulaError(f"{quote(operand.name)} cannot be endogenous. Write a column or `I(condition)` for it.")
        nodes.append(apply("==", Node("label", name=operand.source), Node("text", name=str(level))))
    node = product(nodes)
    return Operand(name, tuple(node.variables()), Basis((name,), (node,)))
