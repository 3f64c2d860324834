"""Readers for Wi-Fi channel state information."""

from pathlib import Path

from radioprint.capture.csi.arrays import from_array
from radioprint.capture.csi.npz import open_npz
from radioprint.capture.frames import CsiCapture

__all__ = ["from_array", "open_csi"]


def open_csi(path: str, *, bandwidth: int | None = None) -> CsiCapture | None:
    """Open a CSI capture, recognised by its content; None if the file is something else."""
    with Path(path).open("rb") as stream:
        return open_npz(path, stream.read(64), bandwidth)
