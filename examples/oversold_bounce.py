"""The oversold bounce, in an altcoin, while Bitcoin is in an uptrend.

evobt optimize --strategy examples/oversold_bounce.py --data ADAUSDT-15m.csv.gz
    --with btc=BTCUSDT-15m.csv.gz
"""

from evobt import Bool, Choice, Duration, Float, Int, Long, Strategy, maximum


class OversoldBounce(Strategy):
    """Buy when an oscillator leaves its oversold zone; sell the return to the VWAP."""

    oscillator = Choice(["stochastic", "williams_r", "cci", "mfi"])
    window = Int(8, 30, default=14)
    btc_trend = Int(100, 800, default=400, step=50)  # in Bitcoin's bars
    only_in_step = Bool(default=False)
    stop_atr = Float(1.0, 6.0, default=3.0)
    max_hold = Duration("4h", "2d", default="12h")

    def rules(self, bars):
        recovers = self.oscillator.pick(
            stochastic=bars.stochastic(self.window, 3, 3).k.crosses_above(20),
            williams_r=bars.williams_r(self.window).crosses_above(-80),
            cci=bars.cci(self.window).crosses_above(-100),
            mfi=bars.mfi(self.window).crosses_above(20),
        )
        btc = bars.other("btc").close
        in_step = bars.close.roc(1).correlation(btc.roc(1), 96) > 0.7
        atr = bars.atr(14)
        return Long(
            enter=recovers & (btc > btc.sma(self.btc_trend)) & self.only_in_step.requires(in_step),
            stop=bars.close - self.stop_atr * atr,
            target=maximum(bars.vwap(96), bars.close + atr),
            max_bars=self.max_hold,
        )
