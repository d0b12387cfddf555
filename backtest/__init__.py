"""The engines, and the trades and metrics that they give."""
