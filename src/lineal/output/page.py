"""One self-contained HTML page of documents and plots. It loads nothing and runs nothing."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from lineal.output.document import escape_html

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2127; background: #fff; margin: 0 auto; padding: 1.5rem 1rem;
  max-width: 62rem; }
h1 { font-size: 1.8rem; line-height: 1.25; }
h3 { font-size: 1.05rem; margin: 1.6rem 0 .5rem; }
h2, h3 { break-after: avoid; }
p { margin: 0 0 .7rem; }
h2 { font-size: 1.3rem; margin: 2.2rem 0 .7rem; padding-bottom: .2rem; border-bottom: 2px solid #2a6f9e; }
h1, h3, p, li, figcaption, .facts td { overflow-wrap: anywhere; }
table { font-variant-numeric: tabular-nums; font-size: .92rem; margin-bottom: .8rem; }
th, td { padding: .2rem 1.4rem .2rem 0; vertical-align: top; white-space: nowrap; }
thead { border-bottom: 1px solid #7a7f87; }
tbody tr + tr { border-top: 1px solid #e6e8eb; }
.facts td { white-space: normal; padding-right: 0; }
ul { padding-left: 1.2rem; }
li { margin-bottom: .3rem; }
code { font-size: .9em; background: #f0f2f4; padding: 0 .2em; }
summary { cursor: pointer; color: #2a6f9e; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: 1.5rem;
  margin-bottom: 1rem; }
.pair { align-items: start; padding-top: 1.2rem; break-inside: avoid; border-top: 1px solid #e6e8eb; }
.pair h3 { margin-top: 0; }
figure { margin: 0; break-inside: avoid; }
img { width: 100%; height: auto; }
figcaption, footer { color: #5c6169; font-size: .85rem; }
footer { margin-top: 2.5rem; }
@media (max-width: 34rem) { table { font-size: .75rem; } th, td { padding-right: .5rem; } }
"""


def picture(paint: Callable[[Axes], None], caption: str) -> str:
    """A plot as an embedded PNG, drawn without pyplot."""
    from matplotlib.figure import Figure

    figure, stream = Figure(figsize=(5.4, 3.6), layout="constrained"), io.BytesIO()
    paint(figure.add_subplot())
    figure.savefig(stream, format="png", dpi=150, metadata={"Software": None})
    source, text = base64.b64encode(stream.getvalue()).decode(), escape_html(caption)
    return f'<figure><img src="data:image/png;base64,{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def gallery(pictures: Iterable[str]) -> str:
    """Pictures side by side, as many as the width allows."""
    return f'<div class="plots">{"".join(pictures)}</div>'


def paragraphs(*texts: str) -> str:
    """One for each text that is not empty."""
    return "".join(f"<p>{escape_html(text)}</p>" for text in texts if text)


def part(heading: str, content: str) -> str:
    """HTML under a lesser heading."""
    return f"<h3>{escape_html(heading)}</h3>{content}"


def beside(text: str, figure: str) -> str:
    """HTML with its picture at its side, or under it on a narrow page."""
    return f'<div class="plots pair"><div>{text}</div>{figure}</div>'


def folded(title: str, content: str) -> str:
    """HTML that shows when its title is clicked."""
    return f"<details><summary>{escape_html(title)}</summary>{content}</details>"


def page(title: str, lead: str, sections: Iterable[tuple[str, str]], footer: str) -> str:
    """The page, from its opening HTML and sections that are each a heading and HTML."""
    body = "\n".join(f"<section><h2>{escape_html(heading)}</h2>{content}</section>" for heading, content in sections)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape_html(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape_html(title)}</h1>{lead}\n{body}\n<footer>{escape_html(footer)}</footer></body></html>\n"
    )
