"""TRANSITIONAL module."""

# ruff: noqa
# TRANSITIONAL
from ohlcv.loader import Inspection

Examination = Inspection
