"""Lines along an axis, as the structs and template arguments of lines.cuh."""

from typing import NamedTuple

from .._model.windows import Border
from . import layout, tuning
from .buffers import Buffer
from .layout import Axis, axes_struct, axis_struct
from .operands import Source
from .schedule import Struct, divide_up, spelled
from .sources import BLOCK, WARP

_RUN_BYTES = 40  # of shared memory for each run, besides its items


class Groups(NamedTuple):
    """Group k has the places `order[offsets[k]:offsets[k + 1]]`, and none is empty."""

    offsets: Buffer
    order: Buffer


class Tiling(NamedTuple):
    """The struct Tiling of lines.cuh, and the bytes of a staged item."""

    length: int
    width: int
    threads: int
    item: int

    @classmethod
    def of(cls, width: int, item: int, longest: int) -> "Tiling":
        """With runs of at most `longest`, which must be a power of two."""
        threads = 2 * BLOCK if width > 4 and item <= 4 else BLOCK
        fitting = 1 << (tuning.line_bytes // (threads * item)).bit_length() - 1
        return cls(min(longest, fitting, threads // width), width, threads, item)

    @property
    def runs(self) -> int:
        return self.threads // self.width

    @property
    def shared_bytes(self) -> int:
        return (
            self.runs * _RUN_BYTES
            + divide_up(self.threads * (self.length + 1) * self.item, 16) * 16
        )


class Lines:
    """The lines of `out` and of the source along one axis."""

    def __init__(
        self, source: Source, out: Buffer, axis: int, groups: Groups | None = None
    ) -> None:
        lanes = layout.axes(out.shape, out=out.strides, **source.strides)
        self.along, self.groups, self.length = lanes.pop(axis), groups, source.shape[axis]
        self.lanes = source.outer_first(lanes)
        is_inner = source.distance(self.lanes[-1]) < source.distance(self.along)
        self.columns = self.lanes[-1].length if is_inner else 1

    @property
    def widest(self) -> int:
        """The most columns that a bundle could use, as a power of two."""
        return int(min(1 << (self.columns - 1).bit_length(), WARP))

    def cut(
        self,
        tiling: Tiling,
        reach: int = 0,
        before: int = 0,
        border: Border = Border.NONE,
        reverse: bool = False,
    ) -> tuple[str, int, Struct]:
        """The type Tiling, the number of runs, and the struct Lines.

        A result needs the values up to `reach` places after its own first.
        """
        length, width, across = tiling.length, tiling.width, self.lanes[-1].with_strides(cell=1)
        bundles: list[Axis] = self.lanes
        if width > 1:
            bundles = [*bundles[:-1], across.in_tiles_of(width)]
        runs, spare = divide_up(self.along.length + reach, length), reach + length - 1
        groups: Struct = None, None, 0, 0
        if self.groups:
            count = self.groups.offsets.size - 1
            runs = (self.groups.order.size + count * spare) // length
            groups = *self.groups, count, spare
        struct = (
            *(axes_struct(bundles), axis_struct(layout.axis(runs, cell=1))),
            *(self.along.strides, across.strides, across.length if width > 1 else 1),
            *(self.length, self.along.length, before, border, reverse, *groups),
        )
        name = spelled("Tiling", length, width, tiling.threads, self.groups is not None)
        return name, runs * layout.size(bundles), struct
