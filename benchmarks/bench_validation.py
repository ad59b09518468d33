"""Descent with a validation loss for each epoch, against the loop that gives one in scikit-learn."""

import numpy as np

import lineal
from benchmarks.data import arrays
from benchmarks.harness import Race, job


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
