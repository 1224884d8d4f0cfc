"""Softmax by an index."""

from torch import Tensor

from ..._frameworks.torch import scatter_ops as ops
from ..._frameworks.torch.broadcast_index import groups_of
from .._functions import public, require_floats


@public
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax among the floats that share an index.

    Parameters
    ----------
    $src $any_index $dim $dim_size

    Returns
    -------
    Tensor
        Of the shape of `src`. The values of each group add up to 1.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_softmax(src, torch.tensor([0, 0, 2]))
    tensor([0.1192, 0.8808, 1.0000])
    """
    require_floats("scatter_softmax", src)
    return groups_of(src.shape, index, dim, None, dim_size).softmax(src)


@public
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The log of the softmax among the floats that share an index.

    Parameters
    ----------
    $src $any_index $dim $eps $dim_size

    Returns
    -------
    Tensor
        Of the shape of `src`.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_log_softmax(src, torch.tensor([0, 0, 2])).exp()
    tensor([0.1192, 0.8808, 1.0000])
    """
    require_floats("scatter_log_softmax", src)
    by = groups_of(src.shape, index, dim, None, dim_size)
    centred = src - by.spread(by.reduce(src.detach(), "max", fill=0))
    return centred - by.spread(ops.log_total(by, centred, eps))
