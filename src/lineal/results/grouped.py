"""`GroupedFits`: the sums of many fits with their solutions, which `Fits` and `lineal.sklearn` both stand on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from lineal.data import Rows
from lineal.data.faults import groups_by_response
from lineal.data.groups import (
    DROPPED,
    USABLE,
    Grouping,
    ManyStatistics,
    Responses,
    by_responses,
    clear_faulty,
    places_of,
    sum_again,
    sum_by_group,
)
from lineal.data.levels import design_of
from lineal.data.passes import LARGEST, SMALLEST, check_magnitudes, check_width, with_centring_noise
from lineal.data.rows import WEIGHTLESS, check_usable
from lineal.errors import DataError, count, warn
from lineal.formula import Basis, Design, Operand, Variable
from lineal.inference.many import ManyInference, residual_factors_of, residuals_of
from lineal.inference.many_robust import Meats, MeatSums, whiteners_of
from lineal.inference.robust import Sandwich
from lineal.kernels import Floats, Ints
from lineal.moments import Block, Precision, RowCounts, Statistics
from lineal.moments.labels import Levels
from lineal.moments.many import ManyMoments, extended_pieces
from lineal.results.least_squares import Model

Arrange: TypeAlias = Callable[[Levels], Ints]
"""Gives the places of groups when they are sorted."""

_EXTENDED_WORK = 200_000
"""Up to this many products, extended precision costs too little to be worth avoiding."""


@dataclass(eq=False)
class GroupedFits:
    """Arrays have a row for each group and then, where they differ by response, a column for each response."""

    design: Design
    statistics: ManyStatistics[ManyMoments]
    """Of every column that the rows had, reference levels included."""
    weights: str | None
    sandwich: Sandwich | None = None
    meats: Sequence[Meats] = ()
    """With a sandwich, those of each response."""

    @cached_property
    def batches(self) -> Mapping[Responses, ManyInference]:
        """The fits of each set of responses that have the same rows."""
        noise, exactly = self.design.own(self.statistics.header).noise, self.sandwich is not None
        found = self.statistics.batches.items()
        return {which: ManyInference(self._own(one), noise, self.design.intercept, exactly) for which, one in found}

    def _own(self, moments: ManyMoments) -> ManyMoments:
        """As `Design.own`."""
        design, columns = self.design, self.statistics.header.columns
        if not columns or (tuple(columns) == design.cells and not design.coding):
            return moments
        others = list(dict.fromkeys(name for _, name, _ in design.coding))
        picked = moments.select(places_of(columns, [*design.cells, *others]), np.arange(moments.n_responses))
        additions = [(k, design.width + others.index(name), sign) for k, name, sign in design.coding]
        return picked.combined(additions) if additions else picked

    @property
    def n_responses(self) -> int:
        """The columns of Y."""
        return len(self._holders)

    @cached_property
    def _holders(self) -> dict[int, tuple[Responses, int]]:
        return {k: (which, place) for which in self.statistics.batches for place, k in enumerate(which)}

    @cached_property
    def faulty(self) -> dict[int, list[int]]:
        """For each response, any groups that a fault left without a fit."""
        return groups_by_response(self.statistics.faults)

    def fits_of(self, response: int) -> tuple[ManyInference, int]:
        """The batch that has a response, and its place there."""
        which, place = self._holders[response]
        return self.batches[which], place

    @cached_property
    def std_err(self) -> Floats:
        """(groups, responses, p)"""
        found = np.empty((len(self.statistics.groups), self.n_responses, self.design.width + 1))
        for which, fits in self.batches.items():
            if self.sandwich is None:
                at = slice(None) if len(self.batches) == 1 else list(which)
                found[:, at] = fits.sigma[:, :, None] * fits.estimates.unit_errors[:, None]
                continue
            whiteners = whiteners_of(fits)
            for place, k in enumerate(which):
                scales = self.meats[k].scales(self.sandwich, fits, place)
                found[:, k] = np.sqrt(self.meats[k].variances(fits, whiteners, place) * scales[:, None])
        return found

    def df(self, response: int) -> Ints:
        """The degrees of freedom of each group's tests."""
        fits = self.fits_of(response)[0]
        return self.meats[response].df(fits) if self.meats else fits.df_resid

    def one(self, group: int, response: int) -> Statistics:
        """The statistics of one fit."""
        (which, place), tallies = self._holders[response], self.statistics.tallies
        moments = self.statistics.batches[which].moments(group, place)
        lost = {cause: rows for cause, counted in tallies.items() if (rows := int(counted[group]))}
        n_rows, weightless = lost.pop(USABLE, moments.n_obs) + lost.pop(DROPPED, 0), lost.pop(WEIGHTLESS, 0)
        if len(self.design.responses) > 1:
            spec = self.design.by_name
            own = {*spec.response.nodes[response].variables(), *spec.predictors}
            lost = {name: rows for name, rows in lost.items() if name in own or name not in spec.response.variables}
        counts = RowCounts(n_rows, n_rows - moments.n_obs - weightless, weightless, lost)
        return replace(self.statistics.header, parts={0: moments}, counts=counts)

    def model(self, group: int, response: int) -> Model:
        """One fit in full."""
        if fault := self.statistics.faults.get((group, response)):
            raise DataError(fault)
        statistics = self.one(group, response)
        check_usable(statistics.counts)
        model = Model._solve(self.weights, with_response(self.design, response), statistics)
        (fits, place), kept = self.fits_of(response), np.flatnonzero(model._fit.solution.kept)
        if fits.refined and group in fits.refined[0] and np.array_equal(kept, np.flatnonzero(fits.kept[group])):
            model._fit.solution.basis[:, :-1, -1] = -fits.refined[1][:, np.searchsorted(fits.refined[0], group), place]
        if self.sandwich is None:
            return model
        robust = self.meats[response].covariance(self.sandwich, fits, group, place, kept)
        return Model(replace(model._fit, robust=robust), statistics, self.weights)


def with_response(design: Design, response: int) -> Design:
    """The design of one of several responses."""
    if len(design.responses) == 1:
        return design
    name = design.responses[response]
    if (spec := design.spec) is None:
        return replace(design, labels=(*design.labels[: design.width], name))
    node = spec.response.nodes[response]
    own = Operand(name, tuple(node.variables()), Basis((name,), (node,)))
    others = set(spec.response.variables) - {*own.variables, *spec.predictors}
    variables: tuple[Variable, ...] = tuple(one for one in spec.variables if one.name not in others)
    formula = f"{name} ~{spec.formula.partition('~')[2]}"
    return replace(design, spec=replace(spec, formula=formula, variables=variables, response=own))


def fit_groups(
    rows: Rows,
    grouping: Grouping,
    sandwich: Sandwich | None = None,
    earlier: GroupedFits | None = None,
    order: Arrange | None = None,
    extended: bool = False,
) -> GroupedFits:
    """Sum the rows, with those of an `earlier` fit, and again in extended precision where float64 was not enough."""
    check_width(rows)
    precision = "extended" if extended or earlier or sandwich else _precision(rows)
    total = sum_by_group(rows, grouping, precision, earlier.statistics if earlier else None)
    if total and total.faults:
        _set_faults_aside(total)
    check_usable(total.header.counts if total else None)
    assert total is not None
    total.reorder(_present(total, order))
    design, header = rows.design, total.header
    if design is None:
        assert rows.spec is not None
        design, header = design_of(rows.spec, header, earlier.design if earlier else None)
    weights = (earlier.weights if earlier else None) or rows.weights
    found = _checked(GroupedFits(design, replace(total, header=header), weights, sandwich))
    if precision == "plain":
        coarse = {which: fits.needs_extended_sums for which, fits in found.batches.items()}
        if any(marks.any() for marks in coarse.values()):
            sum_again(rows, grouping, total, coarse)
            found = replace(found, statistics=replace(found.statistics, batches=total.batches))
    if earlier is None:
        _refine(found, rows, grouping)
    if sandwich:
        found.meats = _sum_meats(found, sandwich, rows, grouping)
    return found


def _set_faults_aside(total: ManyStatistics[ManyMoments]) -> None:
    """Leave those fits empty, with a warning; or if no other is left, raise the first fault."""
    clear_faulty(total)
    first = next(iter(total.faults.values()))
    if not any(one.n_obs.any() for one in total.batches.values()):
        raise DataError(first)
    warn(f"{count(len(total.faults), 'fit')} got nulls, with a note in `stats`. The first cause: {first}")


def _precision(rows: Rows) -> Precision:
    """Sum coding subtracts columns from each other, which would hide what float64 had lost."""
    if rows.height is None:
        return "checked"
    size, summed = rows.least_width + 2, rows.spec and any(one.sum_coded for one in rows.spec.operands)
    return "extended" if summed or rows.height * size * (size + 2 * rows.n_responses) <= _EXTENDED_WORK else "plain"


def _present(total: ManyStatistics[ManyMoments], order: Arrange | None) -> Ints:
    """The groups that have a row which meets any `where`, in order."""
    present = np.any([one.n_obs for one in total.batches.values()], axis=0)
    for cause in {USABLE, DROPPED} & total.tallies.keys():
        present |= total.tallies[cause] > 0
    places = order(total.groups) if order else np.arange(len(present))
    return places if present.all() else places[present[places]]


def _checked(found: GroupedFits) -> GroupedFits:
    """Make the checks and the allowance for noise that `summarize` does."""
    for which, moments in found.statistics.batches.items():
        sizes = np.abs(moments.shifts)
        for place in np.flatnonzero((sizes > LARGEST) | ((sizes < SMALLEST) & (sizes > 0))).tolist():
            group, column = divmod(place, sizes.shape[1])
            response = which[max(column + 1 - moments.p, 0)]
            check_magnitudes(with_response(found.design, response), found.one(group, response))
    if found.design.spec and found.design.spec.learned:
        which, moments = next(one for one in found.statistics.batches.items() if one[1].n_obs.any())
        noise = with_centring_noise(found.design, found.one(int(moments.n_obs.argmax()), which[0])).noise
        found.statistics.header = replace(found.statistics.header, noise=noise)
    return found


def _read_again(
    found: GroupedFits, rows: Rows, grouping: Grouping, sets: Sequence[Responses]
) -> Iterator[tuple[Responses, Block, Ints]]:
    """In the order of the rows, blocks of these sets of responses, with each row's group."""
    for block in rows.coded(found.design).blocks():
        if (codes := grouping.find(found.statistics.groups, block)).min(initial=0) < 0:
            raise DataError("The data had a new group when it was read again. It must not change during a fit.")
        for which, own, groups in by_responses(block, codes, sets):
            if which[0] in found.faulty:
                sound = np.flatnonzero(found.fits_of(which[0])[0].moments.n_obs[groups])
                own, groups = own.take(sound), groups[sound]
            yield which, own, groups


def _refine(found: GroupedFits, rows: Rows, grouping: Grouping) -> None:
    """One more pass, if the last digits of some groups need that."""
    wanted = {which: at for which, fits in found.batches.items() if len(at := fits.needs_refining())}
    if not (wanted and rows.is_rereadable()):
        return
    lines = {which: found.batches[which].factors(at).lines for which, at in wanted.items()}
    factors, p = {which: residual_factors_of(one) for which, one in lines.items()}, found.design.width + 1
    sums = {which: ManyMoments.empty(len(at), p, len(which), precise=True) for which, at in wanted.items()}
    for which, block, codes in _read_again(found, rows, grouping, list(wanted)):
        chosen = np.flatnonzero(np.isin(codes, wanted[which]))
        own, places = block.take(chosen), np.searchsorted(wanted[which], codes[chosen])
        for some, values in extended_pieces(own):
            values[0, :, p - 1 :] = residuals_of(values, places[some], factors[which]).T
            sums[which].add_exactly(values, np.empty(0) if own.weights is None else own.weights[some], places[some])
    for which, at in wanted.items():
        found.batches[which].refine(at, lines[which], sums[which])


def _sum_meats(found: GroupedFits, sandwich: Sandwich, rows: Rows, grouping: Grouping) -> list[Meats]:
    sums = {which: MeatSums(sandwich, fits) for which, fits in found.batches.items()}
    places = [rows.ids.index(name) for name in sandwich.clusters]
    for which, block, codes in _read_again(found, rows, grouping, list(sums)):
        sums[which].add(block, codes, [block.ids[k] for k in places])
    meats = {k: meat for which, one in sums.items() for k, meat in zip(which, one.finish(), strict=True)}
    return [meats[k] for k in range(len(meats))]
