"""TRANSITIONAL module."""

# ruff: noqa
# TRANSITIONAL
from features.describe import *

word = describe
