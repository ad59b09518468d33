"""Least squares: the fit, its inference and diagnostics, and stepwise selection."""
