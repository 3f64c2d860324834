"""What a capture, data set or model holds, as radioprint reads it."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from radioprint.capture.folders import find_captures, is_table
from radioprint.capture.frames import CsiCapture
from radioprint.capture.opening import Capture, Hints, open_capture
from radioprint.capture.recording import BLOCK_SIZE, Recording
from radioprint.dataset.labels import Source, count_senders
from radioprint.dataset.sources import find_sources, label_by_folders
from radioprint.errors import RadioprintError
from radioprint.model.file import format_version, is_model
from radioprint.model.model import PathLike, load
from radioprint.model.parallel import one_blas_thread
from radioprint.signal.bursts import whole_bursts
from radioprint.signal.front_end import CsiFrontEnd, IqFrontEnd
from radioprint.signal.windows import choose_window

Summary = dict[str, Any]

_FIRST = 2  # values shown, to check the sample type by
_ASSUMED_RATE = 1e6  # only for the gaps that join pulses, in a file that does not say


def inspect(
    path: PathLike, *, format: str | None = None, sample_rate: float | None = None, bandwidth: int | None = None
) -> list[Summary]:
    """Describe a model, or each capture of a file, folder or manifest, as ``inspect --json`` does.

    A file of a folder that cannot be read has only "file" and "error"; any other failure is raised.
    """
    hints = Hints(format=format, sample_rate=sample_rate, bandwidth=bandwidth)
    return [summary for summary, _ in examine(os.fspath(path), hints)]


def examine(path: str, hints: Hints) -> Iterator[tuple[Summary, Capture | None]]:
    if is_model(path):
        yield _model_summary(path), None
    elif is_table(path):
        yield from ((_summary(source.capture, source), source.capture) for source in find_sources(path, hints))
    else:
        for name in find_captures(path):
            try:
                capture, source = open_capture(name, hints), None
                with suppress(RadioprintError):  # it need not have a label
                    source = label_by_folders(capture, Path(path))
                yield _summary(capture, source), capture
            except RadioprintError as error:
                if name == path:
                    raise
                yield {"file": name, "error": str(error)}, None


def _summary(capture: Capture, source: Source | None) -> Summary:
    with one_blas_thread():
        details = _iq_summary(capture) if isinstance(capture, Recording) else _csi_summary(capture)
    labels = {"devices": list(source.devices) if source else [], "session": source.session if source else None}
    return {"file": capture.name, "format": capture.format, **details, **labels}


def _pairs(values: Any) -> list[list[float]]:
    return [[value.real, value.imag] for value in np.nan_to_num(values[:_FIRST]).tolist()]


def find_spans(recording: Recording) -> Iterator[tuple[int, int, int]]:
    """The (start, length, transmission) of each burst of a stream."""
    return whole_bursts(recording.read(BLOCK_SIZE), recording.sample_rate or _ASSUMED_RATE)


def _iq_summary(recording: Recording) -> Summary:
    summary: Summary = {
        "kind": "iq",
        "samples": recording.length,
        "sample_rate": recording.sample_rate,
        "frequency": recording.frequency,
        "first": _pairs(next(recording.read(_FIRST))),
    }
    if recording.row_length:
        return summary | {"rows": recording.length // recording.row_length, "window": recording.row_length}
    spans = np.fromiter(chain.from_iterable(find_spans(recording)), np.int64).reshape(-1, 3)
    window = choose_window(spans[:, 1])
    usable = spans[spans[:, 1] >= (window or np.inf)]
    return summary | {
        "transmissions": len(np.unique(usable[:, 2])),
        "bursts": len(usable),
        "signal_share": float(usable[:, 1].sum() / recording.length),
        "window": window,
    }


def _csi_summary(capture: CsiCapture) -> Summary:
    skipped: Counter[str] = Counter()
    layouts: dict[CsiFrontEnd, Summary] = {}
    chains, frequencies = defaultdict(set), set()
    for frames in capture.read(skipped):
        layout = CsiFrontEnd.of(frames)
        blank = {"frame_format": frames.kind, "bandwidth": frames.bandwidth, "subcarriers": list(layout.subcarriers)}
        found = layouts.setdefault(layout, blank | {"frames": 0, "first": _pairs(frames.csi[0])})
        found["frames"] += len(np.unique(frames.index))
        chains[layout].update(np.unique(frames.chain).tolist())
        found["chains"] = len(chains[layout])
        if frames.frequency is not None:
            frequencies.update(np.unique(frames.frequency[np.isfinite(frames.frequency)]).tolist())
    return {
        "kind": "csi",
        "frames": sum(layout["frames"] for layout in layouts.values()),
        "layouts": list(layouts.values()),
        "senders": dict(count_senders(capture).most_common()),
        "frequencies": sorted(frequencies),
        "skipped": dict(skipped),
    }


def _model_summary(path: str) -> Summary:
    model = load(path)
    front_end = model.pipeline.front_end
    names = (
        ("sample_rate", "frequency", "window") if isinstance(front_end, IqFrontEnd) else ("subcarriers", "bandwidth")
    )
    return {
        "file": path,
        "kind": "model",
        "format_version": format_version(path),
        "method": model.method,
        "input": front_end.kind,
        **{name: getattr(front_end, name) for name in names},
        "devices": list(model.devices),
        "revoked": list(model.revoked),
        "addresses": dict(model.addresses),
        "frequencies": dict(model.frequencies),
        **{key: value for key, value in model.training.items() if key != "captures"},
    }
