"""Tables stored in files: delimited text, Parquet and Excel."""
