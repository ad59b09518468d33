"""The careful way to split text into fields, for the header and for blocks that are not clean."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


class Record(NamedTuple):
    """One row of a text file."""

    fields: list[str]
    line: int
    """The line that it starts on."""
    start: int
    end: int
    broken: bool = False
    """Whether a quote opens a field and does not close it."""


def split_records(text: str, separator: str, line: int = 1) -> Iterator[Record]:
    """The records that are not blank. A run of spaces, where they separate, counts as one.

    >>> [(record.line, record.fields) for record in split_records('a, "b,""c"" d"\\r,\\n5" nail,2', ",")]
    [(1, ['a', 'b,"c" d']), (3, ['5" nail', '2'])]
    """
    mark = re.escape(separator)
    lead, trail = (" *+", "") if separator == " " else ("", " *+")
    field = re.compile(rf'{lead}(?:{trail}"((?:[^"]++|"")*+)"{trail}(?![^{mark}\r\n])|([^{mark}\r\n]*+))')
    start = 0
    while start < len(text) and (whole := _LINE.match(text, start)):
        if '"' in whole[1]:
            record = _quoted_record(text, start, line, separator, field)
            line += len(re.findall(r"\r\n?|\n", text[start : record.end]))
        else:
            fields = whole[1].split(separator)
            record = Record([f for f in fields if f] if separator == " " else fields, line, start, whole.end())
            line += 1
        if "".join(record.fields).strip() or whole[1] == '""':  # The last is how one missing cell is written.
            yield record
        start = record.end


def _quoted_record(text: str, start: int, line: int, separator: str, field: re.Pattern[str]) -> Record:
    fields: list[str] = []
    at, broken = start, False
    while found := field.match(text, at):
        quoted, bare = found.groups()
        if quoted is not None:
            fields.append(quoted.replace('""', '"'))
        elif bare or separator != " ":
            fields.append(bare)
            broken |= bare.lstrip(" ").startswith('"') and bare.count('"') % 2 == 1
        at = found.end() + 1
        if not text.startswith(separator, at - 1):
            break
    return Record(fields, line, start, min(len(text), at + text.startswith("\r\n", at - 1)), broken)
