"""The stated limits. Past one, a job is refused at once instead of running out of memory or time."""

MAX_COLUMNS = 10_000
"""Columns in a fit that forms the p-by-p cross-products."""
MAX_LEVELS = 5_000
"""Levels of one categorical column in such a fit."""
MAX_SPARSE_INFERENCE = 5_000
"""Columns of a sparse matrix up to which `fit` gives standard errors; past it, `fit` iterates."""
MAX_SPARSE_COLUMNS = 5_000_000
"""Columns that a formula may expand to for solvers that work on the rows."""
MAX_WIDE_LEVELS = 200_000
"""Levels of one categorical column for those solvers."""
MAX_HELD_CELLS = 100_000_000
"""Values that a penalised fit may read from a file into memory. A sparse one counts as four."""
MAX_TERMS = 100_000
"""Terms that a formula may expand to."""
MAX_INTERACTION = 10
"""Factors in one term."""
MAX_ABSORBED = 20
"""Absorbed factors in one formula."""
MAX_LEVEL_CELLS = 500_000_000
"""Absorbed levels times columns."""
MAX_SQL_LEVELS = 100_000
"""Levels of an absorbed factor that SQL lists."""
MAX_FORMULA_LENGTH = 1_000_000
"""Characters in a formula."""
MAX_NESTING = 100
"""Depth of brackets and chained operators inside one term."""
MAX_DEGREE = 25
"""Degree of `poly`."""
MAX_FOLDS = 10_000
"""Folds of cross-validation."""
MAX_FOLD_CELLS = 50_000_000
"""Cross-products that `cross_validate` may hold, over all its folds."""
MAX_ROLLING_COLUMNS = 200
"""Columns in a rolling fit, which solves once for every row."""
MAX_GROUP_CELLS = 500_000_000
"""Sums that `fit_many` may hold, over all its groups and responses."""
MAX_ALPHAS = 10_000
"""Penalties in a path."""
MAX_EFFECT_CELLS = 30_000_000
"""The rows of a table of means or slopes, times the columns of the model."""


MAX_KNOTS = 200
"""Knots of a spline, or breaks of `cut`."""
