"""Indices on the device: checking and combining them, and placing them among a call's axes."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from .. import _cpu
from .._core.arrays import common_shape, distinct
from .._core.dtypes import INT64, UINT64, native
from .._core.work import Array, Indexing, Shape
from . import layout, sources, tuning
from .launch import Struct, blocks_for, divide_up, kernel, launch
from .layout import Axis, axes_struct, broadcast_strides, dense_strides
from .memory import empty, filled, on_device
from .operands import element_type, is_typed, type_struct
from .sources import BLOCK, WARP

_BOUNDS = sources.enumeration("index.cuh", "Bounds")


def index_struct(index: Array | None, bounds: str, extent: int, bad: Array | None = None) -> Struct:
    return index, type_struct(INT64 if index is None else index.dtype), _BOUNDS[bounds], extent, bad


def _own_axes(index: Array, shape: Shape) -> Struct:
    return axes_struct(layout.axes(shape, index=broadcast_strides(index, len(shape))))


def find_bad_index(index: Array, extent: int, bounds: str) -> int:
    first = filled((), UINT64, 0xFF)
    launch(
        kernel("indices.cu", "find_bad", element_type(index, is_typed(index.shape))),
        blocks_for(index.size),
        _own_axes(index, index.shape),
        index_struct(index, bounds, extent),
        first,
    )
    position = int(first)
    return position if position < index.size else -1


class Labels:
    """An index into an array of shape `sizes`, as one array of flat slots on the device.

    Nothing may be written before `verify`, which waits for the device at most once.
    """

    def __init__(self, sizes: Shape, indexing: Indexing, into: Array | None = None) -> None:
        """With `into`, the slots are written there, -1 where dropped."""
        lengths = sizes[indexing.axis :][: indexing.axes]
        self.extent = math.prod(lengths)
        self.bounds = self._given_bounds = indexing.bounds
        self._unchecked: list[tuple[Array, int]] = []
        self._bad: Array | None = None
        extents = lengths if len(indexing.terms) > 1 else (self.extent,)
        terms = [self._adopt(*pair) for pair in zip(indexing.terms, extents, strict=True)]
        self.index = terms[0]
        if len(terms) > 1 or into is not None:
            shape = common_shape("", "", *(term.shape for term in terms))
            self.index = empty(shape, INT64) if into is None else into
            for k, (term, extent) in enumerate(zip(terms, extents, strict=True)):
                if self.index.size:
                    launch(
                        kernel("indices.cu", "resolve", element_type(term, is_typed(shape))),
                        blocks_for(self.index.size),
                        _own_axes(term, self.index.shape),
                        index_struct(term, self.bounds, extent, self._watch()),
                        self.index,
                        k > 0,
                    )
            self.bounds = "drop"
        end = None if indexing.along else indexing.axis + indexing.entry_dims
        self.strides = broadcast_strides(self.index, len(indexing.shape), end)

    def _adopt(self, term: Array, extent: int) -> Array:
        term = distinct(term)
        if self.bounds in ("wrap", "clip"):
            if term.size and not extent:
                raise _cpu.BadIndex
        elif self.bounds != "drop" and term.size:
            if not isinstance(term, np.ndarray):
                self._unchecked.append((term, extent))
            elif _cpu.find_bad_index(term, extent, self.bounds) >= 0:
                raise _cpu.BadIndex
        if isinstance(term, np.ndarray):
            return on_device(term.astype(native(term.dtype), copy=False))
        return term

    def _watch(self) -> Array | None:
        if self._unchecked and self._bad is None:
            self._bad = filled((), np.dtype(np.uint32), 0)
        return self._bad

    def struct(self, checks: bool = False) -> Struct:
        """With `checks`, the kernel that gets this reads every entry, and so spares a pass."""
        bad = self._watch() if checks and self.bounds != "drop" else None
        return index_struct(self.index, self.bounds, self.extent, bad)

    def verify(self) -> None:
        if self._bad is not None:
            bad = bool(int(self._bad))
        else:
            bad = any(find_bad_index(*pair, self._given_bounds) >= 0 for pair in self._unchecked)
        if bad:
            raise _cpu.BadIndex


class Table:
    """The array that an index points into, seen from the axes of the work."""

    def __init__(self, shape: Shape, strides: Sequence[int], indexing: Indexing) -> None:
        start, end = indexing.axis, indexing.axis + indexing.axes
        self.entry_dims = range(start, start + indexing.entry_dims)
        self._shape, self._strides, self._indexed = shape, tuple(strides), range(start, end)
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


def resolve_index(out: Array, sizes: Shape, indexing: Indexing) -> bool:
    Labels(sizes, indexing, out).verify()
    return indexing.bounds == "drop"


def accumulate(counts: Array, totals: Array | None) -> None:
    """Replace each count by the sum of those before it in its row."""
    spelled = element_type(counts, True)
    rows, width = counts.shape
    launch(
        kernel("indices.cu", "accumulate", spelled), rows, counts, width, totals, shared=WARP * 8
    )


def list_nonzero(out: Array, mask: Array) -> None:
    if not out.size:
        return
    span = divide_up(mask.size, tuning.blocks * BLOCK) * BLOCK
    counts = empty((1, divide_up(mask.size, span)), INT64)
    entries = axes_struct(layout.axes(mask.shape, mask=mask.strides))
    for lists in (False, True):
        if lists:
            accumulate(counts, None)
        launch(
            kernel("indices.cu", "nonzero", lists),
            counts.size,
            *(entries, mask, span, counts, out, out.size),
            shared=WARP * 8,
        )


def segment_labels(offsets: Array, length: int) -> Array:
    labels = empty((length,), np.dtype(np.int32) if len(offsets) < tuning.narrow_below else INT64)
    launch(
        kernel("indices.cu", "label_segments", element_type(labels, True)),
        blocks_for(length, 1),
        *(on_device(offsets), len(offsets) - 1, labels, length),
    )
    return labels
