"""Models with some of a formula's terms, picked out of the full formula's survey without another pass."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lineal.data.survey import NOISE, Survey, Tally
from lineal.formula import Design, Recipe
from lineal.formula.coding import Piece, code_terms
from lineal.formula.expression import Node
from lineal.moments import Ints


class Subsets:
    """Leaving a term out can change how later ones are coded, so the pool holds reference levels' columns too."""

    def __init__(self, full: Survey) -> None:
        self._full, self._design, self._recipe = full, full.design, full.design.by_name
        self._categorical = [operand.basis is None for operand in self._recipe.operands]
        self._dense = full.tally.parts[0].width - len(full.tally.cells) - 1
        cells = [(slot, ()) for slot in range(self._dense)] + list(full.tally.cells)
        self._place = {cell: k for k, cell in enumerate(cells)}
        self._found: dict[Piece, list[int]] = {}
        stored = [*range(self._dense), *range(self._dense + 1, len(cells) + 1), self._dense]
        self.pool = full.tally.parts[0].select(np.array(stored, np.int64))
        """The moments of every column that the rows have, and then the response."""
        noise = {column.cell: value for column, value in zip(full.design.columns, full.noise[1:], strict=False)}
        self.noise = np.array([NOISE, *(noise.get(cell, NOISE) for cell in cells), full.noise[-1]])

    def columns(self, terms: Collection[int]) -> Ints | None:
        """The pool's columns for a model of these terms; None if its coding needs sums that were not taken."""
        if not any(self._categorical) and self._dense == len(self._recipe.terms):
            return np.array(sorted(terms), np.int64)
        coded = code_terms([self._recipe.terms[k] for k in sorted(terms)], self._categorical, self._design.intercept)
        try:
            return np.array([k for pieces in coded for piece in pieces for k in self._of_piece(piece)], np.int64)
        except KeyError:
            return None

    def _of_piece(self, piece: Piece) -> list[int]:
        if piece not in self._found:
            self._found[piece] = [self._place[cell] for _, cell in self._design.expand(piece) if cell in self._place]
        return self._found[piece]

    def survey(self, terms: Collection[int]) -> Survey:
        """What a survey of only these terms would give on the same rows."""
        chosen, tally = sorted(terms), self._full.tally
        if self._design.recipe is None:
            labels = tuple(map(self._design.name, [*chosen, self._design.width]))
            design = Design(self._design.intercept, len(chosen), labels=labels, picked=(self._design.width, (*chosen,)))
            part = Tally([tally.parts[0].select(np.array([*chosen, self._dense]))], tally.counts)
        else:
            used = list(dict.fromkeys(f for k in chosen for f in self._recipe.terms[k]))
            recipe = self._smaller_recipe(chosen, used)
            design, part = Design.of(recipe, tuple(self._design.levels[f] for f in used)), self._tally(recipe, used)
        (moments,) = part.arranged(design)
        known = dict(zip(self._design.names, self._full.noise[1:], strict=False))
        noise = np.array([NOISE, *(known.get(name, NOISE) for name in design.names), self._full.noise[-1]])
        return Survey(design, part, [moments], moments, noise)

    def _smaller_recipe(self, chosen: list[int], used: list[int]) -> Recipe:
        full = self._recipe
        typed = {f: _as_typed(full.operands[f].name, full.operands[f].variables) for f in used}
        written = [":".join(typed[f] for f in full.terms[k]) for k in chosen]
        response = _as_typed(full.response.name, full.response.variables)
        operands = tuple(full.operands[f] for f in used)
        needed = {name for operand in (full.response, *operands) for name in operand.variables}
        return replace(
            full,
            formula=f"{response} ~ {' + '.join(written if full.intercept else ['0', *written]) or '1'}",
            variables=tuple(variable for variable in full.variables if variable.name in needed),
            operands=operands,
            terms=tuple(tuple(map(used.index, full.terms[k])) for k in chosen),
        )

    def _tally(self, recipe: Recipe, used: list[int]) -> Tally:
        tally = self._full.tally
        renumbered = (slot._replace(operands=tuple(used[f] for f in slot.operands)) for slot in recipe.slots)
        old = dict(enumerate(map(self._recipe.slots.__getitem__, renumbered)))
        new = {number: k for k, number in old.items()}
        cells = {k: (new[slot], levels) for k, (slot, levels) in enumerate(tally.cells) if slot in new}
        dense = [number for number in old.values() if number < self._dense]
        stored = np.array([*dense, self._dense, *(self._dense + 1 + k for k in cells)], np.int64)
        seen = [(used.index(f), level) for f, level in tally.seen if f in used]
        return Tally([tally.parts[0].select(stored)], tally.counts, list(cells.values()), seen)


def _as_typed(name: str, variables: tuple[str, ...]) -> str:
    """An operand's name, with backticks where it is a bare column that needs them."""
    return str(Node("column", name=name)) if variables == (name,) else name
