"""Standard deviations by an index."""

from torch import Tensor

from ..._frameworks.torch import scatter_ops as ops
from ..._frameworks.torch.broadcast_index import groups_of
from .._functions import public


@public
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of the values that share an index.

    Parameters
    ----------
    $src $any_index $dim
    out : Tensor, optional
        A tensor to which each group's sum of squared deviations is added, before the division.
    $dim_size
    unbiased : bool, default True
        Whether to divide by n - 1 rather than n. As in torch_scatter, 1e-6 is added to either.

    Returns
    -------
    Tensor
        The standard deviation of each group, or 0 for an empty one.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_std(src, torch.tensor([0, 0, 2]))
    tensor([1.4142, 0.0000, 0.0000])
    """
    return ops.deviation(groups_of(src.shape, index, dim, out, dim_size), src, out, unbiased)
