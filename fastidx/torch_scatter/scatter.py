"""Reductions by an index in any order. `out` takes part in the result, and is written."""

from torch import Tensor

from .._frameworks.torch import scatter_ops as ops
from .._frameworks.torch.broadcast_index import groups_of
from ._functions import public, require_op


@public
def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Sum the values that share an index. `scatter_add` is another name for it.

    Parameters
    ----------
    $src $any_index $dim $out_taking_part $dim_size

    Returns
    -------
    Tensor
        The sum of each group, or 0 for an empty one.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_sum(src, torch.tensor([0, 0, 2]))
    tensor([4., 0., 8.])
    """
    by = groups_of(src.shape, index, dim, out, dim_size)
    return ops.total(by, src, "sum") if out is None else ops.total_into(by, src, "sum", out)


@public
def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Multiply the values that share an index.

    Parameters
    ----------
    $src $any_index $dim $out_taking_part $dim_size

    Returns
    -------
    Tensor
        The product of each group, or 1 for an empty one.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_mul(src, torch.tensor([0, 0, 2]))
    tensor([3., 1., 8.])
    """
    by = groups_of(src.shape, index, dim, out, dim_size)
    return ops.total(by, src, "prod") if out is None else ops.total_into(by, src, "prod", out)


@public
def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """Average the values that share an index.

    Parameters
    ----------
    $src $any_index $dim $out_taking_part $dim_size

    Returns
    -------
    Tensor
        The mean of each group, or 0 for an empty one. A mean of integers is rounded down.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_mean(src, torch.tensor([0, 0, 2]))
    tensor([2., 0., 8.])
    """
    return ops.mean(groups_of(src.shape, index, dim, out, dim_size), src, out, "floor")


@public
def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Find the least of the values that share an index, and its position.

    Parameters
    ----------
    $src $any_index $dim $out_taking_part $dim_size

    Returns
    -------
    values : Tensor
        The least value of each group, or 0 for an empty one.
    positions : Tensor
        Where each stands in `src`; the first among equals. For an empty group, `src.size(dim)`.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_min(src, torch.tensor([0, 0, 2]))
    (tensor([1., 0., 8.]), tensor([0, 3, 2]))
    """
    return ops.extreme(groups_of(src.shape, index, dim, out, dim_size), src, "min", out)


@public
def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Find the greatest of the values that share an index, and its position.

    Parameters
    ----------
    $src $any_index $dim $out_taking_part $dim_size

    Returns
    -------
    values : Tensor
        The greatest value of each group, or 0 for an empty one.
    positions : Tensor
        Where each stands in `src`; the first among equals. For an empty group, `src.size(dim)`.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter_max(src, torch.tensor([0, 0, 2]))
    (tensor([3., 0., 8.]), tensor([1, 3, 2]))
    """
    return ops.extreme(groups_of(src.shape, index, dim, out, dim_size), src, "max", out)


@public
def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the values that share an index, by the name of an op.

    Parameters
    ----------
    $src $any_index $dim $out_taking_part $dim_size
    reduce : {"sum", "add", "mul", "mean", "min", "max"}, default "sum"
        How a group's values combine. "add" is another name for "sum".

    Returns
    -------
    Tensor
        The result of each group. The extremes come without their positions.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.scatter(src, torch.tensor([0, 0, 2]), reduce="max")
    tensor([3., 0., 8.])
    """
    require_op(reduce, "sum", "add", "mul", "mean", "min", "max")
    if reduce in ("min", "max"):
        return ops.peak(groups_of(src.shape, index, dim, out, dim_size), src, reduce, out)
    function = scatter_mean if reduce == "mean" else scatter_mul if reduce == "mul" else scatter_sum
    return function(src, index, dim, out, dim_size)


scatter_add = scatter_sum
