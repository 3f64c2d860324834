"""Checks the numeric arrays of a MATLAB file before v7.3.

SciPy looks an array's storage type up in a table without checking it, so one changed byte can crash the process.
"""

import struct
import zlib
from pathlib import Path

_COMPRESSED = 15
_NUMERIC_CLASSES = range(6, 16)
_NUMERIC_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13}
_COMPLEX = 0x800
_FLAGS_AT, _SHAPE_AT = 16, 24
_HEADER_ROOM = 1 << 16


def check_arrays(name: str, most: int) -> None:
    """Raises ValueError, struct.error or zlib.error for an array that is damaged, or has over `most` bytes."""
    with Path(name).open("rb") as file:
        head = file.read(128)
        if 0 in head[:4]:  # version 4, which SciPy reads in Python
            return
        order = "<" if head[126:] == b"IM" else ">"
        while tag := file.read(8):
            kind, size = struct.unpack(order + "2I", tag)
            following, stored = file.tell() + size, file.read(min(size, _HEADER_ROOM))
            (flags,) = struct.unpack_from(order + "I", _unpacked(tag, kind, stored, _SHAPE_AT), _FLAGS_AT)
            if flags & 0xFF in _NUMERIC_CLASSES:
                stored += file.read(min(size, 2 * most + _HEADER_ROOM) - len(stored))
                _check_parts(_unpacked(tag, kind, stored, most + _HEADER_ROOM), order, 2 if flags & _COMPLEX else 1)
            file.seek(following)


def _unpacked(tag: bytes, kind: int, stored: bytes, most: int) -> bytes:
    return zlib.decompressobj().decompress(stored, most) if kind == _COMPRESSED else tag + stored


def _check_parts(array: bytes, order: str, parts: int) -> None:
    """After the flags come the shape, the name, the real part and any imaginary one, each with its type and size."""
    place = _SHAPE_AT
    for number in range(2 + parts):
        kind, size = struct.unpack_from(order + "2I", array, place)
        if kind >> 16:  # up to four bytes share their tag
            kind, size = kind & 0xFFFF, 0
        if place + 8 + size > len(array) or (number >= 2 and kind not in _NUMERIC_TYPES):
            raise ValueError("an array has a type or size that MATLAB does not write")
        place += 8 + size + -size % 8
