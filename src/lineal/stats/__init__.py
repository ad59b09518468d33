"""Coefficients to covariances, tests and diagnostics."""
