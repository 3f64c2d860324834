"""Two-channel WAV files, as SDR#, SDR++ and HDSDR write them."""

import warnings
from pathlib import Path

import numpy as np

from radioprint.capture.iq.names import tuning_in_name
from radioprint.capture.iq.raw import interleaved
from radioprint.capture.recording import Recording
from radioprint.errors import RadioprintError


def open_wav(name: str) -> Recording:
    """Open a WAV file whose channels are I and Q."""
    from scipy.io import wavfile

    path = Path(name)
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # SDR programs add chunks
        try:
            sample_rate, mapped = wavfile.read(path, mmap=True)
        except ValueError as error:
            raise RadioprintError(
                f"{name}: is cut off, or is not a WAV file of 8, 16 or 32-bit samples ({error}). "
                "Copy it again, or convert it to 16 bits."
            ) from error
    channels = mapped.shape[1] if mapped.ndim == 2 else 1
    if channels != 2:
        raise RadioprintError(
            f"{name}: has {channels} channel(s), so it is audio, not I/Q. Record the baseband, which has two."
        )
    return Recording(
        name=name,
        format="wav",
        length=len(mapped),
        read=interleaved(lambda: path.open("rb"), np.dtype(mapped.dtype), len(mapped), mapped.offset),
        sample_rate=float(sample_rate),
        frequency=tuning_in_name(path.stem)[0],
    )
