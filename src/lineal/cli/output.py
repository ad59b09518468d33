"""Print and save a result as the options say."""

import json
import os
from pathlib import Path
from typing import Any

from lineal.cli.options import Printing, Result
from lineal.errors import LinealError, quote


def refuse_overwriting(source: str, *targets: Path | None) -> None:
    """Refuse to write a result over the file that it comes from."""
    for target in targets:
        if target and os.path.isfile(source) and os.path.exists(target) and target.samefile(source):
            raise LinealError(f"{quote(target)} is an input, and writing there would destroy it. Choose another name.")


def show(result: Any, how: Printing) -> None:
    """Save a model if asked, then print it, or anything else that has a summary, a table and a dict."""
    if isinstance(how, Result) and how.save:
        result.save(how.save)
    if how.format == "json":
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    elif how.format == "csv":
        from lineal.data.files import write_frames

        write_frames([result.table().fill_nan(None)], None)
    else:
        print(result.summary(full=how.full).render(how.format))
