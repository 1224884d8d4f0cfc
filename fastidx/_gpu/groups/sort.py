"""Sorting the entries of an index into groups."""

import math
from typing import NamedTuple

import numpy as np

from ..._model.dtypes import BOOL, INT64
from ..._model.indexing import Bounds, Indexing
from ..._model.specs import Array
from .. import layout, sources, tuning
from ..buffers import Buffer
from ..gather.masks import accumulate, scan_mask
from ..gather.move import add_copy
from ..indices.labels import Labels
from ..layout import Axis, axes_struct
from ..memory import empty
from ..operands import is_typed, spelling
from ..schedule import Schedule, blocks_for, divide_up, kernel, scheduled
from ..sources import BLOCK, WARP

_DIGIT_BITS = sources.constant("groups/sort.cu", "kDigitBits")
_TILE = BLOCK * sources.constant("groups/sort.cu", "kKeysPerThread")


class Sorted(NamedTuple):
    schedule: Schedule
    keys: Buffer  # each entry's cell, ascending; `cells` if it was dropped
    order: Buffer
    cells: int

    def _launch(self, name: str, threads: int, *results: Buffer | None) -> None:
        chosen = kernel("groups/sort.cu", name, spelling(self.keys.dtype))
        arguments = self.keys, self.keys.size, self.cells, *results
        self.schedule.launch(chosen, blocks_for(threads, 1), *arguments)

    def starts(self) -> Buffer:
        """Offsets with a group for every cell."""
        offsets = self.schedule.empty((self.cells + 1,), INT64)
        self._launch("find_starts", offsets.size, offsets)
        return offsets

    def runs(self, into: tuple[Buffer, Buffer, Buffer] | None = None) -> tuple[Buffer, Buffer]:
        """The cells and the offsets of as many groups as there are entries.

        Each cell that occurs has one group. The other groups have the cell -1, and are to be
        skipped. `into` has room for both results, and for a mask of the groups that have a cell.
        """
        n, empty = self.keys.size, self.schedule.empty
        results = into or (empty((n,), INT64), empty((n + 1,), INT64), None)
        self._launch("find_runs", n, *results)
        return results[:2]


def sort_pairs(
    schedule: Schedule, keys: Buffer, items: Buffer | None, bits: int
) -> tuple[Buffer, Buffer]:
    """Sort at least one key by its low `bits`, in a stable way, and with each its item.

    Both have one type, and are overwritten. Without `items`, a key's item is its position.
    """
    n, dtype, key = keys.size, keys.dtype, spelling(keys.dtype)
    passes = divide_up(bits, _DIGIT_BITS)
    bits = divide_up(bits, passes)
    span = divide_up(n, tuning.blocks * _TILE) * _TILE
    blocks = divide_up(n, span)
    counts, totals = (schedule.empty((1 << bits, *row), dtype) for row in ((blocks,), ()))
    room = (2 * _TILE + BLOCK + BLOCK // WARP) * dtype.itemsize + BLOCK // WARP * BLOCK * 4

    # The passes go back and forth between two pairs of arrays.
    other_keys, other_items = (schedule.empty((n,), dtype) for _ in range(2))
    own = items or (schedule.empty((n,), dtype) if passes > 1 else other_items)
    for shift in range(0, passes * bits, bits):
        step = (n, span, shift, bits)
        chosen = kernel("groups/sort.cu", "count_digits", key)
        schedule.launch(chosen, blocks, step, keys, counts, shared=BLOCK * 4)
        if blocks > 1:
            accumulate(schedule, counts, totals)
        schedule.launch(
            kernel("groups/sort.cu", "place_keys", key),
            blocks,
            *(step, keys, own if shift else items),
            *((counts, totals) if blocks > 1 else (None, counts)),
            *(other_keys, other_items),
            shared=room,
        )
        keys, own, other_keys, other_items = other_keys, other_items, keys, own
    return keys, own


def sort(entries: list[Axis], labels: Labels, unit: int, cells: int) -> Sorted:
    """Sort at least one entry by `cell + slot * unit`, and have the labels checked on the way."""
    schedule, n = labels.schedule, layout.size(entries)
    keys = schedule.empty(
        (n,), np.dtype(np.uint32) if max(n, cells) < tuning.narrow_below else INT64
    )
    types = labels.type(is_typed((n,))), spelling(keys.dtype)
    schedule.launch(
        kernel("groups/sort.cu", "make_keys", *types),
        blocks_for(n),
        *(axes_struct(entries), labels.struct(checks=True), unit, cells, keys),
    )
    bits = max((cells - (labels.bounds is not Bounds.DROP)).bit_length(), 1)
    return Sorted(schedule, *sort_pairs(schedule, keys, None, bits), cells)


@scheduled
def _sort_into(
    schedule: Schedule,
    indexing: Indexing,
    index: object,
    runs: tuple[Buffer, Buffer, Buffer],
    order: Buffer,
    groups: Buffer,
) -> None:
    labels = Labels(schedule, indexing, index)
    if order.size:
        entries = layout.axes(indexing.shape, index=labels.strides)
        found = sort([entries[d] for d in indexing.entry_axes], labels, 1, labels.extent)
        found.runs(runs)
        scan_mask(schedule, runs[2], total=groups)
        add_copy(schedule, order, found.order)
    labels.verify()


@scheduled
def _keep_groups(
    schedule: Schedule, unique: Buffer, offsets: Buffer, runs: tuple[Buffer, Buffer, Buffer]
) -> None:
    if unique.size:
        scan_mask(schedule, runs[2], unique)
    chosen = kernel("groups/sort.cu", "keep_groups", "i64")
    schedule.launch(chosen, blocks_for(offsets.size, 1), unique, offsets, unique.size, *runs[:2])


def sort_labels(indexing: Indexing, index: object) -> tuple[Array, Array, Array]:
    """The arrays of a plan. It avoids CuPy's kernels, which a first call would have to compile."""
    n = math.prod(indexing.entries)
    runs = empty((n,), INT64), empty((n + 1,), INT64), empty((n,), BOOL)
    order, total = empty((n,), INT64), empty((), INT64)
    _sort_into(indexing, index, runs, order, total)
    groups = int(total) if n else 0
    unique, offsets = empty((groups,), INT64), empty((groups + 1,), INT64)
    _keep_groups(unique, offsets, runs)
    return unique, offsets, order[: int(offsets[-1])]
