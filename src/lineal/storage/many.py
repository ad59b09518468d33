"""Many fits to their entry of the schema, and back. Reading raises `ValueError` for parts that do not fit together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from lineal.data.groups import ManyStatistics, Responses
from lineal.errors import printable
from lineal.formula import Design, Variable
from lineal.inference.many import ManyEstimates, ManyInference
from lineal.inference.many_robust import Meats
from lineal.inference.robust import Sandwich, choose
from lineal.kernels import Ints
from lineal.moments import Labels, Statistics
from lineal.moments.labels import Levels
from lineal.moments.many import ManyMoments
from lineal.solvers.many import cells
from lineal.storage import convert, schema
from lineal.storage.convert import read_array, write_array


def _write_counts(values: Ints) -> schema.ArrayEntry:
    return write_array(values.astype(np.float64))


def _read_counts(entry: schema.ArrayEntry, *shape: int | None, below: int = 2**53) -> Ints:
    values = read_array(entry, *shape)
    if not ((values >= 0) & (values < below) & (values == np.floor(values))).all():
        raise ValueError("a count is not a whole number within its bounds")
    return values.astype(np.int64)


def write_many(
    design: Design,
    statistics: ManyStatistics[ManyMoments],
    fits: Mapping[Responses, ManyInference],
    weights: str | None,
    by: Sequence[Variable],
    sandwich: Sandwich | None,
    meats: Sequence[Meats],
) -> schema.ManyEntry:
    """The entry, whose design has the first response only."""
    header, response, first = statistics.header, design.by_name.response, design
    if design.spec and (basis := response.basis):
        one = replace(response, basis=replace(basis, names=basis.names[:1], nodes=basis.nodes[:1]))
        first = replace(design, spec=replace(design.spec, response=one))
    elif design.labels:
        first = replace(design, labels=design.labels[: design.width + 1])
    return schema.ManyEntry(
        **convert.write_common(first, header.counts, weights),
        responses=convert.write_operand(design, response, ()),
        by=tuple(map(_write_key, by, statistics.groups.compact().columns)),
        columns=convert.write_cells(header.columns, design),
        noise=write_array(header.noise),
        batches=tuple(_write_batch(which, one, fits[which]) for which, one in statistics.batches.items()),
        tallies={cause: _write_counts(rows) for cause, rows in statistics.tallies.items()},
        sandwich=sandwich and schema.SandwichEntry(*sandwich, tuple(map(_write_meats, meats))),
        faults=tuple((*fit, text) for fit, text in statistics.faults.items()),
    )


def _write_key(variable: Variable, column: Labels) -> schema.KeyEntry:
    labels = column.labels.tolist() if isinstance(column.labels, np.ndarray) else column.labels.to_list()
    return schema.KeyEntry(
        schema.VariableEntry(*(getattr(variable, name) for name in schema.VariableEntry.__struct_fields__)),
        labels,
        _write_counts(column.codes),
    )


def _write_batch(which: Responses, moments: ManyMoments, fits: ManyInference) -> schema.BatchEntry:
    shifts, hi, lo, log_weight = map(write_array, (moments.shifts, moments.hi, moments.lo, moments.log_weight))
    results = tuple(write_array(np.asarray(one, np.float64)) for one in fits.estimates)
    refined = fits.refined and (_write_counts(fits.refined[0]), write_array(fits.refined[1]))
    return schema.BatchEntry(which, _write_counts(moments.n_obs), shifts, hi, lo, log_weight, results, refined)


def _write_meats(meats: Meats) -> schema.MeatsEntry:
    blind = None if meats.blind is None else write_array(meats.blind)
    return schema.MeatsEntry(write_array(meats.meat), blind, _write_counts(meats.sizes))


def read_many(entry: schema.ManyEntry) -> tuple[Design, ManyStatistics[ManyMoments], str | None, list[Variable]]:
    """The design, the statistics, the name of the weights and the columns that give the groups."""
    design, counts, weights = convert.read_common(entry)
    design, columns = _with_responses(design, entry.responses), convert.read_cells(entry.columns, design)
    p, size = (len(columns) or design.width) + 1, len(read_array(entry.by[0].codes, None)) if entry.by else 1
    groups = Levels(tuple(_read_key(key, size) for key in entry.by) or (Labels.of(np.zeros(1, np.int64)),))
    if not size or len(np.unique(Levels.of(groups.columns)[1])) < size:
        raise ValueError("the groups are not distinct")
    if sorted(k for batch in entry.batches for k in batch.responses) != list(range(len(design.responses))):
        raise ValueError("the sums do not match the responses")
    batches = {batch.responses: _read_moments(batch, size, p) for batch in entry.batches}
    tallies = {cause: _read_counts(rows, size) for cause, rows in entry.tallies.items()}
    header = Statistics({}, read_array(entry.noise, p + 1), counts, 1, columns)
    by = [Variable(**structs.asdict(key.variable)) for key in entry.by]
    faults, n_obs = {}, {k: one.n_obs for which, one in batches.items() for k in which}
    for group, k, text in entry.faults:
        if k not in n_obs or not 0 <= group < size or n_obs[k][group] or not text:
            raise ValueError("a note is not that of an empty fit")
        faults[group, k] = printable(text)
    return design, ManyStatistics(groups, header, batches, tallies, faults), weights, by


def _with_responses(design: Design, entry: schema.OperandEntry) -> Design:
    response = convert.read_operand(entry)
    if not (basis := response.basis) or len(set(basis.names)) < len(basis.names):
        raise ValueError("the responses are not distinct columns")
    if design.spec is None:
        return replace(design, labels=(*design.names, *basis.names)) if design.labels else design
    used = {name for node in basis.nodes for name in node.variables()}
    if not (
        all(node.is_plain() for node in basis.nodes) and used <= set(response.variables) <= design.spec.variable.keys()
    ):
        raise ValueError("a response is not a known transform of known columns")
    return replace(design, spec=replace(design.spec, response=response))


def _read_key(entry: schema.KeyEntry, size: int) -> Labels:
    labels: Any = entry.labels
    if len(kinds := set(map(type, labels))) != 1 or len(set(labels)) < len(labels):
        raise ValueError("the labels of the groups are not distinct and of one type")
    if kinds == {int}:
        labels = np.array(labels, np.int64)
    else:
        import polars as pl

        labels = pl.Series(labels, dtype=pl.String)
    return Labels(labels, _read_counts(entry.codes, size, below=len(labels)))


def _read_moments(entry: schema.BatchEntry, size: int, p: int) -> ManyMoments:
    n_obs, shifts = _read_counts(entry.n_obs, size), read_array(entry.shifts, size, p - 1 + len(entry.responses))
    hi, lo = (read_array(one, size, cells(p, len(entry.responses))) for one in (entry.hi, entry.lo))
    if not entry.responses or list(entry.responses) != sorted(entry.responses) or ((hi[:, 0] > 0) != (n_obs > 0)).any():
        raise ValueError("the weights do not add up")
    return ManyMoments(p, True, n_obs, shifts, hi, lo, read_array(entry.log_weight, size), np.zeros(size, bool))


def read_estimates(entry: schema.BatchEntry, fits: ManyInference) -> None:
    """Give the fits of a batch the estimates that were saved, so that they are the same bit for bit."""
    moments = fits.moments
    size, (coef, errors, *rest) = (len(moments.n_obs), moments.n_responses), entry.estimates
    rss, r_squared, at_shift, enough = (read_array(one, *size) for one in rest)
    arrays = read_array(coef, *size, moments.p), read_array(errors, size[0], moments.p)
    fits.estimates = ManyEstimates(*arrays, rss, r_squared, at_shift, enough > 0)
    if entry.refined:
        at = _read_counts(entry.refined[0], None, below=size[0])
        fits.refined = at, read_array(entry.refined[1], 2, len(at), size[1], moments.p)


def read_sandwich(entry: schema.ManyEntry, design: Design, size: int) -> tuple[Sandwich | None, list[Meats]]:
    """The kind of the robust covariance, if there is one, and the meats of each response."""
    if (stored := entry.sandwich) is None:
        return None, []
    name = choose(stored.name, stored.clusters, stored.lags)
    if name != stored.name or name == "classical" or len(stored.meats) != len(design.responses):
        raise ValueError("the covariances do not match the responses")
    shape = 2, size, cells(design.width + 1, 0)
    return Sandwich(name, stored.clusters, stored.lags), [
        Meats(
            read_array(one.meat, *shape),
            read_array(one.blind, *shape) if one.blind else None,
            _read_counts(one.sizes, len(stored.clusters), size),
        )
        for one in stored.meats
    ]
