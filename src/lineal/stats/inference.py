"""`Inference`: everything that tests on a least-squares fit need, and the tests of linear hypotheses."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineal.errors import LinealError, listing
from lineal.formula import Design
from lineal.moments import Floats, Ints, Moments
from lineal.moments.extended import extend, products
from lineal.solvers.least_squares import Solution
from lineal.stats.covariance import Covariance, orthonormalise
from lineal.stats.record import FTest
from lineal.stats.whitening import Whitening


@dataclass(eq=False)
class Inference:
    """A solved fit and its covariance. Coefficients are numbered from the constant, as in `Solution`."""

    design: Design
    moments: Moments
    noise: Floats
    solution: Solution
    covariance: Covariance

    @cached_property
    def contrasts(self) -> Floats:
        """Each coefficient's row of the whitener."""
        return np.asarray(self.solution.whitener[0])

    @cached_property
    def whitening(self) -> Whitening:
        """The map of rows to the orthonormal basis."""
        return Whitening(self.solution, self.moments)

    def estimated(self, columns: range) -> Ints:
        """The numbers of the coefficients that are estimated, among those of some design columns."""
        numbers = np.arange(columns.start + 1, columns.stop + 1)
        return numbers[self.solution.kept[numbers]]

    def test_effects(self, numbers: Ints) -> FTest:
        """Test that these columns add nothing to those before them."""
        places = np.cumsum(self.solution.kept)[numbers] - 1
        directions = np.zeros((len(places), self.solution.rank))
        directions[np.arange(len(places)), places] = 1.0
        return self.covariance.wald(directions, self.solution.effects[numbers])

    def test_overall(self) -> FTest:
        """Test that every coefficient but the intercept is zero."""
        return self.test_effects(self.estimated(range(self.design.width)))

    def distances(self, numbers: Ints) -> tuple[Floats, Floats]:
        """Orthonormal directions that span these coefficients in order, and the fit's distance along each."""
        directions = np.linalg.qr(self.contrasts[numbers].T)[0].T
        effects = self.solution.effects[self.solution.kept].copy()
        if self.design.intercept:  # The response was shifted, which moves only the intercept's effect.
            effects[0] += self.moments.shift[-1] * np.sqrt(self.moments.weight)
            directions[:, 0] *= 0 in numbers
        return directions, directions @ effects

    def test_linear(self, matrix: Floats, target: Floats) -> FTest:
        """Test `matrix @ coef = target`, for a matrix with a column for each of the design's coefficient names."""
        if not self.design.intercept:
            matrix = np.hstack([np.zeros((len(matrix), 1)), matrix])
        if len(aliased := np.flatnonzero(matrix.any(axis=0) & ~self.solution.kept)):
            names = listing(self.design.names[k - 1] for k in aliased)
            raise LinealError(f"The hypothesis uses {names}, which the fit aliased. Write it without.")
        matrix, target = _independent(matrix, target)
        contrasts = products(extend(matrix), self.solution.whitener.transpose(0, 2, 1))[0]
        hi, lo = products(extend(matrix), self.solution.line[:, None])[:, :, 0]
        return self.covariance.wald(*orthonormalise(contrasts, (hi - target) + lo))


def _independent(matrix: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Drop the equations that earlier ones imply, and refuse those that they contradict."""
    system = np.column_stack([matrix, target])
    system = system[:, system.any(axis=0) | (np.arange(system.shape[1]) == matrix.shape[1])]
    system /= np.abs(system).max(axis=0) + ~system.any(axis=0)
    system /= np.abs(system[:, :-1]).max(axis=1, keepdims=True)
    if np.linalg.matrix_rank(system[:, :-1]) == len(system):
        return matrix, target
    chosen: list[int] = []
    for k in range(len(system)):
        if np.linalg.matrix_rank(system[[*chosen, k], :-1]) > len(chosen):
            chosen.append(k)
    if np.linalg.matrix_rank(system) > len(chosen):
        raise LinealError("The equations of the hypothesis contradict each other. Remove one.")
    return matrix[chosen], target[chosen]
