"""Matrix products through indexed views: by BLAS a tile at a time, or by a kernel if thin."""

import math
from itertools import product
from typing import Any

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, Backend, backend_of
from ..._engine.blas import BLAS_OVERRIDE, beside_blas, matmul_of
from ..._engine.indices import true_positions
from ..._engine.memory import allocate, count_selected, dense_copy
from ..._engine.steps import write_in_steps
from ..._inputs.kinds import is_cupy
from ..._model.dtypes import FLOAT32, FLOAT64, INT64, INTEGER, may_not_hold, numeric_kind, promote
from ..._model.layout import is_aligned
from ..._model.operands import View
from ..._model.specs import Array, DType
from ..indexing.gather import copy_view, gather_places
from ..indexing.scatter import scatter_rows
from ..indexing.views import as_strided_view, basic_part, even_spacing, make_view, update_view
from ..labels.sorting import sort_labels

Matrix = Any  # an array or a View
_FIRST = np.zeros((), INT64)  # an index into a new axis, to copy or add by a gather or a scatter


def _array_of(x: Matrix) -> Array:
    return x.array if type(x) is View else x  # type: ignore[no-any-return]


def _lines(x: Matrix, axis: int) -> Array | None:
    """The places of a view that picks whole rows (axis 0) or columns (axis 1); or else None."""
    return x.places if type(x) is View and x.axis == axis and x.places.ndim == 1 else None


def _dropped(x: Matrix, axis: int) -> Array | None:
    places = _lines(x, axis)
    return places < 0 if places is not None and x.drops else None


def suits_blas(x: Matrix, dtype: DType) -> bool:
    if type(x) is View or x.dtype != dtype or not is_aligned(x):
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
    if type(x) is not View:
        return x[rows, columns]
    if _lines(x, 0) is None:
        return basic_part(x, (rows, columns))
    return View(x.array[..., columns], x.places[rows], 0, x.axes, x.drops)


def _spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(length, start + step)) for start in range(0, length, step)]


class _Tiles:
    """Rectangles of a matrix: in place, or copied into one buffer of this many `elements`."""

    def __init__(self, x: Matrix, dtype: DType, elements: int, in_place: bool) -> None:
        self.x = x
        self.buffer = (
            None if in_place else allocate("matmul", (elements,), dtype, backend_of(_array_of(x)))
        )
        self.held: tuple[slice, slice] | None = None

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        part = _cut(self.x, *key)
        if self.buffer is None:
            return _array_of(part)
        tile = self.buffer[: math.prod(part.shape)].reshape(part.shape)
        if key != self.held:
            self.held = None
            if type(part) is View:
                copy_view(part, tile)
            else:
                gather_places(part[None], _FIRST, out=tile)
            self.held = key
        return tile


def _write(out: Matrix, tile: Array, adds: bool) -> None:
    op = "sum" if adds else "set"
    if not adds and may_not_hold(out.dtype, tile.dtype):  # as any total does, it wraps or overflows
        tile = dense_copy(tile, out.dtype)
    if type(out) is View:
        update_view(out, tile, op)
    else:
        scatter_rows(out[None], _FIRST, tile, op)


def scratch_to_write(elements: int, entries: int) -> int:
    """A bound on the bytes that scattering a tile takes, beyond what every kernel may."""
    return 16 * elements + 80 * entries


def require_room_for_blas(backend: Backend, multiplications: int) -> None:
    """Raise MemoryError now if memory is short, since OpenBLAS would end the process instead.

    OpenBLAS allocates for each product that it runs on several threads.
    """
    if backend is CPU and not BLAS_OVERRIDE.get() and multiplications >= CPU.threshold("blas_work"):
        CPU.reserve(CPU.threshold("kernel_scratch"))  # and given back at once


def _by_tiles(a: Matrix, b: Matrix, out: Matrix, dtype: DType, adds: bool) -> None:
    (m, k), n, backend = a.shape, b.shape[1], backend_of(_array_of(out))
    multiply, room = matmul_of(backend), backend.threshold("matrix_tile")
    plain_a, plain_b = suits_blas(a, dtype), suits_blas(b, dtype)
    plain_out = not adds and suits_blas(out, dtype)
    if plain_out and plain_a and plain_b:
        require_room_for_blas(backend, m * k * n)
        multiply(a, b, out=out)
        return
    side = math.isqrt(room)
    depth = max(1, min(k, max(side, room // max(m, n))))
    # Tiles of whole rows keep the order in which duplicates of any index are written.
    whole_rows = type(out) is View and out.places.ndim == 2
    width = n if whole_rows else min(n, max(side // 2, room // max(m, depth), 1))
    height = min(m, max(0 if whole_rows else side // 2, room // max(width, depth), 1))
    left = _Tiles(a, dtype, height * depth, plain_a)
    right = _Tiles(b, dtype, depth * width, plain_b)
    total, part = (
        allocate("matmul", (height * width if needed else 0,), dtype, backend)
        for needed in (not plain_out, depth < k)
    )
    no_rows, no_columns, zero = _dropped(a, 0), _dropped(b, 1), np.zeros((), dtype)

    def write_tile(place: tuple[slice, slice]) -> None:
        require_room_for_blas(backend, height * depth * width)
        columns, rows = place
        target = _cut(out, rows, columns)
        tile = (
            _array_of(target)
            if plain_out
            else total[: math.prod(target.shape)].reshape(target.shape)
        )
        for inner in _spans(k, depth) or [slice(0, 0)]:
            x, y = left[rows, inner], right[inner, columns]
            if inner.start == 0:
                multiply(x, y, out=tile)
            else:
                tile += multiply(x, y, out=part[: tile.size].reshape(tile.shape))
        if no_rows is not None:  # an empty sum, even where the other factor is not finite
            backend.copy(tile, zero, no_rows[rows, None])
        if no_columns is not None:
            backend.copy(tile, zero, no_columns[columns])
        if not plain_out:
            _write(target, tile, adds)

    entries = height * width if whole_rows else max(height, width)
    places = list(product(_spans(n, width), _spans(m, height)))
    write_in_steps(backend, places, write_tile, scratch_to_write(height * width, entries))


def _rows_are_distinct(out: View) -> bool:
    if _cpu.rises(out.places):
        return True
    slots = math.prod(out.array.shape[: out.axes])
    return len(sort_labels(out.places, slots, "raise").unique) == len(out.places)


def _thin(a: Matrix, b: Matrix, out: Matrix, dtype: DType, adds: bool) -> None:
    if type(b) is not View and b.dtype == dtype and b.flags.c_contiguous and b.flags.aligned:
        _cpu.thin_matmul(out, a, b, adds)
        return
    (inner, n), every = b.shape, slice(None)
    width = min(n, max(CPU.threshold("matrix_tile") // inner, 1))
    right = _Tiles(b, dtype, inner * width, False)

    def write_columns(columns: slice) -> None:
        _cpu.thin_matmul(_cut(out, every, columns), a, right[every, columns], adds)

    write_in_steps(CPU, _spans(n, width), write_columns, 0)


def _strided_if_better(x: Matrix, dtype: DType) -> Matrix:
    """A view with evenly spaced places as an ordinary array, if BLAS can then read it in place."""
    if type(x) is not View:
        return x
    strided = as_strided_view(x, even_spacing(x))
    return strided if strided is not None and suits_blas(strided, dtype) else x


def multiply(a: Matrix, b: Matrix, out: Matrix, product: DType, adds: bool) -> None:
    has_kernel = product is FLOAT64 or product is FLOAT32 or numeric_kind(product) is INTEGER
    dtype = product if has_kernel else promote(product, FLOAT32)
    if _cpu.suits_thin(a, b, out, dtype) and (type(out) is not View or _rows_are_distinct(out)):
        _thin(a, b, out, dtype, adds)
        return
    backend = backend_of(_array_of(out))
    if backend is not CPU and backend.multiply_rows(out, a, b, dtype, adds):
        return
    dropped = [flags for flags in (_dropped(a, 1), _dropped(b, 0)) if flags is not None]
    if dropped:
        present = ~(dropped[0] | dropped[-1])
        kept = true_positions(present, count_selected(present))
        a, b = make_view(a, kept, 1, "clip"), make_view(b, kept, 0, "clip")
    if 0 in out.shape:
        return
    if backend is not CPU:  # looking for even spacing would wait for a GPU
        _by_tiles(a, b, out, dtype, adds)
        return
    with beside_blas(), np.errstate(all="ignore"):
        _by_tiles(*(_strided_if_better(x, dtype) for x in (a, b, out)), dtype, adds)  # type: ignore[call-arg]
