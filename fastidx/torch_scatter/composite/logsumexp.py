"""Logs of sums of exponentials by an index."""

from torch import Tensor

from ..._frameworks.torch import scatter_ops as ops
from ..._frameworks.torch.broadcast_index import groups_of
from .._functions import public, require_floats


@public
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """The log of the sum of the exponentials of the floats that share an index.

    Parameters
    ----------
    $src $any_index $dim $out_taking_part $dim_size $eps

    Returns
    -------
    Tensor
        The result of each group, or 0 for an empty one. A group that holds NaN gives NaN.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_logsumexp(src, torch.tensor([0, 0, 2]))
    tensor([3.1269, 0.0000, 8.0000])
    """
    require_floats("scatter_logsumexp", src)
    return ops.logsumexp(groups_of(src.shape, index, dim, out, dim_size), src, out, eps)
