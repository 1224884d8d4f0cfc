"""The elements of a scatter as the struct and the template arguments of elements.cuh."""

from typing import NamedTuple

from .. import layout, tuning
from ..indices.cells import Cells
from ..indices.labels import Labels
from ..layout import Axis, axes_struct, merged, nearest_last
from ..operands import Source
from ..schedule import Struct


class Elements(NamedTuple):
    cells: Cells
    labels: Labels
    source: Source

    @property
    def size(self) -> int:
        return layout.size(self.cells.elements)

    @property
    def in_memory_order(self) -> list[Axis]:
        return merged(nearest_last(self.cells.elements, "values", "index"))

    @property
    def index_type(self) -> str:
        return self.labels.type(self.source.typed)

    def dense_width(self) -> int:
        """The length of the rows if they are laid out as the struct Dense says, and otherwise 0."""
        source, (entries, *rest) = self.source, self.in_memory_order
        width = layout.size(rest)
        if len(rest) > 1 or source.sparse or "Dynamic" in source.traits + self.index_type:
            return 0
        item = source.data.dtype.itemsize if self.values_move else 0
        weight = source.weights.dtype.itemsize if source.weights else 0
        column = layout.axis(width, values=item, weights=weight, cell=1)
        row = layout.axis(entries.length, values=item * width, weights=weight * width)
        row = row.with_strides(index=self.labels.index.dtype.itemsize)
        own = [each.with_strides(position=0) for each in (entries, *rest)]
        return width if own == [row, column][: len(own)] and self.cells.unit == width else 0

    @property
    def values_move(self) -> bool:
        return any(self.source.strides["values"])

    def reader(self, tile: int = 0, cell_type: str = "u32") -> str:
        """The type Reading, for a kernel that reads tiles of this size; 0 if it picks elements."""
        width = self.dense_width() if 0 < tile <= self.size else 0
        width = int(width) if width <= tuning.narrow_row else 0
        single = str(width > 0 and not self.values_move).lower()
        types = self.source.traits, self.index_type, f"Dense<{width}, {single}>", cell_type
        return f"Reading<{', '.join(types)}>"

    def struct(self, checks: bool, axes: list[Axis] | None = None) -> Struct:
        """The struct Scatter. `checks` is as for `Labels.struct`."""
        own = axes_struct(self.in_memory_order if axes is None else axes)
        return own, self.labels.struct(checks), self.source.struct, self.cells.unit
