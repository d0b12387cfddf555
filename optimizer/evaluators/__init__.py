"""Where a population is scored: in this process, in a pool, or on a Ray cluster."""
