"""The list of commands, and how every one of them starts and ends."""

import gc
import importlib
import os
import re
import signal
import sys
import warnings

import lineal
from lineal.errors import printable
from lineal.sources.files.urls import public

_COMMANDS = {
    "least_squares": ("example", "fit", "diagnose", "stepwise", "update"),
    "effects": ("means", "slopes", "contrasts"),
    "rolling": ("rolling",),
    "descent": ("descend",),
    "penalized": ("ridge", "lasso", "elastic_net", "path"),
    "saved": ("predict", "score", "summary", "compare", "sql"),
}


def main() -> None:
    """Run the command. An error that input caused is one message on standard error, and exit status 2."""
    _prepare_process()
    try:
        try:
            _run(sys.argv[1:])
        finally:
            sys.stdout.flush()
    except lineal.LinealError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory. Use fewer columns or levels, or a smaller --chunk-rows.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exiting would try to flush again.
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
    gc.freeze()  # Collecting on the way out would take a tenth of a small job's time.


def _prepare_process() -> None:
    gc.set_threshold(50_000)  # Most objects come from imports, and live to the end.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # Or idle BLAS threads spin on cores that parsing needs.
    if limit := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]:
        os.environ.setdefault("POLARS_MAX_THREADS", limit if limit.isdecimal() and int(limit) else "1")
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU"):  # Unwind, to remove partial output.
        if (stop := getattr(signal, name, None)) and signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {printable(message)}\n"
    for stream in (sys.stdout, sys.stderr):  # Redirected on Windows, they would have a code page that lacks letters.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def _run(arguments: list[str]) -> None:
    from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

    app = App(
        name="lineal",
        help="Multiple linear regression on CSV, Parquet and Excel files of any size. Try `lineal example`.",
        version=f"lineal {lineal.__version__}",
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    )
    commands = [(module, name) for module, names in _COMMANDS.items() for name in names]
    named = [(module, name) for module, name in commands if arguments[:1] == [name.replace("_", "-")]]
    for module, name in named or commands:  # Only the command that is asked for, as each takes time to set up.
        app.command(
            getattr(importlib.import_module(f"lineal.cli.{module}"), name), sort_key=commands.index((module, name))
        )
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        hint = " Put quotes around a formula or a glob." if isinstance(error, UnusedCliTokensError) else ""
        said = _without_credentials(str(error), arguments)
        raise lineal.LinealError(f"{said}{hint} See `lineal {arguments[0] + ' ' if named else ''}--help`.") from None
    command(*bound.args, **bound.kwargs)


def _without_credentials(message: str, arguments: list[str]) -> str:
    """A stray argument is quoted back, and may be a URL or the NAME=VALUE of a storage option."""
    for argument in sorted(arguments, key=len, reverse=True):
        setting = re.fullmatch(r"(?:--[\w-]+=)?\w+=(?!=)(.{4,})", argument, re.DOTALL)
        message = message.replace(setting[1], "***") if setting else message.replace(argument, public(argument))
    return message


def _fail(message: str) -> None:
    print(*map(printable, f"Error: {message}".split("\n")), sep="\n", file=sys.stderr)
    sys.exit(2)
