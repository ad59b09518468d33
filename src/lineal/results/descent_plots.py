"""Pictures of descent: loss curves, and paths over the contours of the loss."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lineal.errors import LinealError
from lineal.kernels import Floats, Mask
from lineal.options import check_choice
from lineal.output.plots.paths import draw_losses, draw_paths
from lineal.results.descent import DescentModel
from lineal.solvers.descent.history import FIELDS, LOSS, MOST_TRACED, STEP
from lineal.solvers.descent.objective import FromMoments
from lineal.solvers.descent.scaling import as_asked
from lineal.solvers.descent.settings import METHODS
from lineal.solvers.least_squares import solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Runs: TypeAlias = DescentModel | Sequence[DescentModel] | Mapping[Any, DescentModel]


def plot_loss(runs: Runs, *, against: str = "epoch", log: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the loss of one run, a list of runs or a dict of label to run, against "epoch" or "step".

    "epoch" draws `DescentModel.history`, and "step" draws `DescentModel.step_history`. A validation loss is dashed.

    >>> import lineal
    >>> from matplotlib.figure import Figure
    >>> plot_loss(lineal.descend([0, 1, 2], [1, 3, 4]), ax=Figure().add_subplot()).get_ylabel()
    'loss (mse)'
    """
    check_choice("against", against, ("epoch", "step"))
    labelled = _labelled(runs)
    curves = {}
    for label, run in labelled.items():
        record = run._step_record if against == "step" else run._state.record
        curves[label] = record[:, [FIELDS.index(against), LOSS, *[-1] * bool(run._state.validation)]]
    losses = ", ".join(dict.fromkeys(run._state.settings.loss for run in labelled.values()))
    return draw_losses(curves, against, f"loss ({losses})", log, ax)


def plot_paths(runs: Runs, *, terms: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw the paths of two coefficients, the first two by default, over the contours of the first run's loss.

    The contours hold any other coefficients at their final values. A path follows `step_history`, with a dot for
    each epoch.

    >>> import lineal
    >>> from matplotlib.figure import Figure
    >>> plot_paths(lineal.descend([0, 1, 2], [1, 3, 4]), ax=Figure().add_subplot()).get_ylabel()
    'x1'
    """
    labelled = _labelled(runs)
    first = next(iter(labelled.values()))
    names = first._design.coef_names[:2] if terms is None else list(terms)
    if len(names) != 2 or names[0] == names[1] or isinstance(terms, str):
        raise LinealError("A path needs two different coefficients. Name them in `terms`, or use `plot_loss`.")
    paths = {label: (_path(run, names), _epoch_ends(run)) for label, run in labelled.items()}
    places = [place + (not first._design.intercept) for place in _places(first, names)]
    objective, gain = _objective(first)

    def loss(points: Floats) -> Floats:
        lines = np.tile(first._fitted.line[0], (len(points), 1))
        lines[:, places] = points
        return gain * objective.losses(np.array([objective.scaling.theta(line) for line in lines]))

    return draw_paths(paths, loss, _lowest(objective, first._fitted.line[0], places), names, ax)


def _lowest(objective: FromMoments, line: Floats, places: list[int]) -> Floats:
    """The centre of the contours, leaving any L1 penalty aside."""
    scaling = objective.scaling
    moves = np.array([scaling.theta(unit) - scaling.theta(0 * unit) for unit in np.eye(len(line))[places]])
    hessian = moves @ np.array([objective.bend(move)[1] for move in moves]).T
    slope = moves @ objective.at(scaling.theta(line)).gradient
    return line[places] - np.linalg.lstsq(hessian, slope)[0]


def _objective(run: DescentModel) -> tuple[FromMoments, float]:
    if (statistics := run._state.statistics) is None:
        raise LinealError("This run keeps no moments to draw contours from. Use `plot_loss`.")
    moments, intercept = statistics.moments, run._design.intercept
    solution = solve(moments, statistics.noise, intercept=intercept)
    objective = FromMoments(moments, solution, *as_asked(run._state.marginals, run._state.settings, intercept, None))
    return objective, run._state.settings.gain(moments.weight)


def _path(run: DescentModel, names: Sequence[str]) -> Floats:
    if (path := run._path(run._step_record)) is None:
        raise LinealError(f"Paths are kept for models of up to {MOST_TRACED - 1} columns. Use `plot_loss`.")
    return path[:, _places(run, names)]


def _epoch_ends(run: DescentModel) -> Mask:
    return np.isin(run._step_record[:, STEP], run._state.record[:, STEP])


def _places(run: DescentModel, names: Sequence[str]) -> list[int]:
    places = [k + run._design.intercept for term in run._design.find_terms("terms", names) for k in term.columns]
    if len(set(places)) != 2:
        raise LinealError(f"A path needs two coefficients, and `terms` names {len(set(places))}.")
    return places


def _labelled(runs: Runs) -> dict[str, DescentModel]:
    items = list(runs.values()) if isinstance(runs, Mapping) else list(runs) if isinstance(runs, Sequence) else [runs]
    if not items or not all(isinstance(run, DescentModel) for run in items):
        raise LinealError("Give a result of `lineal.descend`, a list of them, or a dict of label to result.")
    labels = (
        list(map(str, runs)) if isinstance(runs, Mapping) else [METHODS[run._state.settings.method] for run in items]
    )
    uses = Counter(labels)
    labels = [label if uses[label] == 1 else f"{label} {k}" for k, label in enumerate(labels, 1)]
    return dict(zip(labels, items, strict=True))
