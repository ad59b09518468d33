"""The result of stepwise selection."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

from lineal.errors import LinealError, count, quote
from lineal.output.document import Document
from lineal.output.tables import to_frame
from lineal.results.least_squares import Model
from lineal.sources import SourceOptions

if TYPE_CHECKING:
    import polars as pl

    from lineal.storage.schema import ModelEntry


class StepwiseModel(Model):
    """The least-squares fit that `lineal.stepwise` chose, with the steps that led to it. It is a kind of `Model`."""

    kind: ClassVar[str] = "stepwise"

    criterion: str = "aic"
    """What the steps lowered: "aic" or "bic"."""
    _moves: tuple[tuple[str, str, float | None], ...] = ()

    @property
    def steps(self) -> pl.DataFrame:
        """A row for each step: `action` (start, add or drop), `term`, and the criterion after it."""
        return to_frame(self._moves, {"action": str, "term": str, self.criterion: float}, orient="row")

    def summary(self, *, full: bool = False, level: float = 0.95) -> Document:
        """The summary of the chosen model, with the steps."""
        page = super().summary(full=full, level=level)
        moves = [f"{action} {quote(term)}" for action, term, _ in self._moves[1:]]
        moves[12:] = [f"and {count(len(moves) - 12, 'step')} more"] * (len(moves) > 12)
        note = (
            f"Chosen stepwise by {self.criterion.upper()}: {', '.join(moves) or 'no step improved on the start'}. "
            "Errors and p-values ignore that choice, so they overstate the evidence."
        )
        return replace(page, notes=[note, *page.notes])

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with the steps."""
        steps = [dict(zip(("action", "term", self.criterion), move, strict=True)) for move in self._moves]
        return super().to_dict() | {"steps": steps}

    def update(self, data: Any, y: Any = None, *, weights: Any = None, **options: Unpack[SourceOptions]) -> Model:
        """Refused: more rows could change which terms are chosen."""
        raise LinealError(
            "A stepwise fit cannot be updated exactly, as more rows could change which terms are chosen. "
            "Run it on all the rows, or fit the chosen formula and update that."
        )

    def _entry(self) -> ModelEntry:
        from lineal.storage.schema import StepwiseEntry

        return StepwiseEntry(**self._fields(), criterion=self.criterion, moves=self._moves)

    @classmethod
    def _read(cls, entry: Any) -> Self:
        model = super()._read(entry)
        model.criterion, model._moves = entry.criterion, entry.moves
        return model
