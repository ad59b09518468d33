"""Least squares on the dummy columns of absorbed factors, from sums by level and by pair of levels."""
