"""Scans along an axis, or along each group of it."""

from typing import Any

import numpy as np

from ..._model.calls import Scan
from ..._model.dtypes import INT64, UINT64
from ..._model.specs import Scalar
from .. import layout, tuning
from ..buffers import Buffer
from ..gather.move import add_copy
from ..groups.offsets import add_labels
from ..layout import axes_struct, axis_struct
from ..lines import Groups, Lines, Tiling
from ..operands import Sink, Source, TypedOp, values_for
from ..schedule import Schedule, Struct, divide_up, kernel, raw_scalar, scheduled, words
from ..sources import BLOCK, SHARED_BYTES, WARP

_FILE = "scan/scan.cu"
_COLUMNS_BLOCK = 64
_WIDEST = 16  # columns of a bundle
_SHORT_RUN = 8


def _scan_columns(
    schedule: Schedule, work: Scan, lines: Lines, source: Source, sink: Sink, how: Struct
) -> None:
    is_any = "Dynamic" in source.traits + sink.type
    in_flight = 1 if is_any else WARP if sink.op.state <= 16 and source.itemsize <= 8 else 8
    types = sink.op.name, source.traits, sink.type, in_flight
    schedule.launch(
        kernel(_FILE, "scan_columns", *types, threads=_COLUMNS_BLOCK),
        divide_up(layout.size(lines.lanes), _COLUMNS_BLOCK),
        *(axes_struct(lines.lanes), axis_struct(lines.along), work.reverse, how),
        *(source.struct, sink.struct),
    )


def _shared_bytes(tiling: Tiling, op: TypedOp) -> int:
    """As `scan_lines` lays them out: the runs, the tile's number, and the carries."""
    carries = 2 * (tiling.threads // WARP) * tiling.width
    return tiling.shared_bytes + 16 + carries * op.partial_size


def _tiling(lines: Lines, source: Source, sink: Sink) -> Tiling:
    # A run belongs to one line, so short lines and groups need short runs.
    is_short = lines.groups or lines.length < 4 * WARP or not source.typed
    longest = min(_SHORT_RUN if is_short else WARP, tuning.longest_run)
    item = max(source.itemsize, sink.out.dtype.itemsize)
    width = min(lines.widest, 4 if sink.op.is_wide else _WIDEST) if source.typed else 1
    tiling = Tiling.of(width, item, longest)
    # Only a larger block may ask for more shared memory, and each column has carries of its own.
    if tiling.threads == BLOCK and _shared_bytes(tiling, sink.op) > SHARED_BYTES:
        return Tiling.of(width // 2, item, longest)
    return tiling


def _scan_lines(
    schedule: Schedule, work: Scan, lines: Lines, source: Source, sink: Sink, how: Struct
) -> None:
    tiling = _tiling(lines, source, sink)
    name, runs, struct = lines.cut(tiling, reverse=work.reverse)
    tiles, warps = divide_up(runs, tiling.runs), tiling.threads // WARP
    bits = tuning.chain_bits if tiling.width == 1 else min(tuning.chain_bits, 3)
    bits = max(bits, divide_up((tiles - 1).bit_length(), warps))  # a warp takes each level
    levels, chain = divide_up((tiles - 1).bit_length(), bits), None
    if levels:
        chain = schedule.filled((1 + 2 * tiles * tiling.width * sink.op.state // 4,), UINT64, 0)
    types = sink.op.name, source.traits, sink.type, name
    schedule.launch(
        kernel(_FILE, "scan_lines", *types, threads=tiling.threads),
        *(tiles, struct, how, (chain, tiles, levels, bits), source.struct, sink.struct),
        shared=_shared_bytes(tiling, sink.op),
    )


def _fill_unlisted(
    schedule: Schedule, out: Buffer, axis: int, groups: Groups, fill: Scalar
) -> None:
    """Fill the places that are in no group."""
    labels = schedule.filled((out.shape[axis],), np.dtype(np.int8), 0xFF)
    # With a single segment, every listed place gets the label 0.
    whole = schedule.constant(raw_scalar(words(0, 2**62)))._replace(
        shape=(2,), strides=(8,), dtype=INT64
    )
    add_labels(schedule, labels, whole, groups.order)
    after = out.ndim - 1 - axis
    unlisted = labels._replace(shape=(labels.size, *(1,) * after), strides=(1, *(0,) * after))
    add_copy(schedule, out, schedule.constant(fill), unlisted)


@scheduled
def scan(
    schedule: Schedule,
    work: Scan,
    out: Buffer,
    a: Buffer,
    second: Buffer | None,
    groups: Any,
    where: Buffer | None,
) -> None:
    """`groups` is None, or their offsets and order. `out` may be `a` itself."""
    reduction, length = work.reduction, work.shape[work.axis]
    if not out.size:
        return
    source = Source(
        work.shape, values_for(schedule, reduction, a), second, where, reduction.cast_to
    )
    sink = Sink(schedule, out, reduction, source.typed)
    lines = Lines(source, out, work.axis, groups and Groups(*groups))
    how = float(1 - work.alpha), work.min_count
    is_many = lines.columns >= WARP and layout.size(lines.lanes) >= tuning.many_lines
    is_plain = source.typed and not (lines.groups or second or where)
    if is_plain and (is_many or length <= tuning.short_line):
        _scan_columns(schedule, work, lines, source, sink, how)
    elif not lines.groups or lines.groups.order.size:
        _scan_lines(schedule, work, lines, source, sink, how)
    if lines.groups and lines.groups.order.size < length:
        assert reduction.fill is not None
        _fill_unlisted(schedule, out, work.axis, lines.groups, reduction.fill)
