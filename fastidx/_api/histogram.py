"""Histograms: of all the values, of each line, or of several coordinates."""

from functools import partial
from typing import Any

import numpy as np

from .._engine import adapters
from .._engine.dispatch import invoke
from .._families.reduce.groups import GROUP_REDUCE, HISTOGRAM_ALONG, LineOptions
from .._inputs.axes import axes_of, require_same_axes
from .._inputs.contents import Reading
from .._inputs.conversion import as_array
from .._inputs.kinds import is_cupy, is_on_disk
from .._model.arguments import as_axes, is_several
from .._model.dtypes import COMPLEX, COMPLEX128, FLOAT64, INT64, REAL, numeric_kind
from .._model.lengths import differ
from .._model.operands import Binned
from .._model.reduce_options import GroupOptions
from .._model.specs import DType, Shape
from . import results, sums
from .bins import make_bins
from .parameters import documented

_WHO = "histogram"
_BY_BIN = GROUP_REDUCE.named(_WHO)


def _per_coordinate(name: str, given: Any, count: int) -> Any:
    if not is_several(given):
        return (given,) * count
    if len(given) != count:
        raise ValueError(f"{_WHO}: {name} has {len(given)} items, but x has {count} arrays")
    return given


def _of_lines(codes: tuple[Any, ...], sizes: tuple[int, ...], values: Any, axis: object) -> object:
    shape = tuple(codes[0].shape)
    axes = as_axes(_WHO, axis, len(shape))
    is_plain = type(values) in (int, np.ndarray) or is_cupy(values)
    if len(axes) == len(codes) == 1 and type(codes[0]) is Binned and is_plain:
        values = values if type(values) is int else np.moveaxis(values, axes[0], -1)
        index = codes[0].of(np.moveaxis(codes[0].concrete().values, axes[0], -1))
        return invoke(HISTOGRAM_ALONG, LineOptions(*sizes), data=values, index=index)
    if all(adapters.framework_of(x) == "dask" for x in codes) and not is_on_disk(values):
        return _of_lazy_lines(codes, sizes, values, axes)
    return _by_place(sizes, axes, None, *codes, values)


def _by_place(sizes: Shape, axes: Shape, dtype: DType | None, *arrays: Any) -> Any:
    """A histogram of each line, whose place on each kept axis serves as one more label.

    The arrays are the codes of each coordinate, and then any weights.
    """
    codes, (values,) = arrays[: len(sizes)], arrays[len(sizes) :] or (1,)
    shape = tuple(codes[0].shape)
    kept = [d for d in range(len(shape)) if d not in axes]
    places = [np.arange(shape[d]).reshape(-1, *[1] * (len(shape) - d - 1)) for d in kept]
    return _counted((*places, *codes), (*(shape[d] for d in kept), *sizes), values, dtype)


def _of_lazy_lines(codes: tuple[Any, ...], sizes: Shape, values: Any, axes: Shape) -> object:
    """Adds up a histogram of each Dask chunk, so that the kept axes keep their chunks."""
    arrays = codes if type(values) is int else (*codes, values)
    weights = 1 if type(values) is int else np.empty(0, values.dtype)
    dtype = _counted((np.empty(0, INT64),), (1,), weights).dtype
    wide = {REAL: FLOAT64, COMPLEX: COMPLEX128}.get(numeric_kind(dtype), dtype)  # type: ignore[arg-type]
    count = partial(_by_place, sizes, axes, wide)
    return sums.sum(adapters.dask.count_chunks(count, arrays, axes, sizes, wide), axes, dtype=dtype)


def _counted(
    codes: tuple[object, ...], sizes: Shape, values: object, dtype: DType | None = None
) -> Any:
    """`values` is the weights, or the integer 1 for plain counts."""
    op = "count" if type(values) is int else "sum"
    options = GroupOptions(op, sizes, bounds="drop", dtype=dtype)
    return invoke(_BY_BIN, options, data=values, index=codes)


@results.counts_and_edges
@documented
def histogram(
    x: Any, bins: object = 10, range: object = None, *, weights: Any = None, axis: object = None
) -> tuple[Any, Any]:
    """Count the values in each bin, as `np.histogram` and `np.histogramdd` do.

    NaN, nulls and values outside the bins are not counted. For another statistic of each bin, pass
    `fx.bins` to `fx.group_reduce`.

    Parameters
    ----------
    x : array_like or tuple of them
        The values. A tuple holds an array for each coordinate of a histogram in several
        dimensions. `bins` and `range` may then have an item for each.
    $bins $range
    weights : array_like, optional
        Of the shape of `x`. Each bin then holds the sum of its weights, not a count.
    axis : int or tuple of ints, optional
        Make a histogram of each line along this axis, all with the same edges. By default there
        is one of all the values.

    Returns
    -------
    counts : array
        Of type int64, unless there are weights. With `axis`, the bins are its last axis.
    edges : array or tuple of arrays
        One more than there are bins. For a tuple `x`, there is an array for each coordinate.

    Examples
    --------
    >>> fx.histogram([1, 2, 2, 9], 2, (0, 4))
    (array([1, 2]), array([0., 2., 4.]))
    >>> fx.histogram([[0, 0, 1], [1, 1, 1]], 2, axis=1)[0]
    array([[2, 1],
           [0, 3]])
    """
    several = isinstance(x, tuple)
    if several and (not x or any(np.isscalar(part) for part in x)):
        raise TypeError(f"{_WHO}: a tuple must hold arrays of coordinates; pass values as a list")
    arrays = [("x", axes_of(part), 0) for part in (x if several else (x,))]
    require_same_axes(_WHO, [*arrays, ("weights", axes_of(weights), 0)])
    if several:
        each = (_per_coordinate("bins", bins, len(x)), _per_coordinate("range", range, len(x)))
        labels = [make_bins(_WHO, x[k], each[0][k], each[1][k], True) for k, _ in enumerate(x)]
    else:
        labels = [make_bins(_WHO, x, bins, range)]
    codes, sizes, edges = zip(*labels, strict=True)
    if weights is not None and not (adapters.framework_of(weights) or is_on_disk(weights)):
        weights = as_array(_WHO, "weights", weights, Reading(total="sum"))
    for other in (*codes, weights):
        if other is not None and differ(tuple(other.shape), tuple(codes[0].shape)):
            name = "weights" if other is weights else "another of its arrays"
            raise ValueError(
                f"{_WHO}: x has shape {tuple(codes[0].shape)}, but {name} has {tuple(other.shape)}"
            )
    values = 1 if weights is None else weights
    counts = (
        _counted(codes, sizes, values) if axis is None else _of_lines(codes, sizes, values, axis)
    )
    return counts, edges if several else edges[0]
