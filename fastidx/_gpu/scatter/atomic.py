"""Scatter by atomics on `out` itself."""

import numpy as np

from ..._model.calls import OutMode, Scatter
from ..._model.dtypes import BOOL, FLOAT32, INT64, UINT64
from ..._model.ops import EXTREMES, Reduction, State
from ..._model.specs import DType
from .. import device, layout, sources, tuning
from ..buffers import WIDEST_LOAD, Buffer, alignment
from ..indices.cells import Cells, Table
from ..indices.labels import Labels
from ..layout import axes_struct, divisor_struct, merged
from ..operands import Source, element_type, spelling, target_struct
from ..schedule import Schedule, divide_up, kernel, scheduled
from ..sources import BATCH, BLOCK, LARGE_BLOCK, WARP
from .elements import Elements

_ON_BOOLEANS = {State.ALL: State.MIN, State.ANY: State.MAX, State.SUM: State.MAX}
_IN_ANY_ORDER = EXTREMES | {State.AND, State.OR, State.XOR, State.ANY, State.ALL}


def suits_atomics(out: Buffer, reduction: Reduction, mode: OutMode) -> bool:
    """Whether atomics on `out` give the very bits that any other way does."""
    state, integers = reduction.state, reduction.domain == INT64 and out.dtype.kind in "iu"
    if element_type(out, True) == "Dynamic" or reduction.skips_nan:
        return False
    if mode is OutMode.OVERWRITTEN:
        zero = reduction.fill is not None and not any(reduction.fill.data)
        return integers and zero and state in (State.SUM, State.OR, State.XOR)
    # An atomic narrows a value to the type of `out` before it compares it.
    in_any_order = state in _IN_ANY_ORDER and reduction.cast_to == out.dtype
    return mode is OutMode.INCLUDED and (in_any_order or (integers and state is State.SUM))


def _read_as(reduction: Reduction, stored: DType, source: Source) -> DType:
    if stored == FLOAT32 and source.typed and not source.weights:
        return FLOAT32  # which the values are cast to anyway
    return UINT64 if reduction.domain == INT64 else reduction.domain


def _add_vectors(out: Buffer, elements: Elements) -> bool:
    """Add dense rows of floats four at a time, if the device can and the cache would not help."""
    source, n = elements.source, elements.size
    are_floats = out.dtype == source.data.dtype == FLOAT32
    if not are_floats or source.weights or device.limits().capability < 90:
        return False
    is_dense = merged(elements.cells.axes) == [layout.axis(out.size, out=out.dtype.itemsize)]
    row = elements.dense_width() if is_dense and elements.values_move else 0
    if not row or alignment(4 * row, out.misalignment, source.data.misalignment) < WIDEST_LOAD:
        return False
    if row <= tuning.narrow_row or out.size <= 1 << tuning.cache_bits or n >= tuning.narrow_below:
        return False
    elements.labels.schedule.launch(
        kernel("scatter/atomic.cu", "add_vectors", elements.index_type),
        divide_up(n // 4, BLOCK),
        *(elements.labels.struct(), source.data, n // 4),
        *(divisor_struct(row // 4), target_struct(out)),
    )
    return True


def update_atomically(
    work: Scatter, out: Buffer, values: Buffer, weights: Buffer | None, labels: Labels
) -> None:
    """It writes `out` at once, so the caller must have verified the labels."""
    shape, reduction = work.indexing.shape, work.reduction
    assert reduction is not None
    if 0 in shape or not out.size:
        return
    state, stored = reduction.state, out.dtype
    state = _ON_BOOLEANS.get(state, state) if stored == BOOL else state
    if stored.kind == "i" and state not in EXTREMES:  # other ops give the same bits unsigned
        stored = np.dtype(f"u{stored.itemsize}")
    cast_to = out.dtype if reduction.cast_to is None else reduction.cast_to
    source, table = Source(shape, values, weights, None, cast_to), Table(out.strides, work.indexing)
    elements = Elements(Cells.of(shape, table, labels, source), labels, source)
    if state is State.SUM and _add_vectors(out, elements):
        return
    key = UINT64 if max(elements.size, out.size) >= tuning.narrow_below else np.dtype(np.uint32)
    line = max(stored.itemsize, 4) + key.itemsize  # bytes of a line of the cache, with its tag
    bits = tuning.cache_bits - (line > 12)  # so that the cache takes at most 48 KB
    spread = min(((1 << bits) // out.size).bit_length() - 1, WARP.bit_length() - 1)
    tile, resident = LARGE_BLOCK * BATCH, device.limits().resident(LARGE_BLOCK, line << bits)
    types = (
        sources.OPS[Reduction(state, reduction.domain).kernel_name],
        spelling(stored),
        spelling(_read_as(reduction, stored, source)),
        elements.reader(tile, spelling(key)),
    )
    labels.schedule.launch(
        kernel("scatter/atomic.cu", "scatter_atomic", *types, bits, threads=LARGE_BLOCK),
        min(divide_up(elements.size, tile), resident),
        *(elements.struct(False), axes_struct(elements.cells.axes)),
        *(max(spread, 0), target_struct(out)),
        shared=line << bits,
    )


@scheduled
def scatter_atomic(
    schedule: Schedule,
    work: Scatter,
    out: Buffer,
    values: Buffer,
    weights: Buffer | None,
    index: object,
    where: None,
) -> None:
    labels = Labels(schedule, work.indexing, index)
    labels.verify()
    update_atomically(work, out, values, weights, labels)
