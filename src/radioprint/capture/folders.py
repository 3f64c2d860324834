"""Which files in a folder are captures."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from radioprint.capture.csi import open_csi
from radioprint.capture.iq import sigmf
from radioprint.capture.opening import TEXT, explained
from radioprint.errors import RadioprintError

log = logging.getLogger(__name__)

_CLUTTER = {
    *(".md", ".rst", ".pdf", ".rtf", ".doc", ".docx", ".odt", ".xls", ".xlsx", ".ods", ".html", ".htm"),
    *(".png", ".jpg", ".jpeg", ".gif", ".bmp", ".svg", ".webp", ".heic", ".tif", ".tiff"),
    *(".json", ".xml", ".yaml", ".yml", ".toml", ".ini", ".db", ".lnk", ".py", ".ipynb", ".sh", ".m", ".grc"),
    *(".ppt", ".pptx", ".odp", ".pages", ".numbers", ".tex", ".eps", ".fig", ".mp4", ".mov", ".url", ".bat", ".ps1"),
    *(".bak", ".tmp", ".md5", ".sha256"),
    *(".radioprint", ".onnx", ".sigmf-collection"),
}
_CLUTTER_NAMES = {"readme", "license", "licence", "notes", "makefile", "icon\r"}
_HIDDEN = (".", "__MACOSX", "__pycache__", "~$", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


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
    entries = [entry for entry in entries if not entry.name.startswith(_HIDDEN)]
    described = {_described(Path(entry.path)) for entry in entries if entry.name.lower().endswith(sigmf.META)}
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {real})
        elif entry.name not in described and _is_capture(Path(entry.path)):
            yield entry.path


def _described(path: Path) -> str | None:
    """The data file of another format that SigMF metadata names. It is read through that."""
    with suppress(RadioprintError, OSError):  # opening it as a capture gives the message
        if not sigmf.partner(path, sigmf.DATA).exists() and (dataset := sigmf.read_metadata(str(path)).dataset):
            return None if dataset.lower().endswith(sigmf.META) else dataset
    return None


def _is_capture(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == sigmf.DATA:
        return not sigmf.partner(path, sigmf.META).exists()  # a pair is listed once, and a lone half is an error
    return suffix not in _CLUTTER and path.name.lower() not in _CLUTTER_NAMES and not is_table(str(path))


def is_table(name: str) -> bool:
    """Whether a file is text but not an ESP32 log: notes, or a manifest."""
    if Path(name).suffix.lower() not in TEXT or not Path(name).is_file():
        return False
    try:
        return open_csi(name) is None
    except (RadioprintError, OSError):
        return False  # opening it as a capture gives the message
