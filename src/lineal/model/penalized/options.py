"""The options of a penalised fit: checked, and resolved against the design."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lineal.data import SourceOptions
from lineal.data.vectors import as_numbers
from lineal.errors import LimitError, LinealError, quote, suggest
from lineal.formula import Design
from lineal.limits import MAX_ALPHAS
from lineal.moments import Floats
from lineal.solvers.options import flag, number, refuse_unknown, whole
from lineal.solvers.penalized.problem import MAX_ITER, TOL, Settings


class PathOptions(SourceOptions, total=False):
    """What `path` takes besides its own arguments, and with it `ridge`, `lasso` and `elastic_net`."""

    weights: Any
    """A column's name or a vector. The mean squared error and the standardising are then weighted."""
    intercept: bool | None
    """For arrays, True by default. A formula says `0 +` instead."""
    unpenalized: str | Sequence[str] | None
    """Terms or columns, by name, that the penalty leaves alone."""
    positive: bool
    """Keep the penalised coefficients from going below zero."""
    tol: float
    """The duality gap that counts as converged, relative to the variance of the response."""
    max_iter: int
    """The most sweeps over the coefficients at one alpha."""


class PenaltyOptions(PathOptions, total=False):
    """What `ridge`, `lasso` and `elastic_net` take besides their own arguments."""

    alphas: Any
    """The alphas that cross-validation tries, or how many."""
    groups: Any
    """A column's name or a vector. Rows of one group go to one fold."""
    seed: int | None
    """Sets the folds; 0 by default. None draws new ones."""


def source_options(options: Any, known: type, function: Callable[..., Any]) -> SourceOptions:
    """Those of the function's options that say how to read the data. A name that is not `known` is refused."""
    refuse_unknown(options, known, function)
    return {name: options[name] for name in options if name in SourceOptions.__annotations__}  # type: ignore[return-value]


def read_alphas(alphas: Any) -> int | Floats:
    """A count, or the values as given."""
    if alphas is None or isinstance(alphas, int | np.integer):
        return 100 if alphas is None else whole("alphas", alphas, 1, MAX_ALPHAS)
    values = np.array(as_numbers("alphas", alphas), np.float64, ndmin=1)
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise LinealError(f"`alphas` must be a count, or a list of numbers from 0 up, not {quote(alphas)}.")
    if len(values) > MAX_ALPHAS:
        raise LimitError(f"{len(values):,} alphas are too many; the limit is {MAX_ALPHAS:,}.")
    return values


def read_settings(standardize: Any, options: PathOptions) -> Settings:
    """All the settings that do not depend on the design."""
    return Settings(
        standardize=flag("standardize", standardize),
        positive=flag("positive", options.get("positive", False)),
        tol=number("tol", options.get("tol", TOL)),
        max_iter=whole("max_iter", options.get("max_iter", MAX_ITER), 1),
    )


def complete(settings: Settings, design: Design, options: PathOptions) -> Settings:
    """The settings with the design's intercept and its unpenalised columns."""
    columns: set[int] = set()
    if names := unpenalized_names(options):
        known: dict[str, Sequence[int]] = {name: [k] for k, name in enumerate(design.names)}
        if design.recipe:
            known |= {term.name: term.columns for term in design.terms}
        respelled = {_spelling(name): found for name, found in {"Intercept": range(0), **known}.items()}
        for name in names:
            if (found := known.get(name, respelled.get(_spelling(name)))) is None:
                raise LinealError(f"`unpenalized` names {quote(name)}, which the model lacks. {suggest(name, known)}")
            columns.update(found)
    return settings._replace(intercept=design.intercept, unpenalized=tuple(sorted(columns)))


def unpenalized_names(options: PathOptions) -> tuple[str, ...]:
    """The option as a tuple of names."""
    given = options.get("unpenalized")
    names = () if given is None else (given,) if isinstance(given, str) or not hasattr(given, "__iter__") else given
    if not all(isinstance(name, str) for name in names):
        raise LinealError(f"`unpenalized` must be names of terms or columns, such as `x1`, not {quote(given)}.")
    return tuple(map(str, names))


def _spelling(name: str) -> tuple[str, ...]:
    """What stays the same however a term is spaced, quoted or ordered."""
    return tuple(sorted(name.replace(" ", "").replace("`", "").replace("^", "**").split(":")))
