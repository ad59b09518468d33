"""Tokens to expressions: the language inside `I()` and of `where`, with the precedence of R."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Sequence

from lineal.errors import quote, suggest
from lineal.formula.expression import COMPARISONS, DATE_PARTS, FUNCTIONS, LEARNED, Node, apply, column
from lineal.formula.tokens import Token, TokenStream

TERMS = ("C", "poly", "bs", "ns", "cut", "offset")
"""Functions that make a term of their own. So do `SYNONYMS`, which are other packages' words for `C`."""
SYNONYMS = ("factor", "as.factor", "relevel")
CODINGS = {"Sum": "sum", "contr.sum": "sum", "Treatment": "treatment", "contr.treatment": "treatment"}

_CONSTANTS = {"pi": math.pi, "np.pi": math.pi, "Inf": math.inf, "inf": math.inf, "np.inf": math.inf}
_CONSTANTS |= {"TRUE": 1, "FALSE": 0, "True": 1, "False": 0, "true": 1, "false": 0}
_ALIASES = {"arcsinh": "asinh", "minimum": "pmin", "maximum": "pmax"}
_KNOWN = ("I", *FUNCTIONS, "pmin", "pmax", *LEARNED, *DATE_PARTS, "is.na")
_WORDS = ("in", "not", "and", "or")


class ExpressionParser(TokenStream):
    """Reads arithmetic and conditions. A word such as `pi` or `TRUE` is a constant unless a column has that name."""

    _columns: Collection[str] = ()

    @functools.cached_property
    def names(self) -> list[str]:
        """The columns that the text names, as far as its tokens show. They help to open a table for it."""
        return list(dict.fromkeys(self._names()))

    def _names(self) -> Iterator[str]:
        for k, token in enumerate(self._tokens[:-1]):
            before, after = self._tokens[k - 1], self._tokens[k + 1]
            if token.kind == "quoted":
                yield token.text
            elif token.kind == "string" and before.text == "(" and self._tokens[k - 2][:2] == ("name", "Q"):
                yield token.text[1:-1]
            elif token.kind == "name" and before.text != "=" and after.text not in ("(", "="):
                alone = before.text in ("", "~", "+", ":") and after.text in ("", "~", "+", ":")
                if alone or token.text not in (*_CONSTANTS, *_WORDS, *CODINGS):
                    yield token.text

    def expression(self, binding: int = 0) -> Node:
        """Take an expression: `|` binds least, then `&`, `!`, comparisons, and arithmetic."""
        if binding == 2:
            return self._negation()
        symbol, word = (("|", "or"), ("&", "and"))[binding]
        node, depth = self.expression(binding + 1), self._depth
        while self.accept(symbol, 2 * symbol) or self.accept_word(word):
            node = apply(symbol, node, self.expression(binding + 1))
            self._depth += 1  # A chain of operators is a tree as deep as it is long.
        self._depth = depth
        return node

    def _negation(self) -> Node:
        starts_operand = self.peek(1).kind in ("name", "quoted", "number") or self.sees("(", ahead=1)
        if self.accept("!") or (starts_operand and self.accept_word("not")):
            with self.nested():
                return apply("!", self._negation())
        node = self.arithmetic()
        if op := self.accept(*COMPARISONS):
            node = apply(op, node, self.arithmetic())
        elif self.accept_word("in"):
            node = apply("in", node, *self.values())
        elif self.peek(1)[:2] == ("name", "in") and self.accept_word("not") and self.take():
            node = apply("!", apply("in", node, *self.values()))
        if self.sees(*COMPARISONS):
            raise self.error("Comparisons do not chain. Join them with `&`, as in `1 < x & x < 3`.")
        return node

    def arithmetic(self, binding: int = 0) -> Node:
        """Take sums and products."""
        if binding == 2:
            node = self._signed()
            return apply("in", node, *self.values()) if self.accept("%in%") else node
        node, depth = self.arithmetic(binding + 1), self._depth
        while op := self.accept(*("+-", "*/")[binding]):
            node = apply(op, node, self.arithmetic(binding + 1))
            self._depth += 1
        self._depth = depth
        return node

    def _signed(self) -> Node:
        with self.nested():
            if sign := self.accept("+", "-"):
                return apply("neg", self._signed()) if sign == "-" else self._signed()
            base = self._constant() or self.atom()
            return apply("**", base, self._signed()) if self.accept("**", "^") else base

    def _constant(self) -> Node | None:
        kind, text, _ = self.peek()
        if kind == "string":
            return Node("text", name=self.take().text[1:-1])
        if kind == "name" and text in _CONSTANTS and text.casefold() not in map(str.casefold, self._columns):
            return Node("number", name=self.take().text.removeprefix("np."), value=_CONSTANTS[text])
        return None

    def values(self) -> list[Node]:
        """Take one constant, or several as `c(1, 2)`, `[1, 2]` or `(1, 2)`."""
        if self.peek()[:2] == ("name", "c") and self.sees("(", ahead=1):
            self.take()
        closing = {"(": ")", "[": "]"}.get(self.accept("(", "["))
        found: list[Node] = []
        while not found or (closing and self.accept(",") and not self.sees(closing)):
            start = self.peek()
            found.append(self.arithmetic() if closing else self._signed())
            if found[-1].variables():
                raise self.error("This must be a number, or text between quotes.", start)
        if closing:
            self.expect(closing)
        return found

    def atom(self) -> Node:
        """Take a number, a column, a function call or a bracketed expression."""
        if self.accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if self.peek().kind == "number":
            return Node("number", value=self.number())
        if self.peek().kind not in ("name", "quoted"):
            raise self.unexpected("a column name")
        token = self.take()
        return self._call(token) if token.kind == "name" and self.accept("(") else column(token.text)

    def _call(self, token: Token) -> Node:
        name = token.text.removeprefix("np.")
        if (name := _ALIASES.get(name, name)) not in (*_KNOWN, "Q"):
            raise self.error(_no_function(name, token.text), token)
        args = [self.expression()]
        while name in ("log", "pmin", "pmax") and (name != "log" or len(args) < 2) and self.accept(","):
            if name == "log" and self.sees("=", ahead=1) and self.accept_word("base"):
                self.take()
            args.append(self.expression())
        if self.sees(","):
            raise self.error(f"`{name}()` takes no more arguments.")
        self.expect(")")
        if name == "Q":
            if args[0].op != "text":
                raise self.error("`Q()` takes a column's name between quotes, as in Q('floor area').", token)
            return column(args[0].name)
        if name in ("pmin", "pmax") and len(args) == 1:
            raise self.error(f"`{name}()` compares two or more values, as in `{name}(x, 0)`.", token)
        return apply(name, *args)


def _no_function(name: str, written: str) -> str:
    if name in (*TERMS, *SYNONYMS):
        return f"`{name}()` is a term of its own, and cannot stand here."
    advice = suggest(name, (*_KNOWN, *TERMS), likeness=1) + " Or compute it as a column."
    if name.endswith(("mean", "std", "sd")):
        advice = "Write `center(x)` or `scale(x)`."
    return f"A formula has no function {quote(written)}. {advice}"


class ConditionParser(ExpressionParser):
    """Reads the text of `where`."""

    def condition(self, columns: Sequence[str]) -> Node:
        """The condition, on a table with these columns."""
        self._columns = columns
        node = self.expression()
        if self.peek().kind != "end":
            raise self.unexpected("an operator such as `&`")
        return node
