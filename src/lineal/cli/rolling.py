"""The command that fits the window of every row."""

from typing import Annotated

from cyclopts import Parameter

from lineal.cli.options import READING, Data, Formula, Reading, Weights, given, number_or_word, refuse_overwriting


def rolling(
    data: Data,
    formula: Formula,
    /,
    *,
    window: str | None = None,
    half_life: str | None = None,
    order: str | None = None,
    by: list[str] | None = None,
    min_obs: int | None = None,
    weights: Weights = None,
    keep: list[str] | None = None,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    reading: Reading = READING,
) -> None:
    """Write, for each row of DATA, the fit to the window that ends with it and the row's one-step forecast.

    Example: lineal rolling returns.csv "ret ~ market" --window 250 --order day --by asset -o betas.parquet

    Args:
        window: A number of rows, or a span such as 30m, 90d or 6mo. By default, all the rows so far.
        half_life: In place of --window, the rows or the span in which a row's weight halves.
        order: A column of dates, times or numbers. By default, the order of the file.
        by: A column whose groups each have their own windows. Can be repeated.
        min_obs: The usable rows that a window needs. By default, a window of rows must be full.
        keep: A column of DATA to write before the results. Can be repeated.
        output: A CSV or Parquet file. Standard output by default.
    """
    from lineal.data.windows import Window
    from lineal.estimators.rolling import RollingFit
    from lineal.output.tables import Copied, write_frames
    from lineal.sources import ReadOptions

    length, fading = (None if text is None else number_or_word(text) for text in (window, half_life))
    shape, options = Window.of(length, fading, min_obs), ReadOptions(**given(reading))
    refuse_overwriting(data, table=output or "-")
    fit = RollingFit(formula, data, options, shape, order, by, weights, copied=keep or ())
    table, numeric = fit.reader.rows.table, list(fit.reader.rows.reader.numeric)
    copied = Copied(options, table.notation.decimal, numeric) if keep and not table.stores_types else None
    write_frames(fit.in_turn(), output, copied)
