"""The speed and memory of portfolios: `python -m benchmarks.portfolio`."""
