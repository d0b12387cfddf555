"""TRANSITIONAL"""

from ohlcv.support.files import read_text as read_text
