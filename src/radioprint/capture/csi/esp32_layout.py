"""Where the subcarriers are in an ESP32's list of values.

The first chips (ESP32, S2, S3, C3) list the legacy training field, then the HT field if the frame has one and the
firmware prints it. The C5 and C6 list only the frame's own field, in ascending order. Null subcarriers are zeros.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.capture.csi.batch import groups
from radioprint.capture.csi.tones import PLANS, Tones

UNSAID = -1
"""Stands for a column that a log lacks."""


class Field(NamedTuple):
    """One training field in the list."""

    kind: str
    bandwidth: int
    zero: int
    """The position of subcarrier 0."""
    wrap: int = 0
    """If not 0, negative subcarriers follow the positive ones, in a field of this length."""

    @property
    def tones(self) -> Tones:
        """Its subcarrier numbers."""
        return PLANS[self.kind, self.bandwidth]

    @property
    def columns(self) -> NDArray[np.int64]:
        """Their positions."""
        return self.zero + (self.tones % self.wrap if self.wrap else self.tones)


_LEGACY_WRAPPED, _LEGACY = Field("legacy", 20, 0, 64), Field("legacy", 20, 32)
_HT20_WRAPPED, _HT20 = Field("HT", 20, 64, 64), Field("HT", 20, 96)
_HT40_WRAPPED = Field("HT", 40, 64, 128)

_OLDER: dict[tuple[int, int], tuple[Field, ...]] = {  # by values and MHz; a secondary channel changes the order
    (64, 20): (_LEGACY_WRAPPED, _LEGACY),
    (64, 40): (_LEGACY_WRAPPED, _LEGACY),
    (128, 20): (_HT20_WRAPPED, _HT20),
    (128, 40): (Field("HT", 40, 0, 128),),
    (188, 20): (Field("HT", 20, 94),),
    (190, 20): (_HT20,),
    (192, 20): (_HT20_WRAPPED,),
    (192, 40): (_HT40_WRAPPED,),
    (306, 40): (Field("HT", 40, 64, 121),),
}
_NEWER: dict[int, tuple[Field, ...]] = {  # by values; with STBC, a second field follows
    53: (Field("legacy", 20, 26),),
    57: (Field("HT", 20, 28),),
    64: (_LEGACY, Field("HT", 20, 32), _LEGACY_WRAPPED),
    114: (Field("HT", 20, 28),),
    117: (Field("HT", 40, 58),),
    128: (Field("HT", 40, 64), Field("HT", 20, 32)),
    234: (Field("HT", 40, 58),),
    245: (Field("HE", 20, 122),),
    256: (Field("HE", 20, 128), Field("HT", 40, 64)),
}


def fields(values: NDArray[np.complex64], bandwidth: int, secondary: int) -> Iterator[tuple[Field, NDArray[np.int64]]]:
    """The fullest field of each row of (frames, values), with the rows that have it. Nothing for a strange length.

    Where a length has several layouts, the pattern of zeros picks one; if there are none, the log's columns do.
    """
    count = values.shape[1]
    if bandwidth == UNSAID:
        choices = _NEWER.get(count, ()) + (_OLDER.get((count, 20), ()) + _OLDER.get((count, 40), ())) * (count != 64)
    else:
        choices = _OLDER.get((count, bandwidth), ())[:: -1 if secondary > 0 else 1]
    if not choices:
        return
    empty = values == 0
    misfit = [
        np.count_nonzero(empty[:, field.columns], axis=1)
        + np.count_nonzero(~empty[:, _nulls(field, count)], axis=1) / 2
        for field in choices
    ]
    if bandwidth != UNSAID:  # overrule the columns only on the evidence of a whole guard band
        misfit[0] -= 3
    for (choice,), rows in groups(np.argmin(misfit, axis=0)):
        yield choices[choice], rows


def _nulls(field: Field, count: int) -> NDArray[np.int64]:
    """The guard subcarriers nearest to a field, as far as the list has them."""
    edge = field.tones[-1] + np.arange(1, 4)
    guard = np.r_[edge, -edge]
    columns = field.zero + (guard % field.wrap if field.wrap else guard)
    return columns[(columns >= 0) & (columns < count)]
