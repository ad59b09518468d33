"""Gradient descent: the run, its result and its plots."""
