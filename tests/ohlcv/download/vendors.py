"""TRANSITIONAL module."""

# ruff: noqa
# TRANSITIONAL
from tests.ohlcv.download.providers import *
