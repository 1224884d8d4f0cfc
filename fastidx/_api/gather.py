"""Gather: copies of the rows or elements that an index names."""

from typing import Any

from numpy import ndarray

from .._engine.dispatch import dispatch
from .._families.indexing.gather import GATHER, GATHER_ALONG, GatherOptions, require_tensor
from .._model.indexing import ALONG, AXIS
from .._model.operands import HoldsArrays
from . import results
from .labels import as_index_of, has_labels
from .parameters import documented


def _may_lack_labels(index: object, bounds: object) -> bool:
    """Whether the index is Labels or a plan of them, in which a dropped entry gives NaN, not 0."""
    if isinstance(index, HoldsArrays):  # with other bounds, a plan's check refuses them
        return index._of_labels and bounds in ("raise", "drop")
    return has_labels(index)


@results.same_type
@documented
def gather(
    a: object,
    index: object,
    axis: int | None = 0,
    *,
    bounds: str = "raise",
    fill: object = None,
    out: object = None,
    sparse_grad: bool = False,
) -> Any:
    """Copy the rows that an index names, as `a[index]` or `np.take` does.

    `fx.view` stands for the same rows without copying them, and `fx.scatter` writes them back.

    Parameters
    ----------
    $table
    index : array_like of ints or bools, tuple of them, Labels or Plan
        What to pick. It may have any shape and any integer type. A tuple of k arrays, broadcast
        together, points into k axes. A boolean array is a mask. With `Labels`, an entry without a
        label gives NaN, NaT or `fill`, and else a ValueError. A `Plan` saves the gradient from
        sorting the index.
    $index_axis $bounds $dropped_fill $out $sparse_grad

    Returns
    -------
    array
        Of the type and shape of `a`, except that the index's shape replaces the indexed axes.

    Examples
    --------
    >>> a = np.arange(6).reshape(3, 2)
    >>> fx.gather(a, [2, 0])
    array([[4, 5],
           [0, 1]])
    >>> fx.gather(a, ([0, 2, -1], [1, 1, 0]), bounds="drop", fill=-9)
    array([ 1,  5, -9])
    """
    if sparse_grad:
        require_tensor("gather", a)
    if type(index) is not ndarray and _may_lack_labels(index, bounds):
        if has_labels(index):
            index, _ = as_index_of("gather", a, index, axis, bounds)
        options = GatherOptions(AXIS, axis, "drop", fill, bool(sparse_grad), gaps="labels")
        return dispatch(GATHER, (out, a, None, index, None), tuple(options))
    return dispatch(GATHER, (out, a, None, index, None), (AXIS, axis, bounds, fill, sparse_grad))


@results.same_type
@documented
def gather_along(
    a: object,
    index: object,
    axis: int | None = -1,
    *,
    bounds: str = "raise",
    fill: object = None,
    out: object = None,
) -> Any:
    """Pick different elements from each row, as `np.take_along_axis` does.

    Parameters
    ----------
    $table
    index : array_like of ints
        The positions along `axis`. It has as many axes as `a`, and broadcasts against it on the
        others.
    $along_axis $bounds $dropped_fill $out

    Returns
    -------
    array
        For a matrix and the last axis, `result[i, j]` is `a[i, index[i, j]]`.

    Examples
    --------
    >>> fx.gather_along([[10, 20, 30], [40, 50, 60]], [[2], [0]])
    array([[30],
           [40]])
    """
    return dispatch(GATHER_ALONG, (out, a, None, index, None), (ALONG, axis, bounds, fill))
