"""What a user can say about how a file is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lineal.data.table import MISSING_WORDS
from lineal.errors import LinealError, check_choice, quote


def option(name: str, value: str) -> str:
    """An option as it is written in Python and on the command line."""
    return f'{name}="{value}" (command: --{name} "{value}")'


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is left out is worked out from the file, where that is unambiguous.

    >>> ReadOptions(separator="tab", na="-").separator
    '\\t'
    """

    separator: str | None = None
    """The character between fields; `tab` and `space` may be spelt out."""
    decimal: str | None = None
    """The decimal mark, `.` or `,`."""
    na: Sequence[str] | str = ()
    """More words that mean a missing value."""
    encoding: str = "utf-8"
    sheet: str | int | None = None
    """A workbook's sheet, by name or by position counting from 1."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "separator", _checked_separator(self.separator))
        object.__setattr__(self, "na", _checked_words(self.na))
        object.__setattr__(self, "encoding", _checked_encoding(self.encoding))
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        position = type(self.sheet) is int and self.sheet >= 1
        if not (self.sheet is None or position or isinstance(self.sheet, str)):
            raise LinealError(f"`sheet` is a name, or a position counting from 1, not {quote(self.sheet)}.")

    @property
    def missing(self) -> list[str]:
        """Every word that means a missing value."""
        return [*MISSING_WORDS, *self.na]

    def refuse(self, names: Sequence[str], what: str) -> None:
        """Raise if one of the named options is set, as it can have no effect on `what`."""
        for name in names:
            if getattr(self, name) != getattr(ReadOptions, name):
                raise LinealError(f"The option `{name}` has no effect on {what}. Leave it out.")


def _checked_separator(given: object) -> str | None:
    if given is None:
        return None
    if isinstance(given, str):
        mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(given.lower(), given)
        if len(mark) == 1 and mark.isascii() and not mark.isalnum() and mark not in '"\r\n\0':
            return mark
    raise LinealError(f"`separator` is one character such as `,`, `;` or `|`, or `tab`, not {quote(given)}.")


def _checked_words(given: object) -> tuple[str, ...]:
    words = [given] if isinstance(given, str) else given
    if not isinstance(words, list | tuple | set | frozenset) or not all(isinstance(w, str) for w in words):
        raise LinealError(f'`na` is a word or a list of words, such as ["-", "-999"], not {quote(given)}.')
    return tuple(word.strip().encode(errors="replace").decode() for word in words)


def _checked_encoding(given: str) -> str:
    import codecs

    try:
        "a".encode(given)
        name = codecs.lookup(given).name
    except (LookupError, TypeError, ValueError):
        raise LinealError(
            f"`encoding` cannot be {quote(given)}. Name a text encoding, such as `cp1252` or `utf-16`."
        ) from None
    return "utf-8" if name == "utf-8-sig" else name
