"""The opening-range breakout, on hourly New York bars whose first is labelled 09:00 or 09:30.

evobt optimize --strategy examples/opening_range.py --data SPY-1h.csv.gz --from 2010-01-01
    --fee-bp 0.5 --slippage-bp 0.5
"""

from evobt import Bool, Choice, Float, Int, Long, Short, Strategy, where

NY = "America/New_York"


class OpeningRange(Strategy):
    """Trade the day's first close outside its first bar, and be flat by the bell."""

    last_signal = Int(10, 13, default=11)  # the latest hour at which the signal's bar may open
    stop_at = Choice(["far_side", "middle", "vwap"])
    reward = Float(0.5, 4.0, default=2.0, log=True)  # in heights of the range
    skip_fridays = Bool(default=False)

    def rules(self, bars):
        opening = bars.time_between("09:00", "10:00", tz=NY)
        high, low = bars.high.value_when(opening), bars.low.value_when(opening)
        above, below = bars.close > high, bars.close < low
        first = (above | below).ago(1).bars_since() >= opening.bars_since()
        early = bars.hour(NY) + bars.minute(NY) / 60 <= self.last_signal
        timely = first & early & self.skip_fridays.requires(bars.weekday(NY) != 4)
        inside = where(self.stop_at == "vwap", bars.session_vwap(NY), (high + low) / 2)
        far, reach = self.stop_at == "far_side", self.reward * (high - low)
        # The clock does not know early closes. After one, leave once the next day has opened.
        done = bars.session_ends("16:00", tz=NY) | opening
        return (
            Long(
                enter=above & timely,
                exit=done,
                stop=where(far, low, inside),
                target=bars.close + reach,
            ),
            Short(
                enter=below & timely,
                exit=done,
                stop=where(far, high, inside),
                target=bars.close - reach,
            ),
        )
