"""Which row names the columns, and which of those columns count."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from lineal.sources.numbers import CURRENCY_WORDS
from lineal.sources.table import folded_name

Row: TypeAlias = Sequence[str]
Rank: TypeAlias = tuple[int, bool, bool, bool, bool]

HEADER_ROWS = 300
"""How many rows that are not blank are searched for the header."""

_SIGNS = rf"(?:[^\w#<>]|{CURRENCY_WORDS}|[A-Z]{{1,2}}\$)*+"
_NUMBER = re.compile(rf"{_SIGNS}\d(?:[\d.,'’]|\s(?=\d{{3}}))*+(?:[eE][+-]?\d+)?{_SIGNS}")
_YEAR = re.compile(r"\s*(?:1[89]|20)\d\d\s*")


def looks_numeric(cell: str) -> bool:
    """Whether a cell looks like a number, however it is written."""
    return _NUMBER.fullmatch(cell) is not None


def used_width(row: Row) -> int:
    """The number of cells up to the last one that holds anything."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def usual_width(rows: Sequence[Row]) -> int:
    """The most common number of fields."""
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def find_header(rows: Sequence[Row], wanted: Iterable[str]) -> tuple[Rank, int]:
    """The most likely header among rows that are not blank: how good it is, and its position.

    The header is the row with the most wanted names. Among equals, such as a title that repeats one name, it
    is the first that is shaped like the rows below it and has numbers under it.
    """
    names = {folded_name(name) for name in wanted}
    best: tuple[Rank, int] = ((-1, False, False, False, False), 0)
    for index, row in enumerate(rows):
        hits = [at for at, cell in enumerate(row) if folded_name(cell) in names]
        found = len({folded_name(row[at]) for at in hits})
        if found == 1 and all(best[0][1:4]) and _is_data_under(row, rows[best[1]]):
            continue
        if found >= best[0][0]:
            rank = (found, *_shape(row, rows[index + 1 : index + 4], hits))
            if rank > best[0]:
                best = rank, index
            if found == len(names) and all(rank[1:]):
                break
    return best


def _shape(row: Row, below: Sequence[Row], hits: Sequence[int]) -> tuple[bool, bool, bool, bool]:
    """Whether the row is as long as those below, names most columns, has several, and is above numbers."""
    width, filled = used_width(row), sum(bool(cell.strip()) for cell in row)
    aligned = [len(other) >= width and used_width(other) <= len(row) + (width > 1) for other in below]
    widest = max((sum(bool(cell.strip()) for cell in other) for other in below), default=0)
    named = filled >= widest - 1 and (filled > 1 or widest <= 1 or width > 1)
    columns = [at for at in hits or range(width) if hits or not looks_numeric(row[at])]
    numbers = any(looks_numeric(other[at]) for other in below[:2] for at in columns if at < len(other))
    return 2 * sum(aligned) >= len(aligned), named, width > 1, numbers


def _is_data_under(row: Row, header: Row) -> bool:
    """Whether a row is data that happens to hold a wanted name as a value."""
    return used_width(row) == used_width(header) > 2 and any(map(looks_numeric, row)) > any(map(looks_numeric, header))


def is_data(row: Row, below: Sequence[Row], missing: Collection[str]) -> bool:
    """Whether a would-be header has numbers, and no name above any. Years above other numbers are names."""
    numeric = False
    for cell, *under in zip(row, *below, strict=False):
        if cell.strip() not in missing and any(map(looks_numeric, under)):
            if not looks_numeric(cell):
                return False
            numeric |= not _YEAR.fullmatch(cell) or any(map(_YEAR.fullmatch, under))
    return numeric


def numbered(width: int) -> list[str]:
    """Names for columns that have none."""
    return [f"column_{at + 1}" for at in range(width)]


def column_names(header: Row, filled: Sequence[bool]) -> list[str]:
    """The header's names without spaces. Unnamed data, other than an index, is named by position."""
    names = [name.strip() for name in header]
    first = next((at for at, name in enumerate(names) if name), len(names))
    return [name or (f"column_{at + 1}" if at > first and filled[at] else "") for at, name in enumerate(names)]


def unique_names(header: Row) -> list[str]:
    """The header as written, with `_2`, `_3` and so on after a name that repeats."""
    written, names = set(header), dict[str, None]()
    for name in header:
        candidate, number = name, 1
        while candidate in names or (number > 1 and candidate in written):
            number += 1
            candidate = f"{name}_{number}"
        names[candidate] = None
    return list(names)
