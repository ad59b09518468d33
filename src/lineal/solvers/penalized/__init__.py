"""Ridge, lasso and elastic net, with their cross-validation.

A sample is `Statistics` (`tall`) or `Observations` held in memory (`wide`), and `validation` and `leave_one_out`
choose alpha. Both kinds of sample rescale to columns of length 1 and solve

    minimise |y - Z b|^2 / 2 + sum of l1_j |b_j| + l2_j b_j^2 / 2,

where l1_j = alpha * l1_ratio * f_j and l2_j = alpha * (1 - l1_ratio) * f_j^2. The factor f_j is 1 for a standardised
column, 0 for an unpenalised one, and otherwise carries the column's units, which so never enter a matrix.
"""
