"""A linear combination of design columns as SQL."""
