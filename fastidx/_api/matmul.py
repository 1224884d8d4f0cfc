"""Matrix products that read and write through indexed views."""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from .. import _cpu
from .._core.arrays import allocate, apart_from, as_array, hand_over, is_aligned, to_host
from .._core.backend import backend, is_cupy
from .._core.dtypes import (
    FLOAT32,
    FLOAT64,
    INTEGER,
    native,
    promote,
    rank,
    require_castable,
    require_number,
)
from .._core.indices import as_index, true_positions
from .._core.ops import check_choice, describe
from .._core.reducing import optional_out, result_array
from .._core.routing import routed
from .._core.work import Array, DType, Rows, Values
from .gather import gather
from .plan import Plan
from .runtime import num_threads
from .scatter import scatter
from .view import IndexedView

Matrix: TypeAlias = Array | IndexedView

# Up to this inner size and these bytes of `b`, our own kernel, which works on the rows of views in
# place, beats BLAS with its copies.
_THIN, _THIN_BYTES = 256, 256 << 10
# Without a view it does so only where the product is bound by writing its result.
_TINY = 4
# A tile has at most this many elements: enough for BLAS to reach full speed, and still in cache.
_TILE = 1 << 20
# With fewer multiplications than this for each matrix, a call of BLAS costs more than it saves.
_SMALL_GROUP = 1 << 18


def _as_matrix(who: str, name: str, value: Any, out: Array | None) -> Matrix:
    matrix = (
        value._apart_from(out)
        if isinstance(value, IndexedView)
        else apart_from(out, as_array(who, name, value))
    )
    if matrix.ndim != 2:
        raise ValueError(f"{who}: {name} has shape {matrix.shape}, but must have two axes")
    require_number(who, name, matrix.dtype)
    return matrix


def _under(x: Matrix) -> Array:
    return x._a if isinstance(x, IndexedView) else x


def _lines(x: Matrix, axis: int) -> Array | None:
    """The index, if `x` is a view that picks whole lines along this axis."""
    return (
        x._index if isinstance(x, IndexedView) and x._axis == axis and x._index.ndim == 1 else None
    )


def _dropped(x: Matrix, axis: int) -> Array | None:
    index = _lines(x, axis)
    return index < 0 if isinstance(x, IndexedView) and index is not None and x._drops else None


def _suits_blas(x: Matrix, dtype: DType) -> bool:
    if isinstance(x, IndexedView) or x.dtype != dtype or not is_aligned(x):
        return False
    if is_cupy(x):  # CuPy would copy any other
        return bool(x.flags.forc)
    size, (rows, columns), (down, across) = dtype.itemsize, x.shape, x.strides
    return bool(
        (across == size and down >= columns * size)
        or (down == size and across >= rows * size)
        or x.flags.forc
    )


def _cut(x: Matrix, rows: slice, columns: slice) -> Matrix:
    """`x[rows, columns]`, without the cost of parsing a key where `x` picks whole rows."""
    if not isinstance(x, IndexedView) or _lines(x, 0) is None:
        return x[rows, columns]
    return x._of(x._a[..., columns], x._index[rows], 0, x._axes, x._drops)


class _Tiles:
    """Rectangles of a matrix in a form that BLAS takes: in place, or copied into one buffer."""

    def __init__(self, x: Matrix, dtype: DType, elements: int) -> None:
        self.x = x
        self.buffer = (
            None if _suits_blas(x, dtype) else allocate("matmul", (elements,), dtype, _under(x))
        )
        self.held: tuple[slice, slice] | None = None

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        part = _cut(self.x, *key)
        if self.buffer is None:
            return _under(part)
        tile = self.buffer[: part.size].reshape(part.shape)
        if key != self.held:
            self.held = key
            if isinstance(part, IndexedView):
                part._copy_to(tile)
            else:
                gather(part[None], 0, out=tile)
        return tile


def _write(out: Matrix, tile: Array, op: str) -> None:
    if isinstance(out, IndexedView):
        out._update(tile, op)
    else:
        scatter(out[None], 0, tile, op)


def _by_tiles(a: Matrix, b: Matrix, out: Matrix, dtype: DType, op: str) -> None:
    (m, k), n = a.shape, b.shape[1]
    kernels = backend(_under(out))
    multiply, room = kernels.xp.matmul, _TILE * kernels.tile_scale
    plain_out = op == "set" and _suits_blas(out, dtype)
    if plain_out and _suits_blas(a, dtype) and _suits_blas(b, dtype):
        multiply(a, b, out=out)
        return
    depth = max(1, min(k, max(1024, room // max(m, n))))
    # Tiles of whole rows keep the order in which duplicates of any index are written.
    whole_rows = isinstance(out, IndexedView) and out._index.ndim == 2
    width = n if whole_rows else min(n, max(512, room // max(m, depth)))
    height = min(m, max(1 if whole_rows else 512, room // max(width, depth)))
    left, right = _Tiles(a, dtype, height * depth), _Tiles(b, dtype, depth * width)
    total, part = (
        allocate("matmul", (height * width if needed else 0,), dtype, _under(out))
        for needed in (not plain_out, depth < k)
    )
    no_rows, no_columns = _dropped(a, 0), _dropped(b, 1)
    for columns in (slice(j, min(n, j + width)) for j in range(0, n, width)):
        for rows in (slice(i, min(m, i + height)) for i in range(0, m, height)):
            target = _cut(out, rows, columns)
            tile = _under(target) if plain_out else total[: target.size].reshape(target.shape)
            for start in range(0, max(k, 1), depth):
                inner = slice(start, start + depth)
                x, y = left[rows, inner], right[inner, columns]
                if start == 0:
                    multiply(x, y, out=tile)
                else:
                    tile += multiply(x, y, out=part[: tile.size].reshape(tile.shape))
            if no_rows is not None:  # an empty sum, even where the other factor is not finite
                kernels.copy(tile, np.zeros((), dtype), no_rows[rows, None])
            if no_columns is not None:
                kernels.copy(tile, np.zeros((), dtype), no_columns[columns])
            if not plain_out:
                _write(target, tile, op)


def _row_wise(x: Matrix) -> Array | Rows | None:
    """`x` as the thin kernel reads or writes it, if it has whole rows and has dropped none."""
    if not isinstance(x, IndexedView):
        return x
    return x._as_rows(None) if _lines(x, 0) is not None and not x._drops else None


def _thin(a: Matrix, b: Matrix, out: Matrix, dtype: DType, op: str) -> bool:
    """Use the kernel for a small second factor if it can do this product."""
    viewed = isinstance(a, IndexedView) or isinstance(out, IndexedView)
    most = _THIN if viewed and b.size * dtype.itemsize <= _THIN_BYTES else _TINY
    if not (0 < a.shape[1] <= most and dtype == out.dtype and dtype in (FLOAT32, FLOAT64)):
        return False
    left, target, index = _row_wise(a), _row_wise(out), _lines(out, 0)
    if left is None or target is None or _dropped(b, 1) is not None:
        return False
    if (target.array if isinstance(target, Rows) else target).strides[1] != dtype.itemsize:
        return False
    if (
        index is not None
        and not (index[1:] > index[:-1]).all()
        and len(Plan(index, None).unique) < len(index)
    ):
        return False
    _cpu.thin_matmul(target, left, np.ascontiguousarray(b, dtype), op == "sum")
    return True


def _multiply(a: Matrix, b: Matrix, out: Matrix, product: DType, op: str) -> None:
    gone = [flags for flags in (_dropped(a, 1), _dropped(b, 0)) if flags is not None]
    if gone:
        kept = true_positions("matmul", ~(gone[0] | gone[-1]))
        a, b = IndexedView(a, kept, 1, bounds="clip"), IndexedView(b, kept, 0, bounds="clip")
    if out.size == 0:
        return
    dtype = product if rank(product) == INTEGER else promote(product, FLOAT32)
    if is_cupy(_under(out)):  # both short cuts below would wait for the device
        return _by_tiles(a, b, out, dtype, op)
    if _thin(a, b, out, dtype, op):
        return
    a, b, out = (
        x
        if not isinstance(x, IndexedView) or x.strided is None or not _suits_blas(x.strided, dtype)
        else x.strided
        for x in (a, b, out)
    )
    # The copies run on this thread: BLAS's own threads spin between calls, and would starve ours.
    with num_threads(1), np.errstate(all="ignore"):
        _by_tiles(a, b, out, dtype, op)


def matmul(a: Any, b: Any, *, out: Any = None, op: str = "set") -> Any:
    """The product of two matrices, where `a`, `b` and `out` may each be an indexed view.

    `op="sum"` adds the product to `out`. Writing to a view scatters through its index: "set" keeps
    the last duplicate and "sum" adds them all. The product is taken in the arrays' own
    precision, by NumPy's BLAS a tile at a time unless `b` is small.

    >>> m1, m2, r = np.array([[1.0, 2.0, 3.0]]), np.array([[1.0, 10.0]]), np.zeros((3, 2))
    >>> _ = fx.matmul(fx.view(m1.T, [2, 0]), m2, out=fx.view(r, [2, 0]))
    >>> r
    array([[ 1., 10.],
           [ 0.,  0.],
           [ 3., 30.]])
    """
    plain = type(out) is IndexedView and type(op) is str and op in ("set", "sum")
    if plain and _cpu.quick_matmul(a, b, out, op == "sum", _THIN, _THIN_BYTES):
        return out
    return _matmul(a, b, out, op)


@routed("a b out")
def _matmul(a: Any, b: Any, out: Any, op: str) -> Any:
    who = "matmul"
    check_choice(who, "op", op, ("set", "sum"))
    if out is None and op == "sum":
        raise ValueError(f'{who}: op="sum" needs an out to add to')
    under = optional_out(who, out._a if isinstance(out, IndexedView) else out)
    a, b = _as_matrix(who, "a", a, under), _as_matrix(who, "b", b, under)
    if a.shape[1] != b.shape[0]:
        raise ValueError(
            f"{who}: a, of shape {a.shape}, has not as many columns as b, of shape {b.shape}, "
            "has rows"
        )
    shape, product = (a.shape[0], b.shape[1]), native(promote(a.dtype, b.dtype))
    result = (
        out
        if isinstance(out, IndexedView)
        else allocate(who, shape, product, _under(a))
        if under is None
        else under
    )
    if result.shape != shape:
        raise ValueError(f"{who}: out has shape {result.shape}, but the product has shape {shape}")
    require_castable(who, "the product", product, result.dtype)
    _multiply(a, b, result, product, op)
    return result if out is None else out


@routed("x weights out", "index")
def gather_matmul(x: Any, weights: Any, index: Any, *, out: Any = None) -> Any:
    """Multiply each row by a matrix of its own choice: row k is `x[k] @ weights[index[k]]`.

    >>> fx.gather_matmul([[1, 2], [3, 4]], [np.eye(2), -np.eye(2)], [1, 0])
    array([[-1., -2.],
           [ 3.,  4.]])
    """
    who = "gather_matmul"
    target = optional_out(who, out)
    x, table = (
        _as_matrix(who, "x", x, target),
        apart_from(target, as_array(who, "weights", weights)),
    )
    labels = as_index(who, index)
    if labels.dtype.kind == "b":
        raise IndexError(f"{who}: the index must hold integers, not booleans")
    if table.ndim != 3 or table.shape[1] != x.shape[1] or labels.shape != x.shape[:1]:
        raise ValueError(
            f"{who}: x, weights and index have shapes {x.shape}, {table.shape} and {labels.shape}, "
            "but need (n, k), (any, k, m) and (n,)"
        )
    require_number(who, "weights", table.dtype)
    chosen = IndexedView._checked(who, "weights", table, labels)
    product = native(promote(x.dtype, table.dtype))
    shape = (x.shape[0], table.shape[2])
    result = result_array(who, shape, product, target, table)
    with num_threads(1):  # as in _multiply
        unique, offsets, order = Plan(chosen._index, len(table), bounds="drop")._groups
    kernels = backend(result)
    if chosen.size < _SMALL_GROUP * kernels.tile_scale * len(unique) or rank(product) == INTEGER:
        factors = x[..., None]._as_rows(None) if isinstance(x, IndexedView) else x[..., None]
        reduction = describe(who, "sum", product, result.dtype)
        kernels.reduce(
            result, chosen.shape, (1,), Values(chosen._as_rows(None), factors), reduction
        )
    else:
        for label, (start, end) in zip(to_host(unique), pairwise(to_host(offsets)), strict=True):
            rows = order[start:end]
            left = IndexedView(x, rows, bounds="clip")
            _multiply(
                left, table[label], IndexedView._of(result, rows, 0, 1, False), product, "set"
            )
    return hand_over(result, target, out)
