"""Codes with value labels, as Stata, SPSS and SAS store them. As levels they are their labels; otherwise, numbers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lineal.errors import DataError, quote
from lineal.formula import Level, Variable
from lineal.kernels import Floats, Ints
from lineal.sources.labels import as_level
from lineal.sources.numbers import MOST_MEASURES
from lineal.sources.table import Chunk, Table

_NO_ANSWER = (
    r"(?i)\b(?:missing|refus\w*|declined|unknown|skipped|inap\w*|do(?:n.?t|es.?n.?t| not) know|prefer not|dk|iap|niu"
    r"|n/?a|no (?:answer|response|reply|data)"
    r"|not (?:appl|answer|ask|avail|ascert|report|stated|known|interview|in univ)\w*"
    r"|keine angabe|wei(?:ß|ss) nicht|verweigert|fehlend|ne sait pas|sans réponse|no (?:sabe|contesta))\b"
)
_BOUNDED = r"(?i)[0-9+<>]|\b(?:top|bottom|more|less|over|under|above|below|older|max|min)"


def coded_variable(
    table: Table, found: Variable, labels: Mapping[Any, str], use: str, fitted: Variable | None
) -> Variable | None:
    """The variable in a column with value labels; None where they make no difference."""
    fitted_to_codes = fitted and fitted.kind == found.kind and not (fitted.value_labels or fitted.categories)
    if found.kind == "text" and (use == "values" or fitted_to_codes):
        return None
    values = (value for sample in table.samples(found.name) for value in sample.drop_nulls())
    codes: list[Any] = sorted({as_level(value, found.kind): None for value in values}, key=_by_value)
    if not (used := {code: labels[code] for code in codes if code in labels}):
        return None
    names = _names(used) if found.kind == "number" else used
    refusals = _non_answers(codes, names) if found.kind == "number" else {}
    found = replace(found, non_answers=tuple(refusals.items()), features=("codes",))
    if fitted and fitted.kind == "number" and not fitted.value_labels:
        return found
    levels = _levels(dict(zip(codes, codes, strict=True)) | dict(labels), found.kind)
    found = replace(found, value_labels=tuple((code, levels[code]) for code in used), spelling="plain")
    if use == "labels" or found.kind == "text" or _are_categories([c for c in codes if c not in refusals], names):
        return replace(found, categories=tuple(levels[code] for code in codes))
    return found


def _names(labels: Mapping[Any, str]) -> dict[Any, str]:
    """The labels that say more than their code: not `35` for 35, nor `35 hours` in a long run of such."""
    rests = {
        code: re.sub(rf"^\[?{re.escape(str(code))}(?![0-9]|[.,][0-9])[\].:)]?\s*", "", one)
        for code, one in labels.items()
    }
    units = Counter(rest for code, rest in rests.items() if rest != labels[code])
    return {code: labels[code] for code, rest in rests.items() if rest and units[rest] <= MOST_MEASURES}


def _by_value(code: Level | None) -> tuple[bool, Any]:
    return isinstance(code, str), code


def _levels(labels: Mapping[Any, Any], kind: str) -> dict[Any, Any]:
    """A level for each code. Codes that share a label stay apart."""
    levels = {code: as_level(label, kind) for code, label in labels.items()}
    times = Counter(levels.values())
    return {
        code: level if times[level] == 1 or level == code else f"{level} ({code})" for code, level in levels.items()
    }


def _are_categories(codes: Sequence[Any], labels: Mapping[Any, str]) -> bool:
    """Whether at least half of the codes have labels, and not only the two ends of a scale."""
    named = [code for code in codes if code in labels]
    return 2 * len(named) >= len(codes) and not (len(codes) > 2 and named == [codes[0], codes[-1]])


def _non_answers(codes: Sequence[Any], labels: Mapping[Any, str]) -> dict[Any, str]:
    """The codes beyond the others whose labels say that there is no answer; among amounts, also those like 99 or -1."""
    suspects = {code: label for code, label in labels.items() if re.search(_NO_ANSWER, label)}
    if amounts := [code for code in codes if code not in labels]:
        for code, label in labels.items():
            nines = re.fullmatch(r"9+[6-9]", str(code)) and code > amounts[-1] + 1
            negative = code < 0 <= amounts[0] and -code != codes[-1]
            words = re.sub(rf"^\[?{code}[\].:]", "", label)  # Stata's `numlabel` puts the code first.
            if (nines or negative) and 2 * len(amounts) > len(codes) and not re.search(_BOUNDED, words):
                suspects[code] = label
    answers = [code for code in codes if code not in suspects]
    return {code: label for code, label in suspects.items() if not (answers and answers[0] < code < answers[-1])}


def refuse_non_answers(variable: Variable, values: Floats, kept: Ints | None, chunk: Chunk) -> None:
    """Raise if one of the rows that are kept would count such a code as an amount."""
    labels = dict(variable.non_answers)
    rows = np.flatnonzero(np.isin(values, list(labels)))
    if len(rows := rows if kept is None else np.intersect1d(rows, kept)):
        code, name, words = float(values[rows[0]]), variable.name, [str(one) for one in labels]
        raise DataError(
            f"Column {quote(name)} holds the code {quote(as_level(code, 'number'))} at {chunk.locate(int(rows[0]))}, "
            f"which is labelled {quote(labels[code])} and would count as an amount. If such codes mean a missing "
            f"value, set na={words} (command: {' '.join(f'--na={word}' for word in words)}), which applies to every "
            "column; or for this one alone, leave the rows out with `where`, or name the labels in `na`."
        )


def usable_codes(variable: Variable) -> dict[Level, Level]:
    """The code of each level, unless a bare value could be either a code or another code's label."""
    codes = dict(variable.value_labels)
    doubt = any(level != code and (level in codes or not isinstance(level, str)) for code, level in codes.items())
    return {} if doubt else {level: code for code, level in codes.items()}


def levels_of_codes(source: Variable, fitted: Variable) -> dict[Any, Level]:
    """The level that each code stands for: by the source's own labels, or else by those that the fit had."""
    return dict(source.value_labels) or {code: level for level, code in usable_codes(fitted).items()}


def decoded(level: Level | None, variable: Variable) -> Level | None:
    """The level that a user means by a label or a code."""
    return next((label for label, code in usable_codes(variable).items() if code == level), level)
