"""The model file: its schema, its conversion to and from values, and its migrations."""
