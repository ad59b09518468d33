"""Gradient descent as a scikit-learn estimator."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.linear_model import SGDRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import ShuffleSplit
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from lineal.errors import LinealError
from lineal.estimators.descent import TOL, begin
from lineal.kernels import Floats
from lineal.results.descent import DescentModel
from lineal.sklearn.base import Bulky, LinearEstimator, Training, refuse_missing
from lineal.sklearn.reading import warn_unless
from lineal.solvers.descent.settings import METHODS, DescentSettings, Schedule, read_rate

_SMALL = 100_000
"""Up to this many values, converging to the limit of rounding costs too little to be worth avoiding."""


@dataclass(frozen=True)
class _Decay:
    """The rate first / (1 + speed * t)^power."""

    first: float
    speed: float
    power: float

    def __call__(self, t: Any) -> Any:
        return self.first / (1 + self.speed * t) ** self.power


@dataclass
class _Watch:
    """Prints each epoch's loss if `verbose`, and ends a run once the `held` rows have stopped scoring better."""

    verbose: bool
    held: Training | None = None
    least_gain: float = 0.0
    patience: int = 1
    best: float = -math.inf
    idle: int = 0

    def __call__(self, epoch: int, loss: float, line: Floats) -> bool:
        if self.verbose:
            print(f"-- Epoch {epoch}, loss: {loss:.8g}")
        if self.held is None or not math.isfinite(loss):
            return False
        score = r2_score(self.held.y, self.held.x @ line[1:] + line[0], sample_weight=self.held.weights)
        self.idle = 0 if score >= self.best + self.least_gain else self.idle + 1
        self.best = max(self.best, score)
        return self.idle >= self.patience


@dataclass(eq=False, repr=False)
class GradientDescentRegressor(LinearEstimator):
    """Minimise RSS/(2n) + alpha * penalty by gradient descent, with the parameters of `SGDRegressor`.

    The penalty is |w|^2 / 2, |w|_1 or their mix by `l1_ratio`, on the columns as they are. Weights are relative:
    n is their sum. Unlike `SGDRegressor`, it needs no scaled columns at its defaults, and raises if it diverges.

    Args:
        learning_rate: "constant", "invscaling" and "optimal" take the steps that `SGDRegressor` takes on dense data.
            "auto" and "adaptive" choose their own, as in `lineal.descend`; but "auto" with an `eta0` is "invscaling".
        eta0: The first rate; 0.01 where a schedule needs one.
        tol: Relative to the loss. "auto" is 1e-8, or the limit of rounding on small data. None runs every epoch.
        early_stopping: Hold out `validation_fraction` of the rows, and stop once their R-squared has failed to gain
            `tol` (here 1e-3 for "auto") in `n_iter_no_change` epochs running. Those two apply only then.
        average: Averaging serves to remove the noise of the steps. "auto" leaves none, so this selects it.
        epsilon: As in `SGDRegressor`, it has no part in squared error.
        method: "sgd", "minibatch" or "batch".
        batch_size: For "minibatch"; 32 by default.

    Fitting sets `coef_`, `intercept_` (of shape (1,)), `n_iter_`, `t_`, and `run_`, the `DescentModel`.

    >>> model = GradientDescentRegressor(penalty=None).fit([[1000], [2000], [3000]], [3, 5, 7])
    >>> model.coef_.round(6).tolist(), model.intercept_.round(6).tolist()
    ([0.002], [1.0])
    """

    loss: str = "squared_error"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 0.0001
    l1_ratio: float | None = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | str | None = "auto"
    shuffle: bool = True
    verbose: int = 0
    epsilon: float = 0.1
    random_state: Any = None
    learning_rate: str = "auto"
    eta0: float | None = None
    power_t: float = 0.25
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    average: bool | int = False
    method: str = "sgd"
    batch_size: int | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = SGDRegressor._parameter_constraints | {
        "loss": [StrOptions({"squared_error"})],
        "tol": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"}), None],
        "learning_rate": [StrOptions({"auto", "adaptive", "constant", "invscaling", "optimal"})],
        "eta0": [Interval(Real, 0, None, closed="neither"), None],
        "method": [StrOptions(set(METHODS))],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
    }

    @property
    def run_(self) -> DescentModel:
        """The run, with its history."""
        check_is_fitted(self)
        return self._run.get()

    def fit(self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None) -> Self:
        """Descend from zeros, from the given start, or with `warm_start` from the last fit."""
        warm = self.warm_start and hasattr(self, "coef_")
        training = self._training(X, y, sample_weight)
        slopes = coef_init if coef_init is not None else self.coef_ if warm else np.zeros(self.n_features_in_)
        constant = intercept_init if intercept_init is not None else self.intercept_ if warm else 0.0
        start = np.append(constant if self.fit_intercept else [], slopes)
        training, watch = self._hold_out(training)
        run = self._begin(training, start, self.max_iter, watch)
        self._keep(run, 0, self.n_features_in_ if run._state.statistics else 0)
        text = "The held-out score was still rising. Raise `max_iter`." if self.early_stopping else run.verdict
        stopped = watch is not None and watch.idle >= watch.patience
        warn_unless(self.tol is None or run.converged or stopped, text.replace("max_epochs", "max_iter"))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Carry on with more rows: one epoch under a schedule, and otherwise to the fit to all the rows so far."""
        if self.early_stopping:
            raise LinealError("early_stopping should be False with partial_fit, which holds out no rows.")
        run = self.run_ if hasattr(self, "_run") else None
        training = self._training(X, y, sample_weight, reset=run is None)
        settings, schedule = self._settings(training, self.max_iter if self._rate() == "auto" else 1)
        watch = _Watch(True) if self.verbose else None
        if run is None:
            self._keep(self._begin(training, "zeros", settings.max_epochs, watch), 0, 0)
        else:
            self._keep(run._carry_on(training.rows(run._design.intercept), settings, schedule, watch), run.n_epochs, 0)
        return self

    def _hold_out(self, training: Training) -> tuple[Training, _Watch | None]:
        if not self.early_stopping:
            return training, _Watch(True) if self.verbose else None
        splitter = ShuffleSplit(1, test_size=self.validation_fraction, random_state=self.random_state)
        kept, held = (training.take(np.sort(rows)) for rows in next(splitter.split(training.y)))
        gain = -math.inf if self.tol is None else 1e-3 if isinstance(self.tol, str) else self.tol
        return kept, _Watch(bool(self.verbose), held, gain, self.n_iter_no_change)

    def _begin(self, training: Training, start: Any, epochs: int, watch: _Watch | None) -> DescentModel:
        seed, drawn = self.random_state, not isinstance(self.random_state, Integral)
        rng = np.random.default_rng(check_random_state(seed).randint(2**31) if drawn else seed)
        return begin(training.rows(self.fit_intercept), *self._settings(training, epochs), start, rng, watch)

    def _keep(self, run: DescentModel, earlier_epochs: int, width: int) -> None:
        refuse_missing(run._counts)
        self._run, self.t_, self.n_iter_ = Bulky((run,), width), float(run.n_steps + 1), run.n_epochs - earlier_epochs
        self.intercept_, self.coef_ = np.split(run._fitted.line[0].copy(), [1])

    def _settings(self, training: Training, epochs: int) -> tuple[DescentSettings, Schedule | None]:
        rate, schedule = read_rate(self._rate())
        usual = 1e-20 if schedule is None and training.x.size <= _SMALL else TOL
        tol = None if self.early_stopping else usual if isinstance(self.tol, str) else self.tol
        sampling = "shuffle" if self.shuffle else "sequential"
        mix: Any = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        alpha = self.alpha if self.penalty else 0.0
        steps = self.method, self.batch_size, rate, sampling
        return DescentSettings(*steps, epochs, tol, None, False, "mse", alpha, mix), schedule

    def _rate(self) -> Any:
        """The rate for the loss "mse", whose gradient is twice that of `SGDRegressor`'s loss."""
        if self.average or self.learning_rate == "adaptive" or (self.learning_rate == "auto" and self.eta0 is None):
            return "auto"
        if self.learning_rate == "optimal":
            if not self.alpha:
                raise LinealError("The learning rate `optimal` divides by `alpha`, so that must be positive.")
            first = self.alpha**-0.25
            return _Decay(first / 2, first * self.alpha, 1.0)
        first = (self.eta0 or 0.01) / 2
        return first if self.learning_rate == "constant" else _Decay(first, 1.0, self.power_t)
