"""Matrix products, where each factor and the result may be an indexed view."""

import math
from itertools import pairwise
from typing import Any

from .._arrays.operands import View
from .._core.backends import backend_of
from .._core.dispatch import dispatch
from .._core.memory import one_thread, to_host, write_in_steps
from .._core.primitive import Primitive
from .._model.arguments import check_choice
from .._model.calls import Call, GatherMatmul, Matmul, Reduce
from .._model.dtypes import (
    INT64,
    INTEGER,
    native,
    numeric_kind,
    promote,
    require_castable,
    require_number,
)
from .._model.indexing import Bounds, Form, indexing_of, single_index
from .._model.lengths import differ, surely
from .._model.ops import OPS, reduction_for
from .._model.reducing import fit_result
from .._model.specs import DATA, OUT, WEIGHTS, Array, ArraySpec, ShapeDtype, Specs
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


def _gather_matmul(
    work: GatherMatmul, out: Array, x: Any, table: Array, index: Array, _: None
) -> None:
    backend, groups = backend_of(out), None
    places = backend.empty(index.shape, INT64)
    backend.resolve_index(places, work.indexing, index)
    calls = math.prod(work.as_sum.shape) // backend.threshold("blas_work")  # that would pay
    if calls and numeric_kind(work.product) is not INTEGER:
        with one_thread():  # as in `multiply`
            groups = backend.sort_labels(work.indexing._replace(bounds=Bounds.DROP), places)
    if groups is None or len(groups[0]) > calls:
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


MATMUL = Primitive("matmul", "out? a b - -", _check, lambda *_: _matmul, views=(OUT, DATA, WEIGHTS))
GATHER_MATMUL = Primitive(
    "gather_matmul",
    "out? x weights index -",
    _check_gather,
    lambda *_: _gather_matmul,
    views=(DATA,),
)
