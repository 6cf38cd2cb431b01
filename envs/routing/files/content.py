"""A file's bytes, text or XML, within a size limit."""

import gzip
import math
import zlib
from pathlib import Path
from xml.etree import ElementTree

from marl_zoo.envs.errors import UserError


def kind_of(path: Path) -> str:
    """The extension in lower case, looking through ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(f"{path}: larger than the limit of {limit // 10**6:,} MB.")


def read_bytes(path: Path, limit: int) -> bytes:
    if not path.is_file():
        raise UserError(f"Cannot read {path}: there is no such file.")
    check_size(path, path.stat().st_size, limit)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None
    check_size(path, len(content), limit)
    return content


def read_text(path: Path, limit: int) -> str:
    """UTF-8 text, with every line ending in a line feed."""
    content = read_bytes(path, limit).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
    else:
        if "\0" not in text:
            return text
        line = text.count("\n", 0, text.index("\0")) + 1
    raise UserError(f"{path}, line {line}: not UTF-8 text. Save the file as text in UTF-8.")


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        raise ElementTree.ParseError("a DOCTYPE could expand without limit, so remove it")


def read_xml(path: Path, limit: int) -> ElementTree.Element:
    content = read_bytes(path, limit)
    try:
        return ElementTree.fromstring(content, ElementTree.XMLParser(target=_NoDoctype()))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path}: cannot read the XML: {error}.") from None


def child_text(element: ElementTree.Element, route: str) -> str:
    """The text at "a/b" below an element, in any namespace; empty if there is none."""
    return element.findtext("/".join(f"{{*}}{tag}" for tag in route.split("/")), "").strip()


def to_number(value: object) -> float:
    """NaN for anything that is not a number, which then fails every check of its range."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan
