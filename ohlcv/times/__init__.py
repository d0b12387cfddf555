"""When each bar opens and closes, and the trading date that it belongs to."""
