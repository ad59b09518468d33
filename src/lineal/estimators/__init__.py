"""The public functions: open the data, summarise it, solve, and return a result."""
