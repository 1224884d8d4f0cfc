"""Dot products and matrix products, which read and write through indexed views."""

from typing import Any

from .._core.dispatch import dispatch
from .._primitives.gather_matmul import GATHER_MATMUL
from .._primitives.matmul import MATMUL
from .._primitives.reduce import VECDOT


def vecdot(a: Any, b: Any, *, axis: int = -1, dtype: Any = None, out: Any = None) -> Any:
    """The sum of `conj(a) * b` along an axis, as `np.vecdot`; either may be an indexed view.

    >>> fx.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    return dispatch(VECDOT, (out, a, b, None, None), (axis, dtype))


def matmul(a: Any, b: Any, *, out: Any = None, op: str = "set") -> Any:
    """The product of two matrices, where `a`, `b` and `out` may each be an indexed view.

    `op="sum"` adds the product to `out`. Writing to a view scatters through its index: "set" keeps
    the last duplicate and "sum" adds them all. The product is taken in the arrays' own
    precision, by NumPy's BLAS a tile at a time unless `b` is small.

    >>> m1, m2, r = np.array([[1.0, 2.0, 3.0]]), np.array([[1.0, 10.0]]), np.zeros((3, 2))
    >>> _ = fx.matmul(fx.view(m1.T, [2, 0]), m2, out=fx.view(r, [2, 0]))
    >>> r
    array([[ 1., 10.],
           [ 0.,  0.],
           [ 3., 30.]])
    """
    return dispatch(MATMUL, (out, a, b, None, None), (op,))


def gather_matmul(x: Any, weights: Any, index: Any, *, out: Any = None) -> Any:
    """Multiply each row by a matrix of its own choice: row k is `x[k] @ weights[index[k]]`.

    >>> fx.gather_matmul([[1, 2], [3, 4]], [np.eye(2), -np.eye(2)], [1, 0])
    array([[-1., -2.],
           [ 3.,  4.]])
    """
    return dispatch(GATHER_MATMUL, (out, x, weights, index, None), ())
