"""The table of CSI formats, and opening a file as the one that recognises it."""

from collections import Counter
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from radioprint.capture.csi import esp32, feitcsi, intel5300, nexmon, picoscenes
from radioprint.capture.csi.atheros import Atheros
from radioprint.capture.csi.batch import Batch, assemble
from radioprint.capture.csi.deepcrf import open_deepcrf
from radioprint.capture.csi.npz import open_npz
from radioprint.capture.frames import CsiCapture, Frames
from radioprint.errors import RadioprintError

HEAD_BYTES = 1 << 20
_PCAPNG = b"\n\r\r\n"
CONTAINERS = (b"PK\x03\x04", b"\x93NUMPY", b"\x89HDF", b"MATLAB")


class StreamFormat(NamedTuple):
    """A format that is read from front to back, so from a pipe as well as from a file."""

    name: str
    recognises: Callable[[bytes], bool]
    """Judges by the first bytes."""
    parse: Callable[[BufferedIOBase, Counter[str]], Iterator[list[Batch]]]
    remedy: str
    """What to do about a capture with no frames."""

    def read(self, stream: BufferedIOBase, skipped: Counter[str]) -> Iterator[Frames]:
        """The frames of a stream that is at its first byte."""
        return assemble(self.parse(stream, skipped), skipped)


_AGAIN = "Record again while a device is sending."
STREAM_FORMATS = (
    StreamFormat(
        "Nexmon",
        nexmon.recognises,
        nexmon.parse,
        "Record with `tcpdump -i wlan0 dst port 5500 -w FILE` while Nexmon CSI runs.",
    ),
    StreamFormat("PicoScenes", picoscenes.recognises, picoscenes.parse, _AGAIN),
    StreamFormat("Intel 5300", intel5300.recognises, intel5300.parse, _AGAIN),
    *(StreamFormat("Atheros", log.recognises, log.parse, _AGAIN) for log in map(Atheros, "<>")),
    StreamFormat("FeitCSI", feitcsi.recognises, feitcsi.parse, _AGAIN),
    StreamFormat(
        "ESP32",
        esp32.recognises,
        esp32.parse,
        "Each CSI_DATA line needs the sender's address and a whole list of integers in brackets: "
        "check the baud rate, and print raw CSI.",
    ),
)


def open_csi(path: str, *, bandwidth: int | None = None) -> CsiCapture | None:
    """Open a CSI capture, recognised by its content; None if the file is something else.

    `bandwidth` (MHz) is for arrays, which cannot state theirs. It is an error if a file contradicts it.
    """
    try:
        with Path(path).open("rb") as stream:
            head = stream.read(HEAD_BYTES)
    except OSError:
        return None
    if capture := open_npz(path, head, bandwidth) or open_deepcrf(path, head, bandwidth):
        return capture
    format = stream_format(path, head)
    return None if format is None else _open_stream(path, format, bandwidth)


def stream_format(path: str, head: bytes) -> StreamFormat | None:
    """The format that recognises a capture's first bytes."""
    if head.startswith(CONTAINERS):
        return None
    if head.startswith(_PCAPNG) and head[8:12] in (b"\x4d\x3c\x2b\x1a", b"\x1a\x2b\x3c\x4d"):
        raise RadioprintError(f"{path}: this is pcapng, not pcap. Convert it with `editcap -F pcap IN OUT.pcap`.")
    return next((format for format in STREAM_FORMATS if format.recognises(head)), None)


def _open_stream(path: str, format: StreamFormat, bandwidth: int | None) -> CsiCapture:
    def blocks(skipped: Counter[str]) -> Iterator[list[Batch]]:
        try:
            with Path(path).open("rb") as stream:
                yield from format.parse(stream, skipped)
        except OSError as error:
            raise RadioprintError(f"{path}: cannot be read ({error.strerror}). Check the file and its disk.") from error

    passed: Counter[str] = Counter()
    widths = set()
    for batch in (batch for block in blocks(passed) for batch in block):
        widths.add(batch.tuned or batch.bandwidth or 0)
        if bandwidth is None or bandwidth in widths:
            return CsiCapture(name=path, format=format.name, read=lambda skipped: assemble(blocks(skipped), skipped))
    if widths:
        found = " and ".join(map(str, sorted(widths)))
        raise RadioprintError(f"{path}: this capture is {found} MHz wide, not {bandwidth} MHz. Leave out --bandwidth.")
    reasons = ", ".join(f"{reason}: {count}" for reason, count in sorted(passed.items()))
    raise RadioprintError(
        f"{path}: holds no readable {format.name} frames{f' ({reasons})' if reasons else ''}. {format.remedy}"
    )
