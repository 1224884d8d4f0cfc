"""Matrix products, where each factor and the result may be an indexed view."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays.operands import View
from .._core.backends import Backend, backend_of
from .._core.dispatch import dispatch
from .._core.memory import one_thread, to_host, write_in_steps
from .._core.primitive import Primitive
from .._model.arguments import check_choice
from .._model.calls import Call, GatherMatmul, Matmul, OuterSums, OutMode, Reduce, Scatter
from .._model.dtypes import (
    INT64,
    INTEGER,
    native,
    numeric_kind,
    promote,
    require_castable,
    require_number,
)
from .._model.indexing import Bounds, Form, Indexing, indexing_of, single_index
from .._model.lengths import differ, surely
from .._model.ops import OPS, reduction_for
from .._model.reducing import fit_result
from .._model.specs import DATA, OUT, WEIGHTS, Array, ArraySpec, DType, Scalar, ShapeDtype, Specs
from .gather import copy_view
from .tiles import multiply, scratch_to_write
from .views import basic_part, make_view, update_view


def _require_matrix(who: str, name: str, x: ArraySpec) -> None:
    if len(x.shape) != 2:
        raise ValueError(f"{who}: {name} has shape {x.shape}, but must have two axes")
    require_number(who, name, x.dtype)


def _check(who: str, x: Specs, op: Any) -> Call[Matmul]:
    assert x.weights is not None
    a, b, out = x.data, x.weights, x.out
    check_choice(who, "op", op, ("set", "sum"))
    if out is None and op == "sum":
        raise ValueError(f'{who}: op="sum" needs an out to add to')
    _require_matrix(who, "a", a)
    _require_matrix(who, "b", b)
    if surely(a.shape[1] != b.shape[0]):
        raise ValueError(
            f"{who}: a, of shape {a.shape}, has not as many columns as b, of shape {b.shape}, "
            "has rows"
        )
    shape, product = (a.shape[0], b.shape[1]), native(promote(a.dtype, b.dtype))
    if out is not None:
        if differ(out.shape, shape):
            raise ValueError(f"{who}: out has shape {out.shape}, but the product has shape {shape}")
        require_castable(who, "the product", product, out.dtype)
    result = ShapeDtype(shape, product if out is None else out.dtype)
    return Call(who, result, Matmul(product, op == "sum"))


def _matmul(work: Matmul, out: Any, a: Any, b: Any, *unused: None) -> None:
    multiply(a, b, out, work.product, work.adds)


def multiply_then_write(work: Matmul, out: View, a: Any, b: Any) -> None:
    """The same in two calls, each of which has a gradient."""
    product = dispatch(MATMUL, (None, a, b, None, None), ("set",))
    update_view(out, product, "sum" if work.adds else "set")


def _check_gather(who: str, x: Specs) -> Call[GatherMatmul]:
    assert x.weights is not None
    rows, table, labels = x.data.shape, x.weights.shape, single_index(who, x.index).shape
    _require_matrix(who, "x", x.data)
    if len(table) != 3 or surely(table[1] != rows[1]) or differ(labels, rows[:1]):
        raise ValueError(
            f"{who}: x, weights and index have shapes {rows}, {table} and {labels}, "
            "but need (n, k), (any, k, m) and (n,)"
        )
    require_number(who, "weights", x.weights.dtype)
    indexing = indexing_of(who, "weights", table, x.index, Form.AXIS, 0, Bounds.RAISE)
    shape, product = (rows[0], table[2]), native(promote(x.data.dtype, x.weights.dtype))
    written, in_place = fit_result(who, shape, product, x.out)
    as_sum = Reduce(
        indexing.shape, (1,), OPS["sum"], reduction_for(who, OPS["sum"], product, written)
    )
    return Call(who, ShapeDtype(shape, written), GatherMatmul(product, indexing, as_sum), in_place)


def _groups_for_blas(
    backend: Backend, indexing: Indexing, index: Array, product: DType
) -> tuple[Array, Any]:
    """Each row's matrix; and the rows sorted by that, if a product for each matrix pays."""
    places = backend.empty(index.shape, INT64)
    backend.resolve_index(places, indexing, index)
    calls = math.prod(indexing.shape) // backend.threshold("blas_work")
    if not calls or numeric_kind(product) is INTEGER:
        return places, None
    with one_thread():  # as in `multiply`
        groups = backend.sort_labels(indexing._replace(bounds=Bounds.DROP), places)
    return places, groups if len(groups[0]) <= calls else None


def _gather_matmul(
    work: GatherMatmul, out: Array, x: Any, table: Array, index: Array, _: None
) -> None:
    backend = backend_of(out)
    places, groups = _groups_for_blas(backend, work.indexing, index, work.product)
    if groups is None:
        factors = basic_part(x, (..., None)) if type(x) is View else x[..., None]
        backend.reduce(work.as_sum, out, View(table, places, 0, 1, False), factors, None, None)
        return
    unique, offsets, order = groups

    def write_group(group: tuple[int, tuple[int, int]]) -> None:
        rows = order[slice(*group[1])]
        left = make_view(x, rows, 0, "clip")
        multiply(left, table[group[0]], View(out, rows, 0, 1, False), work.product, False)

    tile = min(backend.threshold("matrix_tile"), max(math.prod(x.shape), out.size, table[0].size))
    buffers = 4 * tile * max(work.product.itemsize, 4) + 24 * len(order)
    steps = list(zip(to_host(unique), pairwise(to_host(offsets)), strict=True))
    write_in_steps(
        backend, steps, write_group, buffers + scratch_to_write(tile, len(order)), nested=True
    )


def _check_outer(who: str, x: Specs, count: int) -> Call[OuterSums]:
    assert x.weights is not None
    table, op = (count, x.data.shape[1], x.weights.shape[1]), OPS["sum"]
    indexing = indexing_of(who, "weights", table, x.index, Form.AXIS, 0, Bounds.RAISE)
    product = native(promote(x.data.dtype, x.weights.dtype))
    reduction = reduction_for(who, op, product, product)._replace(fill=Scalar.zero(product))
    as_sum = Scatter(indexing, op, reduction, OutMode.OVERWRITTEN)
    return Call(who, ShapeDtype(table, product), OuterSums(product, as_sum))


def _outer_sums(work: OuterSums, out: Array, x: Any, y: Array, index: Array, _: None) -> None:
    backend = backend_of(out)
    groups = _groups_for_blas(backend, work.as_sum.indexing, index, work.product)[1]
    if groups is None:
        factors = basic_part(x, (..., None)) if type(x) is View else x[..., None]
        backend.scatter(work.as_sum, out, y[:, None, :], factors, index, None)
        return
    (unique, offsets, order), height = (
        groups,
        max(backend.threshold("matrix_tile") // max(out.shape[1:]), 1),
    )
    if len(unique) < len(out):
        backend.copy(out, np.zeros((), out.dtype))
    # A narrow type gets all of a matrix's rows at once, so that its sums are rounded once.
    height = height if out.itemsize >= 4 else len(order)
    for matrix, (start, stop) in zip(to_host(unique), pairwise(to_host(offsets)), strict=True):
        for first in range(start, stop, height):
            with one_thread():
                left, right = (
                    copy_view(make_view(z, order[first : min(first + height, stop)], 0, "clip"))
                    for z in (x, y)
                )
            multiply(left.T, right, out[matrix], work.product, first > start)


MATMUL = Primitive(
    "matmul", "out? a b - -", _check, lambda *_: _matmul, views=(OUT, DATA, WEIGHTS), autocasts=True
)
# The gradient of the matrices of `gather_matmul`. It takes their number.
OUTER_SUMS = Primitive(
    "gather_matmul.outer",
    "- x y index -",
    _check_outer,
    lambda *_: _outer_sums,
    lengths="count",
    views=(DATA,),
)
GATHER_MATMUL = Primitive(
    "gather_matmul",
    "out? x weights index -",
    _check_gather,
    lambda *_: _gather_matmul,
    views=(DATA,),
    autocasts=True,
)
