"""Strategies: their sides, how they become a graph, and how they are found."""
