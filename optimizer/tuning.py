"""TRANSITIONAL"""

from optimizer.options import choose_seed  # noqa: F401
