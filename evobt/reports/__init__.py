"""A run or a backtest as one HTML file that opens offline. `templates/` has the layout."""
