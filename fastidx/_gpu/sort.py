"""Sorting the entries of an index into groups."""

import math
from typing import NamedTuple

import numpy as np

from .._core.dtypes import INT64
from .._core.indices import true_positions
from .._core.work import Array, Indexing, Shape
from . import layout, sources, tuning
from .indices import Labels, accumulate
from .launch import blocks_for, divide_up, kernel, launch
from .layout import Axis, axes_struct
from .memory import empty, filled
from .operands import element_type, spelling
from .sources import BLOCK, WARP

_DIGIT_BITS = sources.constant("sort.cu", "kDigitBits")
_TILE = BLOCK * sources.constant("sort.cu", "kKeysPerThread")


class Sorted(NamedTuple):
    keys: Array  # each entry's cell, ascending; `cells` if it was dropped
    order: Array
    cells: int

    def starts(self) -> Array:
        """Offsets with a group for every cell."""
        offsets = empty((self.cells + 1,), INT64)
        launch(
            kernel("sort.cu", "find_starts", spelling(self.keys.dtype)),
            blocks_for(len(offsets), 1),
            *(self.keys, len(self.keys), self.cells, offsets),
        )
        return offsets

    def runs(self) -> tuple[Array, Array]:
        """Cells and offsets with a group for every entry, of which those with cell -1 are void."""
        n = len(self.keys)
        unique, offsets = empty((n,), INT64), empty((n + 1,), INT64)
        launch(
            kernel("sort.cu", "find_runs", spelling(self.keys.dtype)),
            blocks_for(n, 1),
            *(self.keys, n, self.cells, unique, offsets),
        )
        return unique, offsets


def sort(entries: list[Axis], labels: Labels, unit: int, cells: int, typed: bool) -> Sorted:
    """Sort at least one entry by `cell + slot * unit`, and have the labels checked on the way."""
    n = layout.size(entries)
    dtype = np.dtype(np.uint32) if max(n, cells) < tuning.narrow_below else INT64
    key = spelling(dtype)
    bits = max((cells - (labels.bounds != "drop")).bit_length(), 1)
    passes = divide_up(bits, _DIGIT_BITS)
    bits = divide_up(bits, passes)
    span = divide_up(n, tuning.blocks * _TILE) * _TILE
    blocks = divide_up(n, span)
    counts, totals = empty((1 << bits, blocks), dtype), empty((1 << bits,), dtype)
    room = (2 * _TILE + BLOCK + BLOCK // WARP) * dtype.itemsize + BLOCK // WARP * BLOCK * 4

    keys, order = empty((n,), dtype), None
    launch(
        kernel("sort.cu", "make_keys", element_type(labels.index, typed), key),
        blocks_for(n),
        *(axes_struct(entries), labels.struct(checks=True), unit, cells, keys),
    )
    for shift in range(0, passes * bits, bits):
        step = (n, span, shift, bits)
        launch(kernel("sort.cu", "count_digits", key), blocks, step, keys, counts, shared=BLOCK * 4)
        if blocks > 1:
            accumulate(counts, totals)
        placed = empty((n,), dtype), empty((n,), dtype)
        launch(
            kernel("sort.cu", "place_keys", key),
            blocks,
            *(step, keys, order, *((counts, totals) if blocks > 1 else (None, counts)), *placed),
            shared=room,
        )
        keys, order = placed
    assert order is not None
    return Sorted(keys, order, cells)


def sort_labels(sizes: Shape, indexing: Indexing) -> tuple[Array, Array, Array]:
    labels = Labels(sizes, indexing)
    entries = layout.axes(indexing.shape, index=labels.strides)
    if 0 in indexing.shape:
        labels.verify()
        return empty((0,), INT64), filled((1,), INT64, 0), empty((0,), INT64)
    found = sort(entries, labels, 1, math.prod(sizes), layout.size(entries) >= tuning.typed_from)
    labels.verify()
    unique, offsets = found.runs()
    starts = true_positions("plan", unique >= 0)
    bounds = filled((len(starts) + 1,), INT64, 0)
    bounds[1:] = offsets[starts + 1]
    return unique[starts], bounds, found.order[: int(bounds[-1])].astype(INT64)
