"""Pictures of what was found in captures."""

import io
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radioprint.capture.frames import CsiCapture
from radioprint.capture.opening import Capture
from radioprint.capture.recording import Recording
from radioprint.errors import RadioprintError
from radioprint.files import write_whole
from radioprint.inspection import find_spans
from radioprint.signal.front_end import CsiFrontEnd
from radioprint.signal.structure import power
from radioprint.signal.traits import unit_power

log = logging.getLogger(__name__)

MOST_PANELS = 12
PICTURE_TYPES = (".png", ".svg", ".pdf", ".jpg")
_BINS, _COLUMNS = 128, 1200


def plot_captures(captures: Sequence[Capture], path: Path) -> None:
    """One panel for each capture: a spectrogram with its transmissions marked, or the magnitude of its CSI."""
    if path.suffix.lower() not in PICTURE_TYPES:
        raise RadioprintError(f"{path}: is not the name of a picture. End it in one of {', '.join(PICTURE_TYPES)}.")
    if not captures:
        raise RadioprintError("There is nothing to plot. Name a recording or a CSI capture.")
    if len(captures) > MOST_PANELS:
        log.warning("Plotting the first %d of %d captures", MOST_PANELS, len(captures))
        captures = captures[:MOST_PANELS]
    figure = Figure(figsize=(11, 2.8 * len(captures)), layout="constrained")
    for axes, capture in zip(figure.subplots(len(captures), squeeze=False)[:, 0], captures, strict=True):
        axes.set_title(capture.name, loc="left", fontsize=9, parse_math=False)
        if isinstance(capture, Recording):
            _spectrogram(axes, capture)
        else:
            _magnitudes(axes, capture)
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix.lower()[1:], dpi=110)
    write_whole(path, content.getvalue())
    log.info("Wrote %s", path)


def _spectrogram(axes: Axes, recording: Recording) -> None:
    """A column is the mean of all the spectra that it covers, so a long recording loses no short burst."""
    per_column = max(1, -(-recording.length // _BINS // _COLUMNS)) * _BINS
    image, taper = np.zeros((-(-recording.length // per_column), _BINS)), np.hanning(_BINS).astype(np.float32)
    offset = 0
    for block in recording.read(1 << 18):
        frames = np.pad(np.where(np.abs(block) < 1e15, block, 0), (0, -len(block) % _BINS)).reshape(-1, _BINS)
        columns, heads = np.unique((offset + _BINS * np.arange(len(frames))) // per_column, return_index=True)
        image[columns] += np.add.reduceat(power(np.fft.fft(frames * taper)), heads)
        offset += len(block)
    level = 10 * np.log10(np.fft.fftshift(image, axes=1).T * _BINS / per_column / (taper @ taper) + 1e-20)
    rate = recording.sample_rate
    tick, edge = (1e3 / rate, rate / 2e3) if rate else (1, 0.5)
    low, high = max(np.quantile(level, 0.2), level.max() - 70), level.max()
    extent = (0, len(image) * per_column * tick, -edge, edge)
    picture = axes.imshow(level, origin="lower", aspect="auto", extent=extent, vmin=low, vmax=high, cmap="magma")
    axes.figure.colorbar(picture, label="dB", pad=0.01)
    axes.set(xlabel="Time (ms)" if rate else "Sample", ylabel="Offset (kHz)" if rate else "Cycles a sample")
    if not recording.row_length:
        spans = list(find_spans(recording))
        colours = [("#00e5ff", "#76ff03", "#ffffff")[transmission % 3] for _, _, transmission in spans]
        bars = [(start * tick, length * tick) for start, length, _ in spans]
        axes.broken_barh(bars, (0.88 * edge, 0.1 * edge), color=colours, linewidth=0.5)
        axes.set_title("bars: bursts, coloured by transmission", loc="right", fontsize=8)


def _magnitudes(axes: Axes, capture: CsiCapture) -> None:
    """The first frames of the first layout."""
    layout, rows = None, []
    for frames in capture.read(Counter()):
        layout = layout or CsiFrontEnd.of(frames)
        if layout == CsiFrontEnd.of(frames):
            rows += list(np.abs(unit_power(frames.csi[:_COLUMNS])[0]))
        if len(rows) >= _COLUMNS:
            break
    if layout:
        picture = axes.pcolormesh(np.arange(len(rows)), layout.subcarriers, np.transpose(rows), shading="nearest")
        axes.figure.colorbar(picture, label="Magnitude", pad=0.01)
    axes.set(xlabel="Frame and chain", ylabel="Subcarrier")
