"""What all plots share: their axes, and labels that show users' text as typed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lineal.errors import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(6.4, 4.4), layout="constrained").add_subplot()


def literal(text: object) -> str:
    """A label that matplotlib will not read as mathematics."""
    return printable(text).replace("$", r"\$")
