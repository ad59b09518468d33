"""The command that sets saved models side by side."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import lineal
from lineal.cli.options import Full


def compare(
    models: Annotated[list[Path], Argument(help="Models written by --save.")],
    *,
    format: Annotated[Literal["text", "markdown", "latex", "html"], Option(help="How to print the table.")] = "text",
    full: Full = False,
) -> None:
    """Print saved models side by side, with F tests of those that are nested.

    Example: lineal compare small.json large.json --format markdown
    """
    names = [path.stem for path in models]
    if len(set(names)) < len(names):
        names = [f"({k}) {path}" for k, path in enumerate(models, 1)]
    loaded = {name: lineal.load(path) for name, path in zip(names, models, strict=True)}
    print(lineal.compare(loaded, full=full).render(format))


COMMANDS: list[Callable[..., None]] = [compare]
