"""The commands that fit by least squares."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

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
    load_one,
    number_or_word,
    refuse_overwriting,
    show,
)
from lineal.errors import quote


@Parameter(name="*", group="The error on held-out rows")
@dataclass(frozen=True, kw_only=True)
class HoldingOut:
    """The options of `lineal.cross_validate`.

    Args:
        folds: Cross-validate: a number of folds, loo for leave-one-out, or a column that gives each row's fold.
        holdout: Measure the error on this share of the rows, such as 0.2. The model is still fitted to them all.
        groups: A column whose groups of rows each stay in one fold.
        seed: Sets which rows are held out. 0 by default.
        scale: Measure it on the original scale of a logged or rooted response, predicting the median or the mean.
    """

    folds: str | None = None
    holdout: float | None = None
    groups: str | None = None
    seed: int | None = None
    scale: Literal["median", "mean"] | None = None

    def arguments(self) -> dict[str, Any]:
        """As the function takes them."""
        found: dict[str, Any] = given(self)
        if found and not found.keys() & {"folds", "holdout", "groups"}:
            raise lineal.LinealError(f"--{next(iter(found))} is for the held-out error. Add --folds or --holdout.")
        return found | ({} if self.folds is None else {"folds": number_or_word(self.folds)})


HOLDING_OUT = HoldingOut()


def fit(
    data: Data,
    formula: Formula,
    /,
    *,
    by: list[str] | None = None,
    weights: Weights = None,
    cov: str | None = None,
    cluster: list[str] | None = None,
    lags: int | None = None,
    time: str | None = None,
    report: Path | None = None,
    title: str | None = None,
    holding_out: HoldingOut = HOLDING_OUT,
    result: Saving = SAVING,
    reading: Reading = READING,
) -> None:
    """Fit by least squares and print the summary.

    Example: lineal fit homes.csv "log(price) ~ area + district" --cov HC3 --save homes.json

    Absorb fixed effects with "y ~ x | firm + year", and give instruments with "y ~ x | price ~ z1 + z2".

    Args:
        by: Fit each group of this column on its own. Can be repeated. A formula "y1 + y2 ~ x" fits each response.
        cov: Robust errors: HC0, HC1, HC2, HC3, HAC for Newey-West, or DK for Driscoll-Kraay.
        cluster: A column to cluster the errors by. Give it twice for two ways.
        lags: The lags of Newey-West or Driscoll-Kraay errors.
        time: The column of periods, for Driscoll-Kraay errors.
        report: Write an HTML report with findings and plots to this file.
        title: The title of that report.
    """
    from lineal.formula.parse import Parser

    if title is not None and not report:
        raise lineal.LinealError("--title names the report. Add --report, or leave --title out.")
    refuse_overwriting(data, model=result.save, report=report)
    from lineal.sources import rereadable

    source = rereadable(data)
    common, splitting = {"weights": weights, **given(reading)}, holding_out.arguments()
    errors: dict[str, Any] = {"cov": cov, "cluster": cluster, "lags": lags, "time": time}
    if by or Parser(formula).has_several_responses():
        if report or splitting:
            raise lineal.LinealError(
                "A report and a held-out error are for one fit. Choose one response, and a group with --where."
            )
        if errors.pop("time"):
            raise lineal.LinealError(
                "Driscoll-Kraay errors are for one fit. Within groups, use --cov HAC without --time."
            )
        show(lineal.fit_many(formula, source, by=by, **errors, **common), result)
        return
    if splitting:
        from lineal.estimators.validation import fit_and_validate

        model, held_out = fit_and_validate(formula, source, **splitting, **common)
        if any(one is not None for one in errors.values()):
            model = lineal.fit(formula, source, **errors, **common)
    else:
        model, held_out = lineal.fit(formula, source, **errors, **common), None
    show(model, result, held_out)
    if report:
        model.report(source, report, title=title, **given(reading))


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
    from lineal.sources import ReadOptions

    if not isinstance(fitted := load_one(model), lineal.Model):
        raise lineal.LinealError(f"{quote(model)} is not a least-squares fit, which these checks need.")
    print(fitted._diagnose(data, None, None, ReadOptions(**given(reading)), keep_rows=False))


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
