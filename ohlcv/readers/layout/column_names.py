"""What the names in a header mean."""

import re
import unicodedata
from functools import lru_cache

from ohlcv.candles import PRICES

# For each role, ranks of names: an earlier rank wins over a later one.
_NAMES: dict[str, tuple[str, ...]] = {
    "open": (
        "open, opening, otwarcie, eröffnung, eroeffnung, eröffnungskurs, erster, ouverture, ouv, "
        "apertura, abertura, açiliş, открытие, откр, 开盘, 开盘价, 開盤, 開盤價, 始値, 시가",
        "o, first",
    ),
    "high": (
        "high, highest, najwyższy, hoch, höchstkurs, tageshoch, plus haut, haut, máximo, máxima, "
        "massimo, hoog, yüksek, максимум, макс, 最高, 最高价, 最高價, 高値, 고가",
        "h, max, maximum, 高",
    ),
    "low": (
        "low, lowest, najniższy, tief, tiefstkurs, tagestief, plus bas, bas, mínimo, mínima, "
        "laag, düşük, минимум, мин, 最低, 最低价, 最低價, 安値, 저가",
        "l, min, minimum, 低",
    ),
    "close": (
        "close, closing, close last, zamknięcie, schluss, schlusskurs, clôture, fermeture, "
        "cierre, fechamento, chiusura, slot, kapaniş, закрытие, 收盘, 收盘价, 收盤, 收盤價, "
        "終値, 종가",
        "c, last, zuletzt, letzter, dernier, último, ostatnio, laatste, şimdi",
        "price, settle, kurs, cours, precio, preço, prezzo, цена",
    ),
    "adj_close": ("adj close, adjusted close, close adj, close adjusted, adjusted",),
    "volume": (
        "volume, vol, v, volumen, wolumen, volumi, stücke, hacim, объём, 成交量, 出来高, 거래량, "
        "total volume, shares traded, total traded quantity",
        "base volume, volume base, volume from",
        "tick volume, tick vol",
        "real volume",
    ),
    "adj_volume": ("adj volume, adjusted volume, volume adj, volume adjusted, adj vol",),
    "time": (
        "unix, unix timestamp, unix time, epoch, timestamp, datetime, open time, time open, "
        "open timestamp, start time, time period start, window start, start, begin, ts event, "
        "gmt time, local time, ts, t, dt",
        "date, day, trade date, trading date, dtyyyymmdd, data, datum, fecha, tarih, дата, 日期, "
        "交易日期, 日付, 날짜, 일자",
        "time, czas, godzina, zeit, uhrzeit, heure, hora, ora, tijd, saat, время, 时间, 時間, 時刻",
    ),
    "ticker": ("ticker, symbol, pair, instrument, ts code",),
}
# These count only where none of those above is found. Runs of format 1 did not know them.
_RARE_NAMES: dict[str, tuple[str, ...]] = {
    "volume": (
        "no of shares, number of shares, shares, share volume, traded shares, quantity, qty, "
        "traded quantity, traded qty, quantity traded, total quantity, total qty, tottrdqty, "
        "ttl trd qnty, ttl tradg vol, ch tot traded qty, contracts, no of contracts, lots, "
        "totalvol, tradevol, 成交股數, 成交手数, 总手, 売買高, khối lượng, umsatz stück, titres, "
        "títulos, quantidade, cantidad, quantité, stück, volum, acc trdvol, 成交股数, "
        "total traded qty",
        "tickqty, ticks, tick count, total ticks",
    ),
    "ticker": (
        "tic, sym, symb, code, stock, stock code, stock id, stock name, security, security id, "
        "security code, secid, sec code, asset, company, coin, market, name, contract, product id, "
        "order book id, instrument id, ric, isin, permno, sid, id, scrip, sc code, tckr symb, "
        "代码, 股票代码, 证券代码, 名称, 銘柄コード, コード, 종목코드, тикер, walor, símbolo",
    ),
}
QUOTES = ("bid", "mid", "ask", "offer")  # where a file has several, the first is read
# Words of a column that may be a volume, though it is not read as one.
_AMOUNTS = {"volume", "vol", "qty", "qnty", "quantity", "shares", "size", "amount", "turnover"}
_AMOUNTS |= {"umsatz"}

# Beside a price's or volume's name, these words make it something else.
_OTHER = {"time", "date", "timestamp", "interest", "int", "prev", "previous", "change", "52"}
_OTHER |= {"taker", "buy", "sell", "ma", "sma", "ema", "avg", "average", "weighted", "adj"}
_OTHER |= {"up", "down", "delta", "ratio", "relative", "oscillator", "balance", "split"}
_OTHER |= {"implied", "realized", "realised", "volatility"}
_MONEY = {"quote", "to", "currency", "usd", "usdt", "usdc", "busd", "eur", "gbp", "jpy"}
_ZONE = re.compile(
    r"(?i:(?<![a-z])(?:UTC|GMT)(?![a-z])(?: ?[+-]\d{1,2}(?::?\d\d)?)?)"
    r"|\b(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific|US|Etc)/[\w/+-]+"
    r"|(?<![A-Za-z])(?:[ECMP][SD]?T|[CEW]ES?T|MSK|[BIJK]ST|HKT|SGT|AE[SD]T)(?![A-Za-z])"
)


def words(label: str) -> tuple[str, ...]:
    """A label without case, accents, punctuation or a leading number such as "1. "."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"^\d[a-z]?\. ", "", label.strip()[:100]))
    text = unicodedata.normalize("NFKD", text.casefold().replace("\u0131", "i"))
    return tuple(re.findall(r"[^\W_]+", "".join(c for c in text if not unicodedata.combining(c))))


def _by_name(names: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, int]]:
    return {
        "".join(words(name)): (role, rank)
        for role, ranks in names.items()
        for rank, listed in enumerate(ranks)
        for name in listed.split(",")
    }


_MEANINGS, _RARE_MEANINGS = _by_name(_NAMES), _by_name(_RARE_NAMES)


@lru_cache(maxsize=4096)
def meaning(label: str) -> tuple[str, float, str] | None:
    """A label's role, its rank among the role's names, and a qualifier such as "bid" or "aapl"."""
    parts = words(label)
    if "%" in label:
        return None
    if known := _MEANINGS.get("".join(parts)):
        return (*known, "")
    if joined := re.fullmatch(f"({'|'.join(QUOTES)})(open|high|low|close|[ohlc])", "".join(parts)):
        return *_MEANINGS[joined[2]], joined[1]
    bare = [word for word in words(_ZONE.sub(" ", label)) if word not in ("ms", "s", "ns", "us")]
    found = [_MEANINGS.get(word, ("", 0)) for word in bare]
    if found and all(role == "time" for role, _ in found):
        return "time", found[0][1], ""
    if not parts or not _OTHER.isdisjoint(parts):
        adjusted = {"adj", "close"} <= set(parts)
        return ("adj_close", 1, "") if adjusted else None
    for word in sorted(parts, key=len, reverse=True):
        role, rank = _MEANINGS.get(word, ("", 0))
        rest = [other for other in parts if other not in (word, "price")]
        if role in PRICES and word != "price" and (rank == 0 or len(parts) == 2):
            return role, rank, " ".join(rest)
        if role == "volume" and len(word) > 1:
            return role, 1.5 if _MONEY.isdisjoint(rest) else 9, " ".join(rest)
    return None


def by_rare_name(labels: list[str], role: str) -> list[int]:
    """The places of the less usual names for a volume or a ticker, the likeliest first."""
    found = (
        (_RARE_MEANINGS.get("".join(words(label)), ("", 0)), place)
        for place, label in enumerate(labels)
        if "%" not in label
    )
    places = [place for (own, _), place in sorted(found) if own == role]
    if role == "ticker":  # such as "Ticker Symbol", "symbol_id" and "SecuritiesCode"
        marks = re.compile("ticker|symbol|code$")
        places += [p for p, label in enumerate(labels) if marks.search("".join(words(label)))]
    return list(dict.fromkeys(places))


def volume_halves(labels: list[str]) -> list[int]:
    """The places of two columns that add up to the volume, as TradeStation's Up and Down do."""
    places = {"".join(words(label)): place for place, label in enumerate(labels)}
    for one, other in (("up", "down"), ("buy", "sell")):
        for suffix in ("volume", "vol", "ticks", "") if one == "up" else ("volume", "vol"):
            if one + suffix in places and other + suffix in places:
                return [places[one + suffix], places[other + suffix]]
    return []


def looks_like_volume(label: str) -> bool:
    parts = words(label)
    joined = any(word.endswith(("qty", "qnty", "vol")) or "volum" in word for word in parts)
    derived = not {"ma", "sma", "ema", "avg", "average", "implied", "ratio"}.isdisjoint(parts)
    return (joined or not _AMOUNTS.isdisjoint(parts)) and not derived and "%" not in label


def names_opens(label: str) -> bool:
    return not {"open", "opening", "start", "begin"}.isdisjoint(words(label))


def why_closes(labels: list[str], time: int) -> str | None:
    """What in a header shows that its times are the bars' ends, if anything does."""
    if not {"close", "closing", "end", "ending"}.isdisjoint(words(labels[time])):
        return f"their column is called {labels[time][:60]!r}"
    names = {label.casefold() for label in labels}
    halves = {"up", "down"} <= names and "volume" not in names
    if {"date", "time", *PRICES} <= names and (halves or {"vol", "oi"} <= names):
        return "it has the header of TradeStation, which stamps them so"
    return None


def role_of(label: str) -> str | None:
    found = meaning(label)
    return found[0] if found else None


def is_day_name(label: str) -> bool:
    return meaning(label) == meaning("date")


def is_clock_name(label: str) -> bool:
    """Whether a label has a word for the time of day, as "Local time" and "Uhrzeit" do."""
    return any(_MEANINGS.get(word) == _MEANINGS["time"] for word in words(label))


def prices_named(labels: list[str]) -> int:
    """How many of the four prices these labels name."""
    return len({role_of(label) for label in labels}.intersection(PRICES))


def zone_in(label: str) -> str | None:
    """The zone that a header such as "Gmt time" or "Time (Europe/Berlin)" names."""
    found = _ZONE.search(label)
    if found is None:
        return None
    return found[0] if "/" in found[0] else found[0].upper().replace(" ", "")
