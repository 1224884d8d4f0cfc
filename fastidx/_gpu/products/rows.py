"""Matrix products through views of rows, where one kernel beats copies around cuBLAS."""

from typing import Any

from ..._model.dtypes import FLOAT32, FLOAT64, INT32
from ..._model.indexing import Bounds
from ..._model.layout import is_aligned
from ..._model.operands import View
from ..._model.specs import DType
from .. import layout, sources, tuning
from ..buffers import WIDEST_LOAD, Buffer, alignment
from ..gather.move import add_copy
from ..indices.labels import index_struct
from ..layout import axes_struct, divisor_struct
from ..operands import data_struct, element_type, spelling
from ..schedule import Schedule, Struct, blocks_for, divide_up, kernel, scheduled
from ..sources import BLOCK, WARP

_FILE = "products/rows.cu"
_DEPTH = sources.constant(_FILE, "kDepth")


def _row_stride(x: Buffer) -> int:
    return x.row_stride if x.rows else x.strides[0]


def _rows_struct(x: Buffer) -> Struct:
    return x, x.rows, x.rows.strides[0] if x.rows else 0, _row_stride(x)


def _winners(schedule: Schedule, places: Buffer, entries: int, slots: int) -> Buffer:
    """The last entry that names each row."""
    winners = schedule.filled((slots,), INT32, 0xFF)
    schedule.launch(
        kernel("scatter/assign.cu", "claim", "i64", "i32"),
        blocks_for(entries),
        axes_struct([layout.axis(entries, index=places.strides[0])]),
        *(index_struct(places, Bounds.DROP, slots), 1, data_struct(None), winners, None, 0),
    )
    return winners


@scheduled
def _multiply(
    schedule: Schedule, out: Buffer, a: Buffer, b: Buffer, adds: bool, slots: int
) -> None:
    """`slots` counts the rows under `out` if it may name one twice, and is otherwise 0."""
    (rows, inner), columns, dtype = a.shape, b.shape[1], out.dtype
    if (
        b.rows
        or b.dtype != dtype
        or b.strides[1] != dtype.itemsize
        or element_type(b, True) == "Dynamic"
    ):
        b, given = schedule.empty(b.shape, dtype), b
        add_copy(schedule, b, given)
    winners = _winners(schedule, out.rows, rows, slots) if out.rows and slots else None
    struct = *map(_rows_struct, (a, b, out)), rows, inner, columns, adds, winners

    is_thin, vector = inner <= tuning.thin_inner, WIDEST_LOAD // dtype.itemsize
    by_vectors = (b, out) if is_thin else (a, b, out)
    offsets = [
        n for x in by_vectors for n in (x.misalignment, _row_stride(x), x.shape[1] * dtype.itemsize)
    ]
    types = spelling(dtype), alignment(*offsets) == WIDEST_LOAD
    vectors = divide_up(columns, vector)
    if is_thin:
        across = (min(vectors, WARP) - 1).bit_length()
        strips = divide_up(vectors, 1 << across)
        schedule.launch(
            kernel(_FILE, "multiply_thin", *types, int(inner)),
            divide_up(divide_up(rows, WARP) * strips * WARP, BLOCK),
            *(struct, across, divisor_struct(strips)),
        )
    else:
        halves = 2 if vectors > 16 else 1
        schedule.launch(
            kernel(_FILE, "multiply_tiles", *types, halves, resident=2),
            divide_up(rows, 32 * vector) * divide_up(vectors, 16 * halves),
            struct,
            shared=_DEPTH * (32 + 16 * halves) * WIDEST_LOAD,
        )


def _has_dense_rows(x: Any, dtype: DType) -> bool:
    if type(x) is View and not (x.axis == 0 and x.axes == x.places.ndim == 1 and x.array.size):
        return False
    a = x.array if type(x) is View else x
    return bool(
        a.dtype == dtype and is_aligned(a) and (a.shape[1] == 1 or a.strides[1] == dtype.itemsize)
    )


def multiply_rows(out: object, a: Any, b: Any, dtype: DType, adds: bool) -> bool:
    (rows, inner), columns = a.shape, b.shape[1]
    if dtype not in (FLOAT32, FLOAT64) or not all(_has_dense_rows(x, dtype) for x in (a, out)):
        return False
    # cuBLAS multiplies faster, but needs a copy of each view, and one of the product to add it.
    copied = inner * (type(a) is View) + columns * (type(out) is View or adds)
    repays = 0 < inner * columns * dtype.itemsize <= tuning.product_ratio * copied
    is_narrow = 0 < rows * columns < tuning.narrow_below and inner < tuning.narrow_below
    if not (repays and is_narrow) or (type(b) is View and b.drops):
        return False
    slots = 0
    if type(out) is View and not (out.plan and len(out.plan.unique) == len(out.plan.order)):
        slots = len(out.array)
    if slots and (adds or slots > tuning.table_ratio * rows * columns):
        return False
    _multiply(out, a, b, adds, slots)
    return True
