"""Moments or blocks to coefficients."""
