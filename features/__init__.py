"""The expression graph, its genes and its indicators."""
