"""What a strategy is written with: bars, series, the open trade and genes, which build a graph."""
