"""Takes the channel out of OFDM cells with no knowledge of the data or of a preamble.

The fourth power of square QAM has a mean, so its mean on a subcarrier is the fourth power of the channel there.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.recording import Samples
from radioprint.signal.cleanup import turns
from radioprint.signal.ofdm_grid import LONG_PREFIX_EVERY, OfdmGrid
from radioprint.signal.structure import pick

Reals = NDArray[np.float32]

_DRIFTS = np.linspace(-1.2, 1.2, 9, dtype=np.float32)  # radians by which the phase may still turn over a window
TONE_CELLS, _SYMBOL_CELLS = 28, 256  # cells averaged for a subcarrier's gain, and for a symbol's phase
_ORDER = 4  # subcarriers from which the next is predicted
_QUARTERS = np.array([1, 1j, -1, -1j], np.complex64)


def equalise(cells: Samples, grid: OfdmGrid, signs: Reals) -> Reals:
    """Scale and turn the cells in place, so that they lie on a constellation of unit power, up to a quarter turn.

    `signs` has the sign of each subcarrier's fourth power: -1 for QAM, 1 for BPSK and 0 for an empty one.
    Returns the carrier offset that was left, in radians a symbol.
    """
    count, symbols, tones = cells.shape
    across = smoother(signs != 0, TONE_CELLS / symbols)
    level = cell_power(cells.view(np.float32)) @ across + 1e-9
    fourth = np.square(cells)
    fourth *= (1 / level).astype(np.complex64)[:, None]
    np.square(fourth, out=fourth)
    time = np.arange(symbols, dtype=np.float32)
    drifts = _DRIFTS[:, None] * (time / symbols)
    tried = turns(-4 * drifts)
    if grid.extra:
        delays = grid.extra * ((np.arange(symbols) + np.arange(LONG_PREFIX_EVERY)[:, None]) // LONG_PREFIX_EVERY)
        ramps = grid.delay(4 * delays)
        place = np.stack([_strength(tried @ (fourth * ramp)).max(1) for ramp in ramps]).argmax(0)
        cells *= pick(grid.delay(delays), place)
        fourth *= pick(ramps, place)
    sums = tried @ fourth
    best = _strength(sums).argmax(1)
    phase = _channel_phase(
        sums[np.arange(count), best] * signs, np.sqrt(level), across, signs != 0, TONE_CELLS / symbols
    )
    wander = (fourth @ (turns(-4 * phase) * signs)[:, :, None])[:, :, 0] * pick(tried, best)
    common = pick(drifts, best) + np.angle(wander @ smoother(np.ones(symbols, bool), _SYMBOL_CELLS / tones)) / 4
    cells *= turns(-common)[:, :, None]
    cells *= (turns(-phase) * level**-0.5)[:, None]
    time -= time.mean()
    return common @ time / (time @ time)


def cell_power(parts: Reals) -> Reals:
    """The mean power on each subcarrier, of cells that are given as real and imaginary parts in turn."""
    squares = np.einsum("wsk,wsk->wk", parts, parts)
    return (squares[:, ::2] + squares[:, 1::2]) / parts.shape[1]


def smoother(filled: NDArray[np.bool_], width: float) -> Reals:
    """A matrix that averages each column over about `width` neighbours, and fills those that are not `filled`."""
    places = np.arange(len(filled))
    weights = np.maximum(1 - np.abs(places[:, None] - places) / max(width, 1.05), 0) * filled[:, None]
    return (weights / weights.sum(0)).astype(np.float32)


def _strength(sums: Samples) -> Reals:
    return np.vecdot(sums, sums).real


def _channel_phase(fourth: Samples, size: Reals, across: Reals, filled: NDArray[np.bool_], width: float) -> Reals:
    """Choose among the four roots on each subcarrier the one that goes on from those below it.

    In a fade the phase can jump by any angle, but the complex response is still smooth. So it is predicted, not
    unwrapped.
    """
    places = np.arange(fourth.shape[1], dtype=np.float32)
    step = max(1, int(width / 2))
    slope = np.angle(np.vecdot(fourth[:, :-1], fourth[:, 1:]))[:, None] * places * (step > 1)
    phase = np.angle((fourth * turns(-slope)) @ across) / 4
    roots = (size * turns(phase))[:, ::step].T.copy()
    choices, rows = roots[:, :, None] * _QUARTERS, np.arange(len(fourth))
    opposite = choices.conj()
    for k in range(1, len(roots)):
        roots[k] = _predictor(min(k, _ORDER)) @ roots[max(0, k - _ORDER) : k]
        if filled[k * step] or step > 1:
            roots[k] = choices[k, rows, (opposite[k] * roots[k, :, None]).real.argmax(1)]
    anchors = np.angle(roots.T)[:, np.minimum(np.rint(places / step).astype(int), len(roots) - 1)]
    phase += np.rint((anchors - phase) * (2 / np.pi)) * np.float32(np.pi / 2)
    if step == 1:
        for k in np.flatnonzero(~filled).tolist():
            phase[:, k] = np.angle(roots[k - 1] + roots[k + 1])
    return phase + slope / 4


@cache
def _predictor(order: int) -> Samples:
    """Wiener's, for paths that lie within a 24th of a symbol of their centre."""
    lags = np.arange(order + 1)
    correlation = np.sinc((lags[:, None] - lags) / 12)
    return np.linalg.solve(correlation[:-1, :-1] + 0.003 * np.eye(order), correlation[-1, :-1]).astype(np.complex64)
