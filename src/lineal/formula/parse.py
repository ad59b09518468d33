"""Formula text to terms, by the rules of Wilkinson and Rogers (1973) as R and formulaic apply them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lineal.errors import FormulaError, LimitError, printable, quote
from lineal.formula.arithmetic import ExpressionParser
from lineal.formula.factors import Factor, FactorParser, bare
from lineal.formula.tokens import Token
from lineal.limits import MAX_ABSORBED, MAX_INTERACTION, MAX_TERMS

Term: TypeAlias = tuple[Factor, ...]
"""A product of factors. The empty one is the intercept."""
_Terms: TypeAlias = dict[frozenset[Factor], Term]


@dataclass(frozen=True)
class Formula:
    """A response and its terms, main effects first."""

    text: str
    response: Factor
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Factor, ...] = ()
    absorbed: tuple[tuple[str, ...], ...] = ()
    """Each absorbed factor, as the columns whose combinations are its levels."""
    endogenous: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    more_responses: tuple[Factor, ...] = ()


def _collect(terms: Iterable[Term]) -> _Terms:
    unique: _Terms = {}
    for term in terms:
        unique.setdefault(frozenset(term), term)
    return unique


def _interact(left: _Terms, right: _Terms) -> _Terms:
    _check_count(len(left) * len(right))
    terms = _collect(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())
    if any(len(term) > MAX_INTERACTION for term in terms):
        raise LimitError(f"A term multiplies more than {MAX_INTERACTION} factors. Use a lower order of interaction.")
    return terms


def _union(left: _Terms, right: _Terms) -> _Terms:
    _check_count(len(left) + len(right))
    for key, term in right.items():
        left.setdefault(key, term)
    return left


def _check_count(terms: int) -> None:
    if terms > MAX_TERMS:
        raise LimitError(f"The formula expands to more than {MAX_TERMS:,} terms. Use fewer interactions.")


class Parser(FactorParser):
    """Reads `response ~ terms | effects | endogenous ~ instruments`.

    The names in it are known at once, which helps to open a table for it.

    >>> parser = Parser("y ~ a * log(b) - a")
    >>> parser.names, [":".join(f.name for f in term) for term in parser.formula([], list).terms]
    (['y', 'a', 'b'], ['log(b)', 'a:log(b)'])
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if "~" not in text:
            raise FormulaError(f"{quote(text)} is not a formula. Write one like `y ~ x1 + x2`.")

    def formula(
        self, columns: Sequence[str], others: Callable[[list[str]], Sequence[str]], several: bool = False
    ) -> Formula:
        """The formula on a table with these columns. `others` gives those that `.` stands for, from the response's."""
        self._columns, self._others, self._response = columns, others, list[str]()
        self._refuse_unquoted(columns)
        responses = self._responses(several)
        self._response = [name for one in responses for name in one.node.variables()] + self._names_after_bar()
        self.expect("~")
        terms = self._sum(_collect([()]))
        absorbed = self._absorbed() if self.sees("|") and not self._sees_instruments() else ()
        endogenous, instruments = self._instruments(terms) if self.sees("|") else ({}, {})
        if self.peek().kind != "end":
            raise self.unexpected("an operator such as `+`")
        every = terms | endogenous | instruments
        if both := [one for one in responses if frozenset([one]) in every]:
            raise FormulaError(f"{quote(both[0].name)} is the response, so it cannot be a term too. Remove it.")
        offsets = [term for term in terms.values() if any(factor.call == "offset" for factor in term)]
        if any(len(term) > 1 for term in offsets):
            raise FormulaError("An offset has no coefficient, so it cannot interact. Add it as a term of its own.")
        ordered = sorted((term for term in terms.values() if term and term not in offsets), key=len)
        intercept, added = frozenset() in terms and not absorbed, tuple(term[0] for term in offsets)
        inner, outer = (tuple(sorted(part.values(), key=len)) for part in (endogenous, instruments))
        first, *more = responses
        return Formula(self.text, first, tuple(ordered), intercept, added, absorbed, inner, outer, tuple(more))

    def has_several_responses(self) -> bool:
        """Whether a `+` stands outside brackets before the `~`."""
        symbols = (token.text for token in self._tokens if token.kind == "symbol")
        left = list(itertools.takewhile("~".__ne__, symbols))
        depths = itertools.accumulate({"(": 1, ")": -1}.get(symbol, 0) for symbol in left)
        return ("+", 0) in zip(left, depths, strict=True)

    def _responses(self, several: bool) -> list[Factor]:
        if self.sees("~"):
            raise self.error("The formula needs a response before `~`.")
        responses = [self.factor()]
        while several and self.accept("+"):
            responses.append(self.factor())
        if called := [one for one in responses if one.call]:
            raise FormulaError(f"The response {quote(called[0].name)} must be one column of numbers.")
        if self.sees("+"):
            raise self.error("There can be one response only. To fit several, use `fit_many`; to add them, `I(...)`.")
        if self.sees("-", "*", "/", "**", "^"):
            raise self.error("For arithmetic on a response, write `I(...)`.")
        return list(dict.fromkeys(responses))

    def _bars(self) -> list[int]:
        """The places among the tokens of each `|` that divides the formula."""
        steps = ({"(": 1, ")": -1}.get(token.text, 0) * (token.kind == "symbol") for token in self._tokens)
        depths = enumerate(zip(self._tokens, itertools.accumulate(steps), strict=True))
        return [k for k, (token, depth) in depths if token[:2] == ("symbol", "|") and not depth]

    def _names_after_bar(self) -> list[str]:
        bars = self._bars() if "|" in self.text else []
        return ExpressionParser(self.text[self._tokens[bars[0]].at :]).names if bars else []

    def _sees_instruments(self) -> bool:
        """Whether the part after the next `|` has a `~`."""
        end = next((k for k in self._bars() if k > self._next), None)
        return any(token[:2] == ("symbol", "~") for token in self._tokens[self._next : end])

    def _absorbed(self) -> tuple[tuple[str, ...], ...]:
        self.expect("|")
        if self.peek()[:2] == ("number", "0") and self.take():
            return ()
        found: dict[frozenset[str], tuple[str, ...]] = {}
        while not found or self.accept("+"):
            columns = [self._absorbed_column()]
            while self.accept("^", ":"):
                columns.append(self._absorbed_column())
            found.setdefault(frozenset(columns), tuple(dict.fromkeys(columns)))
        if self.sees("["):
            raise self.error("Slopes that vary by level cannot be absorbed. Write them as a term, such as `C(firm):x`.")
        if self.sees("*", "/", "-", "**"):
            raise self.error("Join absorbed factors with `+`, and write `a^b` for each combination of two.")
        if len(found) > MAX_ABSORBED:
            raise LimitError(f"The formula absorbs more than {MAX_ABSORBED} factors. Write the small ones as terms.")
        return tuple(found.values())

    def _absorbed_column(self) -> str:
        start, factor = self.peek(), self.factor()
        if factor.node.op != "column" or factor.call not in ("", "C") or factor.options:
            raise self.error(f"Only columns can be absorbed. Compute {quote(factor.name)} as a column.", start)
        return factor.node.name

    def _instruments(self, terms: _Terms) -> tuple[_Terms, _Terms]:
        """The endogenous terms, and their instruments. A term that is among the others is its own instrument anyway."""
        if not self._sees_instruments():
            raise self.error("After the absorbed factors, only `| endogenous ~ instruments` can follow.")
        start, endogenous = self.take(), self._sum({})
        self.expect("~")
        instruments = self._sum({})
        if self.sees("|"):
            raise self.error("Instruments come last, and all in one part: `y ~ x | firm | p + q ~ z1 + z2`.")
        for part in endogenous, instruments:
            part.pop(frozenset(), None)
            if any(f.call == "offset" for term in part for f in term):
                raise self.error("An offset goes before the first `|`.", start)
        for key, term in endogenous.items():
            if key in terms or key in instruments:
                place = "before the first `|`" if key in terms else "among the instruments"
                name = quote(":".join(factor.name for factor in term))
                raise FormulaError(f"{name} is endogenous, so it cannot also stand {place}. Remove it there.")
        if not endogenous:
            raise self.error("Name the endogenous columns before this `~`.", start)
        return endogenous, {key: term for key, term in instruments.items() if key not in terms}

    def _refuse_unquoted(self, columns: Sequence[str]) -> None:
        """Refuse a name such as `post-pre` outside backticks and `I()`, where its symbols would act as operators."""
        symbolic = [name for name in columns if re.search(r"[-+*/:^]", name) and re.search(r"[^\W\d]", name)]
        starts, calls = dict[int, Token](), list[bool]()
        for before, token in itertools.pairwise([self._tokens[-1], *self._tokens] if symbolic else []):
            if token.kind in ("name", "number") and not any(calls):
                starts[token.at] = token
            elif token[:2] == ("symbol", "("):
                calls.append(before.kind == "name")
            elif token[:2] == ("symbol", ")"):
                del calls[-1:]
        for name in symbolic:
            pattern = " *- *".join(re.escape(part.strip()) for part in name.split("-")) + r"(?![\w.(])"
            for found in re.finditer(pattern, self.text, re.IGNORECASE):
                if found.start() in starts:
                    raise self.error(
                        f"The data has a column {quote(name)}, and here its symbols would be read as operators. For "
                        "that column, keep the backticks around its name or use Q(); "
                        f"for arithmetic, write I({printable(name)}).",
                        starts[found.start()],
                    )

    def _sum(self, terms: _Terms) -> _Terms:
        sign = self.accept("+", "-") or "+"
        while sign:
            while again := self.accept("+", "-"):
                sign = "+" if again == sign else "-"
            if self.peek()[:2] == ("number", "0"):
                self.take()
                sign, operand = "-" if sign == "+" else "+", _collect([()])
            else:
                operand = self._product()
            if sign == "+":
                _union(terms, operand)
            else:
                if any(factor.call == "offset" for key in operand for factor in key):
                    raise self.error("An offset is always added. To subtract it, write `+ offset(-x)`.")
                for key in operand:
                    terms.pop(key, None)
            sign = self.accept("+", "-")
        return terms

    def _product(self) -> _Terms:
        first, terms = self.peek(), self._interaction()
        while op := self.accept("*", "/"):
            right = self._interaction()
            self._refuse_arithmetic(first, terms, right)
            if op == "*":
                crossed = _interact(terms, right)
                terms = _union(_union(terms, right), crossed)
            else:
                outer = _collect([tuple(dict.fromkeys(f for term in terms.values() for f in term))])
                terms = _union(terms, _interact(outer, right))
        return terms

    def _refuse_arithmetic(self, first: Token, *operands: _Terms) -> None:
        """Refuse `1/x` and the like, which as terms would be just `x`."""
        if any(list(terms) == [frozenset()] for terms in operands):
            written = printable(self.text[first.at : self.peek().at].strip())
            raise self.error(f"Among terms, `1` is the intercept. For arithmetic, write `I({written})`.", first)

    def _interaction(self) -> _Terms:
        terms = self._power()
        while self.accept(":"):
            terms = _interact(terms, self._power())
        return terms

    def _power(self) -> _Terms:
        dot, terms = self.sees("."), self._operand()
        if not self.sees("**", "^"):
            return terms
        token, order = self.take(), self.number()
        factors = {factor for term in terms.values() for factor in term}
        if len(factors) == 1 and not dot:
            name = str(factors.pop().node)
            raise self.error(
                f"A power of one term would be that term. For its power, write `I({name}**{order})`.", token
            )
        if not isinstance(order, int) or order < 1:
            raise self.error("The order of interaction must be a whole number from 1 up.", token)
        result = terms
        for _ in range(min(order, len(terms)) - 1):
            result = _interact(result, terms)
        return result

    def _operand(self) -> _Terms:
        if self.accept("("):
            with self.nested():
                terms = self._sum({})
            self.expect(")")
            return terms
        if self.accept("."):
            return _collect((bare(name),) for name in self._others(self._response))
        if self.peek().kind == "number":
            if self.peek().text != "1":
                raise self.error("Only 0 and 1 may stand alone in a formula. Arithmetic goes inside `I(...)`.")
            self.take()
            return _collect([()])
        return _collect([self.indicators() if self.sees_indicators() else (self.factor(),)])
