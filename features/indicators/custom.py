"""TRANSITIONAL module."""

# ruff: noqa
# TRANSITIONAL
from features.custom import indicator as indicator
