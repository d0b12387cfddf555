"""Text in whatever encoding, as UTF-8 with plain line ends."""

import codecs
import re

from ohlcv.readers.files import KINDS, decoding
from ohlcv.readers.layout.column_names import role_of
from ohlcv.readers.table import NoTableError
from ohlcv.support.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1254", "gb18030", "cp932", "cp949", "big5")
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"BZh9": "packed with bzip2",
    b"\xfd7zXZ": "packed with xz",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!": "a RAR archive",
}


def to_utf8(content: bytes, name: str) -> tuple[bytes, str]:
    """The text, and the name of the encoding that it was in."""
    for mark, kind in _FOREIGN.items():
        if content.startswith(mark):
            raise InputError(f"{name} is {kind}, which cannot be read. {KINDS}")
    encoding = _wide_encoding(content)
    if encoding:
        with decoding(name, encoding.upper()):
            content = content.decode(encoding).encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    if not encoding and not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError:
            encoding = max(_CODE_PAGES, key=lambda page: _names_known(content, page))
            content = content.decode(encoding, "replace").encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (place := content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, place) + 1
        raise NoTableError(f"{name}, line {line:,}: this is not text, or it is damaged. {KINDS}")
    return content.removesuffix(b"\x1a"), (encoding or "utf-8").upper()  # DOS ends files so


def _wide_encoding(content: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    even, odd = content[0:400:2], content[1:400:2]
    if odd.count(0) > 0.7 * len(odd) and not even.count(0):
        return "utf-16-le"
    if even.count(0) > 0.7 * len(even) and not odd.count(0):
        return "utf-16-be"
    return None


def _names_known(content: bytes, page: str) -> int:
    """Digits are alike in all code pages, so the right one is that in which the header reads."""
    cells = re.split(r"[,;|\t\r\n]", content[:2000].decode(page, "replace"))
    return len({role_of(cell) for cell in cells} - {None})
