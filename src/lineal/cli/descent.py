"""The command that fits by gradient descent."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import lineal
from lineal.cli.options import Data, Format, FormatOption, Formula, Full, Save, Weights, reads_data
from lineal.cli.output import refuse_overwriting, show
from lineal.data import SourceOptions
from lineal.errors import quote


@reads_data
def descend(
    data: Data,
    formula: Formula,
    *,
    method: Annotated[str, Option(metavar="NAME", help="batch, sgd or minibatch.")] = "batch",
    batch_size: Annotated[int | None, Option(metavar="N", help="Rows in a mini-batch; 32 by default.")] = None,
    learning_rate: Annotated[str, Option(metavar="RATE", help="auto, a number, or T0,T1 for T0/(t + T1).")] = "auto",
    sampling: Annotated[
        str | None, Option(metavar="NAME", help="shuffle (the default), replacement or sequential.")
    ] = None,
    max_epochs: Annotated[int, Option(metavar="N", help="The most passes to make.")] = 1000,
    tol: Annotated[str, Option(metavar="X", help="Stop at this relative change in loss; none never stops.")] = "1e-8",
    atol: Annotated[float | None, Option(metavar="X", help="Stop at this absolute change in loss instead.")] = None,
    init: Annotated[str, Option(metavar="START", help="zeros, random, or coefficients with commas between.")] = "zeros",
    seed: Annotated[int, Option(metavar="N", help="For the random start and the order of the rows.")] = 0,
    standardize: Annotated[bool, Option(help="Descend on standardised columns.")] = True,
    loss: Annotated[str, Option(metavar="NAME", help="mse or half_sse.")] = "mse",
    alpha: Annotated[float, Option(metavar="X", help="The strength of the penalty.")] = 0.0,
    l1_ratio: Annotated[float, Option(metavar="X", help="The penalty's mix, from 0 (ridge) to 1 (lasso).")] = 0.0,
    weights: Weights = None,
    format: FormatOption = Format.text,
    full: Full = False,
    save: Save = None,
    history: Annotated[Path | None, Option(metavar="FILE", help="Write the history as CSV or Parquet.")] = None,
    options: SourceOptions,
) -> None:
    """Fit by gradient descent and print the summary.

    Example: lineal descend homes.csv "price ~ area + age" --method minibatch --learning-rate 5,500 --history loss.csv
    """
    refuse_overwriting(data, save, history)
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
        weights=weights,
        **options,
    )
    if history:
        from lineal.data.files import write_frames

        write_frames([run.history], history)
    show(run, format, full, save)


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


COMMANDS: list[Callable[..., None]] = [descend]
