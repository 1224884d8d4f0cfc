"""Scatter: in-place updates of the rows or elements that an index names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _cpu
from .._core.arrays import (
    Deferred,
    as_axis,
    as_out,
    as_values,
    broadcastable,
    for_moving,
    is_aligned,
)
from .._core.backend import backend
from .._core.dtypes import INTEGER, rank, require_castable
from .._core.indices import along_axis, at_axis, raise_bad_index
from .._core.ops import check_atomic, check_choice, check_weighted, describe, family, keeps_old
from .._core.routing import routed
from .._core.work import Array, DType, Indexing, Reduction, Values
from .plan import Plan

_OPS = ("set", *family("S"))


@_cpu.Recipes
def plain_recipe(op: str, dtype: DType) -> tuple[Reduction | None, DType] | None:
    """How to scatter values of `out`'s own type, or None if the call needs a closer look."""
    if op not in _OPS or op.endswith("mean") or rank(dtype) is None:
        return None
    try:
        return None if op == "set" else describe("scatter", op, dtype, dtype), dtype
    except TypeError:
        return None


def check_atomic_target(who: str, target: Array) -> None:
    if not (is_aligned(target) and target.dtype.isnative):
        raise ValueError(
            f'{who}: method="atomic" needs an out that is aligned and in native byte order'
        )


def update(
    who: str,
    target: Array,
    indexing: Indexing,
    values: Any,
    op: str,
    weights: Any = None,
    include_self: bool | None = None,
    method: str = "deterministic",
    axis_numbers: Sequence[int] | None = None,
) -> None:
    """The one way into the scatter kernels, for a checked `target`."""
    check_choice(who, "op", op, _OPS)
    atomic = check_atomic(who, op, method)
    if (
        isinstance(values, Deferred)
        and None in (rank(values.dtype), rank(target.dtype))
        and values.dtype != target.dtype
    ):
        values = values._as_array()
    data = broadcastable(
        who, "values", as_values(who, "values", values, target.dtype, target), indexing.shape
    )
    if weights is not None:
        check_weighted(who, op)
        weights = as_values(who, "weights", weights, target.dtype, target)
        require_castable(who, "weights", weights.dtype, target.dtype)
        weights = broadcastable(who, "weights", weights, indexing.shape)
    try:
        if op == "set":
            data, moved = for_moving(who, "values", data, target)
            backend(target).assign(moved, indexing, data)
            return
        require_castable(who, "values", data.dtype, target.dtype)
        if op.endswith("mean"):
            if rank(target.dtype) == INTEGER:
                raise TypeError(f'{who}: "{op}" needs a float out, not {target.dtype}')
            if include_self is None:
                raise ValueError(
                    f'{who}: for "{op}", say whether the old value of a slot counts: '
                    "pass include_self=True or include_self=False"
                )
        reduction = describe(who, op, target.dtype, target.dtype)
        keeps = keeps_old(include_self)
        if not atomic:
            backend(target).scatter(
                target,
                indexing,
                Values(data, weights),
                reduction,
                "included" if keeps else "excluded",
            )
            return
        if not keeps:
            raise ValueError(f'{who}: method="atomic" cannot leave the old value out')
        check_atomic_target(who, target)
        backend(target).scatter_atomic(target, indexing, Values(data, weights), reduction)
    except _cpu.BadIndex:
        raise_bad_index(
            who, "out" if axis_numbers is None else "a", target.shape, indexing, axis_numbers
        )


def scatter(
    out: Any,
    index: Any,
    values: Any,
    op: str = "set",
    *,
    axis: int | None = 0,
    weights: Any = None,
    include_self: bool | None = None,
    bounds: str = "raise",
    method: str = "deterministic",
) -> Any:
    """Update `out[:, ..., :, index]` in place with `values`, and return `out`.

    The index, `axis` and `bounds` are those of `gather`, and a `Plan` may stand in for the index.
    `values` broadcasts to the shape that the gather would have, and may be an indexed view.

    `op` is "set", where the last duplicate wins, or "sum", "prod", "mean", "min", "max", their
    "nan" forms, "and", "or" or "xor". A named slot's old value takes part unless
    `include_self=False`; the means need that said either way. `weights` multiply the values of a
    sum. Floats accumulate in double precision, in an order that no thread count changes.

    `method="atomic"` makes each update one hardware atomic on `out`, in its own precision, so that
    several threads or processes can scatter into one array at once.

    >>> fx.scatter(np.zeros(3), [1, 1], [3, 4])
    array([0., 4., 0.])
    >>> fx.scatter(np.zeros(3), [-1, -1, 0], [1, 2, 4], "sum")
    array([4., 0., 3.])
    """
    if (
        type(out) is np.ndarray
        and weights is include_self is None
        and type(axis) is int
        and (axis, bounds, method) == (0, "raise", "deterministic")
        and _cpu.quick_scatter(out, index, values, op, plain_recipe)
    ):
        return out
    return _scatter(out, index, values, op, axis, weights, include_self, bounds, method)


@routed("out values weights", "index", "scatter")
def _scatter(
    out: Any,
    index: Any,
    values: Any,
    op: str,
    axis: int | None,
    weights: Any,
    include_self: bool | None,
    bounds: str,
    method: str,
) -> Any:
    target = as_out("scatter", out)
    if isinstance(index, Plan):
        axis = as_axis("scatter", axis, target.ndim)
        end = axis + len(index._sizes)
        index._check("scatter", target.shape[axis:end], bounds)
        row = target.shape[end:]
        # A plan's last entry for a slot may be one that a view has dropped.
        labels_only = method == "atomic" or (op == "set" and isinstance(values, Deferred))
        own = index._indexing(None if op == "set" else row, labels_only)
        indexing = own._replace(shape=target.shape[:axis] + own.shape + row, axis=axis)
    else:
        indexing = at_axis("scatter", target.shape, index, axis, bounds, target)
    update("scatter", target, indexing, values, op, weights, include_self, method)
    return out


@routed("out values", "index")
def scatter_along(
    out: Any,
    index: Any,
    values: Any,
    op: str = "set",
    *,
    axis: int | None = -1,
    include_self: bool | None = None,
    bounds: str = "raise",
    method: str = "deterministic",
) -> Any:
    """Update elements along `axis` with an index of their own for each line, and return `out`.

    This is `np.put_along_axis` with the ops and keywords of `scatter`.

    >>> fx.scatter_along(np.zeros((2, 4), int), [[1, 3], [0, 0]], 42)
    array([[ 0, 42,  0, 42],
           [42,  0,  0,  0]])
    """
    target = as_out("scatter_along", out)
    indexing = along_axis("scatter_along", target.shape, index, axis, bounds, target)
    update("scatter_along", target, indexing, values, op, None, include_self, method)
    return out
