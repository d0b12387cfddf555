"""The words for an expected failure, the same in the terminal and in the web app."""

from ohlcv.support.errors import EvobtError


def explain_failure(error: BaseException) -> str | None:
    """None for anything else, which is a bug."""
    if isinstance(error, EvobtError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}. Check the path and its rights."
    if isinstance(error, MemoryError):
        return "Out of memory. Use a smaller population or fewer bars."
    return None
