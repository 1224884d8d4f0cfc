"""The few operations beyond the public ones that views and gradient rules are made of."""

from typing import Any

import numpy as np

from .._api.rolling import roll
from .._api.view import IndexedView
from .._core.arrays import allocate, as_array, converted
from .._core.backend import backend
from .._core.dtypes import COMPLEX128, FLOAT64, INT64
from .._core.routing import routed
from .._core.work import Reduction, Shape, Slide


@routed("", "index", "view")
def view_places(shape: Shape, index: Any, axis: int, bounds: str) -> Any:
    """The checked index of a view of an array of this shape: flat positions, or -1."""
    parts = index if isinstance(index, tuple) else (index,)
    home = next((part for part in parts if not isinstance(part, np.ndarray)), np.empty(()))
    nothing = np.broadcast_to(backend(home).empty((), np.dtype(bool)), shape)
    return converted(IndexedView(nothing, index, axis, bounds=bounds)._index, INT64)


@routed("a", who="view")
def view_copy(a: Any) -> Any:
    return a.copy()


@routed("", "offsets", "segment_reduce")
def segment_labels(offsets: Any, length: int) -> Any:
    """The segment of each place, or -1, for offsets that have been checked."""
    ends = converted(as_array("segment_reduce", "offsets", offsets), INT64)
    return converted(backend(ends).segment_labels(ends, length), INT64)


@routed("weights keys", who="rolling")
def peak_sums(weights: Any, keys: Any, slides: tuple[Shape, ...]) -> Any:
    """For each window, the sum of the weights at its greatest key. No key may be NaN."""
    weights, kernels = as_array("rolling", "weights", weights), backend(weights)
    along = [Slide(*slide) for slide in slides]
    counts = {slide.axis: slide.windows for slide in along}
    shape = tuple(counts.get(d, n) for d, n in enumerate(weights.shape))
    pairs, sums = (allocate("rolling", (*s, 2), FLOAT64, weights) for s in (weights.shape, shape))
    kernels.copy(pairs[..., 0], keys)
    kernels.copy(pairs[..., 1], weights)
    if sums.size:
        source, target = (x.view(COMPLEX128)[..., 0] for x in (pairs, sums))
        roll(target, source, along, Reduction("peaksum", COMPLEX128), 0)
    return converted(sums[..., 1], weights.dtype)
