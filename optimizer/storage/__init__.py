"""A run's folder. Its files are JSON, CSV, Parquet and arrays, so opening one runs no code."""
