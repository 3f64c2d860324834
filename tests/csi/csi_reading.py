"""Reading a whole capture, for tests to compare."""

from collections import Counter
from dataclasses import fields, replace

import numpy as np

from radioprint.capture.csi import open_csi


def gather(capture):
    """One `Frames` for each layout, in order of first appearance, and what was skipped."""
    skipped, layouts = Counter(), {}
    for frames in capture.read(skipped):
        assert frames.csi.dtype == np.complex64
        assert frames.csi.shape == (len(frames.index), len(frames.subcarriers))
        assert np.isfinite(frames.csi).all()
        assert (np.diff(frames.subcarriers) > 0).all()
        layouts.setdefault((frames.kind, frames.bandwidth, tuple(frames.subcarriers)), []).append(frames)
    found = []
    for parts in layouts.values():
        rows = [field.name for field in fields(parts[0]) if field.name not in ("kind", "bandwidth", "subcarriers")]
        rows = [name for name in rows if all(getattr(part, name) is not None for part in parts)]
        found.append(replace(parts[0], **{name: np.concatenate([getattr(p, name) for p in parts]) for name in rows}))
        assert (np.diff(found[-1].index) >= 0).all()
    return found, skipped


def read(path, content=None, **options):
    """`gather` for a file, which is first written if `content` (bytes, or a list of records) is given."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else b"".join(content))
    return gather(open_csi(str(path), **options))


def read_one(path, content=None, **options):
    """The frames of a sound file with one layout."""
    (frames,), skipped = read(path, content, **options)
    assert not skipped
    return frames
