"""Which bins of a Nexmon packet hold a frame.

The firmware sends every FFT bin of the channel it is tuned to, whatever the frame's width and format. A channel
varies smoothly from bin to bin while noise and the firmware's junk do not, and that tells them apart.
"""

from collections import OrderedDict
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.batch import groups
from radioprint.capture.csi.tones import PLANS

_BAND = 64
"""Bins in 20 MHz."""
_REMEMBERED = 1 << 15  # answers; a live stream can bring new addresses without end


class Layouts:
    """Sorts packets by layout. A packet that could be read either way follows its sender's last clear one."""

    def __init__(self) -> None:
        self._last_clear: OrderedDict[tuple[int, ...], int] = OrderedDict()

    def split(
        self, bins: NDArray[np.complex64], sender: NDArray[np.int64]
    ) -> Iterator[tuple[str, int, int, NDArray[np.int64]]]:
        """For (packets, bins) in ascending order: each frame format, bandwidth and centre bin, with its rows."""
        count, bands = len(bins), bins.shape[1] // _BAND
        halves = bins.reshape(count, bands, 2, 32)
        left, right = halves[:, :, 0, 6:], halves[:, :, 1, 1:27]  # the legacy subcarriers, which every format fills
        power = _energy(left) + _energy(right) + 1e-9
        step = np.vecdot(left[..., :-1], left[..., 1:]) + np.vecdot(right[..., :-1], right[..., 1:])
        level, smoothness = power / power.max(axis=1, keepdims=True), np.abs(step) / power
        cautious = _span((level > 0.35) | ((smoothness > 0.65) & (level > 0.004)))
        bold = _span((level > 0.2) | ((smoothness > 0.45) & (level > 0.002)))
        for (span,), rows in groups(self._settle((bands,), sender, cautious, bold)):
            first, width = divmod(span, 16)
            used = np.s_[rows, first : first + width]
            centre, bandwidth = first * _BAND + width * _BAND // 2, 20 * width
            kind = "HT" if bandwidth < 80 else "VHT"
            lower = centre + _beyond_legacy(kind, bandwidth)
            below, above = bins.take(lower, axis=1)[rows], bins.take(lower + 1, axis=1)[rows]
            energy = (_energy(below) + _energy(above)) / 2 + 1e-9
            # How well the bins that only the newer format fills carry on from their neighbours: 1 at best, 0 for noise.
            total_step, total_power = step[used].sum(axis=1), power[used].sum(axis=1)
            fit = (np.vecdot(below, above) * total_step.conj()).real / (energy * (np.abs(total_step) + 1e-9))
            if width == 1:
                fit *= smoothness[used][:, 0] > 0.5
            else:  # no junk lies between the copies of a wide legacy frame, so power there is evidence too
                fit = np.maximum(fit, energy / len(lower) / (total_power / (52 * width)))
            verdict = self._settle((bands, span), sender[rows], 1 * (fit > 0.7), 1 * (fit > 0.45))
            for (newer,), chosen in groups(verdict):
                yield kind if newer else "legacy", bandwidth, centre, rows[chosen]

    def _settle(
        self, question: tuple[int, ...], sender: NDArray[np.int64], cautious: NDArray[np.int64], bold: NDArray[np.int64]
    ) -> NDArray[np.int64]:
        """The cautious answer, unless the bold one is what the sender gave when both last agreed."""
        answer = cautious.copy()
        for (address,), rows in groups(sender):
            key = (address, *question)
            history = np.r_[self._last_clear.pop(key, -1), cautious[rows]]
            clear = np.where(cautious[rows] == bold[rows], 1 + np.arange(len(rows)), 0)
            last = history[np.maximum.accumulate(clear)]
            answer[rows] = np.where(last == bold[rows], last, cautious[rows])
            self._last_clear[key] = int(last[-1])
            if len(self._last_clear) > _REMEMBERED:
                self._last_clear.popitem(last=False)
        return answer


def _energy(values: NDArray[np.complex64]) -> NDArray[np.float32]:
    parts = values.view(np.float32)
    return np.vecdot(parts, parts)


def _span(occupied: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The narrowest channel over each row's occupied 20 MHz bands, as 16 × its first band + its count of bands."""
    first, last = occupied.argmax(axis=1), occupied.shape[1] - 1 - occupied[:, ::-1].argmax(axis=1)
    width = np.array([1, 2, 4, 4, 8, 8, 8, 8])[first ^ last]
    return 16 * (first // width * width) + width


@cache
def _beyond_legacy(kind: str, bandwidth: int) -> NDArray[np.int64]:
    """The lower of each two adjacent subcarriers of a format that a legacy frame does not both fill."""
    plan, legacy = PLANS[kind, bandwidth], PLANS["legacy", bandwidth]
    return plan[np.isin(plan + 1, plan) & ~(np.isin(plan, legacy) & np.isin(plan + 1, legacy))]
