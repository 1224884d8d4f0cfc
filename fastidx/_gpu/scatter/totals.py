"""Sums, means, counts and variances by index, from exact totals in shared memory.

The three ways here (for few entries, for few cells, and by buckets) give the same bits, so the
choice among them may follow the device. The choice between them and a sort may not.
"""

from typing import NamedTuple

import numpy as np

from ..._model.dtypes import COMPLEX128, FLOAT32, FLOAT64, INT32, INT64, UINT64, is_time, native
from ..._model.ops import Reduction, State
from ..._model.specs import DType
from .. import device, layout, tuning
from ..buffers import Buffer
from ..compiler import Specialisation
from ..layout import Axis, axes_struct, divisor_struct
from ..operands import Sink, Source, spelling
from ..schedule import Struct, divide_up, kernel
from ..sources import BATCH, BLOCK, LARGE_BLOCK, WARP
from .elements import Elements

_WORD, _PLACE = np.dtype(np.uint32), np.dtype(np.uint16)
_HEADER = 16  # bytes of shared memory before the cells
_STATES = {State.SUM, State.MEAN, State.ROUNDEDMEAN, State.WEIGHTEDMEAN, State.COUNT, State.VAR}
# The digits of a sum and of a sum of squares: for values of a usual extent, and for any values.
_DIGITS = {
    FLOAT32: ((4, 7), (11, 20)),
    FLOAT64: ((5, 9), (68, 135)),
    INT32: ((3, 4), (3, 4)),
    INT64: ((4, 6), (4, 6)),
    UINT64: ((4, 6), (4, 6)),
}
_TILE = 8192  # the most elements for a block of `split`
_MOST_BUCKETS = 4096
_MOST_SHIFT = 8 * _PLACE.itemsize


class _Totals(NamedTuple):
    """The struct Totals."""

    name: str
    value: DType
    parts: int
    usual_words: int  # of a cell, for values whose exponents lie close together
    most_words: int  # for values of any exponents


def _value_type(reduction: Reduction, source: Source) -> DType:
    """A type that holds the values exactly. Small calls take a wide one, and so share kernels."""
    own = native(source.data.dtype if reduction.cast_to is None else reduction.cast_to)
    if source.weights or is_time(own):
        return UINT64 if reduction.domain == INT64 and source.weights else reduction.domain
    if own.kind in "biu":
        is_narrow = source.typed and np.can_cast(own, INT32)
        return INT32 if is_narrow else UINT64 if own == UINT64 else INT64
    if own.kind == "c":
        return own if source.typed else COMPLEX128
    return FLOAT32 if source.typed and own.itemsize <= 4 else FLOAT64


def _totals(reduction: Reduction, source: Source, sink: Sink) -> _Totals:
    value, state = _value_type(reduction, source), reduction.state
    parts = 0 if state is State.COUNT else 2 if value.kind == "c" else 1
    extra = (parts > 0) + (state is not State.SUM or reduction.skips_nan)
    real = np.dtype(value.char.lower()) if value.kind == "c" else value
    usual, most = (extra + parts * a + (state is State.VAR) * b for a, b in _DIGITS[real])
    return _Totals(f"Totals<{sink.op.name}, {spelling(value)}>", value, parts, usual, most)


def has_totals(reduction: Reduction) -> bool:
    """Whether `by_totals` takes the op. It has no centre for the stored state of a variance."""
    return reduction.state in _STATES and not (reduction.state is State.VAR and reduction.to_states)


def _room_in(shared_bytes: int) -> int:
    """The words for cells in this much shared memory, which is cleared 16 bytes at a time."""
    return (shared_bytes - _HEADER) // 16 * 4


def _large_kernel(file: str, name: str, shared_bytes: int, *types: str | int) -> Specialisation:
    """A kernel whose registers are to leave room for as many blocks as its shared memory does."""
    limits = device.limits()
    resident = limits.resident(LARGE_BLOCK, shared_bytes) // limits.multiprocessors
    return kernel(file, name, *types, threads=LARGE_BLOCK, resident=int(resident))


def _results_struct(elements: Elements, sink: Sink) -> Struct:
    """The struct Results."""
    return axes_struct(elements.cells.axes), sink.struct


def _add_few_entries(
    elements: Elements, entries: list[Axis], lanes: list[Axis], totals: _Totals, sink: Sink
) -> None:
    schedule, limits = elements.labels.schedule, device.limits()
    count, width, cells = layout.size(entries), layout.size(lanes), sink.out.size
    # Any cell of a row stands for the whole row, so the rows of a block must be whole.
    blocks = min(limits.multiprocessors, divide_up(max(elements.size, cells), LARGE_BLOCK))
    each = divide_up(cells // width, blocks) * width
    listed = count * _PLACE.itemsize
    wanted = max(2 * each * totals.usual_words, totals.most_words)
    room = min(divide_up(wanted, 4) * 4, _room_in(limits.shared_bytes - listed))
    types = totals.name, elements.reader(), sink.type
    schedule.launch(
        kernel("scatter/few_entries.cu", "add_few_entries", *types, threads=LARGE_BLOCK),
        divide_up(cells, each),
        *(elements.struct(True, entries + lanes), axes_struct(entries)),
        *((divisor_struct(width), each, room), count.bit_length(), _results_struct(elements, sink)),
        shared=_HEADER + 4 * room + listed,
    )
    elements.labels.verify()


def _tally(elements: Elements, totals: _Totals, table: Buffer, shared_bytes: int) -> None:
    cells = table.size // totals.most_words
    spread = min(_room_in(shared_bytes) // cells, WARP).bit_length() - 1
    shared_bytes = 4 * cells << spread
    # A block has to repay the clearing and the merging of its counts.
    blocks = divide_up(elements.size, tuning.entries_per_bin * cells << spread)
    elements.labels.schedule.launch(
        _large_kernel("scatter/tally.cu", "tally", shared_bytes, totals.name, elements.index_type),
        min(blocks, device.limits().resident(LARGE_BLOCK, shared_bytes)),
        *(elements.labels.struct(True), elements.size, spread, table),
        shared=shared_bytes,
    )


def _add_to_table(elements: Elements, totals: _Totals, table: Buffer, shared_bytes: int) -> None:
    cells, tile = table.size // totals.most_words, LARGE_BLOCK * BATCH
    tiles, fewest = divide_up(elements.size, tile), divide_up(tuning.entries_per_bin * cells, tile)
    each = max(divide_up(tiles, device.limits().resident(LARGE_BLOCK, shared_bytes)), fewest)
    room = min(
        _room_in(shared_bytes), 4 * WARP * (cells * totals.usual_words // 2 + totals.most_words)
    )
    types = totals.name, elements.reader(tile), totals.most_words
    elements.labels.schedule.launch(
        _large_kernel("scatter/few_cells.cu", "add_few_cells", shared_bytes, *types),
        divide_up(tiles, each),
        *(elements.struct(True), cells, each, (each * tile).bit_length(), room, table),
        shared=_HEADER + 4 * room,
    )


def _add_few_cells(
    elements: Elements, totals: _Totals, sink: Sink, shared_bytes: int, counts_entries: bool
) -> None:
    schedule, cells = elements.labels.schedule, sink.out.size
    table = schedule.filled((totals.most_words * cells,), _WORD, 0)
    bins = elements.labels.index.bins
    tallies = counts_entries and elements.dense_width() == 1 and not (bins and bins.others)
    (_tally if tallies else _add_to_table)(elements, totals, table, shared_bytes)
    elements.labels.verify()
    schedule.launch(
        kernel("scatter/few_cells.cu", "finish_few_cells", totals.name, sink.type),
        divide_up(cells, BLOCK),
        *(table, _results_struct(elements, sink)),
    )


def _bucket_shift(cells: int, totals: _Totals) -> int:
    """A bucket has 2 ** this many cells."""
    fitting = (_room_in(device.limits().shared_bytes) // totals.usual_words).bit_length() - 1
    usual = tuning.bucket_shift + (cells >> tuning.bucket_shift > tuning.many_buckets)
    return max(min(usual, fitting), (divide_up(cells, _MOST_BUCKETS) - 1).bit_length())


def _add_by_buckets(elements: Elements, totals: _Totals, sink: Sink) -> None:
    schedule, limits, n = elements.labels.schedule, device.limits(), elements.size
    shift, item = _bucket_shift(sink.out.size, totals), totals.value.itemsize
    count = divide_up(sink.out.size, 1 << shift)
    # Only dense scalars of 4 bytes leave a thread registers for 16 of them.
    each = 16 if item == 4 and elements.dense_width() == 1 else min(8, 64 // item)

    def split_bytes(threads: int) -> int:
        return threads * each * (item + 2) + 4 * (2 * WARP + (count // threads + 1) * threads)

    threads = min(_TILE // each, LARGE_BLOCK)
    if split_bytes(threads) > limits.shared_bytes:
        threads //= 2
    tile = threads * each
    tiles = divide_up(n, tile)
    sample_shift = min((tiles >> 4).bit_length(), 4)
    estimate = divide_up(tiles, 1 << sample_shift) * tile << sample_shift

    room = min(
        _room_in(limits.shared_bytes), max(totals.usual_words << shift, totals.most_words + 3 & ~3)
    )
    shared_bytes = _HEADER + 4 * room
    part_size = max(n // limits.resident(LARGE_BLOCK, shared_bytes), tuning.bucket_part)
    tables = min(count, 2 * estimate // (3 * part_size))
    table_words = min(tables * totals.usual_words << shift, tuning.kernel_scratch // 4)
    tasks = schedule.empty((count + estimate // part_size,), np.dtype("V16"))
    buckets: Struct = (
        *(count, shift, tiles, tile, n.bit_length(), sample_shift),
        schedule.empty((tiles * tile,), totals.value) if totals.parts else None,
        schedule.empty((tiles * tile,), _PLACE),
        schedule.empty((tiles, count + 1), _PLACE),
        schedule.filled((2 + 2 * count + table_words,), _WORD, 0),
    )
    file, types = "scatter/buckets.cu", (totals.name, elements.reader(tile), threads, each)
    schedule.launch(
        kernel(file, "split", *types, threads=threads, resident=LARGE_BLOCK // threads),
        *(tiles, elements.struct(True), buckets),
        shared=split_bytes(threads),
    )
    schedule.launch(
        kernel(file, "plan_tasks", totals.name, threads=LARGE_BLOCK),
        *(1, buckets, estimate, part_size, table_words, tasks.size, tasks),
        shared=4 * WARP,
    )
    elements.labels.verify()
    schedule.launch(
        _large_kernel(file, "add_buckets", shared_bytes, totals.name, sink.type),
        *(tasks.size, buckets, tasks, room, _results_struct(elements, sink)),
        shared=shared_bytes,
    )


def by_totals(elements: Elements, spread: set[int], reduction: Reduction, sink: Sink) -> bool:
    """Scatter by exact totals, if the shapes suit that. `spread` has the axes of the entries."""
    n, cells = elements.size, sink.out.size
    entries, lanes = layout.split_axes(elements.cells.elements, spread)
    width, totals = layout.size(lanes), _totals(reduction, elements.source, sink)
    if n >= tuning.narrow_below or cells > max(tuning.cells_per_element * n, tuning.few_elements):
        return False
    rows_are_whole = all(each.stride("cell") < width for each in lanes)
    is_small = layout.size(entries) <= tuning.few_entries and max(n, cells) <= tuning.few_elements
    if is_small and rows_are_whole and width <= tuning.widest_few_rows:
        _add_few_entries(elements, entries, lanes, totals, sink)
        return True
    widest = tuning.few_cells_row if cells <= tuning.few_cells else tuning.narrow_row
    if width > widest or cells > _MOST_BUCKETS << _MOST_SHIFT:
        return False
    limits = device.limits()
    for shared_bytes in (limits.share(LARGE_BLOCK), limits.shared_bytes):
        if cells <= tuning.few_cells and cells * totals.usual_words < _room_in(shared_bytes):
            counts_entries = (
                reduction.ones and reduction.state is State.SUM and totals.value == INT32
            )
            _add_few_cells(elements, totals, sink, shared_bytes, counts_entries)
            return True
    _add_by_buckets(elements, totals, sink)
    return True
