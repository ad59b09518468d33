"""The commands that fit by least squares."""

import os
from pathlib import Path
from typing import Literal

import lineal
from lineal.cli.options import (
    READING,
    SAVING,
    Data,
    Formula,
    ModelFile,
    Reading,
    Saving,
    Weights,
    given,
    refuse_overwriting,
    show,
)
from lineal.errors import quote


def fit(
    data: Data,
    formula: Formula,
    /,
    *,
    weights: Weights = None,
    cov: str | None = None,
    cluster: list[str] | None = None,
    lags: int | None = None,
    report: Path | None = None,
    result: Saving = SAVING,
    reading: Reading = READING,
) -> None:
    """Fit by least squares and print the summary.

    Example: lineal fit homes.csv "log(price) ~ area + district" --cov HC3 --save homes.json

    Args:
        cov: Robust errors: HC0, HC1, HC2, HC3, or HAC for Newey-West.
        cluster: A column to cluster the errors by. Give it twice for two ways.
        lags: The lags of Newey-West errors.
        report: Write an HTML report with findings and plots to this file.
    """
    refuse_overwriting(data, model=result.save, report=report)
    if report and (data == "-" or Path(data).is_fifo()):
        raise lineal.DataError("A report reads the data twice, and a pipe can be read only once. Save it to a file.")
    model = lineal.fit(formula, data, weights=weights, cov=cov, cluster=cluster, lags=lags, **given(reading))
    show(model, result)
    if report:
        model.report(data, report, **given(reading))


def stepwise(
    data: Data,
    formula: Formula,
    /,
    *,
    criterion: Literal["aic", "bic"] = "aic",
    direction: Literal["both", "forward", "backward"] = "both",
    keep: list[str] | None = None,
    weights: Weights = None,
    result: Saving = SAVING,
    reading: Reading = READING,
) -> None:
    """Choose among the formula's terms by AIC or BIC, in one pass over the data.

    Example: lineal stepwise homes.csv "price ~ ." --criterion bic

    Args:
        criterion: What each step must lower.
        direction: Which steps to try.
        keep: A term for every model. Can be repeated.
    """
    refuse_overwriting(data, model=result.save)
    model = lineal.stepwise(
        formula, data, criterion=criterion, direction=direction, keep=keep or (), weights=weights, **given(reading)
    )
    show(model, result)


def update(model: ModelFile, data: Data, /, *, result: Saving = SAVING, reading: Reading = READING) -> None:
    """Add rows to a saved model, as a refit on all the rows would, or continue a saved descent.

    MODEL is left as it is unless --save names it. Example: lineal update homes.json march.csv --save homes.json
    """
    refuse_overwriting(data, model=result.save)
    if not hasattr(fitted := lineal.load(model), "update"):
        raise lineal.LinealError(f"{quote(model)} is of a kind that cannot be updated exactly. Refit on all the rows.")
    show(fitted.update(data, **given(reading)), result)


def diagnose(model: ModelFile, data: Data, /, *, reading: Reading = READING) -> None:
    """Check a saved least-squares model against the data that it was fitted to."""
    from lineal.results import diagnosis
    from lineal.sources import ReadOptions

    if not isinstance(fitted := lineal.load(model), lineal.Model):
        raise lineal.LinealError(f"{quote(model)} is not a least-squares fit, which these checks need.")
    rows = fitted._fitted.fitted_rows(data, None, None, ReadOptions(**given(reading)))
    print(diagnosis.diagnose(fitted._fit, rows, keep_rows=False))


def example(*, save: Path | None = None) -> None:
    """Fit a small bundled table of house prices. The data is synthetic.

    Args:
        save: Write the table to this new CSV file.
    """
    from lineal.output.saving import replacing
    from lineal.sources.files.paths import checked_path

    path = Path(__file__).with_name("homes.csv")
    if save:
        if str(save) == "-" or os.path.lexists(checked_path(save)):
            raise lineal.LinealError(f"{quote(save)} is not a new file. Choose another name.")
        with replacing(save) as file:
            file.write(path.read_bytes())
    print("Synthetic house prices. To try your own formulas on them: lineal example --save homes.csv\n")
    print(lineal.fit("price ~ area + age + district", path).summary())
