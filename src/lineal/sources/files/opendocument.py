"""The merged cells of an OpenDocument spreadsheet, which calamine does not report."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import iterparse

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The first row and column of a merged cell, and the last, counting from 0."""


def merged_cells(stream: IO[bytes], sheet: str) -> list[Merge]:
    """The cells of this sheet that span several rows."""
    with zipfile.ZipFile(stream) as archive:
        if b"number-rows-spanned" not in archive.read("content.xml"):
            return []
        with archive.open("content.xml") as content:
            return list(_merges(content, sheet))


def _merges(content: IO[bytes], sheet: str) -> Iterator[Merge]:
    row, is_wanted = 0, False
    for event, element in iterparse(content, ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            row, is_wanted = 0, element.get(f"{_TABLE}name") == sheet
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            column = 0
            for cell in element if is_wanted else ():
                if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    yield (row, column), (row + height - 1, column)
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
            element.clear()
