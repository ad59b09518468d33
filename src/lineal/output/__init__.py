"""Plain tables and arrays to text, HTML, plots, SQL and files."""
