"""Plain tables to text, HTML, plots and SQL."""
