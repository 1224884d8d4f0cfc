"""The array that an index points into: its slots, and the cells that a scatter numbers in it."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._model.dtypes import INT64
from ..._model.indexing import Indexing
from ..._model.specs import DType, Shape
from .. import layout, tuning
from ..buffers import Buffer, dense_strides
from ..layout import Axis
from ..operands import Source
from ..schedule import Schedule
from .labels import Labels


class Table:
    """The array that an index points into, seen from the axes of the work."""

    def __init__(self, strides: Sequence[int], indexing: Indexing) -> None:
        self.entry_dims, self._shape = indexing.entry_axes, indexing.table
        self._indexed = range(indexing.axis, indexing.axis + indexing.axes)
        self._strides = tuple(strides)
        self.strides = self._across(self._strides)

    def _across(self, strides: Shape) -> Shape:
        """Strides along the table's axes as strides along the work's, with 0 for the entries."""
        before, after = strides[: self._indexed.start], strides[self._indexed.stop :]
        return before + (0,) * len(self.entry_dims) + after

    def slots(self, operand: str) -> list[Axis]:
        """The indexed axes, with their strides as those of `operand`."""
        return [layout.axis(self._shape[d], **{operand: self._strides[d]}) for d in self._indexed]

    def spread(self, *strides: Shape) -> set[int]:
        """The work's axes of entries, and its other axes along which any of these strides moves.

        Along the remaining axes, the lanes, all places go to the same slot.
        """
        return {d for each in strides for d, step in enumerate(each) if step} | {*self.entry_dims}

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


class CellTable(NamedTuple):
    """Scratch with a place for each cell, or a hash table with one for each cell that occurs."""

    places: Buffer
    named: Buffer | None  # in a hash table, the cell that has each place, or -1
    bits: int  # a hash table has 2 ** bits places


def cell_table(schedule: Schedule, cells: int, entries: int, dtype: DType, byte: int) -> CellTable:
    """Its places start filled with `byte`. A hash table has at least two for each entry."""
    if cells <= tuning.table_ratio * entries:
        return CellTable(schedule.filled((cells,), dtype, byte), None, 0)
    bits = (2 * entries - 1).bit_length()
    places = schedule.filled((1 << bits,), dtype, byte)
    return CellTable(places, schedule.filled(places.shape, INT64, 0xFF), bits)
