"""Reductions and a gather by a sorted index, along its last axis."""

from torch import Tensor

from .._frameworks.torch import scatter_ops as ops
from .._frameworks.torch.broadcast_index import groups_of
from ._functions import public, require_op
from .scatter import scatter, scatter_max, scatter_min, scatter_sum


@public
def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Sum the values that share a sorted index. `segment_add_coo` is another name for it.

    Parameters
    ----------
    $src $sorted_index $out_taking_part $dim_size

    Returns
    -------
    Tensor
        The sum of each segment, or 0 for an empty one.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_sum_coo(src, torch.tensor([0, 0, 2]))
    tensor([4., 0., 8.])
    """
    return scatter_sum(src, index, index.ndim - 1, out, dim_size)


@public
def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """Average the values that share a sorted index.

    Parameters
    ----------
    $src $sorted_index $out_taking_part $dim_size

    Returns
    -------
    Tensor
        The mean of each segment, or 0 for an empty one. Integers are rounded towards 0.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_mean_coo(src, torch.tensor([0, 0, 2]))
    tensor([2., 0., 8.])
    """
    return ops.mean(groups_of(src.shape, index, index.ndim - 1, out, dim_size), src, out, "trunc")


@public
def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Find the least of the values that share a sorted index, and its position.

    Parameters
    ----------
    $src $sorted_index $out_taking_part $dim_size

    Returns
    -------
    values : Tensor
        The least value of each segment, or 0 for an empty one.
    positions : Tensor
        Where each stands in `src`; the first among equals. For an empty segment, the axis' length.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_min_coo(src, torch.tensor([0, 0, 2]))
    (tensor([1., 0., 8.]), tensor([0, 3, 2]))
    """
    return scatter_min(src, index, index.ndim - 1, out, dim_size)


@public
def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """Find the greatest of the values that share a sorted index, and its position.

    Parameters
    ----------
    $src $sorted_index $out_taking_part $dim_size

    Returns
    -------
    values : Tensor
        The greatest value of each segment, or 0 for an empty one.
    positions : Tensor
        Where each stands in `src`; the first among equals. For an empty segment, the axis' length.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_max_coo(src, torch.tensor([0, 0, 2]))
    (tensor([3., 0., 8.]), tensor([1, 3, 2]))
    """
    return scatter_max(src, index, index.ndim - 1, out, dim_size)


@public
def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the values that share a sorted index, by the name of an op.

    Parameters
    ----------
    $src $sorted_index $out_taking_part $dim_size $segment_op

    Returns
    -------
    Tensor
        The result of each segment. The extremes come without their positions.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_coo(src, torch.tensor([0, 0, 2]), reduce="mean")
    tensor([2., 0., 8.])
    """
    require_op(reduce, "sum", "add", "mean", "min", "max")
    if reduce == "mean":
        return segment_mean_coo(src, index, out, dim_size)
    return scatter(src, index, index.ndim - 1, out, dim_size, reduce)


@public
def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Give each entry of an index the value that it names.

    Parameters
    ----------
    src : Tensor
        A value for each segment.
    index : Tensor
        The segment of each entry, along its last axis.
    $out_overwritten

    Returns
    -------
    Tensor
        A value for each entry of the index.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.gather_coo(src, torch.tensor([0, 0, 2]))
    tensor([1., 1., 8.])
    """
    dim = index.ndim - 1
    shape = (*src.shape[:dim], index.shape[dim], *src.shape[dim + 1 :])
    return ops.written(groups_of(shape, index, dim, src, None).spread(src), out)


segment_add_coo = segment_sum_coo
