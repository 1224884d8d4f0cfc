"""Reductions and softmax by group and by segment."""

from typing import Any

from numpy import ndarray

from .._core.conversion import PYTHON_SCALARS
from .._core.dispatch import dispatch
from .._model.ops import OPS, ORDER_OPS
from .._primitives.groups import GROUP_REDUCE, SEGMENT_REDUCE
from .._primitives.labels import measured
from .._primitives.opaque import ENDS
from .._primitives.order import RANK_GROUPS
from .._primitives.overlapping import RANGE_REDUCE
from .._primitives.several import reduce_each
from .._primitives.softmax import GROUP_SOFTMAX, SEGMENT_SOFTMAX
from .labels import as_groups, has_labels

_INDIRECT = ENDS | ORDER_OPS.keys()  # the ops that may need another primitive, or another view
_OF_GROUPS = dict.fromkeys(OPS, GROUP_REDUCE) | dict.fromkeys(ORDER_OPS, RANK_GROUPS)
_OF_SEGMENTS = dict.fromkeys(OPS, SEGMENT_REDUCE) | dict.fromkeys(ORDER_OPS, RANGE_REDUCE)


def group_reduce(
    values: Any,
    index: Any,
    op: str | tuple[str, ...] = "sum",
    *,
    size: Any = None,
    axis: int = 0,
    weights: Any = None,
    fill: Any = None,
    ddof: float = 0,
    dtype: Any = None,
    out: Any = None,
    bounds: str = "raise",
    method: str = "deterministic",
    q: Any = None,
    interpolation: str = "linear",
) -> Any:
    """Reduce the values that share a label.

    `index` gives each row's group. With `values` of shape (N, D) and `index` of shape (N,), the
    result has shape (size, D), where `size` is by default the largest label plus one. `axis` labels
    another axis than the first, and a 2-D index labels two axes at once.

    A tuple of label arrays, with a tuple `size`, gives an axis each. A `Plan` or `Labels` may stand
    in for the index. Scalar `values` broadcast. A negative label is an error, unless
    `bounds="drop"` skips it.

    `op` is any but "set". An empty group holds `fill`: by default the op's identity, -1 for the
    arg ops, and otherwise NaN (0 in an integer result). The arg ops give flat C-order positions
    within the labelled axes. A tuple of ops gives a tuple of results, from one pass over memory.
    `weights` go with the sums, the means and the variances. `q` and `interpolation` are the `q` and
    `method` of `fx.quantile`.

    >>> fx.group_reduce([1.0, 2.0, 6.0], [0, 2, 2], "mean")
    array([ 1., nan,  4.])
    >>> fx.group_reduce(1, ([0, 1, 1], [1, 0, 0]), "count", size=(2, 2))
    array([[0, 1],
           [2, 0]])
    """
    if type(index) is not ndarray and has_labels(index):
        index, size, bounds = as_groups("group_reduce", index, size, bounds, method == "atomic")
    elif size is None:
        size = measured("group_reduce", index, bounds)
    if type(op) is not str or op in _INDIRECT or q is not None:
        named = {"size": size, "axis": axis, "fill": fill, "ddof": ddof, "dtype": dtype}
        named |= {"bounds": bounds, "method": method, "q": q, "interpolation": interpolation}
        return reduce_each(
            "group_reduce", _OF_GROUPS, op, (out, values, weights, index, None), named
        )
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (op, size, axis, fill, ddof, dtype, bounds, method, weak)
    return dispatch(GROUP_REDUCE, (out, values, weights, index, None), options)


def segment_reduce(
    values: Any,
    offsets: Any,
    op: str | tuple[str, ...] = "sum",
    *,
    axis: int = 0,
    weights: Any = None,
    fill: Any = None,
    ddof: float = 0,
    dtype: Any = None,
    out: Any = None,
    stops: Any = None,
    q: Any = None,
    interpolation: str = "linear",
    method: str = "deterministic",
) -> Any:
    """Reduce each stretch `offsets[k]:offsets[k + 1]` of an axis.

    With `stops`, segment k is `offsets[k]:stops[k]`, and segments may overlap. Where neither array
    decreases, the time is linear in input plus output.

    The ops and `fill` are those of `group_reduce`. Arg positions count from the start of the axis.

    >>> fx.segment_reduce([4, 5, 6], [0, 2, 2, 3])
    array([9, 0, 6])
    >>> fx.segment_reduce([4, 5, 6], [0, 1], "median", stops=[3, 3])
    array([5. , 5.5])
    """
    if type(op) is not str or op in _INDIRECT or stops is not None or q is not None:
        named = {"axis": axis, "fill": fill, "ddof": ddof, "dtype": dtype}
        named |= {"q": q, "interpolation": interpolation, "method": method}
        if stops is not None and isinstance(method, str) and method == "exact":
            raise ValueError(
                'segment_reduce: method="exact" takes no stops; sum an indexed view that lists '
                "the entries of each segment"
            )
        ends = tuple(list(x) if type(x) is tuple else x for x in (offsets, stops))
        primitives, index = (_OF_SEGMENTS, ends[0]) if stops is None else (RANGE_REDUCE, ends)
        return reduce_each(
            "segment_reduce", primitives, op, (out, values, weights, index, None), named
        )
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (op, axis, fill, ddof, dtype, weak, method)
    return dispatch(SEGMENT_REDUCE, (out, values, weights, offsets, None), options)


def group_softmax(
    values: Any,
    index: Any,
    *,
    size: Any = None,
    axis: int = 0,
    out: Any = None,
    bounds: str = "raise",
) -> Any:
    """Softmax among the values that share a label; the result has the shape of `values`.

    The labels are those of `group_reduce`. Dropped entries get 0, and so does a group that is all
    `-inf`.

    >>> fx.group_softmax([1e9, 5.0, 1e9], [0, 1, 0])
    array([0.5, 1. , 0.5])
    """
    if type(index) is not ndarray and has_labels(index):
        index, size, bounds = as_groups("group_softmax", index, size, bounds, stored=True)
    elif size is None:
        size = measured("group_softmax", index, bounds)
    return dispatch(GROUP_SOFTMAX, (out, values, None, index, None), (size, axis, bounds))


def segment_softmax(values: Any, offsets: Any, *, axis: int = 0, out: Any = None) -> Any:
    """Softmax within each stretch `offsets[k]:offsets[k + 1]`; entries outside all of them get 0.

    >>> fx.segment_softmax([3.0, 3.0, 7.0, 1.0], [0, 2, 3])
    array([0.5, 0.5, 1. , 0. ])
    """
    return dispatch(SEGMENT_SOFTMAX, (out, values, None, offsets, None), (axis,))
