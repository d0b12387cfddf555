"""What the `numba` and `triton` engines share: the plan, its scalars and the lowering."""
