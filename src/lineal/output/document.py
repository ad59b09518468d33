"""A titled page of facts, tables and notes, shown as text, Markdown, LaTeX or HTML. Users' text stays text in each."""

from __future__ import annotations

import html
import itertools
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from lineal.errors import printable
from lineal.options import check_choice

FORMATS = ("text", "markdown", "latex", "html")
_WIDTH = 100
_TABLE = "border-collapse:collapse;margin-bottom:1em"
_QUOTED, _CODE = re.compile(r"(?<!\S)`([^`]+)`(?![^\s.,:;])"), r"<code>\1</code>"
_LATEX = (
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: "{" + c + "}" for c in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "×": r"$\times$",
    }
)


def number(value: float, digits: int = 5) -> str:
    """A number for reading: a few significant digits, and a dash where it is undefined."""
    if not math.isfinite(value):
        return "-"
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e10 else f"{value + 0.0:#.{digits}g}".removesuffix(".")


def probability(p: float) -> str:
    """A p-value for reading."""
    return "-" if math.isnan(p) else "<1e-16" if p < 1e-16 else f"{p:.1e}" if p < 1e-3 else f"{p:.3f}"


@dataclass(frozen=True)
class Grid:
    """A table of text. The first column holds names; short rows are padded."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()
    """Rows under a rule."""

    def lines(self) -> list[list[str]]:
        """The header, the rows and the footer, all of one length."""
        lines = (self.header, *self.rows, *self.footer)
        return [[*map(printable, row), *[""] * (len(self.header) - len(row))] for row in lines]

    def ruled(self, lines: Iterable[str], rule: str) -> list[str]:
        """The rendered lines, with a rule under the header and another above any footer."""
        header, *rest = lines
        return [header, rule, *rest[: len(self.rows)], *[rule] * bool(self.footer), *rest[len(self.rows) :]]


@dataclass(frozen=True, repr=False)
class Document:
    """What `summary` and `lineal.compare` return. It prints as text, and shows as HTML in a notebook."""

    title: str
    """The heading."""
    grids: Sequence[Grid] = ()
    """The tables, each with a `header`, `rows` and a `footer` of text."""
    facts: Sequence[tuple[str, str]] = ()
    """The labels and values under the tables."""
    notes: Sequence[str] = ()
    """The remarks at the end."""
    advice: Sequence[str] = ()
    """Notes on how to use lineal. Only text and notebooks have them, as the other formats are for handing in."""

    def __repr__(self) -> str:
        return self.to_text()

    def __contains__(self, text: str) -> bool:
        return text in self.to_text()

    def _repr_html_(self) -> str:
        return replace(self, notes=[*self.notes, *self.advice]).to_html()

    def render(self, format: str) -> str:
        """The page as `text`, `markdown`, `latex` or `html`."""
        check_choice("format", format, FORMATS)
        return str(getattr(self, f"to_{format}")())

    def to_text(self) -> str:
        """Plain text in aligned columns, as `print` gives it."""
        width = max((len(printable(label)) for label, _ in self.facts), default=0) + 2
        facts = [_wrap(value, printable(label).ljust(width), " " * width) for label, value in self.facts]
        notes = [_wrap(note, "- ", "  ") for note in (*self.notes, *self.advice)]
        parts = [_wrap(self.title, "", "  "), *map(_text_grid, self.grids), "\n".join(facts), "\n".join(notes)]
        return "\n\n".join(filter(None, parts))

    def to_markdown(self) -> str:
        """Markdown, with tables as GitHub writes them."""
        items = [f"- {_markdown(line)}" for line in self._remarks()]
        parts = [f"**{_markdown(self.title)}**", *map(_markdown_grid, self.grids), "\n".join(items)]
        return "\n\n".join(filter(None, parts))

    def to_latex(self) -> str:
        """LaTeX, with `tabular` environments that need no packages."""
        parts = [rf"\textbf{{{_latex(self.title)}}}", *map(_latex_grid, self.grids), *map(_latex, self._remarks())]
        return "\n\n".join(parts)

    def to_html(self) -> str:
        """A fragment of HTML, for a page or a notebook."""
        facts = "".join(
            f'<tr><th style="text-align:left;padding:0.2em 1.2em 0.2em 0">{escape_html(label)}</th>'
            f'<td style="text-align:left">{escape_html(value)}</td></tr>'
            for label, value in self.facts
        )
        notes = "".join(f"<li>{_QUOTED.sub(_CODE, escape_html(note))}</li>" for note in self.notes)
        return without_mathematics(
            (self.title and f"<p><strong>{escape_html(self.title)}</strong></p>")
            + "".join(map(_html_grid, self.grids))
            + (facts and f'<table class="facts">{facts}</table>')
            + (notes and f"<ul>{notes}</ul>")
        )

    def _remarks(self) -> list[str]:
        return [*(f"{label}: {value}" for label, value in self.facts), *self.notes]


def _wrap(text: str, first: str, rest: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _cells(text: str) -> int:
    """How many cells of a terminal the text fills."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _text_grid(grid: Grid) -> str:
    lines = grid.lines()
    widths = [max(map(_cells, column)) for column in zip(*lines, strict=True)]
    padded = (
        [name + " " * (widths[0] - _cells(name))]
        + [" " * (width - _cells(cell)) + cell for cell, width in zip(rest, widths[1:], strict=True)]
        for name, *rest in lines
    )
    rule = "-" * (sum(widths) + 2 * len(widths) - 2)
    return "\n".join(grid.ruled(("  ".join(line).rstrip() for line in padded), rule))


def _markdown(text: str) -> str:
    escaped = html.escape(printable(text), quote=False)
    return re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])", lambda match: "\\" + match[0], escaped)


def _markdown_grid(grid: Grid) -> str:
    header, *rows = ("| " + " | ".join(map(_markdown, line)) + " |" for line in grid.lines())
    return "\n".join([header, "|:--|" + "--:|" * (len(grid.header) - 1), *rows])


def _latex(text: str) -> str:
    return "".join(_LATEX.get(c, c) for c in printable(text))


def _latex_cell(text: str) -> str:
    """Spaces at the end keep room for stars, so that digits line up."""
    room = len(text) - len(kept := text.rstrip(" "))
    return _latex(kept) + rf"\phantom{{{'*' * room}}}" * bool(kept and room)


def _latex_grid(grid: Grid) -> str:
    lines = grid.ruled((" & ".join(map(_latex_cell, line)) + r" \\" for line in grid.lines()), r"\hline")
    start = rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}"
    return "\n".join([start, r"\hline", *lines, r"\hline", r"\end{tabular}"])


def escape_html(text: str) -> str:
    """A user's text, safe in an element or a quoted attribute."""
    return html.escape(printable(text))


def without_mathematics(fragment: str) -> str:
    """HTML, marked so that a notebook does not typeset what stands between dollar signs or in `\\(` and `\\)`."""
    return f'<div class="lineal tex2jax_ignore mathjax_ignore">{fragment}</div>'


def _html_cell(text: str) -> str:
    """Spaces at the end keep room for stars, so that digits line up."""
    kept = text.rstrip(" ")
    room = len(text) - len(kept)
    return escape_html(kept) + f'<span style="padding-right:{room / 2:g}em"></span>' * bool(kept and room)


def _html_grid(grid: Grid) -> str:
    def row(tag: str, line: list[str]) -> str:
        sides = itertools.chain(["left"], itertools.repeat("right"))
        cells = (
            f'<{tag} style="text-align:{side};padding:0.2em 1.2em 0.2em 0">{_html_cell(cell)}</{tag}>'
            for cell, side in zip(line, sides, strict=False)
        )
        return f"<tr>{''.join(cells)}</tr>"

    header, *rows = grid.lines()
    cells, split = [row("td", line) for line in rows], len(grid.rows)
    body = f'<thead style="border-bottom:1px solid">{row("th", header)}</thead><tbody>{"".join(cells[:split])}</tbody>'
    footer = f'<tfoot style="border-top:1px solid">{"".join(cells[split:])}</tfoot>' * bool(grid.footer)
    return f'<div style="overflow-x:auto"><table style="{_TABLE}">{body}{footer}</table></div>'
