"""Masks: listing their true entries, and moving the rows under them to and from a dense list."""

from typing import Any

import numpy as np

from ..._model.dtypes import INT64
from ..._model.specs import Array, Shape
from .. import layout, sources, tuning
from ..buffers import Buffer, alignment
from ..layout import Axis, axes_struct, broadcast_strides, merged
from ..operands import element_type
from ..schedule import Schedule, Struct, divide_up, kernel, scheduled
from ..sources import BLOCK, WARP

_FILE, _WARPS = "gather/masks.cu", BLOCK // WARP
_ROUND = WARP * sources.constant(_FILE, "kFlagsEach")


def accumulate(schedule: Schedule, counts: Buffer, totals: Buffer | None) -> None:
    """Replace each count by the sum of those before it in its row."""
    rows, width = counts.shape
    chosen = kernel(_FILE, "accumulate", element_type(counts, True))
    schedule.launch(chosen, rows, counts, width, totals, shared=WARP * 8)


def _count(
    schedule: Schedule, mask: Buffer, entries: list[Axis], total: Buffer | None
) -> tuple[int, Struct]:
    """The blocks of the kernels, and the struct Mask with its counts summed up."""
    stretch = divide_up(mask.size, tuning.mask_blocks * _WARPS * _ROUND) * _ROUND
    blocks = divide_up(mask.size, stretch * _WARPS)
    of_blocks = schedule.empty((1, blocks), INT64)
    of_warps = schedule.empty((blocks, _WARPS), np.dtype(np.uint32))
    flags = merged(layout.axes(mask.shape, mask=mask.strides))
    is_dense = flags == [layout.axis(mask.size, mask=1)] and not mask.misalignment
    rest = mask, stretch, of_blocks, of_warps
    schedule.launch(
        kernel(_FILE, "count_flags", is_dense),
        blocks,
        (axes_struct(flags), *rest),
        shared=4 * _WARPS,
    )
    accumulate(schedule, of_blocks, total)
    return blocks, (axes_struct(entries), *rest)


def scan_mask(
    schedule: Schedule, mask: Buffer, out: Buffer | None = None, total: Buffer | None = None
) -> None:
    """List the flat positions of the true entries in `out`, and count them in `total`."""
    entries = merged(layout.axes(mask.shape, mask=mask.strides))
    blocks, struct = _count(schedule, mask, entries, total)
    if out:
        is_dense = entries == [layout.axis(mask.size, mask=1)]
        chosen = kernel(_FILE, "place_flagged", "Way::list_positions", "i64", is_dense)
        schedule.launch(chosen, blocks, struct, (out, out, 1, out.size, INT64.itemsize))


@scheduled
def list_nonzero(schedule: Schedule, out: Buffer, mask: Buffer) -> None:
    if out.size:
        scan_mask(schedule, mask, out)


@scheduled
def _move_masked(
    schedule: Schedule, listed: Buffer, a: Buffer, mask: Buffer, count: int, way: str
) -> None:
    row = a.nbytes // mask.size
    list_stride = broadcast_strides(listed, a.ndim - mask.ndim + 1)[0]
    entries = merged(layout.axes(mask.shape, mask=mask.strides, values=a.strides[: mask.ndim]))
    steps = (each.stride("values") for each in entries)
    word = alignment(row, a.misalignment, listed.misalignment, list_stride, *steps)
    dense = layout.axis(mask.size, mask=1, values=word)
    is_dense = row == word == list_stride and entries == [dense]
    blocks, struct = _count(schedule, mask, entries, None)
    chosen = kernel(_FILE, "place_flagged", f"Way::{way}", f"Word<{word}>", is_dense)
    schedule.launch(chosen, blocks, struct, (a, listed, row // word, count, list_stride))


def _has_dense_rows(a: Any, shape: Shape) -> bool:
    """Whether the last axes of `a`, which broadcasts, make dense rows of this shape."""
    size = a.dtype.itemsize
    lengths, strides = (1,) * len(shape) + a.shape, (0,) * len(shape) + a.strides
    for n, own, stride in zip(shape[::-1], lengths[::-1], strides[::-1], strict=False):
        if n > 1 and (own, stride) != (n, size):
            return False
        size *= n
    return True


def move_masked(listed: Array, a: Array, mask: Array, count: int, into_list: bool) -> bool:
    row = a.shape[mask.ndim :]
    is_short = count > 0 and 0 < a.nbytes <= tuning.masked_row * mask.size
    if not (
        is_short and listed.dtype == a.dtype and all(_has_dense_rows(x, row) for x in (listed, a))
    ):
        return False
    _move_masked(listed, a, mask, count, "compress" if into_list else "expand")
    return True
