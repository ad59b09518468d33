"""What a user can say about how a source is written."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from lineal.errors import LinealError, quote
from lineal.options import check_choice, flag, refuse_unknown, whole

MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "null", "NULL")


class SourceOptions(TypedDict, total=False):
    """How a source is read. Every function that takes data takes these: see `ReadOptions`."""

    where: str | None
    chunk_rows: int | None
    scheduler: str | None
    na: Sequence[str] | str | None
    decimal: str | None
    date_order: str | None
    first_year: int | None
    letter_case: str | None
    separator: str | None
    encoding: str | None
    sheet: str | int | None
    header: bool | None
    last_line: int | None
    storage_options: Mapping[str, Any] | None


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source. What is left out is worked out from the data, where that is unambiguous.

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
    """The encoding of a text file, such as `cp1252`."""
    sheet: str | int | None = None
    """A workbook's sheet, by name or by position counting from 1."""
    header: bool | None = None
    """Whether a file names its columns, even with numbers. If not, they are `column_1`, `column_2` and so on."""
    last_line: int | None = None
    """The last line of a file, or row of a sheet, that belongs to the table."""
    date_order: str | None = None
    """`dmy` or `mdy`, for dates such as 01/02/2024."""
    first_year: int | None = None
    """The earliest year that two digits can stand for: with 1930, `54` is 1954 and `29` is 2029."""
    letter_case: str | None = None
    """Whether to `ignore` or `keep` a difference in case between a predictor's levels."""
    where: str | None = None
    """The condition that rows must meet to be used, in the language of `I()`."""
    chunk_rows: int | None = None
    """The most rows to hold at a time."""
    scheduler: str | None = None
    """The address of a Dask scheduler whose workers read the data."""
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False, hash=False)
    """What fsspec's file system for a URL is given, such as credentials and an endpoint."""

    @staticmethod
    def of(options: Mapping[str, Any], function: Callable[..., Any], known: type = SourceOptions) -> ReadOptions:
        """From the keyword arguments of a public function, which must all be `known`."""
        if not options:
            return DEFAULTS
        refuse_unknown(options, known, function)
        given = {name: options[name] for name in SourceOptions.__annotations__ if options.get(name) is not None}
        return ReadOptions(**given) if given else DEFAULTS

    def __post_init__(self) -> None:
        object.__setattr__(self, "separator", _checked_separator(self.separator))
        object.__setattr__(self, "na", _checked_words(self.na))
        object.__setattr__(self, "encoding", _checked_encoding(self.encoding))
        object.__setattr__(self, "header", None if self.header is None else flag("header", self.header))
        for name, choices in {"decimal": ".,", "date_order": ("dmy", "mdy"), "letter_case": ("ignore", "keep")}.items():
            if getattr(self, name) is not None:
                check_choice(name, getattr(self, name), tuple(choices))
        for name in ("chunk_rows", "last_line"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole(name, getattr(self, name), 1))
        if self.first_year is not None:
            object.__setattr__(self, "first_year", whole("first_year", self.first_year, 1000, 9900))
        if not (self.where is None or isinstance(self.where, str)):
            raise LinealError("`where` is a condition as text, such as \"year >= 2020 & type == 'Condo'\".")
        if not (self.storage_options is None or isinstance(self.storage_options, Mapping)):
            raise LinealError('`storage_options` is a dict, such as {"anon": True}.')
        object.__setattr__(self, "storage_options", self.storage_options or None)
        position = type(self.sheet) is int and self.sheet >= 1
        if not (self.sheet is None or position or isinstance(self.sheet, str)):
            raise LinealError(f"`sheet` is a name, or a position counting from 1, not {quote(self.sheet)}.")

    @property
    def missing(self) -> list[str]:
        """Every word that means a missing value."""
        return [*MISSING_WORDS, *self.na]

    def refuse(self, names: Sequence[str], what: str) -> None:
        """Raise if one of the named options is set, as it can have no effect on `what`."""
        for name in () if self is DEFAULTS else names:
            if getattr(self, name) != getattr(DEFAULTS, name):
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
    try:
        "a".encode(given)
        name = codecs.lookup(given).name
    except (LookupError, TypeError, ValueError):
        raise LinealError(
            f"`encoding` cannot be {quote(given)}. Name a text encoding, such as `cp1252` or `utf-16`."
        ) from None
    return "utf-8" if name == "utf-8-sig" else name


DEFAULTS = ReadOptions()
FILE_OPTIONS = ("separator", "encoding", "sheet", "header", "last_line", "storage_options")
TYPING_OPTIONS = ("where", "na", "decimal", "date_order", "first_year", "letter_case")
