"""From a path, a folder or a pattern to each file's unpacked bytes or text, within a size limit."""

import glob
import gzip
import io
import zipfile
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

from ohlcv.readers.table import NoTableError, clipped
from ohlcv.support.errors import InputError
from ohlcv.support.files import decode

MEBIBYTE = 2**20
MAX_BYTES = 1024 * MEBIBYTE  # all files together, unpacked
MAX_SLOW_BYTES = 256 * MEBIBYTE  # one JSON file or workbook, whose cells become Python objects
MAX_FILES = 10_000
KINDS = "Use CSV, JSON, Parquet, Feather or xlsx, plain, gzipped or zipped."
# A .txt or a .zip may hold bars too, or anything else.
TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".parquet",
    ".feather",
    ".arrow",
    ".xlsx",
    ".gz",
)

_MAX_DEPTH = 3  # archives within archives
# With Korean among these, Chinese headers would be taken for it.
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1254", "gb18030", "cp932", "big5")
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"BZh9": "packed with bzip2",
    b"\xfd7zXZ": "packed with xz",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!": "a RAR archive",
}


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    packing: tuple[str, ...]


def check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{name} is too large: the limit is {limit // MEBIBYTE:,} MiB, unpacked. "
            "Use a shorter range or longer bars."
        )


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    """Around another library's parser, which may raise anything at all on damaged bytes."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = clipped(str(error), 200).strip(". ") or type(error).__name__
        raise InputError(
            f"Cannot read {name} as {kind}: {cause}. "
            "It may be damaged or cut short, so export or download it again."
        ) from None


@contextmanager
def opening(name: str) -> Iterator[None]:
    """Around a look at the file system, which may refuse a path or its very spelling."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot open {name}: {cause}. Check the path and its rights.") from None


def open_files(name: str) -> Iterator[File]:
    """Each file that the name stands for, one at a time and in order of name."""
    budget = _Budget(name)
    with opening(name):
        paths = find_paths(name)
        check_size(sum(path.stat().st_size for path in paths.values()), name, MAX_BYTES)
        for shown, path in paths.items():
            with path.open("rb") as stream:
                size = path.stat().st_size
                # A pipe has no size, and a device may have no end.
                content = stream.read() if size > 0 else budget.drain(stream)
            yield from _unpack(File(shown, content, ()), budget)


def to_utf8(content: bytes, name: str) -> tuple[bytes, str]:
    """The text with plain line ends, and the name of the encoding that it was in."""
    for mark, kind in _UNSUPPORTED.items():
        if content.startswith(mark):
            raise InputError(f"{name} is {kind}, which cannot be read. {KINDS}")
    content, codec = content.removeprefix(BOM_UTF8), "utf_8"
    if not content.isascii() or b"\0" in content:  # else Arrow can parse it with no copy
        try:
            text, codec = decode(content, code_pages=_CODE_PAGES)
            content = text.encode()
        except UnicodeError:
            if b"\0" not in content:
                raise NoTableError(
                    f"{name} is not text, or its encoding is not known. Save it as UTF-8. {KINDS}"
                ) from None
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (place := content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, place) + 1
        raise NoTableError(f"{name}, line {line:,}: this is not text, or it is damaged. {KINDS}")
    return content.removesuffix(b"\x1a"), codec.upper().replace("_", "-")  # DOS ends files so


class _Budget:
    def __init__(self, name: str) -> None:
        self.name, self.used, self.files = name, 0, 0

    def expect(self, size: int) -> None:
        check_size(self.used + size, self.name, MAX_BYTES)

    def spend(self, size: int) -> None:
        self.expect(size)
        self.used += size
        self.files += 1
        if self.files > MAX_FILES:
            raise InputError(f"{self.name} has more than {MAX_FILES:,} files. Name fewer.")

    def drain(self, stream: IO[bytes] | gzip.GzipFile) -> bytes:
        """Read in pieces, since the size that an archive states may be false."""
        gathered = io.BytesIO()
        while piece := stream.read(MEBIBYTE):
            self.expect(gathered.tell() + len(piece))
            gathered.write(piece)
        return gathered.getvalue()


def find_paths(name: str, demo: str = "demo:sp500") -> dict[str, Path]:
    """The files that a path, a folder or a pattern stands for, by the names to show."""
    path = Path(name).expanduser()
    if name and path.is_dir():
        found = [Path(name, child.name) for child in path.iterdir()]
    elif name and path.exists():
        return {name: path}
    elif set(name) & set("*?["):
        found = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    else:
        raise InputError(
            f"There is no file {name}. Check the path, or use a built-in series such as {demo}."
        )
    paths = {str(each): each.expanduser() for each in sorted(found) if not _is_junk(each.name)}
    if paths := {shown: each for shown, each in paths.items() if each.is_file()}:
        return paths
    raise InputError(f"There are no files in {name}. Check the path; subfolders need a pattern.")


def _is_junk(name: str) -> bool:
    """What systems and programs leave beside a user's files."""
    base = PurePath(name).name.lower()
    return base.startswith((".", "~$")) or base in ("thumbs.db", "desktop.ini")


def _unpack(file: File, budget: _Budget) -> Iterator[File]:
    name, content = file.name, file.content
    if len(file.packing) > _MAX_DEPTH:
        raise InputError(f"{name} has archives nested too deeply. Unpack it first.")
    if content.startswith(b"\x1f\x8b"):
        # The last four bytes give the size, unless the file is cut, when they give anything.
        if (stated := int.from_bytes(content[-4:], "little")) <= 1032 * len(content):
            try:
                budget.expect(stated)
            except InputError as error:
                raise InputError(f"{error} If it is smaller than that, it is cut short.") from None
        with decoding(name, "gzip"), gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            content = budget.drain(stream)
        yield from _unpack(File(name, content, (*file.packing, "gzipped")), budget)
    elif content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield from _unzip(file, budget)
    else:
        budget.spend(len(content))
        yield file


def _unzip(file: File, budget: _Budget) -> Iterator[File]:
    with decoding(file.name, "a zip archive"):
        archive = zipfile.ZipFile(io.BytesIO(file.content))
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not _is_junk(member.filename)
        ]
    size = sum(member.file_size for member in archive.infolist())
    if "xl/workbook.xml" in archive.namelist():
        check_size(size, file.name, MAX_SLOW_BYTES)
        budget.spend(size)
        yield file
        return
    budget.expect(size)
    if not members:
        raise InputError(f"{file.name} is an empty archive. {KINDS}")
    for member in sorted(members, key=lambda member: member.filename):
        name = f"{file.name}/{clipped(member.filename, 200)}"
        with decoding(name, "a zip archive"), archive.open(member) as stream:
            content = budget.drain(stream)
        yield from _unpack(File(name, content, (*file.packing, "zipped")), budget)
