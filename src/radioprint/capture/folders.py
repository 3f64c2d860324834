"""Which files in a folder are captures."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from radioprint.capture.csi import open_csi
from radioprint.capture.iq import sigmf
from radioprint.capture.opening import explained
from radioprint.errors import RadioprintError

log = logging.getLogger(__name__)

_CLUTTER = {
    *(".md", ".rst", ".pdf", ".rtf", ".doc", ".docx", ".odt", ".xls", ".xlsx", ".ods", ".html", ".htm"),
    *(".png", ".jpg", ".jpeg", ".gif", ".bmp", ".svg", ".webp", ".heic", ".tif", ".tiff"),
    *(".json", ".xml", ".yaml", ".yml", ".toml", ".ini", ".db", ".lnk", ".py", ".ipynb", ".sh", ".m", ".grc"),
    *(".radioprint", ".onnx", ".sigmf-collection"),
}
_CLUTTER_NAMES = {"readme", "license", "licence", "notes", "makefile"}
_TEXT = {".txt", ".log", ".csv", ".tsv"}


def find_captures(path: str) -> list[str]:
    """The file itself, or the captures in and below a folder in order of name, each spelled from `path`."""
    if not Path(path).is_dir():
        return [path]
    with explained(path):
        found = list(_walk(path, frozenset()))
    if not found:
        raise RadioprintError(f"{path}: holds no captures. Name a folder of recordings.")
    return found


def _walk(folder: str, ancestors: frozenset[Path]) -> Iterator[str]:
    real = Path(folder).resolve()
    if real in ancestors:
        return
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    if ancestors and not entries:
        log.warning("%s: is empty", folder)
    for entry in entries:
        if entry.name.startswith((".", "__MACOSX", "~$")):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {real})
        elif _is_capture(Path(entry.path)):
            yield entry.path


def _is_capture(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == sigmf.DATA:
        return not sigmf.partner(path, sigmf.META).exists()  # a pair is listed once, and a lone half is an error
    return suffix not in _CLUTTER and path.name.lower() not in _CLUTTER_NAMES and not is_table(str(path))


def is_table(name: str) -> bool:
    """Whether a file is text but not an ESP32 log: notes, or a manifest."""
    if Path(name).suffix.lower() not in _TEXT or not Path(name).is_file():
        return False
    try:
        return open_csi(name) is None
    except (RadioprintError, OSError):
        return False  # opening it as a capture gives the message
