"""Scatter: in-place updates of the rows or elements that an index names."""

from typing import TypeVar

from numpy import ndarray

from .._engine.dispatch import dispatch
from .._families.indexing.scatter import SCATTER, SCATTER_ALONG
from .._model.indexing import ALONG, AXIS
from .labels import as_index_of, has_labels, require_aligned_labels
from .parameters import documented

Updated = TypeVar("Updated")


@documented
def scatter(
    out: Updated,
    index: object,
    values: object,
    op: str = "set",
    *,
    axis: int | None = 0,
    weights: object = None,
    include_self: bool | None = None,
    bounds: str = "raise",
    method: str = "deterministic",
) -> Updated:
    """Update the rows that an index names, in place.

    This is `out[index] = values`, or with `op="sum"` it is `np.add.at(out, index, values)`. If the
    index is out of range, nothing is written.

    Parameters
    ----------
    $target
    index : array_like of ints or bools, tuple of them, Labels or Plan
        Where each value goes, in any form that `fx.gather` takes.
    values : array_like or IndexedView
        They broadcast to the shape that `fx.gather(out, index, axis)` would have.
    $scatter_op $index_axis
    weights : array_like, optional
        For sums and means: a weight for each value, which broadcasts as `values` does. A slot's
        old value has the weight 1.
    $include_self $bounds $scatter_method

    Returns
    -------
    array
        `out` itself. A JAX or Dask array cannot change, so for those it is a new array.

    Examples
    --------
    >>> fx.scatter(np.zeros(3), [1, 1], [3, 4])
    array([0., 4., 0.])
    >>> fx.scatter(np.zeros(3), [-1, -1, 0], [1, 2, 4], "sum")
    array([4., 0., 3.])
    """
    if type(index) is not ndarray and has_labels(index):
        require_aligned_labels(SCATTER, (out, values, weights, index, None), axis)
        index, bounds = as_index_of("scatter", out, index, axis, bounds)
    options = (AXIS, axis, bounds, op, include_self, method)
    return dispatch(SCATTER, (out, values, weights, index, None), options)  # type: ignore[no-any-return]


@documented
def scatter_along(
    out: Updated,
    index: object,
    values: object,
    op: str = "set",
    *,
    axis: int | None = -1,
    include_self: bool | None = None,
    bounds: str = "raise",
    method: str = "deterministic",
) -> Updated:
    """Update different elements of each row, in place.

    This is `np.put_along_axis`, with the ops of `fx.scatter`. For a matrix and the last axis,
    `values[i, j]` goes to `out[i, index[i, j]]`.

    Parameters
    ----------
    $target
    index : array_like of ints
        The positions along `axis`. It has as many axes as `out`, and broadcasts against it on the
        others.
    values : array_like or IndexedView
        They broadcast to the shape that `fx.gather_along(out, index, axis)` would have.
    $scatter_op $along_axis $include_self $bounds $scatter_method

    Returns
    -------
    array
        `out` itself, or for JAX a new array.

    Examples
    --------
    >>> fx.scatter_along(np.zeros((2, 4), int), [[1, 3], [0, 0]], 42)
    array([[ 0, 42,  0, 42],
           [42,  0,  0,  0]])
    """
    options = (ALONG, axis, bounds, op, include_self, method)
    return dispatch(SCATTER_ALONG, (out, values, None, index, None), options)  # type: ignore[no-any-return]
