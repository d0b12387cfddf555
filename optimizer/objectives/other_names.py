"""What other backtesters call the metrics."""

from collections.abc import Collection

from ohlcv.support.errors import by_each_name, suggest

_OURS = {
    "sharpe": "sharpe_ratio SharpeHyperOptLoss SharpeHyperOptLossDaily",
    "sortino": "sortino_ratio SortinoHyperOptLoss SortinoHyperOptLossDaily",
    "calmar": "calmar_ratio mar CalmarHyperOptLoss",
    "total_return": "return returns profit net_profit profit_total pnl OnlyProfitHyperOptLoss",
    "cagr": "annual_return annualized_return return_ann",
    "max_drawdown": "drawdown dd max_dd mdd max_drawdown_account",
    "mean_trade": "expectancy avg_trade average_trade profit_mean",
    "trades": "total_trades num_trades n_trades trade_count closedtrades",
    "win_rate": "hit_rate percent_profitable",
    "profit_factor": "pf",
    "exposure": "exposure_time time_in_market",
    "fees": "commission commissions total_fees_paid",
    "buy_and_hold": "buy_hold_return benchmark_return market_change",
}
_MEANT = by_each_name({names: ours for ours, names in _OURS.items()})


def suggest_metric(name: str, known: Collection[str]) -> str:
    """As `suggest`, and it knows their other names."""
    meanings = {other: f"Did you mean {ours!r}?" for other, ours in _MEANT.items() if ours in known}
    return suggest(name, known, meanings)
