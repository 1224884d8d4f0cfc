"""Products in which each row has a matrix of its own choice, and the gradient of the matrices."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, Backend, backend_of
from ..._engine.blas import beside_blas, matmul_of
from ..._engine.guards import guarded
from ..._engine.memory import to_host
from ..._engine.primitive import Primitive
from ..._engine.steps import write_in_steps
from ..._model.calls import Call, GatherMatmul, OuterSums, OutMode, Reduce, Scatter
from ..._model.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGER,
    native,
    numeric_kind,
    promote,
    require_number,
)
from ..._model.indexing import Bounds, Indexing, IndexKind, indexing_of, single_index
from ..._model.lengths import differ, known_true
from ..._model.operands import View
from ..._model.ops import OPS, reduction_for
from ..._model.overflow import product_overflow, product_type
from ..._model.reducing import fit_result
from ..._model.specs import DATA, Array, DType, Scalar, Shape, ShapeDtype, Specs
from ..indexing.gather import copy_view, gather_places
from ..indexing.views import basic_part, make_view, update_view
from .matmul import require_matrix
from .tiles import multiply, require_room_for_blas, scratch_to_write, suits_blas


class NoOptions(NamedTuple):
    pass


def _check_gather(who: str, x: Specs, options: NoOptions) -> Call[GatherMatmul]:
    assert x.weights is not None
    rows, table, labels = x.data.shape, x.weights.shape, single_index(who, x.index).shape
    require_matrix(who, "x", x.data)
    if len(table) != 3 or known_true(table[1] != rows[1]) or differ(labels, rows[:1]):
        raise ValueError(
            f"{who}: x, weights and index have shapes {rows}, {table} and {labels}, "
            "but need (n, k), (any, k, m) and (n,)"
        )
    require_number(who, "weights", x.weights.dtype)
    indexing = indexing_of(who, "weights", table, x.index, IndexKind.AXIS, 0, Bounds.RAISE)
    shape, product = (rows[0], table[2]), product_type(x.data.dtype, x.weights.dtype)
    written, in_place = fit_result(who, shape, product, x.out)
    reduction = reduction_for(who, OPS["sum"], product, written)
    if x.out is None:
        overflow = product_overflow(who, x.data.dtype, x.weights.dtype, rows[1])
        reduction = reduction._replace(overflow=overflow)
    work = GatherMatmul(product, indexing, Reduce(indexing.shape, (1,), OPS["sum"], reduction))
    return Call(who, ShapeDtype(shape, written), work, in_place, widened=x.out is None)


def _groups_for_blas(
    backend: Backend, indexing: Indexing, index: Array, product: DType
) -> tuple[Array, Any]:
    """The checked number of each row's matrix, and the rows sorted by that number.

    The second is None unless there is enough work for each matrix to pay for a call of BLAS.
    """
    places = backend.empty(index.shape, INT64)
    backend.resolve_index(places, indexing, index)
    calls = math.prod(indexing.shape) // backend.threshold("blas_work")
    if not calls or numeric_kind(product) is INTEGER:
        return places, None
    with beside_blas():
        groups = backend.sort_labels(indexing._replace(bounds=Bounds.DROP), places)
    return places, groups if len(groups[0]) <= calls else None


class _Step(NamedTuple):
    """The rows `order[first:stop]`, which all take one matrix."""

    matrix: int
    first: int
    stop: int
    begins: bool  # these are the first rows of that matrix


def _steps(groups: Any, most: int) -> list[_Step]:
    pairs = zip(to_host(groups[0]).tolist(), pairwise(to_host(groups[1]).tolist()), strict=True)
    return [
        _Step(matrix, first, min(first + most, stop), first == start)
        for matrix, (start, stop) in pairs
        for first in range(start, stop, most)
    ]


def _with_last_axis(x: Any) -> Any:
    return basic_part(x, (..., None)) if type(x) is View else x[..., None]


def _tile_height(backend: Backend, inner: int, width: int) -> int:
    """The most rows for which both the factor and the product fit in a tile."""
    return max(backend.threshold("matrix_tile") // max(inner, width), 1)


def _tile(shape: Shape, dtype: DType) -> Array:
    """An empty NumPy array that starts at a cache line, where BLAS is fastest."""
    room = np.empty(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % 64)


def _rows_of(x: object, rows: Array, buffer: Array | None) -> Any:
    out = None if buffer is None else buffer[: len(rows)]
    if type(x) is View:
        return copy_view(make_view(x, rows, 0, "clip"), out)
    return gather_places(x, rows, bounds="clip", out=out)


def _takes_plain_tiles(dtype: DType, x: object, table: Array, out: Array) -> bool:
    """Whether all the products can go through the same two buffers."""
    is_plain = (
        type(x) is np.ndarray and dtype in (FLOAT32, FLOAT64) and x.dtype == out.dtype == dtype
    )
    return is_plain and suits_blas(table[0], dtype) and not _cpu.suits_thin(x, table[0], out, dtype)


def _gather_matmul(
    work: GatherMatmul, out: Array, x: Any, table: Array, index: Array, _: None
) -> None:
    backend = backend_of(out)
    places, groups = _groups_for_blas(backend, work.indexing, index, work.product)
    if groups is None:
        factors = _with_last_axis(x)
        kernel = guarded(backend.reduce, work.as_sum, backend)
        kernel(work.as_sum, out, View(table, places, 0, 1, False), factors, None, None)
        return
    order, (inner, width) = groups[2], table.shape[1:]
    height = min(_tile_height(backend, inner, width), len(order))
    scratch = scratch_to_write(height * width, len(order))
    if _takes_plain_tiles(work.product, x, table, out):
        left = _tile((height, inner), x.dtype)
        tile = _tile((height, width), x.dtype)
        matmul = matmul_of(CPU)

        def write_rows(step: _Step) -> None:
            rows = order[step.first : step.stop]
            require_room_for_blas(CPU, len(rows) * inner * width)
            matmul(_rows_of(x, rows, left), table[step.matrix], out=tile[: len(rows)])
            update_view(View(out, rows, 0, 1, False), tile[: len(rows)], "set")

        with beside_blas(), np.errstate(all="ignore"):
            write_in_steps(CPU, _steps(groups, height), write_rows, scratch)
        return

    def write_group(step: _Step) -> None:
        rows = order[step.first : step.stop]
        left = make_view(x, rows, 0, "clip")
        multiply(left, table[step.matrix], View(out, rows, 0, 1, False), work.product, False)

    size = min(backend.threshold("matrix_tile"), max(math.prod(x.shape), out.size, table[0].size))
    buffers = 4 * size * max(work.product.itemsize, 4) + 24 * len(order)
    scratch = buffers + scratch_to_write(size, len(order))
    write_in_steps(backend, _steps(groups, len(order)), write_group, scratch, nested=True)


class OuterOptions(NamedTuple):
    size: int  # how many labels there are


def _check_outer(who: str, x: Specs, options: OuterOptions) -> Call[OuterSums]:
    assert x.weights is not None
    table, op = (options.size, x.data.shape[1], x.weights.shape[1]), OPS["sum"]
    indexing = indexing_of(who, "weights", table, x.index, IndexKind.AXIS, 0, Bounds.RAISE)
    product = native(promote(x.data.dtype, x.weights.dtype))
    reduction = reduction_for(who, op, product, product)._replace(fill=Scalar.zero(product))
    as_sum = Scatter(indexing, op, reduction, OutMode.OVERWRITTEN)
    return Call(who, ShapeDtype(table, product), OuterSums(product, as_sum))


def _outer_sums(work: OuterSums, out: Array, x: Any, y: Array, index: Array, _: None) -> None:
    backend = backend_of(out)
    groups = _groups_for_blas(backend, work.as_sum.indexing, index, work.product)[1]
    if groups is None:
        factors = _with_last_axis(x)
        backend.scatter(work.as_sum, out, y[:, None, :], factors, index, None)
        return
    order, (inner, width) = groups[2], out.shape[1:]
    if len(groups[0]) < len(out):
        backend.copy(out, np.zeros((), out.dtype))
    # A narrow type gets all of a matrix's rows at once, so that its sums are rounded once.
    most = _tile_height(backend, inner, width) if out.itemsize >= 4 else len(order)
    steps = _steps(groups, most)
    height = max(step.stop - step.first for step in steps)
    buffers = [_tile((height, z.shape[1]), z.dtype) if backend is CPU else None for z in (x, y)]
    for step in steps:
        with beside_blas():
            left, right = (
                _rows_of(z, order[step.first : step.stop], buffer)
                for z, buffer in zip((x, y), buffers, strict=True)
            )
        if (
            step.begins
            and backend is CPU
            and left.dtype == right.dtype == out.dtype in (FLOAT32, FLOAT64)
        ):
            require_room_for_blas(CPU, len(left) * inner * width)
            with np.errstate(all="ignore"):
                matmul_of(CPU)(left.T, right, out=out[step.matrix])
        else:
            multiply(left.T, right, out[step.matrix], work.product, not step.begins)


# The gradient of the matrices of `gather_matmul`. It takes their number.
OUTER_SUMS = Primitive(
    "gather_matmul.outer",
    "- x y index -",
    OuterOptions,
    _check_outer,
    lambda *_: _outer_sums,
    lengths="size",
    is_product=True,
    views=(DATA,),
)
GATHER_MATMUL = Primitive(
    "gather_matmul",
    "out? x weights index -",
    NoOptions,
    _check_gather,
    lambda *_: _gather_matmul,
    views=(DATA,),
    is_product=True,
)
