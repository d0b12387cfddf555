"""Proves an NVIDIA card: `python -m benchmarks.gpu`. It needs no network."""
