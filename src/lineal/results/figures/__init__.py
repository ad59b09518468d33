"""Plots and the report of any model."""
