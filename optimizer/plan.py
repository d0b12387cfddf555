"""TRANSITIONAL"""

from optimizer.study import Study as Plan  # noqa: F401
