"""TRANSITIONAL module."""

# ruff: noqa
# TRANSITIONAL
from features.indicators.jit import keep_compiled as keep_compiled
