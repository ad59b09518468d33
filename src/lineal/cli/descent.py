"""The command that fits by gradient descent."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import lineal
from lineal.cli.options import (
    READING,
    SAVING,
    Data,
    Formula,
    Reading,
    Saving,
    Standardize,
    Weights,
    given,
    refuse_overwriting,
    show,
)
from lineal.errors import quote


def descend(
    data: Data,
    formula: Formula,
    /,
    *,
    method: Literal["batch", "sgd", "minibatch"] | None = None,
    batch_size: int | None = None,
    sampling: Literal["shuffle", "replacement", "sequential"] | None = None,
    learning_rate: str = "auto",
    max_epochs: int = 1000,
    tol: str = "1e-8",
    atol: float | None = None,
    init: Annotated[str, Parameter(allow_leading_hyphen=True)] = "zeros",
    seed: int = 0,
    standardize: Standardize = True,
    loss: Literal["mse", "half_mse", "half_sse"] = "mse",
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    validation: str | None = None,
    weights: Weights = None,
    history: Path | None = None,
    every_step: bool = False,
    result: Saving = SAVING,
    reading: Reading = READING,
) -> None:
    """Fit by gradient descent and print the summary.

    Example: lineal descend homes.csv "price ~ area + age" --method minibatch --learning-rate 5,500 --history loss.csv

    Args:
        method: Whether a step takes all rows, one, or a few. All by default, unless the next options say otherwise.
        batch_size: Rows in a mini-batch; 32 by default.
        sampling: The order of the rows in sgd and minibatch; shuffle by default.
        learning_rate: auto, a number, or T0,T1 for T0/(t + T1).
        max_epochs: The most passes to make.
        tol: Stop at this relative change in loss; none never stops.
        atol: Stop at this absolute change in loss instead.
        init: zeros, random, or coefficients with commas between.
        seed: For the random start, the order of the rows, and the ones held out.
        loss: The mean squared error, half of it, or half the sum of squares.
        alpha: The strength of the penalty.
        l1_ratio: The lasso's share of the penalty: 1 for lasso, 0 for ridge.
        validation: A file of rows whose loss is recorded too, or the fraction of the data to hold out for that.
        history: Write the history to this CSV, Parquet or .xlsx file.
        every_step: Give that file a row for each of the first steps, as well as for each epoch.
    """
    if every_step and not history:
        raise lineal.LinealError("`--every-step` affects only the history. Name its file with `--history`.")
    held = _fraction_or_path(validation)
    if held == data == "-":
        raise lineal.LinealError("Standard input cannot be both the data and `--validation`. Give a file for one.")
    for source in (data, held):
        refuse_overwriting(source, model=result.save, table=history)
    run = lineal.descend(
        formula,
        data,
        method=method,
        batch_size=batch_size,
        learning_rate=_rate(learning_rate),
        sampling=sampling,
        max_epochs=max_epochs,
        tol=None if tol.lower() == "none" else _numbers("--tol", tol, "a number or none", most=1)[0],
        atol=atol,
        init=init if init.isalpha() else _numbers("--init", init, "zeros, random, or numbers with commas between"),
        seed=seed,
        standardize=standardize,
        loss=loss,
        alpha=alpha,
        l1_ratio=l1_ratio,
        validation=held,
        weights=weights,
        **given(reading),
    )
    if history:
        from lineal.output.tables import write_frames

        write_frames([run.step_history if every_step else run.history], history)
    show(run, result)


def _fraction_or_path(text: str | None) -> float | str | None:
    try:
        return text if text is None or Path(text).exists() else float(text)
    except (ValueError, OSError):
        return text


def _rate(text: str) -> Any:
    if text == "auto":
        return text
    values = _numbers("--learning-rate", text, "auto, a number, or T0,T1 for T0/(t + T1)", most=2)
    return values[0] if len(values) == 1 else lineal.InverseTime(*values)


def _numbers(option: str, text: str, wanted: str, most: int = 0) -> list[float]:
    try:
        return [float(part) for part in text.split(",", most - 1)]
    except ValueError:
        raise lineal.LinealError(f"`{option}` must be {wanted}, not {quote(text)}.") from None
