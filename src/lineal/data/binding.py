"""A formula, or a fitted model, bound to a table: what each column holds, and the constants that the rows give."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.data.absorbed import find_absorbed, with_coded_ids, with_fitted_levels
from lineal.data.conditions import Conditions, settle, uses_in
from lineal.data.encoder import Encoder
from lineal.data.quantiles import quantiles
from lineal.data.reader import ColumnReader, Values
from lineal.data.rows import Roles, check_usable, on_blocks
from lineal.data.tabular import TableRows, known_levels
from lineal.errors import DataError, FormulaError, quote
from lineal.formula import Basis, Design, ModelSpec, Node, Operand, Variable
from lineal.formula.arithmetic import ConditionParser
from lineal.formula.expression import CONDITIONS, apply, column
from lineal.formula.factors import Factor
from lineal.formula.learn import Quantiles, Variation, learn, needs_rows
from lineal.formula.parse import Formula
from lineal.kernels import Floats
from lineal.moments import Block
from lineal.sources import Chunk, ReadOptions, Table
from lineal.sources.labels import KnownLevels
from lineal.sources.variables import HOLDS, infer

_USES = ("labels", "either", "values")


class _Columns:
    """The variables of a table that a model reads."""

    def __init__(self, table: Table, options: ReadOptions, fitted: Mapping[str, Variable]) -> None:
        self._table, self._options, self._fitted = table, options, fitted
        self.variables: dict[str, Variable] = {}

    def judge(self, uses: Iterable[tuple[str, str]]) -> None:
        """Find what these columns hold. One that has several uses is judged for the most demanding."""
        chosen: dict[str, str] = {}
        for name, use in uses:
            chosen[name] = max(use, chosen.get(name, use), key=_USES.index)
        new = {name: use for name, use in chosen.items() if name not in self.variables}
        self.variables |= {name: self._infer(name, use) for name, use in new.items()}
        if self._table.notation.decimal is None and any(
            one.decimal == "," and chosen.get(name) != "labels" for name, one in self.variables.items()
        ):
            self.variables |= {name: self._infer(name, use, doubts_point=True) for name, use in new.items()}

    def _infer(self, name: str, use: str, doubts_point: bool = False) -> Variable:
        return infer(self._table, name, self._options, use, self._fitted.get(name), doubts_point=doubts_point)

    def reader(
        self,
        nodes: Iterable[Node],
        factors: Iterable[str],
        absorbed: Iterable[str],
        roles: Roles,
        known: Mapping[str, KnownLevels],
    ) -> ColumnReader:
        """The reader for these expressions, these categorical columns, those of absorbed factors, and the roles."""
        table, options, where = self._table, self._options, self._where()
        inputs = dict.fromkeys(part for node in nodes for part in node.inputs())
        numeric = {part.name: self.variables[part.name] for part in inputs if part.op == "column"}
        labelled = {name: self.variables[name] for name in factors}
        conditions = self._conditions([part for part in inputs if part.op != "column"])
        fitted = {roles.ids[key]: replace(one, name=roles.ids[key]) for key, one in roles.fitted_ids.items()}
        ids = {name: infer(table, name, options, "labels", fitted.get(name)) for name in roles.ids.values()}
        ids |= {name: self.variables[name] for name in absorbed}
        weights = None if roles.weights is None else infer(table, roles.weights, options, "values")
        if weights and weights.kind != "number":
            raise DataError(f"The weights {quote(weights.name)} hold {HOLDS[weights.kind]}. Convert them to numbers.")
        tests = [one for one in (conditions, where) if one]
        numbers = [*numeric.values(), *filter(None, [weights]), *(v for one in tests for v in one.numeric.values())]
        request = {one.name: one.is_plain(table.notation.decimal) for one in numbers}
        request |= dict.fromkeys([*labelled, *ids, *(name for one in tests for name in one.labelled)], False)
        reader = ColumnReader(options, numeric, labelled, ids, weights, known, request, conditions, where)
        reader.tolerant = roles.tolerant
        return with_coded_ids(table, reader)

    def _conditions(self, nodes: list[Node]) -> Conditions | None:
        return Conditions(nodes, self.variables, self._options, self._fitted.get) if nodes else None

    def _where(self) -> Conditions | None:
        if self._options.where is None:
            return None
        node = ConditionParser(self._options.where).condition(self._table.names)
        node = node.args[0] if node.op == "I" else node
        node = apply("!=", node, 0) if node.op == "column" else node
        if node.op not in CONDITIONS or not node.variables():
            raise FormulaError(f"`where` must be a condition on columns, such as `year >= 2020`, not {quote(node)}.")
        self.judge(uses_in(node))
        return self._conditions([settle(node, self._table, self.variables)])


def bind(formula: Formula, table: Table, roles: Roles, options: ReadOptions) -> TableRows:
    """Rows for a new model: settle what each column holds, and learn the constants of transforms."""
    terms, absorbed = formula.terms + formula.endogenous + formula.instruments, [*itertools.chain(*formula.absorbed)]
    factors, columns = list({factor: None for term in terms for factor in term}), _Columns(table, options, {})
    own = {f: {"C": "labels", "": "either"}.get(f.call, "values") for f in factors}
    others = [*(responses := [formula.response, *formula.more_responses]), *formula.offsets]
    uses = [use for f in (*factors, *others) for use in uses_in(f.node, own.get(f, "values"))]
    columns.judge([*uses, *((name, "labels") for name in absorbed)])
    variables = columns.variables
    stored = {f: f.node.name for f in factors if f.node.op == "column" and _has_levels(f, variables[f.node.name])}
    computed = {f: replace(f, node=settle(f.node, table, variables)) for f in (*others, *factors) if f not in stored}
    if learning := [factor for factor in computed.values() if needs_rows(factor)]:
        table.check_rereadable(quote(learning[0].name))
    reader = columns.reader((factor.node for factor in computed.values()), stored.values(), absorbed, roles, {})
    reader = reader.sparing([one.node for one in responses], [one.node for one in (*factors, *formula.offsets)])
    if absorbed:
        table, reader = find_absorbed(table, reader, formula.absorbed, roles.ids.values())
    bases = learn(list(computed.values()), _Measurer(table, reader))
    operands = tuple(_operand(factor, bases.get(factor)) for factor in factors)
    for factor in factors:
        if factor.categorical and factor in bases:
            intervals = bases[factor].names if factor.call == "cut" else None
            variables[factor.name] = Variable(factor.name, "text" if intervals else "number", intervals)
    number = {factor: k for k, factor in enumerate(factors)}
    spec = ModelSpec(
        formula.text,
        formula.intercept,
        tuple(variables.values()),
        _response(responses, bases),
        operands,
        tuple(tuple(number[factor] for factor in term) for term in terms),
        bool(learning),
        tuple(options.na),
        options.letter_case,
        _offset(formula.offsets, bases),
        options.where,
        formula.absorbed,
        (len(formula.endogenous), len(formula.instruments)),
    )
    if absorbed and any(factor.call == "cut" for factor in factors):  # Rows in no interval leave others alone.
        encoder = Encoder(replace(spec, absorbed=()), None, roles)
        table, reader = find_absorbed(table, reader, formula.absorbed, roles.ids.values(), encoder.evaluate)
    return TableRows(table, reader, spec, roles)


def _has_levels(factor: Factor, variable: Variable) -> bool:
    return factor.call == "C" or (not factor.call and (variable.kind == "text" or variable.categories is not None))


def _operand(factor: Factor, basis: Basis | None) -> Operand:
    found = Operand(factor.name, tuple(factor.node.variables()), basis)
    if factor.categorical:
        ref, computed = factor.options.get("ref"), basis.nodes[0] if basis else None
        summed, held = "sum" in factor.options, factor.options.get("held", ())
        return replace(found, basis=None, ref=ref, sum_coded=summed, computed=computed, held=held)
    return found


def _response(factors: Sequence[Factor], bases: Mapping[Factor, Basis]) -> Operand:
    """Several are one operand, with a column for each."""
    if len(factors) == 1:
        return _operand(factors[0], bases[factors[0]])
    names, nodes = tuple(one.name for one in factors), tuple(bases[one].nodes[0] for one in factors)
    variables = dict.fromkeys(name for one in factors for name in one.node.variables())
    return Operand(" + ".join(names), tuple(variables), Basis(names, nodes))


def _offset(factors: Sequence[Factor], bases: Mapping[Factor, Basis]) -> Operand | None:
    """Their sum."""
    if not factors:
        return None
    name, total = " + ".join(factor.name for factor in factors), bases[factors[0]].nodes[0]
    for factor in factors[1:]:
        total = apply("+", total, bases[factor].nodes[0])
    return Operand(name, tuple(total.variables()), Basis((name,), (total,)))


def rebind(
    design: Design, table: Table, roles: Roles, options: ReadOptions, *, adding: bool, unseen_is_missing: bool
) -> TableRows:
    """Other rows for a fitted model. If `adding`, their levels are left open, so that a pass can add to them."""
    spec = design.by_name
    nodes = [node for one in (*[spec.response] * roles.has_response, *spec.right_side) for node in one.nodes]
    factors = [name for f, name in spec.factors.items() if not spec.operands[f].computed]
    columns = _Columns(table, options, spec.variable)
    leaves = (part for node in nodes for part in node.walk() if part.op in ("column", "label"))
    absorbed = list(itertools.chain(*spec.absorbed))
    columns.judge(
        [*((name, "labels") for name in factors + absorbed), *(use for one in leaves for use in uses_in(one))]
    )
    reader = columns.reader(nodes, factors, absorbed, roles, known_levels(design, options, adding=adding))
    right_side = [column(name) for name in spec.predictors]
    reader = reader.sparing(spec.response.nodes * roles.has_response, right_side)
    if design.effects:
        reader = with_fitted_levels(reader, design.effects.factors, spec.variable)
    if not (adding and (design.spec or options.na)):
        return TableRows(table, reader, spec, roles, design, unseen_is_missing)
    variables = tuple(extended(one, columns.variables.get(one.name, one)) for one in spec.variables)
    return TableRows(
        table, reader, replace(spec, variables=variables, na=tuple(options.na), letter_case=options.letter_case), roles
    )


def extended(fitted: Variable, found: Variable) -> Variable:
    """What a model knows of a variable once it has more rows."""
    categories = fitted.categories
    if categories and found.categories:
        known = [level for level in found.categories if level in categories]
        agrees = tuple(known) == categories
        categories = found.categories if agrees else tuple(dict.fromkeys([*categories, *found.categories]))
    spelling = "padded" if found.spelling == "padded" and fitted.spelling != "typed" else fitted.spelling
    coded = tuple((dict(found.value_labels) | dict(fitted.value_labels)).items()) if fitted.value_labels else ()
    order, first = fitted.date_order or found.date_order, fitted.first_year or found.first_year
    return replace(
        fitted, categories=categories, spelling=spelling, date_order=order, first_year=first, value_labels=coded
    )


@dataclass
class _Measurer:
    """The passes that transforms learn their constants from."""

    table: Table
    reader: ColumnReader

    def variations(self, nodes: list[Node]) -> list[Variation]:
        """Each of several responses is measured on its own rows."""
        if len(nodes) > 1 and any(self.reader.optional.intersection(node.variables()) for node in nodes):
            return [one for node in nodes for one in self.variations([node])]

        def work(values: Values) -> Any:
            if self.reader.optional and len(nodes) == 1:
                values.drop(np.isnan(values.usable(values.evaluate(nodes)[0])))
            block = Block(values.columns(values.evaluate(nodes)), None, 0, None, 0, values.counts)
            return on_blocks(lambda block, _: block, Block.moments, False)(block)

        moments = self._run(work, operator.add)
        columns = zip(moments.mean.tolist(), np.diag(moments.cross).tolist(), strict=True)
        return [Variation(moments.n_obs, mean, squares) for mean, squares in columns]

    def quantiles(self, wanted: list[Quantiles]) -> list[list[float]]:
        def run(nodes: list[Node], work: Callable[[Sequence[Floats]], Any], merge: Callable[[Any, Any], Any]) -> Any:
            return self._run(lambda values: work(list(map(values.usable, values.evaluate(nodes)))), merge)

        return quantiles(wanted, run)

    def _run(self, work: Callable[[Values], Any], merge: Callable[[Any, Any], Any]) -> Any:
        reader = self.reader

        def on_chunk(chunk: Chunk) -> tuple[Any, Any]:
            return work(values := reader.read(chunk)), values.counts

        request, rows = reader.request, reader.options.chunk_rows
        found = self.table.map_merge(request, rows, on_chunk, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]))
        if found and found[1].n_undefined and not found[1].n_used:  # Nothing can be fitted, so name the first fault.
            return _Measurer(self.table, replace(reader, tolerant=False))._run(work, merge)
        check_usable(found and found[1])
        assert found is not None
        return found[0]
