from evobt import Float, Int, Long, Strategy


class Trend(Strategy):
    window = Int(3, 10, default=5)
    width = Float(0.5, 2.0, default=1.0)

    def rules(self, bars):
        up = bars.supertrend(self.window, self.width).up
        return Long(enter=up & (bars.close.slope(self.window) > 0), exit=~up)


class Dip(Strategy):
    window = Int(2, 5, default=3)
    hold = Int(1, 3, default=2)

    def rules(self, bars):
        return Long(enter=bars.close <= bars.close.sma(self.window), max_bars=self.hold)


class Weekday(Strategy):
    day = Int(0, 3, default=0)

    def rules(self, bars):
        return Long(enter=bars.weekday() == self.day, max_bars=1)


class Ahead(Strategy):
    hold = Int(1, 3, default=1)

    def rules(self, bars):
        return Long(enter=bars.other("second").close > bars.close, max_bars=self.hold)
