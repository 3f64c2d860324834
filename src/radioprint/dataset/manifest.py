"""CSV manifests that name the device, session and address of each capture."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from radioprint.capture.opening import explained
from radioprint.errors import RadioprintError

EVERY_SENDER = "*"
MAX_BYTES = 64 << 20
_HEADER_WITHIN = 20  # rows
_ALIASES = {"mac": "address", "mac address": "address", "sender": "address"}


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
        try:
            table, columns = _table(name, Path(name).read_text(encoding="utf-8-sig"))
        except (UnicodeDecodeError, csv.Error) as error:
            raise RadioprintError(f"{name}: is not CSV in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from error
    rows = [_row(name, line, columns, cells) for line, cells in table if any(cells) and _names(cells) != columns]
    if not rows:
        raise RadioprintError(f"{name}: lists no captures. Add a row for each.")
    return rows


def _names(cells: list[str]) -> list[str]:
    return [_ALIASES.get(cell.lower(), cell.lower()) for cell in cells]


def _table(name: str, text: str) -> tuple[list[tuple[int, list[str]]], list[str]]:
    """The numbered rows under the header, and its column names. The separator is the one that reveals the header."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
        rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        for _, (_, cells) in zip(range(_HEADER_WITHIN), rows, strict=False):
            columns = _names(cells)
            if {"path", "device"} <= set(columns):
                if twice := [column for column in Row._fields if columns.count(column) > 1]:
                    raise RadioprintError(f"{name}: has two columns named {twice[0]}. Remove one.")
                return list(rows), columns
    raise RadioprintError(f"{name}: has no header with the columns path and device. Start it with 'path,device'.")


def _row(name: str, line: int, columns: list[str], cells: list[str]) -> Row:
    if any(cells[len(columns) :]):
        raise RadioprintError(f"{name}: line {line} has more cells than the header. Quote cells that hold a separator.")
    values = dict(zip(columns, cells, strict=False))
    for column in ("path", "device"):
        if not values.get(column):
            raise RadioprintError(f"{name}: line {line} has no {column}. Fill it in, or remove the line.")
    written = values.get("address")
    address = written if written == EVERY_SENDER else normal_address(written or "")
    if written and address is None:
        raise RadioprintError(f"{name}: line {line}: {written!r} is not an address. Write it like 02:00:00:00:00:01.")
    path = Path(name).parent / values["path"].replace("\\", "/")
    if not path.exists():
        raise RadioprintError(f"{name}: line {line}: {path} does not exist. Paths start from the manifest's folder.")
    device, session = (values.get(column, "").replace("\N{NO-BREAK SPACE}", " ") for column in ("device", "session"))
    return Row(str(path), device, session or None, address)
