"""Scatter: in-place updates of the rows or elements that an index names."""

from typing import Any

from numpy import ndarray

from .._core.dispatch import dispatch
from .._primitives.scatter import SCATTER, SCATTER_ALONG
from .labels import as_index_of, has_labels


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

    The index, `axis` and `bounds` are those of `gather`, and a `Plan` or `Labels` may stand in for
    the index. `values` broadcasts to the shape that the gather would have, and may be an indexed
    view.

    `op` is "set", where the last duplicate wins, or "sum", "prod", "mean", "min", "max", their
    "nan" forms, "and", "or" or "xor". A named slot's old value takes part unless
    `include_self=False`; the means need that said either way. `weights` go with the sums and
    the means, where the old value has the weight 1. Floats accumulate in double precision, in an
    order that no thread count changes.

    `method="atomic"` makes each update one hardware atomic on `out`, in its own precision, so that
    several threads or processes can scatter into one array at once.

    >>> fx.scatter(np.zeros(3), [1, 1], [3, 4])
    array([0., 4., 0.])
    >>> fx.scatter(np.zeros(3), [-1, -1, 0], [1, 2, 4], "sum")
    array([4., 0., 3.])
    """
    if type(index) is not ndarray and has_labels(index):
        index, bounds = as_index_of("scatter", out, index, axis, bounds)
    options = (axis, bounds, op, include_self, method)
    return dispatch(SCATTER, (out, values, weights, index, None), options)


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
    options = (axis, bounds, op, include_self, method)
    return dispatch(SCATTER_ALONG, (out, values, None, index, None), options)
