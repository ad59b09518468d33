"""Decide which categorical factors of each term drop their reference level, as formulaic and patsy do.

A term with categoricals spans one subspace for each subset of them. Subspaces that earlier terms cover are left
out, and the rest are joined where `a` reduced, times something, plus that something is `a` in full times it.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeAlias

Piece: TypeAlias = tuple[tuple[int, bool], ...]
"""Factors that multiply, each with whether it drops its reference level."""


def code_terms(terms: Sequence[Sequence[int]], categorical: Sequence[bool], intercept: bool) -> list[list[Piece]]:
    """The pieces that give each term's columns, for terms written as indices of factors.

    >>> code_terms([[0], [0, 1]], [True, True], intercept=True)  # a + a:b
    [[((0, True),)], [((0, False), (1, True))]]
    """
    covered: set[frozenset[tuple[int, bool]]] = {frozenset()} if intercept else set()
    coded = []
    for term in terms:
        options = [[(f, True), None] if categorical[f] else [(f, False)] for f in term]
        subspaces = (tuple(filter(None, choice)) for choice in itertools.product(*options))
        fresh = [piece for piece in subspaces if frozenset(piece) not in covered]
        covered.update(map(frozenset, fresh))
        coded.append(_join(fresh))
    return coded


def _join(pieces: list[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for piece in sorted(pieces, key=len):
        for smaller in joined:
            extra = set(piece) - set(smaller)
            if len(piece) == len(smaller) + 1 and len(extra) == 1 and next(iter(extra))[1]:
                full = tuple((f, reduced and (f, reduced) not in extra) for f, reduced in piece)
                joined = _join([*(other for other in joined if other != smaller), full])
                break
        else:
            joined.append(piece)
    return joined
