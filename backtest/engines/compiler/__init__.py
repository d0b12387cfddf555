"""What the `numba` and `triton` engines share: the plan, its scalars and the lowering.

The `torch` engine uses only the checks that come with the scalars.
"""
