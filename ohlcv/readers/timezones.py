"""TRANSITIONAL module."""

# ruff: noqa
# TRANSITIONAL
from ohlcv.timezones import find_zone as find_zone, wall_clock as wall_clock
