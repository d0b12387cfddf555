"""TRANSITIONAL module."""

# ruff: noqa
# TRANSITIONAL
from ohlcv.timezones import Session as Session
from ohlcv.times.sessions import closed_until as closed_until
