"""What the estimators share: scikit-learn's input rules without its copies and passes, and prediction."""

from __future__ import annotations

import operator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from lineal.data.arrays import ArrayRows, as_matrix
from lineal.errors import DataError, UnavailableError, count
from lineal.formula import Design
from lineal.kernels import Floats, Ints
from lineal.kernels.threads import limit_threads
from lineal.moments import RowCounts
from lineal.sources.interop import shuffles, unpaired

T = TypeVar("T")

_PICKLED_WIDTH = 200
_IMMUTABLE = (bool, int, float, str, type(None))
_CONVERTED_CELLS = 1 << 16
_valid: dict[type, list[object]] = {}
"""For each class, the last parameters that passed. Checking them again would take longer than a small fit."""


class Training(NamedTuple):
    """Checked arguments of `fit`. NaN in `x` is not looked for: the sums show it, and `refuse_missing` raises."""

    x: Any
    """A matrix of any real type, or a CSR matrix."""
    y: NDArray[Any]
    """A vector, or where the estimator takes several targets a matrix."""
    weights: Floats | None
    names: tuple[str, ...]
    """The names of the features, if they have any."""

    def take(self, rows: Ints) -> Training:
        """These rows only."""
        return Training(self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows], self.names)

    @property
    def n_targets(self) -> int:
        """The number of responses."""
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    def rows(self, intercept: bool) -> ArrayRows:
        """As lineal's estimators take them."""
        labels = (*self.names, "y" if "y" not in self.names else "(target)") if self.names else ()
        design = Design(bool(intercept), self.x.shape[1], labels=labels)
        return ArrayRows(design, [self.x], self.y, len(self.y), self.weights)


@dataclass(eq=False)
class Bulky(Generic[T]):
    """Holds what grows with the square of the columns. A pickle leaves it out where those are many; a copy never does.

    `width` is 0 for what must stay, as after `partial_fit`, which is likely to be called again.
    """

    held: tuple[T] | None = None
    width: int = 0

    @property
    def is_pickled(self) -> bool:
        """Whether a pickle keeps the value."""
        return self.width <= _PICKLED_WIDTH

    def get(self) -> T:
        """The value, unless a pickle left it out."""
        if self.held is None:
            raise UnavailableError(
                f"After `fit` on over {_PICKLED_WIDTH} columns, a pickle leaves out the cross-products that this "
                "needs. Train with `partial_fit`, whose pickles keep them."
            )
        return self.held[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Bulky, (self.held if self.is_pickled else None,)

    def __deepcopy__(self, _: object) -> Self:
        return self  # What it holds never changes.


def refuse_missing(counts: RowCounts) -> None:
    """Raise where a pass dropped rows for NaN, which scikit-learn's estimators refuse."""
    if counts.n_missing:
        raise DataError(
            f"Input contains NaN in {count(counts.n_missing, 'row')}. Impute the missing values, or use "
            "`lineal.fit`, which drops such rows."
        )


class LinearEstimator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose `fit` sets `coef_` and `intercept_`."""

    _parameter_constraints: ClassVar[dict[str, Any]]
    coef_: Floats
    intercept_: Any

    def _training(self, x: Any, y: Any, weights: Any, *, reset: bool = True, several: bool = False) -> Training:
        """Check the parameters and the data. `reset` records the features; `several` allows a matrix `y`."""
        self._check_parameters()
        if reset and _is_plain(x, 2) and _is_plain(y, 1) and len(x) == len(y):
            self.n_features_in_ = x.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            if shuffles(x) or shuffles(y):
                raise unpaired("y")
            options = {"accept_sparse": "csr", "ensure_all_finite": False, "y_numeric": True, "multi_output": several}
            x, y = validate_data(self, x, y, reset=reset, **options)
            x, y = as_matrix(x).parts[0], np.asarray(y.toarray() if hasattr(y, "toarray") else y, np.float64)
        if weights is not None:
            weights = _check_sample_weight(weights, x, dtype=np.float64, ensure_non_negative=True)
        return Training(x, y, weights, tuple(vars(self).get("feature_names_in_", ())))

    def _threads(self) -> AbstractContextManager[Any]:
        """Keep to a positive `n_jobs`."""
        return limit_threads(max(getattr(self, "n_jobs", None) or 0, 0))

    def _check_parameters(self) -> None:
        values = [getattr(self, name, None) for name in self._parameter_constraints]
        known = _valid.get(type(self))
        if known is None or not all(map(operator.is_, values, known)):
            self._validate_params()
            if all(type(value) in _IMMUTABLE for value in values):
                _valid[type(self)] = values

    def predict(self, X: Any) -> Floats:
        """`X @ coef_.T + intercept_`, in float64."""
        state = vars(self)
        if "coef_" not in state:
            check_is_fitted(self, "coef_")
        x = X
        if not (_is_plain(x, 2) and x.shape[1] == state.get("n_features_in_") and "feature_names_in_" not in state):
            x = validate_data(self, x, reset=False, accept_sparse=["csr", "csc"], ensure_all_finite=False)
        with np.errstate(all="ignore"):
            values = _product(x, self.coef_.T)
            values += self.intercept_
            finite = np.isfinite(values.sum())
        if not finite:
            validate_data(self, X, reset=False, accept_sparse="csr")
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags


def _is_plain(array: Any, ndim: int) -> bool:
    return type(array) is np.ndarray and array.ndim == ndim and array.dtype.kind in "fiu" and array.size > 0


def _product(x: Any, coef: Floats) -> Floats:
    """`x @ coef`, converting other types than float64 a few rows at a time."""
    if not isinstance(x, np.ndarray) or x.dtype == np.float64:
        return np.asarray(x @ coef)
    out, step = np.empty((len(x), *coef.shape[1:])), _CONVERTED_CELLS // x.shape[1] + 1
    for start in range(0, len(x), step):
        out[start : start + step] = x[start : start + step].astype(np.float64) @ coef
    return out
