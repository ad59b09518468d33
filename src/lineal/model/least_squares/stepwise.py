"""Stepwise selection, and its result."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

from lineal.data import SourceOptions, open_rows
from lineal.data.subset import Subsets
from lineal.errors import DataError, LinealError, check_choice, count, quote, suggest
from lineal.formula import TermSpan
from lineal.model.least_squares.fit import solve_rows
from lineal.model.least_squares.result import Model
from lineal.model.named import defined
from lineal.render.document import Document
from lineal.solvers.least_squares import solve
from lineal.solvers.stepwise import Search
from lineal.stats.goodness import log_likelihood

if TYPE_CHECKING:
    import polars as pl


@dataclass(eq=False, repr=False)
class StepwiseModel(Model):
    """The least-squares fit that `stepwise` chose, and the way there."""

    kind: ClassVar[str] = "stepwise"

    criterion: str = "aic"
    moves: tuple[tuple[str, str, float | None], ...] = ()

    @property
    def steps(self) -> pl.DataFrame:
        """A row for each step: `action` (start, add or drop), `term`, and the criterion after it."""
        import polars as pl

        return pl.DataFrame(
            self.moves, {"action": pl.String, "term": pl.String, self.criterion: pl.Float64}, orient="row"
        )

    def summary(self, *, full: bool = False, level: float = 0.95) -> Document:
        """The summary of the chosen model, with the steps."""
        page = super().summary(full=full, level=level)
        moves = [f"{action} {quote(term)}" for action, term, _ in self.moves[1:]]
        moves[12:] = [f"and {count(len(moves) - 12, 'step')} more"] * (len(moves) > 12)
        note = (
            f"Chosen stepwise by {self.criterion.upper()}: {', '.join(moves) or 'no step improved on the start'}. "
            "Errors and p-values ignore that choice, so they overstate the evidence."
        )
        return replace(page, notes=[note, *page.notes])

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with the steps."""
        steps = [dict(zip(("action", "term", self.criterion), move, strict=True)) for move in self.moves]
        return super().to_dict() | {"steps": steps}

    def update(self, data: Any, y: Any = None, *, weights: Any = None, **options: Unpack[SourceOptions]) -> Model:
        """Refused: more rows could change which terms are chosen."""
        raise LinealError(
            "A stepwise fit cannot be updated exactly, as more rows could change which terms are chosen. "
            "Run it on all the rows, or fit the chosen formula and update that."
        )


def stepwise(
    formula: Any,
    data: Any = None,
    *,
    criterion: str = "aic",
    direction: str = "both",
    keep: str | Sequence[str] = (),
    weights: Any = None,
    intercept: bool | None = None,
    **options: Unpack[SourceOptions],
) -> StepwiseModel:
    """Add and drop whole terms, one at a time, while that lowers -2 log L + penalty * parameters.

    The penalty is 2 for "aic" and log(n) for "bic". The formula, or `(X, y)`, is the largest model. An interaction
    is in a model only with its margins. The data is read once, and every model uses the rows that the largest can.

    Args:
        direction: "backward" and "both" start from the largest model, "forward" from the smallest.
        keep: Terms that are in every model, along with their margins.

    >>> data = {"y": [1.1, 1.9, 3.2, 3.9, 5.1, 5.8], "x": [1, 2, 3, 4, 5, 6], "z": [1, 1, 0, 0, 1, 1]}
    >>> stepwise("y ~ x + z", data).coef.keys()
    ['Intercept', 'x']
    """
    check_choice("criterion", criterion, ("aic", "bic"))
    check_choice("direction", direction, ("both", "forward", "backward"))
    rows = open_rows(formula, data, options, weights, None, intercept)
    full, largest = solve_rows(rows)
    terms, n_obs, subsets = full.design.terms, full.moments.n_obs, Subsets(full)
    if direction != "forward" and largest.rank >= n_obs:
        raise DataError(f"The largest model fits its {count(n_obs, 'row')} exactly. Set `direction` to `forward`.")
    penalty, kept = 2.0 if criterion == "aic" else math.log(n_obs), _with_margins(keep, terms)
    factors = [term.factors for term in terms]
    search = Search(subsets.pool, subsets.noise, full.design.intercept, factors, subsets.columns, penalty)
    free, none = frozenset(range(len(terms))) - kept, frozenset[int]()
    start = kept if direction == "forward" else kept | free
    if subsets.columns(start) is None:
        raise LinealError("The terms in `keep` need their margins in the formula. Write interactions with `*`.")
    walk = search.walk(start, none if direction == "backward" else free, none if direction == "forward" else free)
    visited = [(at, defined(penalty * (fit.rank + 1) - 2 * log_likelihood(fit.rss, full.moments))) for at, fit in walk]
    moves = [("start", "", visited[0][1])]
    for (before, _), (after, score) in itertools.pairwise(visited):
        moves.append(("add" if after > before else "drop", terms[min(before ^ after)].name, score))
    chosen = subsets.survey(visited[-1][0])
    solution = solve(chosen.moments, chosen.noise, intercept=chosen.design.intercept)
    return StepwiseModel(
        chosen.design, chosen.tally, chosen.noise, solution, rows.weights, criterion=criterion, moves=tuple(moves)
    )


def _with_margins(names: str | Sequence[str], terms: list[TermSpan]) -> frozenset[int]:
    def parts(name: object) -> frozenset[str]:
        return frozenset(str(name).replace(" ", "").replace("`", "").split(":"))

    known = {parts(term.name): term for term in terms}
    kept: set[int] = set()
    for name in [names] if isinstance(names, str) else names:
        if (term := known.get(parts(name))) is None:
            raise LinealError(f"`keep` names no term {quote(name)}. {suggest(str(name), (t.name for t in terms))}")
        kept |= {k for k, other in enumerate(terms) if other.factors <= term.factors}
    return frozenset(kept)
