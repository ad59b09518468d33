"""Fit many least-squares models in one pass."""

from __future__ import annotations

from functools import partial
from typing import Any, Unpack

from lineal.data import open_rows
from lineal.data.groups import Grouping
from lineal.data.opening import id_columns
from lineal.errors import LinealError, quote
from lineal.inference import robust
from lineal.inference.robust import Sandwich
from lineal.kernels.threads import CORES
from lineal.results.grouped import fit_groups
from lineal.results.many import Fits, in_order
from lineal.sources import ReadOptions, SourceOptions

_TALL_ROWS = 750_000
"""A narrow table in memory goes in chunks of up to this height, as each costs a merge of all the groups."""


def fit_many(
    formula: Any,
    data: Any = None,
    *,
    by: Any = None,
    weights: Any = None,
    intercept: bool | None = None,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    **options: Unpack[SourceOptions],
) -> Fits:
    """Fit one model for each group and each response, in one pass. Each is the `fit` of its own rows.

    Call it as `fit_many("y1 + y2 ~ x", data)`, on any source that `fit` takes, or as `fit_many(X, Y)`.

    Args:
        by: The columns that put rows into groups, by name or as vectors. Rows may come in any order.
        weights, intercept, options: As for `lineal.fit`.
        cov, cluster, lags: Likewise. Clusters and lags are counted within each group.

    A missing response drops its row for that response only. Factors, and transforms such as `poly`, have the same
    columns in every group. A group that cannot be fitted, as for an infinite value, gets nulls and a note in `stats`.

    >>> data = {"g": list("aaabbb"), "x": [0, 1, 2] * 2, "u": [1, 3, 5, 0, 1, 2], "v": [2, 1, None, 4, 4, 7]}
    >>> fit_many("u + v ~ x", data, by="g").coef.select("g", "response", "x").rows()
    [('a', 'u', 2.0), ('a', 'v', -1.0), ('b', 'u', 1.0), ('b', 'v', 1.5)]
    """
    ids = {
        "by": [] if by is None else id_columns("by", by),
        "cluster": [] if cluster is None else id_columns("cluster", cluster),
    }
    groups, clusters = ([one if isinstance(one, str) else name for name, one in given] for given in ids.values())
    if len(set(groups)) < len(groups):
        raise LinealError(f"`by` names {quote(max(groups, key=groups.count))} twice. Remove one.")
    named = [one for _, one in ids["by"] if isinstance(one, str)]
    reading = ReadOptions.of(options, fit_many)
    rows = open_rows(formula, data, reading, weights, intercept, many=named, tolerant=True, by=by, cluster=cluster)
    if str(cov).lower() in ("dk", "driscoll-kraay"):
        raise LinealError('Driscoll-Kraay errors are for `fit`. Within groups, set `cov` to "HAC".')
    name = robust.choose(cov, tuple(dict.fromkeys(clusters)), lags)
    sandwich = (
        None
        if name == "classical"
        else Sandwich(name, tuple(dict.fromkeys(clusters)), None if lags is None else min(int(lags), 2**62))
    )
    if sandwich:
        rows.check_rereadable("robust errors")
    if groups and rows.height and rows.spec and not rows.spec.factors and rows.least_width + rows.n_responses <= 6:
        rounds = -(-rows.height // (CORES * _TALL_ROWS))
        rows = rows.in_chunks_of(max(-(-rows.height // (CORES * rounds)), _TALL_ROWS // 8))
    grouping = Grouping.of(rows, groups)
    return Fits(fit_groups(rows, grouping, sandwich, None, partial(in_order, grouping.variables)), grouping.variables)
