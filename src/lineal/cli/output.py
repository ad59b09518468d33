"""Print and save a model as the options say."""

from __future__ import annotations

import json
import os
from pathlib import Path

from lineal import LinealError, LinearModel
from lineal.cli.options import Format
from lineal.errors import quote


def refuse_overwriting(data: str, *targets: Path | None) -> None:
    """Refuse to write a model or report over the data that it comes from."""
    for target in targets:
        if target and os.path.isfile(data) and target.exists() and target.samefile(data):
            raise LinealError(
                f"{quote(target)} is the data itself, and writing there would destroy it. Choose another name."
            )


def show(model: LinearModel, format: Format, full: bool = False, save: Path | None = None) -> None:
    """Save the model if asked, then print it."""
    if save:
        model.save(save)
    if format == Format.json:
        print(json.dumps(model.to_dict(), indent=2, allow_nan=False))
    elif format == Format.csv:
        from lineal.data.files import write_frames

        write_frames([model.table().fill_nan(None)], None)
    else:
        print(model.summary(full=full).render(format.value))
