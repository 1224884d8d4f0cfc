"""Indices on the device: checking and combining them, and placing them among a call's axes."""

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _cpu
from .._arrays.operands import SortedLabels
from .._model.arguments import common_shape
from .._model.dtypes import INT64, UINT64
from .._model.indexing import Bounds, Indexing
from .._model.specs import Array, Shape
from . import layout, tuning
from .buffers import Buffer, dense_strides
from .layout import Axis, axes_struct, broadcast_strides
from .memory import empty
from .operands import Source, element_type, is_typed, type_struct
from .schedule import FLAG, Schedule, Struct, blocks_for, divide_up, kernel, scheduled
from .sources import BLOCK, WARP


def index_struct(
    index: Buffer | None, bounds: Bounds, extent: int, bad: Buffer | None = None
) -> Struct:
    return index, type_struct(index.dtype if index else INT64), bounds, extent, bad


def _read(schedule: Schedule, name: str, shape: Shape, index: Struct, *others: Any) -> None:
    """Launch a kernel that reads an index, as it broadcasts to `shape`."""
    entries = layout.axes(shape, index=broadcast_strides(index[0], len(shape)))
    chosen = kernel("indices.cu", name, element_type(index[0], is_typed(shape)))
    schedule.launch(chosen, blocks_for(math.prod(shape)), axes_struct(entries), index, *others)


@scheduled
def _find_bad(
    schedule: Schedule, first: Buffer, index: Buffer, extent: int, bounds: Bounds
) -> None:
    _read(schedule, "find_bad", index.shape, index_struct(index, bounds, extent), first)


def find_bad_index(index: Array, extent: int, bounds: Bounds) -> int:
    first: Any = empty((), UINT64)
    first.data.memset_async(0xFF, first.nbytes)
    _find_bad(first, index, extent, bounds)
    position = int(first)
    return position if position < index.size else -1


def _require_in_range(bounds: Bounds, extent: int, index: Array) -> None:
    if _cpu.find_bad_index(index, extent, bounds) >= 0:
        raise _cpu.BadIndex


class Labels:
    """An index, or a plan's labels, as one array of flat slots.

    Nothing may be written before `verify`, which waits for the device at most once.
    """

    def __init__(
        self, schedule: Schedule, indexing: Indexing, index: Any, into: Buffer | None = None
    ) -> None:
        """With `into`, the slots are written there, -1 where dropped."""
        index = index.labels if type(index) is SortedLabels else index
        terms = [term.unbroadcast() for term in (index if type(index) is tuple else (index,))]
        self.schedule, self.index, self.bounds = schedule, terms[0], indexing.bounds
        self.extent = math.prod(indexing.lengths)
        extents = indexing.lengths if len(terms) > 1 else (self.extent,)
        pairs = list(zip(terms, extents, strict=True))
        self._unread = [self._struct(*pair) for pair in pairs if self._needs_check(*pair)]
        self._bad = schedule.filled((), FLAG, 0) if self._unread else None
        if len(terms) > 1 or into:
            shape = common_shape("", "", *(term.shape for term in terms))
            self.index = into or schedule.empty(shape, INT64)
            for k, pair in enumerate(pairs):
                term = (*self._struct(*pair), self._bad)
                _read(schedule, "resolve", self.index.shape, term, self.index, k > 0)
            self.bounds, self._unread = Bounds.DROP, [] if self.index.size else self._unread
        end = None if indexing.along else indexing.axis + indexing.entry_dims
        self.strides = broadcast_strides(self.index, len(indexing.shape), end)

    def _struct(self, term: Buffer, extent: int) -> Struct:
        """All but its last field."""
        return index_struct(term, self.bounds, extent)[:-1]

    def _needs_check(self, term: Buffer, extent: int) -> bool:
        """On the device, that is. What can be checked on the host is."""
        if not term.size or self.bounds is Bounds.DROP:
            return False
        if self.bounds in (Bounds.WRAP, Bounds.CLIP):
            if not extent:
                raise _cpu.BadIndex
            return False
        if term.from_host:
            self.schedule.check_on_host(partial(_require_in_range, self.bounds), extent, term)
        return not term.from_host

    def struct(self, checks: bool = False) -> Struct:
        """With `checks`, the kernel that gets this reads every entry, and so spares a pass."""
        if checks:
            self._unread = []
        return index_struct(self.index, self.bounds, self.extent, self._bad if checks else None)

    def verify(self) -> None:
        for term in self._unread:
            _read(self.schedule, "find_bad", term[0].shape, (*term, self._bad), None)
        if self._bad:
            self.schedule.raise_if_set(self._bad)


class Table:
    """The array that an index points into, seen from the axes of the work."""

    def __init__(self, strides: Sequence[int], indexing: Indexing) -> None:
        self.entry_dims, self._shape = indexing.entry_axes, indexing.table
        self._indexed = range(indexing.axis, indexing.axis + indexing.axes)
        self._strides = tuple(strides)
        self.strides = self._across(self._strides)

    def _across(self, strides: Shape) -> Shape:
        before, after = strides[: self._indexed.start], strides[self._indexed.stop :]
        return before + (0,) * len(self.entry_dims) + after

    def slots(self, operand: str) -> list[Axis]:
        """The indexed axes, with their strides as those of `operand`."""
        return [layout.axis(self._shape[d], **{operand: self._strides[d]}) for d in self._indexed]

    def cells(self, spread: Collection[int]) -> tuple[list[Axis], Shape, int]:
        """Number the slots together with some other axes of the work, `spread`, in C order.

        Returns the axes of these cells, with strides for `out`; what a step along each axis of the
        work counts in a cell's number; and what a slot counts.
        """
        shift = len(self.entry_dims) - len(self._indexed)
        lengths = [
            n
            if d in self._indexed or (d if d < self._indexed.start else d + shift) in spread
            else 1
            for d, n in enumerate(self._shape)
        ]
        steps = tuple(
            s if n > 1 else 0 for n, s in zip(lengths, dense_strides(lengths), strict=True)
        )
        unit = math.prod(lengths[self._indexed.stop :])
        return layout.axes(tuple(lengths), out=self._strides), self._across(steps), unit


class Cells(NamedTuple):
    """Every element of `out` as a cell. An element of the work goes to `cell + slot * unit`."""

    axes: list[Axis]  # with strides for `out`
    elements: list[Axis]  # with strides for the index, the source, `cell` and `position`
    unit: int

    @classmethod
    def of(cls, shape: Shape, table: Table, labels: Labels, source: Source) -> "Cells":
        axes, steps, unit = table.cells(range(len(shape)))
        lengths = [n if d in table.entry_dims else 1 for d, n in enumerate(shape)]
        positions = [s * (n > 1) for n, s in zip(lengths, dense_strides(lengths), strict=True)]
        elements = layout.axes(
            shape, index=labels.strides, cell=steps, position=positions, **source.strides
        )
        return cls(axes, elements, unit)


@scheduled
def resolve_index(schedule: Schedule, out: Buffer, indexing: Indexing, index: Any) -> None:
    Labels(schedule, indexing, index, out).verify()


def label_type(count: int) -> np.dtype[Any]:
    """For -1 and the numbers below `count`."""
    return np.dtype(np.int32) if count < tuning.narrow_below else INT64


def accumulate(schedule: Schedule, counts: Buffer, totals: Buffer | None) -> None:
    """Replace each count by the sum of those before it in its row."""
    rows, width = counts.shape
    chosen = kernel("indices.cu", "accumulate", element_type(counts, True))
    schedule.launch(chosen, rows, counts, width, totals, shared=WARP * 8)


def scan_mask(
    schedule: Schedule, mask: Buffer, out: Buffer | None = None, total: Buffer | None = None
) -> None:
    """List the flat positions of the true entries in `out`, and count them in `total`."""
    span = divide_up(mask.size, tuning.blocks * BLOCK) * BLOCK
    counts = schedule.empty((1, divide_up(mask.size, span)), INT64)
    entries = axes_struct(layout.axes(mask.shape, mask=mask.strides))
    launch = partial(schedule.launch, kernel("indices.cu", "nonzero", "i64"), counts.size, entries)
    launch(mask, span, counts, None, 0, shared=WARP * 8)
    accumulate(schedule, counts, total)
    if out:
        launch(mask, span, counts, out, out.size, shared=WARP * 8)


@scheduled
def list_nonzero(schedule: Schedule, out: Buffer, mask: Buffer) -> None:
    if out.size:
        scan_mask(schedule, mask, out)
