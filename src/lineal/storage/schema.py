"""What a model file holds, in the current version. No class outside this module is part of the format.

A field with a default may be added freely. Any other change needs a new `VERSION` and a step in `migrations`.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

VERSION = 2

Count = Annotated[int, Meta(ge=0, le=2**62)]
Label = bool | int | float | str
Cells = tuple[tuple[tuple[str, ...], tuple[tuple[Count, Label], ...]], ...]


class Entry(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Defaults are left out, so a release opens every file that uses nothing newer than it knows, and no other."""


class ArrayEntry(Entry):
    """Little-endian doubles in row-major order. In extended precision, the two parts along the first axis add up."""

    shape: tuple[Count, ...]
    float64: bytes
    packed: Literal["triangular", "symmetric"] | None = None
    """Of such square matrices only the upper triangles are stored."""


class VariableEntry(Entry):
    """A column of the data, and whatever gave it its meaning."""

    name: str
    kind: Literal["number", "text", "date", "duration"]
    categories: tuple[Label, ...] | None = None
    zoned: bool | None = None
    date_order: str | None = None
    decimal: str | None = None
    unit: str = ""
    features: tuple[str, ...] = ()
    spelling: Literal["typed", "plain", "padded"] = "typed"
    first_year: Annotated[int, Meta(ge=1000, le=9900)] | None = None
    value_labels: tuple[tuple[Label, Label], ...] = ()


class OperandEntry(Entry):
    """A factor of terms: numeric columns, or else levels."""

    name: str
    variables: tuple[str, ...]
    columns: tuple[tuple[str, list[Any]], ...] = ()
    """Each name with its expression: `["number", value]`; `["column", name]`, and so for `label` and `text`; or
    `[operator, *expressions]`, with a time zone or a spline's pieces last in an object."""
    offset: float = 0.0
    levels: tuple[Label, ...] = ()
    ref: Label | None = None
    lost: tuple[Label | None, ...] = ()
    sum_coded: bool = False
    computed: list[Any] | None = None
    held: tuple[Label, ...] = ()


class FormulaEntry(Entry):
    text: str
    variables: tuple[VariableEntry, ...]
    response: OperandEntry
    operands: tuple[OperandEntry, ...]
    terms: tuple[tuple[Count, ...], ...]
    learned: bool = False
    na: tuple[str, ...] = ()
    letter_case: str | None = None
    offset: OperandEntry | None = None
    where: str | None = None
    absorbed: tuple[tuple[str, ...], ...] = ()
    instrumented: tuple[Count, Count] = (0, 0)


class DesignEntry(Entry):
    intercept: bool
    width: Count
    formula: FormulaEntry | None = None
    labels: tuple[str, ...] = ()
    picked: tuple[Count, tuple[Count, ...]] | None = None


class CountsEntry(Entry):
    n_rows: Count
    n_missing: Count
    n_zero_weight: Count
    missing: dict[str, Count]
    n_totals: Count = 0
    n_excluded: Count = 0
    n_held_out: Count = 0
    n_singletons: Count = 0
    n_undefined: Count = 0


class StatisticsEntry(Entry):
    """The cross-products of [1, X - shift, y - shift]."""

    shift: ArrayEntry
    gram: ArrayEntry
    log_weight: float
    precise: bool
    noise: ArrayEntry
    columns: Cells = ()
    """Each column of X as the numeric columns and the (operand, level) pairs in it; by default the design's."""


class CovarianceEntry(Entry):
    name: str
    description: str
    df: Count
    scale: float | None
    meat: ArrayEntry | None
    blind: ArrayEntry | None
    rotation: ArrayEntry | None = None


class ModelEntry(Entry, kw_only=True):
    """What every kind holds."""

    design: DesignEntry
    counts: CountsEntry
    weights: str | None


class LeastSquaresEntry(ModelEntry, kw_only=True):
    statistics: StatisticsEntry
    basis: ArrayEntry
    record: ArrayEntry
    robust: CovarianceEntry | None = None


class StepwiseEntry(LeastSquaresEntry, kw_only=True):
    criterion: Annotated[str, Meta(pattern="^(aic|bic)$")]
    moves: tuple[tuple[str, str, float | None], ...]


class ProjectionEntry(Entry):
    spread: ArrayEntry
    tss: float
    within_tss: float
    n_absorbed: Count
    n_unnested: Count
    instrumented: bool
    refined: bool


class EffectsEntry(Entry):
    """Each tuple has an item for each absorbed factor."""

    levels: tuple[tuple[list[int | str], ...], ...]
    """For each of its columns, the label of every level. Those past its effects were singletons."""
    values: tuple[ArrayEntry, ...]
    strays: tuple[ArrayEntry, ...]
    n_components: Count
    direction: ArrayEntry | None = None
    tolerance: float = 0.0


class InstrumentsEntry(Entry):
    design: DesignEntry
    first: tuple["ProjectedEntry", ...]
    statistics: ArrayEntry
    """Wu-Hausman, Sargan and Cragg-Donald."""
    df: tuple[Count, Count, Count]


class ProjectedEntry(LeastSquaresEntry, kw_only=True):
    """Its statistics are those of the columns that were fitted: less their effects, or as the first stages fit them."""

    projection: ProjectionEntry
    effects: EffectsEntry | None = None
    instruments: InstrumentsEntry | None = None


class IterativeEntry(ModelEntry, kw_only=True):
    line: ArrayEntry
    rss: float
    tss: float
    converged: bool
    n_iter: Count


class ValidationEntry(Entry):
    table: ArrayEntry
    traced_columns: tuple[Count, ...]
    traced_values: ArrayEntry
    folds: Count
    by: Annotated[str, Meta(pattern="^(rows|groups|given|loo)$")]
    rule: Annotated[str, Meta(pattern="^(min|1se)$")]
    n_unconverged: Count


class PenalizedEntry(ModelEntry, kw_only=True):
    line: ArrayEntry
    alpha: float
    l1_ratio: float
    standardize: bool
    positive: bool
    unpenalized: tuple[str, ...]
    converged: bool
    gap: float
    n_iter: Count
    mse: float
    null_mse: float
    validation: ValidationEntry | None = None
    dependencies: tuple[ArrayEntry, ArrayEntry] | None = None


class SettingsEntry(Entry):
    method: str
    batch_size: int | None
    learning_rate: float | tuple[float, float] | Literal["auto", "function"]
    """A pair is t0 and t1 of the rate t0 / (t + t1)."""
    sampling: str | None
    max_epochs: int
    tol: float | None
    atol: float | None
    standardize: bool
    loss: str
    alpha: float
    l1_ratio: float


class HeldOutEntry(Entry):
    """The validation rows of a descent. Its history then ends with a column of their loss."""

    n_obs: Annotated[int, Meta(ge=1, le=2**62)]
    n_unseen: Count
    statistics: StatisticsEntry | None


class DescentEntry(ModelEntry, kw_only=True):
    line: ArrayEntry
    history: ArrayEntry
    stop_reason: Annotated[str, Meta(pattern="^(tol|atol|stalled|max_epochs)$")]
    settings: SettingsEntry
    random_state: str
    weight: Annotated[float, Meta(gt=0)]
    mean: ArrayEntry
    variance: ArrayEntry
    statistics: StatisticsEntry | None = None
    dependencies: tuple[ArrayEntry, ArrayEntry] | None = None
    steps: ArrayEntry | None = None
    """Rows like those of the history, for each of the first stochastic steps."""
    validation: HeldOutEntry | None = None


class KeyEntry(Entry):
    """A column that gives groups: its distinct labels, and each group's place among them."""

    variable: VariableEntry
    labels: list[int | str]
    codes: ArrayEntry


class BatchEntry(Entry):
    """The responses that have the same rows. Each array has a row for each group."""

    responses: tuple[Count, ...]
    n_obs: ArrayEntry
    shifts: ArrayEntry
    hi: ArrayEntry
    lo: ArrayEntry
    """They add up to the lower triangle of the shifted [1, X], then each response's products with [1, X, itself]."""
    log_weight: ArrayEntry
    estimates: tuple[ArrayEntry, ...]
    """Coefficients, unit errors, RSS, R-squared, the shifted intercept, and 1 where float64 was enough."""
    refined: tuple[ArrayEntry, ArrayEntry] | None = None
    """Some groups, and their extended coefficients after iterative refinement."""


class MeatsEntry(Entry):
    meat: ArrayEntry
    blind: ArrayEntry | None
    sizes: ArrayEntry


class SandwichEntry(Entry):
    name: str
    clusters: tuple[str, ...]
    lags: Count | None
    meats: tuple[MeatsEntry, ...]


class ManyEntry(ModelEntry, kw_only=True):
    responses: OperandEntry
    by: tuple[KeyEntry, ...]
    columns: Cells
    noise: ArrayEntry
    batches: tuple[BatchEntry, ...]
    tallies: dict[str, ArrayEntry]
    sandwich: SandwichEntry | None = None
    faults: tuple[tuple[int, int, str], ...] = ()


KINDS: dict[str, type[ModelEntry]] = {
    "least_squares": LeastSquaresEntry,
    "stepwise": StepwiseEntry,
    "projected": ProjectedEntry,
    "iterative": IterativeEntry,
    "penalized": PenalizedEntry,
    "descent": DescentEntry,
    "many": ManyEntry,
}
