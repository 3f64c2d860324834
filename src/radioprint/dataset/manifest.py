"""CSV manifests that name the device, session and address of each capture."""

import csv
import io
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from radioprint.capture.limits import check_count
from radioprint.capture.opening import explained
from radioprint.errors import RadioprintError

EVERY_SENDER = "*"
MAX_BYTES = 64 << 20
MOST_LINES = 1 << 21  # a spreadsheet can save a million empty rows
_HEADER_WITHIN = 20  # rows
_UNSEEN = " \0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
_ALIASES = {"mac": "address", "mac address": "address", "sender": "address"}


Listing = Callable[[Path], dict[str, list[str]]]


class Row(NamedTuple):
    path: str
    device: str
    session: str | None
    address: str | None
    """As `normal_address` spells it, or `EVERY_SENDER`."""


def normal_address(text: str) -> str | None:
    """A MAC address in any usual spelling as ``02:00:00:00:00:01``; None for other text."""
    digits = re.sub(r"[:.\- ]", "", text)
    return bytes.fromhex(digits).hex(":") if re.fullmatch(r"[0-9a-fA-F]{12}", digits) else None


def read_manifest(name: str) -> list[Row]:
    """The rows of a manifest, with paths spelled from where it lies."""
    with explained(name):
        if Path(name).stat().st_size > MAX_BYTES:
            raise RadioprintError(f"{name}: is over {MAX_BYTES >> 20} MiB, too large for a manifest. Split it.")
        content = Path(name).read_bytes()
        check_count(name, max(map(content.count, b"\r\n")), MOST_LINES, "lines", "List folders, not their files.")
        try:
            table, columns = _table(name, content.decode(json.detect_encoding(content)))
            listing = cache(_listing)
            rows = [
                _row(name, n, columns, cells, listing) for n, cells in table if any(cells) and _names(cells) != columns
            ]
        except UnicodeDecodeError as error:
            raise RadioprintError(f"{name}: is not CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from error
        except csv.Error as error:
            raise RadioprintError(f"{name}: is not CSV ({error}). Look for a quote that is never closed.") from error
    if not rows:
        raise RadioprintError(f"{name}: lists no captures. Add a row for each.")
    return rows


def _names(cells: list[str]) -> list[str]:
    return [_ALIASES.get(cell.lower(), cell.lower()) for cell in cells]


def _table(name: str, text: str) -> tuple[Iterator[tuple[int, list[str]]], list[str]]:
    """The numbered rows under the header, and its column names. The separator is the one that reveals the header."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=separator != "\t")
        rows = ((reader.line_num, [cell.strip().strip(_UNSEEN) for cell in cells]) for cells in reader)
        for _, cells in islice(rows, _HEADER_WITHIN):
            columns = _names(cells)
            if {"path", "device"} <= set(columns):
                if twice := [column for column in Row._fields if columns.count(column) > 1]:
                    raise RadioprintError(f"{name}: has two columns named {twice[0]}. Remove one.")
                return rows, columns
    if "CSI_DATA" in text:
        raise RadioprintError(
            f"{name}: is neither a manifest nor an ESP32 log with CSI_DATA first. Restore its columns."
        )
    raise RadioprintError(f"{name}: has no header with the columns path and device. Start it with 'path,device'.")


def _row(name: str, line: int, columns: list[str], cells: list[str], listing: Listing) -> Row:
    if any(cells[len(columns) :]):
        raise RadioprintError(f"{name}: line {line} has more cells than the header. Quote cells that hold a separator.")
    values = dict(zip(columns, cells, strict=False))
    for column in ("path", "device"):
        if not values.get(column):
            raise RadioprintError(f"{name}: line {line} has no {column}. Fill it in, or remove the line.")
    if any("\n" in values.get(column, "") for column in Row._fields):
        raise RadioprintError(f"{name}: line {line} ends a cell of several lines. Look for a quote that is not closed.")
    written = values.get("address")
    address = written if written == EVERY_SENDER else normal_address(written or "")
    if written and address is None:
        raise RadioprintError(f"{name}: line {line}: {written!r} is not an address. Write it like 02:00:00:00:00:01.")
    path = Path(name).parent / values["path"].replace("\\", "/")
    if (found := _find(path, listing)) is None:
        raise RadioprintError(f"{name}: line {line}: {path} does not exist. Paths start from the manifest's folder.")
    device, session = (values.get(column, "").replace("\N{NO-BREAK SPACE}", " ") for column in ("device", "session"))
    return Row(str(found), device, session or None, address)


def _find(path: Path, listing: Listing) -> Path | None:
    """The path, or the only one that Windows and macOS would take for it: in another case, or with accents apart."""
    if os.path.exists(path):  # noqa: PTH110 - Path's raises for a name that is too long
        return path
    found = Path()
    for part in path.parts:
        names = [part] if os.path.exists(found / part) else listing(found).get(_folded(part), [])  # noqa: PTH110
        if len(names) != 1:
            return None
        found /= names[0]
    return found if found.exists() else None


def _listing(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in folder.iterdir() if folder.is_dir() else ():
        names[_folded(path.name)].append(path.name)
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
