"""Small text files that users edit by hand, in whichever encoding their editor chose."""

import codecs
from pathlib import Path

from ohlcv.support.errors import InputError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_text(path: Path) -> str:
    """The file's text, with no byte order mark and with plain line ends."""
    try:
        text = _decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not text, or mixes encodings. Save it again as UTF-8.")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(raw: bytes) -> str:
    """The codec that reads these bytes, and writes them back with the same byte order and mark."""
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    if 0 in raw[:2]:  # UTF-16 with no mark: these files start with an ASCII character
        return "utf-16-be" if raw[0] == 0 else "utf-16-le"
    try:
        raw.decode("utf-8")
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def _decode(raw: bytes) -> str:
    encoding = encoding_of(raw)
    return raw.decode(encoding, errors="replace" if encoding == "cp1252" else "strict")
