"""Which terms a table of several models lists, in what order, and under what labels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import or_
from typing import NamedTuple

from lineal.errors import LinealError, quote, suggest
from lineal.formula import Design, TermSpan
from lineal.formula.expression import column
from lineal.results.base import shown_columns


class Line(NamedTuple):
    """A row of the table: its label, and the name of the coefficient in each model, which may lack it."""

    label: str
    names: list[str | None]


@dataclass
class _Term:
    name: str
    is_factor: bool
    present: list[bool]
    lines: dict[frozenset[str], Line] = field(default_factory=dict)
    """By the parts of each coefficient's name, whose order in an interaction does not matter."""
    fits: set[frozenset[str]] = field(default_factory=set)
    """The lines that the summary of some model has room for."""


class Listing(NamedTuple):
    """The coefficients to list, the factors that are folded away with the models that have them, and what is left."""

    lines: list[Line]
    folded: list[tuple[str, list[bool]]]
    omitted: list[str]
    responses: list[str]


def list_terms(designs: Sequence[Design], keep: object, labels: object, full: bool) -> Listing:
    """The terms and coefficients in `keep`, in its order; or without it those that fit a screen, unless `full`."""
    named = _read_labels(designs, labels)
    terms = _terms(designs, named, full)
    if keep is None:
        whole = (t for t in terms.values() if not t.is_factor or len(t.fits) == len(t.lines))
        chosen = [key for term in whole for key in term.lines if key in term.fits]
    else:
        names = keep if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
        found = [pair for name in names for pair in _find("keep", name, designs)]
        chosen = [frozenset(_parts(design, k)) for design, term in found for k in term.columns]
    shown, lines = dict.fromkeys(chosen), {key: line for term in terms.values() for key, line in term.lines.items()}
    folded: dict[str, list[bool]] = {}
    omitted = []
    for term in terms.values():
        hidden = [line.label for key, line in term.lines.items() if key not in shown]
        if len(hidden) < len(term.lines):
            omitted += hidden
        elif term.is_factor:  # Those with one label share a row.
            folded[term.name] = list(map(or_, term.present, folded.get(term.name, term.present)))
        else:
            omitted.append(term.name)
    for m, design in enumerate(designs):
        for columns in design.by_name.absorbed:
            label = named.get(frozenset(["^".join(columns)])) or "^".join(named.get(frozenset([c]), c) for c in columns)
            folded.setdefault(next((one for one in folded if one == f"C({label})"), label), [False] * len(designs))[
                m
            ] = True
    responses = [named.get(frozenset([design.response]), design.response) for design in designs]
    return Listing([lines[key] for key in shown], list(folded.items()), omitted, responses)


def _terms(designs: Sequence[Design], labels: Mapping[frozenset[str], str], full: bool) -> dict[frozenset[str], _Term]:
    terms: dict[frozenset[str], _Term] = {}
    for m, design in enumerate(designs):
        shown, spec = {-1, *shown_columns(design, full)}, design.by_name
        for span, operands in [(_INTERCEPT, ())] * design.intercept + list(zip(design.terms, spec.terms, strict=True)):
            label = _label([(spec.operands[f].name, "") for f in operands] or [(span.name, "")], labels)
            new = _Term(label, any(f in spec.factors for f in operands), [False] * len(designs))
            term = terms.setdefault(span.factors, new)
            term.present[m] = True
            for k in span.columns:
                key = frozenset(parts := _parts(design, k))
                line = term.lines.setdefault(key, Line(_label(parts.values(), labels), [None] * len(designs)))
                line.names[m] = design.name(k) if k >= 0 else "Intercept"
                term.fits |= {key} if k in shown else set()
    return dict(sorted(terms.items(), key=lambda item: bool(item[0])))


_INTERCEPT = TermSpan("Intercept", frozenset(), range(-1, 0))


def _parts(design: Design, k: int) -> dict[str, tuple[str, str]]:
    """What a column multiplies: each name as it is written, and as its operand and any level in brackets."""
    if k < 0 or not design.spec:
        return {(name := design.name(k) if k >= 0 else "Intercept"): (name, "")}
    operands = (design.spec.operands[f].name for f in design.spec.terms[design.columns[k].term])
    known = "|".join(map(re.escape, sorted(operands, key=len, reverse=True)))
    found = re.findall(rf"({known})(\[.*?\])?(?::(?={known})|\Z)", design.name(k), re.DOTALL)
    parts = {name + level: (name, level) for name, level in found}
    return parts if ":".join(parts) == design.name(k) else {design.name(k): (design.name(k), "")}


def _label(parts: Iterable[tuple[str, str]], labels: Mapping[frozenset[str], str]) -> str:
    """A name's own label, or else one that is made from those of its parts, or else the name."""
    plain, labelled = [], []
    for name, level in parts:
        plain.append(name + level)
        own, term = labels.get(frozenset([name + level])), labels.get(frozenset([name]))
        labelled.append(own or (f"{term}: {re.sub(r'^[TS][.]', '', level[1:-1])}" if term else name + level))
    return labels.get(frozenset(plain)) or (":".join(plain) if plain == labelled else " × ".join(labelled))


def _find(option: str, name: object, designs: Sequence[Design]) -> list[tuple[Design, TermSpan]]:
    """The term or coefficient of this name, in each model that has it."""
    found = []
    for design in designs:
        with suppress(LinealError):
            found += [(design, term) for term in design.find_terms(option, [name])]
    if not found:
        known = dict.fromkeys(one for d in designs for one in (*(term.name for term in d.terms), *d.coef_names))
        raise LinealError(f"`{option}` names {quote(name)}, which no model has. {suggest(str(name), known)}")
    return found


def _relabelled(term: str, name: str, label: str) -> str:
    written = re.escape(str(column(name)))
    return re.sub(rf"^C\({written}(?:,.*)?\)$|(?<![\w.`]){written}(?![\w.`(])", lambda _: label, term)


def _read_labels(designs: Sequence[Design], labels: object) -> dict[frozenset[str], str]:
    if not isinstance(given := {} if labels is None else labels, Mapping):
        raise LinealError('`labels` must be a dict of name to label, such as {"area": "Floor area"}.')
    named: dict[frozenset[str], str] = {}
    own = {one.name: one for d in designs for one in (d.by_name.response, *d.by_name.operands)}
    for name, label in given.items():
        users = [one.name for one in own.values() if name in one.variables and one.name not in given]
        for user in users:  # A column's label goes into its transforms.
            named[frozenset([user])] = _relabelled(named.get(frozenset([user]), user), name, str(label))
        if name in own or users or any(name in (*one, "^".join(one)) for d in designs for one in d.by_name.absorbed):
            named[frozenset([name])] = str(label)
        else:
            for design, term in _find("labels", name, designs):
                named[term.factors or frozenset(_parts(design, term.columns[0]))] = str(label)
    return named
