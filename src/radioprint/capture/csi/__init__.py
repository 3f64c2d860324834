"""Readers for Wi-Fi channel state information."""

from radioprint.capture.csi.arrays import from_array
from radioprint.capture.csi.formats import STREAM_FORMATS, open_csi

__all__ = ["STREAM_FORMATS", "from_array", "open_csi"]
