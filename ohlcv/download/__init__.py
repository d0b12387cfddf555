"""Bars from Polygon and from exchanges. Nothing else in evobt touches the network."""
