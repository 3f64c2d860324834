"""What `auto`'s encoders have in common.

An embedding is (weight · features, weights), so that a plain mean of embeddings gives a weighted mean of features.
Features come in groups that succeed or fail together, and each group has one weight.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radioprint.signal.windows import Embeddings


class Layout(NamedTuple):
    sizes: tuple[int, ...]
    """The number of features in each group."""
    exposure: NDArray[np.float64]
    """How much each feature is expected to move between sessions, relative to a carrier offset."""
    paired: bool = False
    """The features are real and imaginary parts in turn, and what varies in one can vary in the other."""


def weighted(groups: Sequence[tuple[NDArray[np.floating], Sequence[NDArray[np.floating]]]]) -> Embeddings:
    """The embeddings, from each group's weight and features."""
    features = [weight * feature for weight, group in groups for feature in group]
    return np.column_stack([*features, *(weight for weight, _ in groups)]).astype(np.float64)


def unweighted(embeddings: Embeddings, sizes: Sequence[int]) -> tuple[Embeddings, Embeddings]:
    """The features, and the weight of each."""
    weights = np.repeat(embeddings[:, -len(sizes) :], sizes, axis=1)
    return embeddings[:, : -len(sizes)] / weights, weights
