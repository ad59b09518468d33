"""Gradient descent. Stochastic runs must end at a loss no higher than the peer's, and textbook ones at its iterate."""

import numpy as np
from scipy import sparse

import lineal
from benchmarks.data import arrays
from benchmarks.harness import Race, job

EPOCHS = 5


def against_sgd_regressor(x, y, fewest=False, **options):
    """With `fewest`, lineal runs only the epochs that it needs to reach the peer's loss."""
    from sklearn.linear_model import SGDRegressor

    def theirs():
        model = SGDRegressor(penalty=None, max_iter=EPOCHS, tol=None, random_state=0).fit(x, y)
        return np.append(model.intercept_, model.coef_)

    def loss(coef):
        return np.mean((coef[0] + x @ coef[1:] - y) ** 2)

    def ours(epochs):
        return np.asarray(lineal.descend(x, y, max_epochs=epochs, tol=None, **options).coef)

    epochs = EPOCHS
    if fewest:
        goal = loss(theirs())
        epochs = next((k for k in range(1, EPOCHS) if loss(ours(k)) <= goal), EPOCHS)
    return Race(
        lambda: ours(epochs),
        {"SGDRegressor": theirs},
        agree=lambda ours, peer: loss(ours) <= loss(peer),
        note=lambda: f"{epochs} of {EPOCHS} epochs" * fewest,
    )


@job("descent: stochastic, 5 epochs, 1M x 20, Fortran order", n=1_000_000, p=20, order="F")
@job("descent: stochastic, 5 epochs, 1M x 20, float32", n=1_000_000, p=20, dtype="f4")
@job("descent: stochastic, 5 epochs, 200k x 100", n=200_000, p=100)
@job("descent: mini-batch, 5 epochs, 1M x 20", 4, n=1_000_000, p=20, method="minibatch")
@job("descent: stochastic, 5 epochs, 1M x 20, decaying rate", 4, n=1_000_000, p=20, rate=lineal.InverseTime(1, 1000))
@job("descent: stochastic, 5 epochs, 1M x 20", 4, n=1_000_000, p=20)
def dense(n, p, method="sgd", rate="auto", dtype="f8", order="C"):
    x, y = (np.asarray(part, dtype, order) for part in arrays(n, p))
    return against_sgd_regressor(x, y, method=method, learning_rate=rate)


@job("descent: stochastic, 5 epochs, sparse 500k x 1M, 20 a row", 1, p=1_000_000)
@job("descent: stochastic, 5 epochs, sparse 500k x 10k, 20 a row", 1, p=10_000)
@job("descent: stochastic, to the loss of 5 epochs, sparse 100k x 50k, 20 a row", p=50_000, n=100_000, fewest=True)
@job("descent: stochastic, to the loss of 5 epochs, sparse 500k x 1M, 20 a row", p=1_000_000, fewest=True)
@job("descent: stochastic, to the loss of 5 epochs, sparse 500k x 10k, 20 a row", p=10_000, fewest=True)
def thin(p, n=500_000, fewest=False):
    rng = np.random.default_rng(0)
    x = sparse.random_array((n, p), density=20 / p, rng=rng, format="csr", data_sampler=rng.standard_normal)
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    return against_sgd_regressor(x, x @ rng.standard_normal(p) + rng.standard_normal(n), fewest, method="sgd")


@job("descent: GradientDescentRegressor at its defaults, 20k x 400", n=20_000, p=400)
@job("descent: GradientDescentRegressor at its defaults, 300k x 8", n=300_000, p=8)
@job("descent: GradientDescentRegressor at its defaults, 5k x 30", n=5000, p=30)
def estimator(n, p):
    from sklearn.linear_model import SGDRegressor

    from lineal.sklearn import GradientDescentRegressor

    x, y = arrays(n, p)
    return Race(
        lambda: GradientDescentRegressor(random_state=0).fit(x, y),
        {"SGDRegressor": lambda: SGDRegressor(random_state=0).fit(x, y)},
        agree=lambda ours, peer: ours.score(x, y) >= peer.score(x, y),
    )


@job("descent: batch, 100,000 steps, 100 x 1", 50)
def batch(steps=100_000, rate=0.01):
    x, y = arrays(100, 1)

    def loop():
        design, theta = np.column_stack([np.ones(len(y)), x]), np.zeros(2)
        for _ in range(steps):
            theta = theta - rate * (2 / len(y)) * (design.T @ (design @ theta - y))
        return theta

    options = {"learning_rate": rate, "standardize": False, "max_epochs": steps, "tol": None}
    return Race(lambda: np.asarray(lineal.descend(x, y, **options).coef), {"NumPy loop": loop}, rtol=1e-10)


@job("descent: stochastic with a validation loss, 5 epochs, 1M x 20")
def validated(n=1_000_000, p=20, epochs=5):
    from sklearn.linear_model import SGDRegressor

    (x, held_x), (y, held_y) = (np.split(part, [4 * n // 5]) for part in arrays(n, p))

    def theirs():
        model = SGDRegressor(penalty=None, random_state=0)
        return [np.mean((model.partial_fit(x, y).predict(held_x) - held_y) ** 2) for _ in range(epochs)][-1]

    options = {"method": "sgd", "max_epochs": epochs, "tol": None, "validation": (held_x, held_y)}
    return Race(
        lambda: lineal.descend(x, y, **options).validation_loss,
        {"SGDRegressor": theirs},
        agree=lambda ours, peer: ours <= peer,
    )
