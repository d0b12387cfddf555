"""The trading rules once more, as plainly as they can be written, to check the engines against.

Nothing here imports the product. A series is a list with None where a value is missing, and a
condition is a list of True, False and None for unknown.
"""
