"""The tests are a package, so that tests/backtest/ is `tests.backtest` and hides nothing."""
