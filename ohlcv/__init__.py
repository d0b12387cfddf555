"""Bars: read, check, resample, download, store, simulate."""
