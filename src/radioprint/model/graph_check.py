"""Checks that an ONNX graph is whole in itself, before ONNX Runtime sees it.

A graph can name other files: as a tensor's external data, or through operators from outside the standard set. So only
the protobuf fields that a plain graph needs are allowed. The `onnx` package is not needed for this.
"""

from collections.abc import Iterator
from typing import Any

# The allowed field numbers of each message in onnx.proto, each with those of its own message if it is looked into.
_TENSOR = dict.fromkeys((1, 2, 4, 5, 7, 8, 9))  # shape, type, name and values; not 13 or 14, which place them outside
_ATTRIBUTE = dict.fromkeys((1, 2, 3, 4, 7, 8, 20))  # name, type, numbers and text; no tensor or inner graph
_NODE = dict.fromkeys((1, 2, 3, 4)) | {5: _ATTRIBUTE}  # inputs, outputs, name and operator; no domain
_GRAPH = dict.fromkeys((2, 11, 12, 13)) | {1: _NODE, 5: _TENSOR}  # name and shapes; no sparse tensor
_MODEL = dict.fromkeys((1, 2, 3, 8)) | {7: _GRAPH}  # versions and producer; no function or metadata

_VARINT, _SIZED, _FIXED = 0, 2, {1: 8, 5: 4}


def check_graph(graph: bytes) -> None:
    """Raises ValueError for a graph that could make ONNX Runtime read anything else."""
    try:
        _check(memoryview(graph), _MODEL)
    except (IndexError, KeyError) as error:
        raise ValueError("its network is not an ONNX graph") from error


def _check(message: memoryview, allowed: dict[int, Any]) -> None:
    for number, content in _fields(message):
        if number not in allowed:
            raise ValueError("its network has parts that can refer to other files, which no model does")
        if allowed[number]:
            _check(content, allowed[number])


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    place = 0
    while place < len(message):
        tag, start = _varint(message, place)
        if tag & 7 == _VARINT:
            start = place = _varint(message, start)[1]
        elif tag & 7 == _SIZED:
            size, start = _varint(message, start)
            place = start + size
        else:
            place = start + _FIXED[tag & 7]
        if place > len(message):
            raise IndexError(place)
        yield tag >> 3, message[start:place]


def _varint(message: memoryview, place: int) -> tuple[int, int]:
    """The number at a place, and the place after it."""
    value = 0
    for count in range(10):
        value |= (message[place + count] & 127) << 7 * count
        if message[place + count] < 128:
            return value, place + count + 1
    raise IndexError(place)
