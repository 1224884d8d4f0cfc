"""Cutting segments into tiles, and choosing the kernel that reduces those."""

from typing import NamedTuple

import numpy as np

from .. import layout, sources, tuning
from ..buffers import WIDEST_LOAD, Buffer, alignment
from ..layout import Axis, axes_struct, divisor_struct, merged
from ..operands import Sink, Source, TypedOp, spelling
from ..schedule import Schedule, Struct, divide_up, kernel
from ..sources import BLOCK, WARP

_FAN_IN_BITS = sources.constant("segments/join.cu", "kFanInBits")
_WIDE_BLOCK = 128
_MOST_LANES = 4  # for one thread of wide.cu


class Segments(NamedTuple):
    """Segment k has the entries `order[offsets[k]:offsets[k + 1]]`, and the slot `unique[k]`."""

    offsets: Buffer
    places: int  # at least the last offset
    unique: Buffer | None = None  # these two are None for 0, 1, ...
    order: Buffer | None = None
    rows: Buffer | None = None  # a view's row at each place, if that is known
    weights_follow: bool = False  # the weights are a view with the same rows


class Ends(NamedTuple):
    """Where the states of an op start and end: the struct Reducing, or Linking."""

    op: TypedOp
    name: str
    struct: Struct

    @classmethod
    def of(cls, sink: Sink, slots: list[Axis]) -> "Ends":
        return cls(sink.op, f"Reducing<{sink.type}>", (axes_struct(slots), sink.struct))


def _is_indexed(axis: Axis) -> bool:
    return bool(axis.stride("value_rows") or axis.stride("weight_rows") or axis.stride("mask"))


class _Reduction:
    def __init__(
        self,
        schedule: Schedule,
        lanes: list[Axis],
        entries: list[Axis],
        segments: Segments,
        source: Source,
        ends: Ends,
    ) -> None:
        self.schedule, self.segments, self.source, self.ends = schedule, segments, source, ends
        self.lanes, self.entries = source.outer_first(lanes), merged(entries)
        self.items = segments.places + segments.offsets.size - 1
        self.has_plain_lanes = not any(map(_is_indexed, self.lanes))

    def _rows(self) -> tuple[Buffer | None, int] | None:
        """The list of the values' rows and their stride, if one list or none leads to them."""
        segments, source, (entry, *others) = self.segments, self.source, self.entries
        data, weights = source.data, source.weights
        is_near = 0 <= entry.stride("values") + data.row_stride < 1 << 31
        if others or not (self.has_plain_lanes and is_near) or "Dynamic" in source.traits:
            return None
        if source.mask:
            return None
        if weights and weights.rows and not (segments.rows and segments.weights_follow):
            return None
        if not data.rows:
            return segments.order, entry.stride("values")
        if not entry.stride("value_rows"):  # the view has one row for all
            return None
        if segments.rows:
            return segments.rows, data.row_stride
        is_dense = entry.stride("value_rows") == data.rows.dtype.itemsize
        is_list = is_dense and not entry.stride("values")
        return (data.rows, data.row_stride) if is_list and not segments.order else None

    def _listing(self, rows: tuple[Buffer | None, int] | None) -> tuple[str, Struct]:
        """The type List, and the struct Listing."""
        order, weights = self.segments.order, self.source.weights
        follows = bool(weights and weights.rows)
        stride = weights.row_stride if weights and follows else self.entries[0].stride("weights")
        listed, row_stride = rows or (None, 0)
        name = "Dynamic" if rows is None else f"i{8 * listed.dtype.itemsize}" if listed else "void"
        long_order = order is not None and order.dtype.itemsize == 8
        entries = axes_struct(self.entries)
        return name, (order, long_order, listed, row_stride, stride, follows, entries)

    def _tiles(self, size: int) -> tuple[int, Struct]:
        """How many tiles there are, and the struct Segments."""
        schedule, (offsets, _, unique, *_) = self.schedule, self.segments
        tiles, starts, partials = self.items // size + 1, None, None
        if tiles > 1:
            starts = schedule.empty((tiles + 1,), np.dtype("V16"))
            each = np.dtype(f"V{self.ends.op.partial_size}")
            partials = schedule.empty((2 * tiles, layout.size(self.lanes)), each)
        struct = offsets.size - 1, offsets, unique, tiles, size, starts, partials
        if starts:
            chosen = kernel("segments/join.cu", "find_tiles", "Start")
            schedule.launch(chosen, tiles // BLOCK + 1, struct, starts)
        return tiles, struct

    def _join(self, tiles: int, segments: Struct, listing: Struct) -> None:
        chosen = kernel("segments/join.cu", "join", self.ends.op.name, self.ends.name)
        shift = 0
        while anchors := (tiles - 1) >> shift:
            blocks = divide_up(anchors * layout.size(self.lanes), BLOCK)
            arguments = axes_struct(self.lanes), segments, listing, shift, self.ends.struct
            self.schedule.launch(chosen, blocks, *arguments)
            shift += _FAN_IN_BITS

    def _lanes_at_once(self) -> int:
        """The lanes for a thread of wide.cu. They change no result, so may depend on addresses."""
        source, lane = self.source, self.lanes[-1]
        if "Dynamic" in source.traits:
            return 1
        states = tuning.register_bytes // (2 * self.ends.op.partial_size)
        pack = min(WIDEST_LOAD // source.itemsize, _MOST_LANES, alignment(lane.length))
        while pack > 1 and (pack > states or layout.size(self.lanes) <= WARP * pack // 2):
            pack //= 2
        for name, a in (("values", source.data), ("weights", source.weights)):
            if a and (lane.stride(name) or name == "values"):
                steps = (x.stride(name) for x in (*self.lanes[:-1], *self.entries))
                room = alignment(a.misalignment, a.row_stride, *steps) // a.dtype.itemsize
                pack = min(pack, room) if lane.stride(name) == a.dtype.itemsize else 1
        return max(int(pack), 1)

    def wide(self) -> None:
        """A warp takes each tile, for up to 32 packs of lanes."""
        op, source, width = self.ends.op, self.source, layout.size(self.lanes)
        # Short tiles fill the device, and long ones leave less to join.
        size = self.items * divide_up(width, 2 * WARP) // tuning.wide_tiles
        size = min(max(size, tuning.shortest_tile, op.partial_size // 4), tuning.longest_tile)
        (tiles, segments), (rows, listing) = self._tiles(size), self._listing(self._rows())
        pack = self._lanes_at_once()
        loaded = pack * source.itemsize * (2 if source.weights else 1)
        if "Dynamic" in source.traits or op.is_large:
            in_flight = 1
        else:
            in_flight = 8 if loaded <= 8 and op.state <= 24 else 4
        lanes = [*self.lanes[:-1], self.lanes[-1].in_steps_of(pack)]
        types = op.name, source.traits, rows, self.ends.name, pack, in_flight
        self.schedule.launch(
            kernel("segments/wide.cu", "reduce_wide", *types, threads=_WIDE_BLOCK, resident=8),
            divide_up(tiles * divide_up(width // pack, WARP) * WARP, _WIDE_BLOCK),
            *(axes_struct(lanes), self.lanes[-1].strides, segments, listing),
            *(source.struct, self.ends.struct),
        )
        self._join(tiles, segments, listing)

    def narrow(self, width: int) -> None:
        """A block takes each tile, for `width` neighbours of the innermost lanes."""
        op, source, lane = self.ends.op, self.source, self.lanes[-1]
        size = max(tuning.staged_bytes // max(op.accumulator.itemsize, 8) // width, 1)
        rows, item = self._rows(), source.data.dtype.itemsize
        is_dense = width == 1 or lane.stride("values") == item
        if rows and not (is_dense and (rows[0] or rows[1] == width * item)):
            rows = None  # the kernel takes a row to be dense, and without a list the whole tile
        (tiles, segments), (name, listing) = self._tiles(size), self._listing(rows)
        is_plain = not (
            source.weights or source.cast_to or "Dynamic" in source.traits or "Split" in op.name
        )
        staged = source.data.dtype if is_plain else op.accumulator
        may_drop = any(x and x.drops for x in (source.data, source.weights))
        drops = not source.typed or may_drop or source.mask is not None
        types = op.name, source.traits, name, self.ends.name, spelling(staged)
        outer = [*self.lanes[:-1], lane.in_steps_of(width)]
        self.schedule.launch(
            kernel(
                "segments/narrow.cu", "reduce_narrow", *types, source.typed and width == 1, drops
            ),
            tiles * layout.size(outer),
            axes_struct(outer),
            (divisor_struct(width), lane.strides, tuning.serial_entries * max(width // 4, 1)),
            *(segments, listing, source.struct, self.ends.struct),
            shared=2 * size * width * (staged.itemsize + drops),
        )
        self._join(tiles, segments, listing)


def reduce_tiles(
    schedule: Schedule,
    lanes: list[Axis],
    entries: list[Axis],
    segments: Segments,
    source: Source,
    ends: Ends,
) -> None:
    """Reduce the segments of `entries` for each of the `lanes`.

    The choices here shape the order of a float sum, so they may depend only on shapes and strides.
    """
    if segments.offsets.size <= 1:
        return
    work = _Reduction(schedule, lanes, entries, segments, source, ends)
    # The lanes that lie closer together in memory than two entries do.
    inner = [x for x in work.lanes if source.distance(x) <= source.distance(work.entries[-1])]
    if layout.size(inner) >= tuning.wide_row and work.has_plain_lanes:
        work.wide()
    else:
        length = inner[-1].length if inner else 1
        work.narrow(length if length < WARP else alignment(length))
