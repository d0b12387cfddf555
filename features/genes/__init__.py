"""The search space as a strategy declares it."""
