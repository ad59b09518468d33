"""The public functions, their results, and the model file."""
