"""Print and save a result as the options say."""

import json
import os
from pathlib import Path
from typing import Any

from lineal.cli.options import Printing, Result
from lineal.errors import LinealError, quote


def refuse_overwriting(source: str, *targets: Path | None) -> None:
    """Refuse to write a result over a file that it comes from, or over another result."""
    from lineal.data.files.sources import find_sources

    named = [target for target in targets if target]
    if Path("-") in named:
        raise LinealError("A model or a report cannot go to standard output. Name a file in place of `-`.")
    if len(set(map(os.path.realpath, named))) < len(named):
        raise LinealError(f"{quote(named[0])} is named for two results. Give each its own file.")
    for target in filter(os.path.isfile, map(os.path.expanduser, named)):
        if any(not found.is_stream and os.path.samefile(target, found.path) for found in find_sources(source)):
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
