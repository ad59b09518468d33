"""The list of commands, and how every one of them ends."""

from __future__ import annotations

import os
import signal
import sys
import warnings
from typing import Annotated

import typer

import lineal
from lineal.cli import comparison, descent, least_squares, penalized, saved

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

for module in (least_squares, descent, penalized, saved, comparison):
    for command in module.COMMANDS:
        app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lineal {lineal.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Multiple linear regression on CSV, Parquet and Excel files of any size. Try `lineal example`."""


def main() -> None:
    """Run the command. An error that input caused is one message on standard error, and exit status 2."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Unwind, to remove partial output.
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="lineal")
        finally:
            sys.stdout.flush()
    except lineal.LinealError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory. Use fewer columns or levels, or a smaller --chunk-rows.")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exiting would try to flush again.
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
