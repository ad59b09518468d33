"""Arrays to matplotlib axes."""
