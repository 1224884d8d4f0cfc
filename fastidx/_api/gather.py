"""Gather: copies of the rows or elements that an index names."""

from typing import Any

from numpy import ndarray

from .._core.dispatch import dispatch
from .._model.indexing import Form
from .._primitives.gather import GATHER, GATHER_ALONG, GATHER_SPARSE, require_tensor
from .labels import as_index_of, has_labels


def gather(
    a: Any,
    index: Any,
    axis: int | None = 0,
    *,
    bounds: str = "raise",
    fill: Any = None,
    out: Any = None,
    sparse_grad: bool = False,
) -> Any:
    """Copy `a[:, ..., :, index]`, with the index at `axis`.

    An index of any shape and integer type replaces that axis. A tuple of k index arrays, broadcast
    together, replaces the k axes from `axis` on, and a boolean index is a mask. With `axis=None`
    the index holds flat C-order positions. `bounds` is "raise", "wrap", "clip" or "drop", which
    gives `fill` (by default the type's zero) for an index outside the axis. With `Labels` as the
    index, the entries without a label get `fill`. The gradient uses the order of a `Plan`, and with
    `sparse_grad` a PyTorch table gets a sparse one.

    >>> a = np.arange(6).reshape(3, 2)
    >>> fx.gather(a, [2, 0])
    array([[4, 5],
           [0, 1]])
    >>> fx.gather(a, ([0, 2, -1], [1, 1, 0]), bounds="drop", fill=-9)
    array([ 1,  5, -9])
    """
    if type(index) is not ndarray and has_labels(index):
        index, bounds = as_index_of("gather", a, index, axis, bounds)
    if sparse_grad:
        require_tensor("gather", a)
        return dispatch(GATHER_SPARSE, (out, a, None, index, None), (Form.AXIS, axis, bounds, fill))
    return dispatch(GATHER, (out, a, None, index, None), (axis, bounds, fill))


def gather_along(
    a: Any,
    index: Any,
    axis: int | None = -1,
    *,
    bounds: str = "raise",
    fill: Any = None,
    out: Any = None,
) -> Any:
    """Pick elements along `axis` with an index of their own for each line, as `np.take_along_axis`.

    The index has as many axes as `a`, and broadcasts against it on the others. `bounds`, `fill`
    and `out` are those of `gather`.

    >>> fx.gather_along([[10, 20, 30], [40, 50, 60]], [[2], [0]])
    array([[30],
           [40]])
    """
    return dispatch(GATHER_ALONG, (out, a, None, index, None), (axis, bounds, fill))
