"""Correct digits on NIST's linear least squares sets, beside the peers. Run `python -m benchmarks.accuracy`.

It reads `certified.json` and the CSV files from ../shared/nist, or from the folder given as its argument.
"""

import json
import sys
import warnings
from pathlib import Path

import formulaic
import numpy as np
import polars as pl
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import lineal

ROWS = 2_000_000


def digits(values, certified):
    """The log relative error at the worst value, from 0 to 15. The error is absolute where the truth is 0."""
    certified = np.array(certified, float)
    errors = np.abs(np.asarray(values) - certified) / np.where(certified == 0, 1, np.abs(certified))
    return f"{np.clip(-np.log10(max(errors.max(), 1e-15)), 0, 15) + 0.0:.1f}"


def compare(path, truth):
    data = pl.read_csv(path, infer_schema_length=None).cast(pl.Float64).to_pandas()
    model, (y, x) = lineal.fit(truth["formula"], path), formulaic.model_matrix(truth["formula"], data)
    tiled = lineal.fit(truth["formula"], data.iloc[np.tile(np.arange(len(data)), ROWS // len(data))])
    learnt = LinearRegression(fit_intercept="Intercept" in x).fit(x.drop(columns="Intercept", errors="ignore"), y)
    theirs = [sm.OLS(y, x).fit().params, np.append(learnt.intercept_, learnt.coef_)[-x.shape[1] :]]
    coefficients = [digits(found, truth["coef"]) for found in (model.coef, tiled.coef, *theirs)]
    attainable = truth["attainable"]
    return [attainable["coef"], *coefficients, attainable["std_err"], digits(model.std_err, truth["std_err"])]


def main():
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/nist")
    print("| set | attainable | lineal | at 2M rows | statsmodels | scikit-learn | errors: attainable | lineal |")
    print("|:--" + "|--:" * 7 + "|")
    for name, truth in json.loads((folder / "certified.json").read_text()).items():
        with warnings.catch_warnings(action="ignore"):
            print("| " + " | ".join(map(str, [name.title(), *compare(folder / f"{name}.csv", truth)])) + " |")


if __name__ == "__main__":
    main()
