"""TRANSITIONAL module."""

# ruff: noqa
# TRANSITIONAL
from features.warmup import *
