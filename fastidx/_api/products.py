"""Dot products and matrix products, which read and write through indexed views."""

from typing import Any

from .._engine.dispatch import dispatch
from .._families.products.gather_matmul import GATHER_MATMUL
from .._families.products.matmul import MATMUL
from .._families.products.vecdot import VECDOT
from . import results
from .parameters import documented


@documented
def vecdot(
    a: object, b: object, *, axis: int = -1, dtype: object = None, out: object = None
) -> Any:
    """The dot product along an axis, as `np.vecdot`, but with a wide accumulator.

    Parameters
    ----------
    a : array_like or IndexedView
        The first factor. Complex values are conjugated.
    b : array_like or IndexedView
        The second factor. Its other axes broadcast against those of `a`.
    axis : int, default -1
        The axis to sum along.
    $dtype $out

    Returns
    -------
    array or scalar
        The sum of `conj(a) * b`. Floats keep their common type, and integers widen as in `fx.sum`.

    Examples
    --------
    >>> fx.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    return dispatch(VECDOT, (out, a, b, None, None), (axis, dtype))


def matmul(a: object, b: object, *, out: object = None, op: str = "set") -> Any:
    """Multiply two matrices, reading and writing through indexed views without copying them whole.

    Floats are multiplied in their own precision, as in NumPy. Integers widen as in `fx.sum`.

    Parameters
    ----------
    a : array_like or IndexedView
        The left matrix, of shape (M, K).
    b : array_like or IndexedView
        The right matrix, of shape (K, N).
    out : array or IndexedView, optional
        Where to put the product. Writing to a view scatters through its index.
    op : {"set", "sum"}, default "set"
        "sum" adds the product to `out`. If `out` is a view that names a row twice, "set" keeps
        the last and "sum" adds both.

    Returns
    -------
    array or IndexedView
        The product, of shape (M, N), or `out` if that is given.

    Examples
    --------
    >>> m1, m2, r = np.array([[1.0, 2.0, 3.0]]), np.array([[1.0, 10.0]]), np.zeros((3, 2))
    >>> _ = fx.matmul(fx.view(m1.T, [2, 0]), m2, out=fx.view(r, [2, 0]))
    >>> r
    array([[ 1., 10.],
           [ 0.,  0.],
           [ 3., 30.]])
    """
    return dispatch(MATMUL, (out, a, b, None, None), (op,))


@results.array
@documented
def gather_matmul(x: object, weights: object, index: object, *, out: object = None) -> Any:
    """Multiply each row by a matrix of its own choice, as a mixture of experts does.

    Parameters
    ----------
    x : array_like or IndexedView
        The rows, of shape (N, K).
    weights : array_like
        The matrices to choose from, of shape (E, K, M).
    index : array_like of ints
        Which matrix each row takes, of shape (N,).
    $out

    Returns
    -------
    array
        Of shape (N, M). Row k is `x[k] @ weights[index[k]]`.

    Examples
    --------
    >>> fx.gather_matmul([[1, 2], [3, 4]], [np.eye(2), -np.eye(2)], [1, 0])
    array([[-1., -2.],
           [ 3.,  4.]])
    """
    return dispatch(GATHER_MATMUL, (out, x, weights, index, None), ())
