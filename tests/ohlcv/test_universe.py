import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ohlcv.instruments import InstrumentColumns
from ohlcv.loader import open_candles
from ohlcv.options import DataOptions
from ohlcv.panel import join
from ohlcv.readers.formats import csv
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from ohlcv.universe import open_universe, universe_files
from tests.ohlcv.paths import business_days, sessions, walk

DAYS = business_days(60).rename("Date")
# Whole, late, ended early, and with a hole.
KEPT = {"AAA": DAYS, "BBB": DAYS[40:], "CL=F": DAYS[:30], "NA": DAYS.delete(20)}
BARS = {
    name: walk(days, seed).round(4).rename(columns=str.title)
    for seed, (name, days) in enumerate(KEPT.items())
}


def opened(source, extra=(), only=None, most_symbols=500, most_bars=10**6, **options):
    limits = {"most_symbols": most_symbols, "most_bars": most_bars}
    return open_universe(source, DataOptions(**options), extra, only=only, **limits)


def keys(symbols):
    return [(name, candles.key) for name, candles in symbols.items()]


def expected(bars=BARS):
    return keys({name: open_candles(frame) for name, frame in sorted(bars.items())})


def saved(frame, name="table.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name)
    return name


def folder(bars=BARS):
    for name, frame in bars.items():
        saved(frame, f"bars/{name}.csv")
    return "bars"


def long(bars=BARS):
    return pd.concat(bars, names=["Ticker"]).reset_index(level=0).sort_index(kind="stable")


def by_ticker(bars=BARS):
    return pd.concat(bars, axis=1, names=["Ticker", "Price"], sort=True)


def by_price(bars=BARS):
    return by_ticker(bars).swaplevel(axis=1).sort_index(axis=1)


def flat(bars=BARS, form="{ticker}.{column}"):
    table = by_ticker(bars)
    return table.set_axis([form.format(ticker=t, column=c) for t, c in table.columns], axis=1)


def by_month():
    for month, rows in long().groupby(lambda day: day.month):
        saved(rows, f"bars/{month}.csv")
    return "bars"


def in_named_pieces():
    for number, (name, frame) in enumerate(BARS.items()):
        saved(frame[:10].assign(symbol=name), f"bars/{number}b.csv")
        saved(frame[10:].assign(symbol=name), f"bars/{number}a.csv")
    return "bars"


SOURCES = {
    "folder": folder,
    "pattern": lambda: f"{folder()}/*.csv",
    "archive": lambda: shutil.make_archive("all", "zip", folder()),
    "a table for each month": by_month,
    "files that name their ticker": in_named_pieces,
    "long": long,
    "long, saved": lambda: saved(long()),
    "long, under a doubtful header": lambda: saved(long().rename(columns={"Ticker": "Name"})),
    "index level": lambda: pd.concat(BARS, names=["ticker"]).swaplevel(),
    "unnamed index level": lambda: pd.concat(BARS),
    "by ticker": by_ticker,
    "by ticker, saved": lambda: saved(by_ticker()),
    "by ticker, Parquet": lambda: saved(by_ticker(), "table.parquet"),
    "by price": by_price,
    "by price, saved": lambda: saved(by_price()),
    "by price, Parquet": lambda: saved(by_price(), "table.parquet"),
    "flat, saved": lambda: saved(flat()),
}


@pytest.mark.parametrize("form", SOURCES)
def test_every_form_gives_each_symbol_its_own_bars(form):
    source = SOURCES[form]()
    with collecting() as notices:
        symbols = opened(source)
    assert keys(symbols) == expected()
    assert ["no zone" in text for text in notices] == [True]
    assert len({candles.source for candles in symbols.values()}) == len(BARS)


@pytest.mark.parametrize("form", ["folder", "a table for each month", "long", "by price, saved"])
def test_only_and_the_limits(form):
    source, bars = SOURCES[form](), sum(map(len, BARS.values()))
    assert keys(opened(source, only=["BBB", "AAA"], most_symbols=2)) == expected()[:2]
    assert len(opened(source, most_symbols=4, most_bars=bars)) == 4
    with pytest.raises(InputError, match="no bars of 'ZZZ'"):
        opened(source, only=["AAA", "ZZZ"])
    with pytest.raises(InputError, match="more than 3 symbols, which is the limit"):
        opened(source, most_symbols=3)
    with pytest.raises(InputError, match=f"more than {bars - 1} bars in all"):
        opened(source, most_bars=bars - 1)


@pytest.mark.parametrize("form", ["folder", "long", "by price"])
def test_the_limit_counts_resampled_bars(form):
    assert len(opened(SOURCES[form](), timeframe="1w", most_bars=40)["AAA"]) == 12


@pytest.fixture
def parsed(monkeypatch):
    """The names of the text files, each time that one is parsed."""
    names, parse = [], csv._parse
    monkeypatch.setattr(csv, "_parse", lambda *given: names.append(given[2]) or parse(*given))
    return names


@pytest.mark.parametrize("form", ["folder", "by price, saved"])
def test_too_many_symbols_are_refused_before_any_bar_is_parsed(form, parsed):
    with pytest.raises(InputError, match="limit"):
        opened(SOURCES[form](), most_symbols=3)
    assert parsed == []


@pytest.mark.parametrize("form", ["long, saved", "by price, saved"])
def test_a_table_is_parsed_once(form, parsed):
    assert opened(SOURCES[form]())["BBB"].source == "table.csv (BBB)"
    assert parsed == ["table.csv"]


def test_a_saved_table_whose_first_500_columns_are_closes():
    bars = {f"S{number:03}": BARS["AAA"][:5] + number for number in range(500)}
    symbols = opened(saved(by_price(bars)), only=["S499"])
    assert symbols["S499"].columns["high"] == pytest.approx(bars["S499"]["High"].to_numpy())


@pytest.mark.parametrize(
    "make", [by_price, lambda bars: saved(by_price(bars)), long, folder], ids=range(4)
)
def test_a_failed_download_is_left_out_with_a_notice(make):
    source = make(BARS | {"DEAD": BARS["AAA"] * np.nan})
    with collecting() as notices:
        assert keys(opened(source)) == expected()
    assert [text for text in notices if "left out" in text and "DEAD" in text]


@pytest.mark.parametrize("make", [by_price, long, folder])
def test_an_error_names_its_symbol_and_a_repair_mends_it(make):
    faulty = BARS["BBB"].copy()
    faulty.loc[DAYS[45], "Open"] = np.nan
    source = make(BARS | {"BBB": faulty})
    with pytest.raises(InputError, match=r"Symbol BBB: .*the open at 2023-03-06.* is missing"):
        opened(source)
    assert len(opened(source, repair=True)["BBB"]) == 19


@pytest.mark.parametrize("make", [by_price, flat, long, folder, lambda bars: saved(long(bars))])
def test_a_further_column_stays_with_its_symbol(make):
    bars = {n: f.assign(Score=f["Close"] * 2, Spread=f["Close"] / 1e4) for n, f in BARS.items()}
    terms = InstrumentColumns(spreads=("spread",))
    for candles in opened(make(bars), ("score",), instrument_columns=terms).values():
        assert candles.columns["score"] == pytest.approx(2 * candles.columns["close"])
        assert candles.columns["spread"] == pytest.approx(candles.columns["close"] / 1e4)


@pytest.mark.parametrize(
    "form", ["{ticker}.{column}", "{column}_{ticker}", "('{column}', '{ticker}')"]
)
def test_a_ticker_in_a_label_may_be_any_word_and_keeps_its_own_adj_close(form):
    names = ("MA", "LOW", "OPEN", "O", "H", "L", "C", "BRK", "BRK.B", "BTC-USD", "^GSPC")
    bars = {name: walk(DAYS, seed).rename(columns=str.title) for seed, name in enumerate(names)}
    bars["MA"]["Adj Close"] = bars["MA"]["Close"] / 2
    table = flat(bars, form)
    assert keys(opened(table)) == expected(bars)
    adjusted = open_candles(table, DataOptions(symbol="MA", adjust=True))
    assert adjusted.columns["close"] == pytest.approx(bars["MA"]["Adj Close"])
    with pytest.raises(InputError, match="needs an Adj Close"):
        open_candles(table, DataOptions(symbol="LOW", adjust=True))


@pytest.mark.parametrize("other", ["spy_prev", "adj", "SPY_ADJ", "ema", "MA"])
def test_prices_that_are_derived_from_a_tickers_are_no_second_ticker(other):
    table = flat({"spy": BARS["AAA"], other: BARS["AAA"].iloc[:, :4] / 2}, "{ticker}_{column}")
    assert open_candles(table).columns["open"] == pytest.approx(BARS["AAA"]["Open"])


def test_averages_that_look_like_a_ticker_need_a_choice_except_in_an_old_run():
    table = flat({"spy": BARS["AAA"], "ema": BARS["AAA"] / 2}, "{ticker}_{column}")
    with pytest.raises(InputError, match="several tickers: 'EMA', 'SPY'"):
        open_candles(table)
    old = open_candles(table, DataOptions(legacy=True))
    assert old.columns["open"] == pytest.approx(BARS["AAA"]["Open"])


def test_a_ticker_that_is_written_in_two_ways_gets_a_notice():
    with collecting() as notices:
        assert list(opened(long({"AAA": BARS["AAA"][:30], "aaa": BARS["AAA"][30:]}))) == [
            "AAA",
            "aaa",
        ]
    assert any("a symbol of its own: 'AAA' and 'aaa'" in text for text in notices)


def test_an_account_says_if_only_some_symbols_times_are_read_as_ends():
    busy = walk(sessions(DAYS[:5], "9h35min", "16h", "5min"))
    thin = walk(sessions(DAYS[:5], "9h40min", "15h55min", "5min"), 1)
    for stamps, said in ((None, True), ("close", False)):
        with collecting() as notices:
            join(opened(folder({"BUSY": busy, "THIN": thin}), stamps=stamps))
        assert (
            any(
                "of BUSY are read as the ends of their bars, and those of THIN" in text
                for text in notices
            )
            == said
        )


@pytest.mark.parametrize(
    ("make", "units"),
    [
        (folder, "-,USD,USD,USD,USD,shares"),
        (lambda: saved(long()), "-,-,-,-,-,-,-"),
        (lambda: saved(flat()), "-" + ",USD" * 20),
    ],
)
def test_a_row_of_units_names_no_ticker(make, units):
    source = make()
    for file in universe_files(source):
        file.write_text(file.read_text().replace("\n", f"\n{units}\n", 1))
    assert keys(opened(source)) == expected()


def test_a_download_of_one_ticker_is_named_for_the_ticker():
    for number, (name, frame) in enumerate(BARS.items()):
        saved(by_price({name: frame}), f"bars/{number}.csv")
    assert keys(opened("bars")) == expected()


def test_what_lies_beside_the_bars_is_skipped():
    folder()
    for name in ("README.md", "LICENSE", ".hidden.csv", "fetch.py"):
        Path("bars", name).write_text("Daily bars.")
    assert universe_files("bars") == [Path(f"bars/{name}.csv") for name in BARS]
    assert universe_files(long()) == universe_files("demo:basket") == []
    Path("bars/AAA.txt").write_text("Notes on this company.")
    assert keys(opened("bars")) == expected()


def test_files_that_came_since_are_ignored_even_if_broken():
    folder()
    saved(BARS["AAA"] * -1, "bars/NEW.csv")
    Path("bars/empty.csv").touch()
    Path("bars/cut.csv.gz").write_bytes(b"\x1f\x8b\x08")
    assert keys(opened("bars", only=list(BARS))) == expected()
    saved(BARS["BBB"], "bars/AAA.parquet")
    with pytest.raises(InputError, match="would both be the symbol AAA"):
        opened("bars", only=list(BARS))


def test_files_of_one_name_are_told_apart_wherever_the_universe_lies():
    for name in ("AAA", "BBB"):
        saved(BARS[name], f"bars/{name}/daily.csv")
    names = ["AAA/daily.csv", "BBB/daily.csv"]
    assert list(opened("bars/*/*.csv")) == names
    assert list(opened(Path.cwd() / "bars/*/*.csv", only=names[1:])) == names[1:]


def test_many_files_give_one_notice_of_each_kind():
    days = pd.date_range("2023-01-01", periods=90, name="Date", tz="UTC")
    holes = {f"S{n}": days.delete([*range(30, 31 + n), *[60] * (n % 2)]) for n in range(8)}
    source = folder({name: walk(kept, len(kept))[::-1] for name, kept in holes.items()})
    with collecting() as notices:
        opened(source)
    order, gap = notices
    assert order.startswith("8 of 8 symbols (S0, S1, S2 and 5 more)")
    assert "S0.csv, line 3: the bars run newest first" in order
    assert "a gap of 1 bar between 2023-01-30" in gap


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (long, {"symbol": "AAA"}, "--symbol chooses one ticker"),
        (lambda: BARS["AAA"], {}, "names no tickers"),
        (lambda: long().replace("BBB", ""), {}, "this bar has no ticker"),
        (by_price, {"columns": {"close": 3}}, "Give --columns its header"),
        (lambda: "nowhere", {}, "no file nowhere.*demo:basket"),
        (lambda: "demo:edge", {}, "Use demo:basket"),
        (lambda: ["a.csv"], {}, "not a list"),
    ],
)
def test_what_is_no_universe_is_refused_with_the_cause(source, options, cause):
    with pytest.raises(InputError, match=cause):
        opened(source(), **options)


@pytest.mark.parametrize("data", [long, by_price, lambda: "demo:basket"])
def test_data_of_several_symbols_points_to_the_universe(data):
    with pytest.raises(InputError, match="--universe"):
        open_candles(data())


def test_the_basket_is_labelled_and_each_symbol_opens_alone():
    with collecting() as notices:
        symbols = opened("demo:basket")
    assert len(symbols) == 20
    assert all(candles.simulated for candles in symbols.values())
    assert [text.split(",")[0] for text in notices] == ["The bars of demo:basket are simulated"]
    alone = open_candles(symbols["EEE"].source)
    assert (alone.key, alone.simulated) == (symbols["EEE"].key, True)
    with pytest.raises(InputError, match="Did you mean 'AAA'"):
        open_candles("demo:basket/aaa")
