"""Conditions and parts of dates: what they mean for a table's columns, and their values on a chunk."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lineal.errors import DataError, FormulaError, quote
from lineal.formula import Node, Variable
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import COMPARISONS, CONDITIONS, DATE_PARTS, MATCHES, apply
from lineal.formula.learn import lower
from lineal.options import as_written
from lineal.sources import Chunk, ReadOptions, Table
from lineal.sources.codes import decoded
from lineal.sources.labels import KnownLevels, as_level, identity
from lineal.sources.values import to_labels, to_numbers
from lineal.sources.variables import HOLDS
from lineal.sources.zones import local_time, zone_of


def uses_in(node: Node, use: str = "values") -> Iterable[tuple[str, str]]:
    """Each column with its use. One that is only matched, as with `==`, may hold text."""
    if node.op in ("column", "label"):
        yield node.name, "labels" if node.op == "label" else use
    ranked = node.op in COMPARISONS and any(arg.op == "text" for arg in node.args)
    for arg in node.args:
        yield from uses_in(arg, "either" if node.op in MATCHES or ranked else "values")


def settle(node: Node, table: Table, variables: Mapping[str, Variable]) -> Node:
    """The expression as these columns give it meaning: text matched as labels, and dates as numbers in their zone."""
    if not any(part.op in CONDITIONS or part.op in DATE_PARTS for part in node.walk()):
        return node
    columns = [variables[arg.name] for arg in node.args if arg.op == "column"]
    if node.op in DATE_PARTS:
        return _date_part(node, table, columns)
    compared = columns and node.op in (*COMPARISONS, *MATCHES)
    if compared and columns[0].kind in ("date", "duration"):
        args = [_moment(arg, table, columns[0]) for arg in node.args]
    elif compared and (any(one.kind == "text" for one in columns) or any(map(_is_label, node.args))):
        return _on_labels(node, columns[0])
    else:
        args = list(node.args)
    args = [settle(arg, table, variables) for arg in args]
    return replace(node, args=tuple(map(lower, args) if node.op in CONDITIONS else args))


def _is_label(node: Node) -> bool:
    """Whether this is text, or an id that has too many digits for a float."""
    return node.op == "text" or (isinstance(node.value, int) and node.value > 2**53)


def _on_labels(node: Node, variable: Variable) -> Node:
    name = quote(variable.name)
    if node.op not in MATCHES:
        advice = "List its values, as in `g in ('a', 'b')`" if variable.kind == "text" else "Leave out the quotes"
        raise FormulaError(f"{quote(node)} ranks text, but {name} holds {HOLDS[variable.kind]}. {advice}.")

    def label(arg: Node) -> Node:
        if arg.op == "column":
            return replace(arg, op="label")
        if arg.op != "text" and (
            arg.variables() or variable.spelling == "padded" or (variable.kind == "text" and arg.name)
        ):
            raise FormulaError(f"In {quote(node)}, {name} holds text. Compare it with text between quotes.")
        value = arg.name.strip() if arg.op == "text" else arg.value if arg.op == "number" else _constant(arg)
        return Node("text", name=str(decoded(as_level(value, variable.kind), variable)))

    return replace(node, args=tuple(map(label, node.args)))


def _constant(node: Node) -> float:
    return float(evaluate(lower(node), {}))


def _moment(node: Node, table: Table, variable: Variable) -> Node:
    """A constant that dates or times are compared with, as their kind of number."""
    if node.variables() or (variable.kind == "duration" and node.op != "text"):
        return node
    example = "'2024-03-01'" if variable.kind == "date" else "'08:30'"
    value = local_time(node.name, table, variable) if node.op == "text" else None
    if value is None:
        raise FormulaError(
            f"{quote(variable.name)} holds {HOLDS[variable.kind]}, so it cannot be compared with {quote(node)}. "
            f"Write one between quotes, as in {example}."
        )
    return Node("number", value=value)


def _date_part(node: Node, table: Table, columns: list[Variable]) -> Node:
    if columns and columns[0].kind == "duration" and node.op == "hour":
        return apply("hour", apply("/", node.args[0], 86400))
    if not columns or columns[0].kind != "date":
        raise DataError(f"{quote(node)} needs a column of dates, which {quote(node.args[0])} is not. Convert it.")
    return replace(node, name=zone_of(table, columns[0]))


class Conditions:
    """Computes settled conditions. A missing input leaves a row in, where the other inputs decide the answer."""

    def __init__(
        self,
        nodes: Iterable[Node],
        variables: Mapping[str, Variable],
        options: ReadOptions,
        fitted: Callable[[str], Variable | None],
    ) -> None:
        self.nodes, self._options = list(dict.fromkeys(nodes)), options
        parts = [part for node in self.nodes for part in node.walk()]
        self.numeric = {part.name: variables[part.name] for part in parts if part.op == "column"}
        self.labelled = {part.name: variables[part.name] for part in parts if part.op == "label"}
        self._texts = {part for part in parts if part.op == "text"}
        self._known, self._asked = {}, {}
        for name, variable in self.labelled.items():
            tests = (part for part in parts if Node("label", name=name) in part.args)
            texts = dict.fromkeys(arg.name for test in tests for arg in test.args if arg.op == "text")
            own, self._asked[name] = replace(fitted(name) or variable, spelling="padded"), texts
            levels = [level for text in texts if (level := as_level(text, own.kind)) is not None]
            self._known[name] = KnownLevels(levels, own, options.letter_case == "ignore", adding=False)

    def compute(self, chunk: Chunk) -> dict[Node, Any]:
        """The conditions and their parts. Labels become numbers that are equal where they are."""
        options, numbers = self._options, dict[str, float]()

        def number(label: Any) -> float:
            return numbers.setdefault(str(identity(label, options.letter_case == "ignore")), float(len(numbers)))

        known: dict[Node, Any] = {text: number(text.name) for text in self._texts}
        known |= {Node("column", name=name): to_numbers(chunk, one, options) for name, one in self.numeric.items()}
        for name, variable in self.labelled.items():
            written = replace(variable, spelling="padded")  # Text must equal text: `3.1` is no `3.10`.
            labels, codes = to_labels(chunk.frame[name], written, options, self._known[name])[0]
            if options.letter_case is None:
                _refuse_other_case(variable, labels, self._asked[name])
            known[Node("label", name=name)] = np.array([*map(number, labels), np.nan])[codes]
        for node in self.nodes:
            known[node] = np.broadcast_to(evaluate(node, known), chunk.frame.height)
        return known


def _refuse_other_case(variable: Variable, labels: Sequence[Any], texts: Collection[str]) -> None:
    """A label that a condition would meet but for its letter case is ambiguous, unless both are declared."""
    folded = {text.casefold(): text for text in texts if text not in (variable.categories or ())}
    for label in labels:
        if isinstance(label, str) and label not in texts and (text := folded.get(label.casefold())):
            raise DataError(
                f"A condition asks for {quote(text)}, and {quote(variable.name)} holds {quote(label)}. If they mean "
                f"the same, set {as_written('letter_case', 'ignore')}; if not, {as_written('letter_case', 'keep')}."
            )


def blanked(chunk: Chunk, excluded: Any, labelled: Iterable[str]) -> Chunk:
    """The chunk without the text and the levels of excluded rows, which are then neither read nor remembered."""
    frame, is_kept = chunk.frame, pl.Series(~excluded)
    columns = [one for one in frame if one.dtype == pl.String or one.name in labelled]
    return replace(chunk, frame=frame.with_columns(pl.when(is_kept).then(one).alias(one.name) for one in columns))
