"""Tells captures apart by all that they hold."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence

from radioprint.capture.recording import BLOCK_SIZE, Recording
from radioprint.dataset.labels import Source
from radioprint.dataset.store import first_copies

log = logging.getLogger(__name__)


def distinct(sources: Sequence[Source]) -> tuple[list[Source], list[str]]:
    """The sources without copies, which would be on both sides of a split; and a hash of all that each holds."""
    first = first_copies(sources, map(_content, sources))
    if len(first) < len(sources):
        log.warning("Left out %d captures that are copies of others", len(sources) - len(first))
    labels = [(s.devices, s.session, dict(s.addresses), getattr(s.capture, "labels", ())) for s in first.values()]
    return list(first.values()), [f"{content}{label}" for content, label in zip(first, labels, strict=True)]


def _content(source: Source) -> str:
    capture, digest = source.capture, hashlib.sha256()
    if isinstance(capture, Recording):
        digest.update(repr((capture.sample_rate, capture.frequency, capture.row_length)).encode())
        for block in capture.read(BLOCK_SIZE):
            digest.update(block.data)
    else:
        for frames in capture.read(Counter()):
            for value in vars(frames).values():
                digest.update(value.tobytes() if hasattr(value, "tobytes") else repr(value).encode())
    return digest.hexdigest()
