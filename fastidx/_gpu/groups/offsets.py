"""Offsets: checking them, and turning them into labels."""

import numpy as np

from ... import _cpu
from ..._model.dtypes import INT64
from ..._model.indexing import Bounds
from ..._model.specs import Array
from ..buffers import Buffer
from ..indices.labels import index_struct, label_type
from ..memory import empty
from ..operands import element_type, is_typed, spelling
from ..schedule import Schedule, blocks_for, divide_up, kernel, scheduled
from ..sources import BATCH, BLOCK


def _copy_checked(schedule: Schedule, out: Buffer, offsets: Buffer, length: int) -> None:
    bad = None if offsets.from_host else schedule.flag()
    blocks = divide_up(out.size, BLOCK * BATCH)
    schedule.launch(
        kernel("groups/offsets.cu", "copy_checked", element_type(offsets, is_typed(out.shape))),
        blocks,
        *(index_struct(offsets, Bounds.RAISE, length, bad), offsets.strides[0], out.size, out),
        shared=BLOCK * BATCH * INT64.itemsize,
    )
    if bad:
        chosen = kernel("groups/offsets.cu", "check_seams", "i64")
        schedule.launch(chosen, divide_up(blocks - 1, BLOCK), out, out.size, bad)
        schedule.raise_if_set(bad)


def trusted_offsets(schedule: Schedule, offsets: Buffer, length: int) -> Buffer:
    """The offsets, checked and as dense int64, in memory that nobody else can change."""
    if offsets.from_host:
        schedule.check_on_host(_check_on_host, length, offsets)
        if offsets.dtype == INT64 and offsets.strides == (INT64.itemsize,):
            return offsets
    own = schedule.empty(offsets.shape, INT64)
    _copy_checked(schedule, own, offsets, length)
    return own


def _check_on_host(length: int, offsets: Array) -> Array:
    return _cpu.checked_offsets(offsets, length)


def checked_offsets(offsets: Array, length: int) -> Array:
    """A checked copy. Offsets on the host stay there, where a later check needs no wait."""
    if isinstance(offsets, np.ndarray):
        return _check_on_host(length, offsets)
    own = empty(offsets.shape, INT64)
    _run_copy_checked(own, offsets, length)
    return own


def add_labels(
    schedule: Schedule, labels: Buffer, offsets: Buffer, order: Buffer | None = None
) -> None:
    """Write the segment of each place, or with `order` that of each entry that it lists."""
    places = (order or labels).size
    schedule.launch(
        kernel("groups/offsets.cu", "label_segments", spelling(labels.dtype)),
        blocks_for(places, 1),
        *(offsets, offsets.size - 1, order, labels, places),
    )


def segment_labels(offsets: Array, length: int) -> Array:
    labels = empty((length,), label_type(len(offsets)))
    _run_labels(labels, offsets)
    return labels


_run_copy_checked, _run_labels = scheduled(_copy_checked), scheduled(add_labels)
