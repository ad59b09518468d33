"""A formula as tokens, and a cursor over them that points at its faults."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lineal.errors import FormulaError, LimitError, printable, quote
from lineal.limits import MAX_FORMULA_LENGTH, MAX_NESTING

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
    | `(?P<quoted>[^`]+)`
    | (?P<string>'[^']*'|"[^"]*")
    | (?P<symbol>\*\*|%in%|[<>=!]=|&&|\|\||[-+*/:^~(),=|&!<>\[\]]|\.(?![\w.]))
    | (?P<name>[^\s\x00-\x2d/:-@\[-^`{-\x7f]+)
    | (?P<other>\S)
    )""",
    re.VERBOSE,
)


_NAME_END = re.compile(r"\S(?![\w.\[(:])")
_LONGEST_NAME = 400


class Token(NamedTuple):
    """A piece of a formula: its kind (a group of the pattern above, or `end`), text and position."""

    kind: str
    text: str
    at: int


def _tokenize(text: str, is_name: Callable[[str], bool] | None) -> Iterator[Token]:
    at = 0
    while match := _TOKEN.match(text, at):
        kind = match.lastgroup or ""
        token, at = Token(kind, match[kind], match.start(kind)), match.end()
        if is_name and kind not in ("quoted", "symbol"):
            ends = (token.at + end.end() for end in _NAME_END.finditer(text[token.at : token.at + _LONGEST_NAME]))
            if whole := [end for end in ends if is_name(text[token.at : end])]:
                token, at = Token("quoted", text[token.at : whole[-1]], token.at), whole[-1]
        yield token


class TokenStream:
    """A cursor over the tokens of a formula."""

    def __init__(self, text: str, is_name: Callable[[str], bool] | None = None) -> None:
        """The longest stretch that `is_name` accepts is one token, whatever symbols it holds."""
        if len(text) > MAX_FORMULA_LENGTH:
            raise LimitError(
                f"The formula has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}. "
                "Write `.` for all the other columns."
            )
        self.text, self._next, self._depth = text, 0, 0
        self._tokens = [*_tokenize(text.rstrip(), is_name), Token("end", "", len(text))]

    def peek(self, ahead: int = 0) -> Token:
        """A coming token, left in place."""
        return self._tokens[min(self._next + ahead, len(self._tokens) - 1)]

    def take(self) -> Token:
        """The next token."""
        self._next += 1
        return self.peek(-1)

    def sees(self, *symbols: str, ahead: int = 0) -> bool:
        """Whether one of these symbols comes next."""
        token = self.peek(ahead)
        return token.kind == "symbol" and token.text in symbols

    def accept(self, *symbols: str) -> str:
        """Take and return the next token if it is one of these symbols, else the empty string."""
        return self.take().text if self.sees(*symbols) else ""

    def accept_word(self, word: str) -> bool:
        """Take the next token if it is this word."""
        return self.peek()[:2] == ("name", word) and bool(self.take())

    def expect(self, symbol: str) -> None:
        """Take this symbol, which must come next."""
        if not self.accept(symbol):
            raise self.unexpected(quote(symbol))

    def error(self, message: str, token: Token | None = None) -> FormulaError:
        """An error that shows the formula, and points at a token: by default the next."""
        at = (token or self.peek()).at
        before, after = printable(self.text[max(at - 60, 0) : at]), printable(self.text[at : at + 40])
        width = sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in before)
        return FormulaError(f"{message}\n  {before}{after}\n  {' ' * width}^")

    def unexpected(self, wanted: str) -> FormulaError:
        """The error for a next token that is not what the grammar wants."""
        token = self.peek()
        if self.sees("|") and "~" in self.text:
            return self.error("Write `y ~ x | effects | endogenous ~ instruments`, with no `|` inside brackets.")
        if self.sees("="):
            return self.error("To test for equality, write `==`.")
        if self.sees("<", ">", "<=", ">=", "==", "!=", "&", "!") and "~" in self.text:
            return self.error("A condition goes inside `I(...)`.")
        if token.kind == "end":
            return self.error(f"The formula ends where {wanted} should come.")
        return self.error(
            f"Expected {wanted}, but found {quote(token.text)}. "
            "A column name with spaces or symbols goes between backticks, or is written as Q('floor area')."
        )

    @contextmanager
    def nested(self) -> Iterator[None]:
        """One level deeper, within the limit."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise LimitError(f"The formula is nested more than {MAX_NESTING} deep. Compute that part as a column.")
        yield
        self._depth -= 1

    def number(self) -> int | float:
        """Take a number."""
        if self.peek().kind != "number":
            raise self.unexpected("a number")
        token = self.take()
        if not math.isfinite(float(token.text)):
            raise self.error("This number is too large.", token)
        return int(token.text) if token.text.isdigit() and len(token.text) < 300 else float(token.text)
