"""The coefficients that a model would have under sum-to-zero coding, as combinations of those that it has."""

from __future__ import annotations

import itertools

import numpy as np

from lineal.formula import Design, TermSpan
from lineal.formula.spec import Piece
from lineal.kernels import Floats, Ints


def sum_coded(design: Design, term: TermSpan) -> Floats:
    """A row for each of the term's coefficients, over the design's columns.

    Such a coefficient takes the columns with the same numeric part, and averages them over the levels of the factors
    that it lacks. Where it drops a level of a factor, it also takes away the average over that one.
    """
    spec = design.spec
    if spec is None or not any(f in spec.factors for one in spec.terms if len(one) > 1 for f in one):
        return np.eye(len(term.columns), design.width, term.columns.start)
    blocks = [np.empty((0, design.width))]
    for own in spec.pieces[design.terms.index(term)]:
        blocks.append(np.hstack([_block(design, own, other) for other in itertools.chain(*spec.pieces)]))
    return np.vstack(blocks)


def _block(design: Design, own: Piece, other: Piece) -> Floats:
    """What each column of one piece adds to each sum-coded coefficient of another: a product over their operands."""
    operands, mine, theirs = design.by_name.operands, dict(own), dict(other)
    rows, columns = _places(design, own), _places(design, other)
    block = np.ones((rows.shape[1], columns.shape[1]))
    if any(operands[f].basis for f in mine.keys() ^ theirs.keys()) or any(mine[f] for f in mine.keys() - theirs.keys()):
        return 0 * block
    for f in mine | theirs:
        size = len(operands[f].nodes if operands[f].basis else design.levels[f])
        values = np.eye(size) if f in theirs else np.ones((size, 1))  # Of the other piece's columns, at each level.
        if theirs.get(f):
            values = values[:, :-1] - values[:, -1:] if operands[f].sum_coded else values[:, theirs[f] :]
        mean = values.mean(axis=0, keepdims=True)
        taken = mean if f not in mine else values - mean if mine[f] else values
        row = rows[list(mine).index(f), :, None] if f in mine else 0
        block *= taken[row, columns[list(theirs).index(f)] if f in theirs else 0]
    return block


def _places(design: Design, piece: Piece) -> Ints:
    """For each operand of a piece, which of its columns each of the piece's has. The first varies fastest."""
    operands = design.by_name.operands
    sizes = [len(operands[f].nodes) if operands[f].basis else len(design.levels[f]) - drops for f, drops in piece]
    return np.indices(sizes[::-1]).reshape(len(sizes), -1)[::-1]
