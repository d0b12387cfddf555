"""The Bollinger squeeze, as John Carter trades it.

evobt optimize --strategy examples/bollinger_squeeze.py --data BTCUSDT-15m.csv.gz --timeframe 1h
"""

from evobt import Bool, Float, Int, Long, Short, Strategy


class BollingerSqueeze(Strategy):
    """Wait for the Bollinger bands to lie inside the Keltner channel; follow the move out."""

    window = Int(14, 40, default=20)
    keltner_width = Float(1.25, 2.0, default=1.5, step=0.25)
    least_bars = Int(2, 10, default=6)
    stop_atr = Float(1.0, 4.0, default=2.0)
    confirm_volume = Bool(default=False)

    def rules(self, bars):
        bands = bars.close.bollinger(self.window, 2)
        channel = bars.keltner(self.window, self.keltner_width)
        squeezed = (bands.upper < channel.upper) & (bands.lower > channel.lower)
        fired = ~squeezed & (squeezed.count(self.least_bars).ago(1) == self.least_bars)
        centre = (bars.donchian(self.window).middle + bands.middle) / 2
        away = bars.close - centre
        # The last point of the least-squares line through it.
        momentum = away.sma(self.window) + away.slope(self.window) * (self.window - 1) / 2
        flow = bars.obv - bars.obv.ago(self.window)
        risk = self.stop_atr * bars.atr(14)
        return (
            Long(
                enter=fired & (momentum > 0) & self.confirm_volume.requires(flow > 0),
                exit=(momentum < momentum.ago(1)).count(2) == 2,
                stop=bars.close - risk,
            ),
            Short(
                enter=fired & (momentum < 0) & self.confirm_volume.requires(flow < 0),
                exit=(momentum > momentum.ago(1)).count(2) == 2,
                stop=bars.close + risk,
            ),
        )
