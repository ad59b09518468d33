"""Gradient descent on J = RSS / (2 W) + penalty, where W is the sum of the weights.

All the losses that users choose from are multiples of J, so only `textbook` and `history` know which was asked for.
A vector of coefficients always has a place for the constant, first, whether or not the model has an intercept.
"""
