"""Ridge, lasso and elastic net: the fits, their paths and cross-validation."""
