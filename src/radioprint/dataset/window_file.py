"""Windows in a temporary file. They are read, not mapped, since each touched page of a map stays resident."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.errors import RadioprintError

Rows = NDArray[np.int64]

_ON_DISK = "/var/tmp"  # /tmp is often held in memory


class WindowFile:
    """Indexed like an array of (windows, width). The file has no name, so it cannot outlive the process."""

    def __init__(self, width: int) -> None:
        self._width, self._lock, self._used = width, threading.Lock(), 0
        self._free: Rows = np.empty(0, np.int64)
        self.slots: Rows = np.empty(0, np.int64)
        """Where in the file each row lies."""
        chosen = "TMPDIR" in os.environ or not os.access(_ON_DISK, os.W_OK)
        self._folder = tempfile.gettempdir() if chosen else _ON_DISK
        with self._explained():
            self._file = tempfile.TemporaryFile(prefix="radioprint-", dir=self._folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.slots), self._width

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, rows: int | slice | NDArray[Any]) -> Samples:
        slots = np.asarray(self.slots[rows])
        values = np.empty((*slots.shape, self._width), np.complex64)
        self._transfer(self._file.readinto, slots.ravel(), values)
        return values

    def write(self, values: Samples) -> Rows:
        """Store windows, over released ones where there are any, and return their slots."""
        reused, self._free = self._free[: len(values)], self._free[len(values) :]
        slots = np.concatenate([reused, self._used + np.arange(len(values) - len(reused))])
        self._used += len(values) - len(reused)
        self._transfer(self._file.write, slots, np.ascontiguousarray(values, np.complex64))
        return slots

    def release(self, slots: Rows) -> None:
        self._free = np.sort(np.concatenate([self._free, slots]))

    def _transfer(self, move: Any, slots: Rows, values: Samples) -> None:
        """One call for each stretch of consecutive slots, and more if the system moves only a part of it."""
        size, content = 8 * self._width, values.reshape(-1).view(np.uint8).data
        first = np.flatnonzero(np.diff(slots, prepend=-2) != 1)
        borders = (size * np.append(first, len(slots))).tolist()
        with self._lock, self._explained():
            for offset, low, high in zip((size * slots[first]).tolist(), borders, borders[1:], strict=False):
                self._file.seek(offset)
                while low < high:
                    if not (moved := move(content[low:high])):
                        raise OSError(0, "the file was cut short")
                    low += moved

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            wanted = 8 * self._width * self._used / 1e6
            raise RadioprintError(
                f"{self._folder}: cannot hold the windows, {wanted:,.1f} MB so far ({error.strerror}). Free some "
                "space, or set TMPDIR to a folder on a larger disk."
            ) from error
