"""TRANSITIONAL"""

from optimizer.search import Progress  # noqa: F401
