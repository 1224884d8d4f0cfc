"""Arrays as the launch code sees them: all of their layout, but not their address."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from .._model.layout import row_numbers, unbroadcast, view_strides
from .._model.operands import Binned, SortedLabels, View
from .._model.specs import DType, Shape
from .bins import search_table

WIDEST_LOAD = 16  # bytes


class Buffer(NamedTuple):
    number: int  # which of a schedule's pointers leads to its first element
    shape: Shape
    strides: Shape
    dtype: DType
    misalignment: int = 0  # its address, modulo WIDEST_LOAD
    from_host: bool = False
    # An indexed view has stride 0 along its index's axes, and adds `rows * row_stride` instead.
    rows: "Buffer | None" = None
    row_stride: int = 0
    drops: bool = False
    bins: "Bins | None" = None  # for an index that is the bins of these values

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def unbroadcast(self) -> "Buffer":
        lengths = (n if s else min(n, 1) for n, s in zip(self.shape, self.strides, strict=True))
        return self._replace(shape=tuple(lengths))

    def moved_last(self, axis: int) -> "Buffer":
        shape, strides = ((*t[:axis], *t[axis + 1 :], t[axis]) for t in (self.shape, self.strides))
        rows = self.rows and self.rows.moved_last(axis)
        return self._replace(shape=shape, strides=strides, rows=rows)


class Bins(NamedTuple):
    compared_as: DType
    tables: tuple[Buffer, ...]  # for each coordinate
    others: tuple[tuple[Buffer, int], ...] = ()  # the later coordinates, and their numbers of bins


class ComposedPlan(NamedTuple):
    """A plan, with the row of the values' view at each place of its order."""

    plan: SortedLabels
    rows: Any
    weights_follow: bool  # the weights are a view with the same rows


def alignment(*offsets: int) -> int:
    """The widest load, in bytes, that divides all of these."""
    bits = WIDEST_LOAD
    for offset in offsets:
        bits |= offset
    return int(bits & -bits)


def dense_strides(shape: Sequence[int], unit: int = 1) -> Shape:
    strides = []
    for length in reversed(shape):
        strides.append(unit)
        unit *= length
    return tuple(reversed(strides))


_DEFAULTS = Buffer(0, (), (), np.dtype(bool))[5:]  # the fields after `misalignment`


def _described_bins(index: Binned, memory: list[Any]) -> Buffer:
    thresholds = index.thresholds
    values, table = describe([index.values, search_table(thresholds, index.values.dtype)], memory)
    return values._replace(bins=Bins(thresholds.dtype, (table,)))  # type: ignore[no-any-return]


def _described_view(view: View, memory: list[Any]) -> Buffer:
    a, shape, before = view.array, view.shape, view.axis
    rows, stride, start = row_numbers(view)
    if a.size:
        memory.append(a.data + start)
        strides = view_strides(view, (0,) * rows.ndim)
        items = Buffer(len(memory) - 1, shape, strides, a.dtype, memory[-1].ptr % WIDEST_LOAD)
    else:  # the kernels may read row 0 for a dropped entry, so there has to be one
        zeros = np.broadcast_to(np.zeros((), a.dtype), shape)
        items, stride = _described_host_array(zeros, memory), 0
    (own,), after = describe([rows], memory), len(shape) - before - rows.ndim
    own = own._replace(
        shape=(1,) * before + own.shape + (1,) * after,
        strides=(0,) * before + own.strides + (0,) * after,
    )
    return items._replace(rows=own, row_stride=stride, drops=view.drops)


def _described_host_array(a: Any, memory: list[object]) -> Buffer:
    own = np.array(unbroadcast(np.asarray(a)), order="C")
    memory.append(own)
    strides = tuple([s * (n > 1) for n, s in zip(own.shape, own.strides, strict=True)])
    return Buffer(len(memory) - 1, a.shape, strides, own.dtype, from_host=True)


def describe(values: Iterable[Any], memory: list[object]) -> tuple[Any, ...]:
    """The values, with a Buffer for each array or View in them. `memory` gets each array's.

    That is a pointer, or for an array on the host a dense copy, which nobody else can change.
    """
    described = []
    for x in values:
        if x is None:
            pass
        elif isinstance(x, cupy.ndarray):
            pointer = x.data
            misalignment = pointer.ptr % WIDEST_LOAD
            fields = (len(memory), x.shape, x.strides, x.dtype, misalignment, *_DEFAULTS)
            x = tuple.__new__(Buffer, fields)  # in half the time of the constructor
            memory.append(pointer)
        elif (kind := type(x)) is tuple:
            x = describe(x, memory)
        elif kind is View:
            x = _described_view(x, memory)
        elif kind is SortedLabels:
            x = SortedLabels(*describe(x[:4], memory), *x[4:])
        elif kind is Binned:
            x = _described_bins(x, memory)
        elif kind is ComposedPlan:
            x = ComposedPlan(*describe(x, memory))
        elif kind is np.ndarray or isinstance(x, np.generic):
            x = _described_host_array(x, memory)
        described.append(x)
    return tuple(described)
