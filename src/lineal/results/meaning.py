"""What a least-squares fit says of its columns: means, slopes, contrasts, and other functions of its coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from lineal.errors import LinealError
from lineal.formula.hypothesis import parse_combinations
from lineal.inference import Inference
from lineal.inference.tests import t_critical
from lineal.results.linear import LinearModel
from lineal.sources import ReadOptions, SourceOptions

if TYPE_CHECKING:
    import polars as pl

    from lineal.results.effects import Effects


class EffectsModel(LinearModel):
    """The methods of `Model` that give tables of `estimate`, `std_err`, `t_value`, `p_value`, `lower` and `upper`."""

    _fit: Inference

    def means(
        self,
        column: str,
        data: Any,
        y: Any = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        scale: str | None = None,
        weights: Any = None,
        unseen: str = "error",
        **options: Unpack[SourceOptions],
    ) -> pl.DataFrame:
        """The average prediction with `column` set, in every row, to each of its levels or its values in `at`.

        The rows are those of `data` that the fit would use, under its weights and `where` if `data` has those
        columns. A mean that depends on which column was aliased is NaN, with a warning.

        Args:
            by: A column or a list of them, in the model or not, or a label for each row. Each group is averaged
                over its own rows.
            at: Values for `column` or for other predictors, such as `{"area": [80, 120]}`.
            level: The coverage of the intervals.
            scale: "mean" or "median", to average predictions on the original scale. Errors are by the delta method.
            unseen: "nan" leaves out rows with a level that the fit did not have.

        >>> import lineal
        >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 3, 4, 5], "y": [1.0, 2.5, 3.0, 6.0, 7.5, 10.0]}
        >>> model = lineal.fit("y ~ g * x", data)
        >>> model.means("g", data)["estimate"].round(2).to_list()
        [3.17, 5.83]
        """
        source = (data, y, weights, ReadOptions.of(options, self.means), unseen)
        return self._effects("means", column, source, by, at, level, scale).table()

    def slopes(
        self,
        column: str,
        data: Any,
        y: Any = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        scale: str | None = None,
        weights: Any = None,
        unseen: str = "error",
        **options: Unpack[SourceOptions],
    ) -> pl.DataFrame:
        """The average of the prediction's exact derivative with respect to `column`. Options are as in `means`.

        >>> import lineal
        >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 3, 4, 5], "y": [1.0, 2.5, 3.0, 6.0, 7.5, 10.0]}
        >>> model = lineal.fit("y ~ g * x", data)
        >>> model.slopes("x", data, by="g")["estimate"].round(2).to_list()
        [1.0, 2.0]
        """
        source = (data, y, weights, ReadOptions.of(options, self.slopes), unseen)
        return self._effects("slopes", column, source, by, at, level, scale).table()

    def contrasts(
        self,
        column: str,
        data: Any,
        y: Any = None,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        scale: str | None = None,
        weights: Any = None,
        unseen: str = "error",
        **options: Unpack[SourceOptions],
    ) -> pl.DataFrame:
        """Each of the `means` less each earlier one, with Tukey's adjustment of the p-values and intervals.

        >>> import lineal
        >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 3, 4, 5], "y": [1.0, 2.5, 3.0, 6.0, 7.5, 10.0]}
        >>> model = lineal.fit("y ~ g * x", data)
        >>> model.contrasts("g", data)["contrast"].to_list()
        ['b - a']
        """
        source = (data, y, weights, ReadOptions.of(options, self.contrasts), unseen)
        return self._effects("contrasts", column, source, by, at, level, scale).table()

    def _effects(
        self, kind: str, column: str, source: tuple[Any, ...], by: Any, at: Any, level: float, scale: str | None
    ) -> Effects:
        from lineal.results.averages import AveragedData, Question, average
        from lineal.results.effects import Effects

        t_critical(level, 1)  # A wrong level is refused before the pass.
        question = Question(column, kind == "slopes", by, at, self._scale(scale))
        return Effects(kind, self._fit, average(self._fitted, [question], AveragedData(*source))[0], level, scale)

    def estimate(self, combinations: str | Sequence[str], *, level: float = 0.95) -> pl.DataFrame:
        """A row for each linear combination of the coefficients. Give several in a list, or between commas.

        >>> import lineal
        >>> data = {"g": list("aaabbb"), "x": [1, 2, 3, 3, 4, 5], "y": [1.0, 2.5, 3.0, 6.0, 7.5, 10.0]}
        >>> model = lineal.fit("y ~ g * x", data)
        >>> model.estimate("x + g[T.b]:x")["estimate"].round(2).to_list()
        [2.0]
        """
        from lineal.inference.effects import effect_columns, estimates
        from lineal.results.effects import effect_table

        texts = combinations if isinstance(combinations, list | tuple) else [combinations]
        if not (texts and all(isinstance(text, str) for text in texts)):
            raise LinealError('A combination of coefficients is text, such as "a + 2 * b".')
        names, forms = zip(*(one for text in texts for one in parse_combinations(str(text), self._design)), strict=True)
        found = estimates(self._fit, np.pad(forms, [(0, 0), (1 - self._design.intercept, 0)]))
        return effect_table([("term", names)], effect_columns(self._fit, found, level))
