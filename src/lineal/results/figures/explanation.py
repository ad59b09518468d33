"""The part of a report that says what each column does to the response."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.data import Rows
from lineal.errors import LinealError
from lineal.formula import Design
from lineal.formula.expression import CONDITIONS, DATE_PARTS
from lineal.kernels import Floats
from lineal.moments import Block
from lineal.output.page import beside, paragraphs, part, picture
from lineal.output.plots import fit_plots
from lineal.output.plots.sample import PlotSample
from lineal.results.figures.gather import Source
from lineal.results.figures.statements import Statement
from lineal.results.figures.surface import Effect, View, average_effects
from lineal.results.figures.variables import PlotVariable
from lineal.results.figures.wording import enumeration, level_name
from lineal.results.prediction import FittedLine

_MOST_EXPLAINED, _MOST_GROUPS, _MOST_COLUMNS = 12, 6, 1000


def _columns(model: FittedLine) -> list[str]:
    """Those that have a coefficient, in the order of the formula."""
    design = model.design
    if design.spec is None:
        return design.names
    absorbed = {name for columns in design.spec.absorbed for name in columns}
    return list(dict.fromkeys(name for one in design.spec.operands for name in one.variables if name not in absorbed))


def leading_predictors(model: FittedLine, rows: Rows) -> list[PlotVariable]:
    """All the predictors, or of many those whose terms vary the prediction the most, largest first."""
    names, design = _columns(model), model.design
    if len(names) > _MOST_COLUMNS:
        return []
    if len(names) > _MOST_EXPLAINED:
        spread = model.inference.moments if model.inference else rows.map_merge(Block.marginals)
        sizes = model.line[0, 1:] ** 2 * (spread.variance[:-1] if spread else 1)
        spec, totals = design.by_name, dict.fromkeys(names, 0.0)
        for span, term in zip(design.terms, spec.terms, strict=True):
            for name in {name for f in term for name in spec.operands[f].variables}:
                totals[name] += sizes[span.columns].sum()
        names = [name for name, size in Counter(totals).most_common(_MOST_EXPLAINED) if size > 0]
    return list({one.name: one for name in names for one in _predictors(design, name)}.values())


def _predictors(design: Design, name: str) -> list[PlotVariable]:
    """A column, and any seasons of it. One that is compared with another's text has only its conditions."""
    terms = [one for one in design.by_name.operands if name in one.variables] if design.spec else []
    seasons = [one.name for one in terms if one.computed and one.computed.op in DATE_PARTS]
    try:
        return [PlotVariable.named(design, one) for one in (name, *seasons)]
    except LinealError:
        return [PlotVariable.named(design, one.name) for one in terms if one.nodes and one.nodes[0].op in CONDITIONS]


def _partners(x: PlotVariable) -> list[str]:
    """The other columns that share a term with it."""
    spec = x.design.by_name
    terms = ([name for f in term for name in spec.operands[f].variables] for term in spec.terms)
    shared = (name for names in terms if x.columns[0] in names for name in names if name not in x.columns)
    return list(dict.fromkeys(shared))


def _grouping(x: PlotVariable, predictors: Sequence[PlotVariable]) -> PlotVariable | None:
    """What its effect is split by. A number is split by a factor, and of two of a kind the later by the earlier."""
    partners, place = _partners(x), predictors.index(x)
    for k, one in sorted(enumerate(predictors), key=lambda pair: not pair[1].levels):
        follows = k < place if bool(one.levels) == bool(x.levels) else not x.levels
        if one.columns[0] in partners and follows and len(one.levels.labels if one.levels else ()) <= _MOST_GROUPS:
            return one
    return None


def _answers(model: FittedLine, effects: Sequence[Effect], view: View, source: Source) -> list[list[Floats]]:
    """For each effect its functions on the formula's scale and then on any original one; none if it has no answer."""
    scales = [None, *[view.scale] * bool(view.scale)]
    try:
        found = average_effects(model, [(effect, scale) for effect in effects for scale in scales], source)
    except LinealError:
        return [_answers(model, [effect], view, source)[0] for effect in effects] if effects[1:] else [[]]
    return [found[k : k + len(scales)] for k in range(0, len(found), len(scales))]


def explanation(
    model: FittedLine, predictors: Sequence[PlotVariable], sample: PlotSample, view: View, source: Source
) -> str:
    """Sentences and a plot for each predictor."""
    total = len(_columns(model))
    if not predictors:
        return paragraphs(f"No single one of the model's {total:,} columns is described here.")
    effects = [Effect(x, _grouping(x, predictors), sample, bool(view.scale)) for x in predictors]
    lead = (
        "Each statement changes one column, leaves the others as they are, and averages the model's predictions. "
        "It describes a pattern in the data, which need not be cause and effect. "
    )
    if not model.inference:
        lead += "This kind of fit gives no intervals. "
    if total > _MOST_EXPLAINED:
        lead += f"Of {total:,} columns, those below move the prediction the most. "
        lead += "Among so many, some will stand out by chance. "
    lead += "Each faint dot in a plot is a row, drawn as far from the line as it is from its own prediction."
    answers = _answers(model, effects, view, source)
    return paragraphs(lead) + "".join(_explained(model, *pair, view) for pair in zip(effects, answers, strict=True))


def _opening(by: PlotVariable, level: str) -> str:
    if by.is_condition:
        return f"Where “{by.title}” {'holds' if level == level_name(True) else 'does not hold'}"
    return f"Where {by.title} is " + (f"“{level}”" if by.levels else level)


def _explained(model: FittedLine, effect: Effect, functions: list[Floats], view: View) -> str:
    x, by = effect.x, effect.by
    if not functions:
        return beside(
            part(x.title, paragraphs("Its effect cannot be worked out with the other columns held fixed.")), ""
        )
    levels = effect.groups.axis.levels if effect.groups else ()
    openings = [_opening(by, level) for level in levels] if by else [""]
    text = ""
    if model.inference and model.inference.covariance.is_clustered_by(x.columns[0]) and x.levels:
        view = replace(view, interval=None)
        text = paragraphs("The errors are clustered by this column, so they give no intervals for its levels.")
    for formula, shown, opening in zip(functions[0], functions[-1], openings, strict=True):
        text += Statement(model, view, effect, formula, shown, opening).to_html() if np.isfinite(shown).any() else ""
    if others := [name for name in _partners(x) if not by or name not in by.columns]:
        text += paragraphs(f"This is an average: the model lets the effect vary with {enumeration(others)}.")
    surface, figure = effect.surface(model, functions[-1], view), ""
    if np.isfinite(surface.heights[0]).sum(axis=1).max() > 1 and np.ptp(surface.axes[0].values) > 0:
        caption = f"Predicted {view.response} by {x.title}{f' and {by.title}' if by else ''}."
        caption += " Each group is averaged over its own rows." * bool(by and by.has_groups)
        figure = picture(partial(fit_plots.lines, sample=effect.sample, surface=surface), caption)
    return beside(part(x.title, text), figure)
