"""The functions of torch_scatter, with its arguments and results, on fastidx's kernels.

`import fastidx.torch_scatter as torch_scatter` ports a program. The manual lists what differs.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import torch
from torch import Tensor

from ._api.parameters import Documented, documented
from ._engine.adapters import refuse_torchscript
from ._frameworks.torch import scatter_ops as ops
from ._frameworks.torch.broadcast_index import (
    Segments,
    as_offsets,
    groups_of,
    length_from,
    segments_of,
)

__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]


def _public(function: Documented) -> Documented:
    """Write out its docstring, and word the error of a bad index in torch_scatter's terms."""

    @wraps(documented(function))
    def call(*args: object, **keywords: object) -> Any:
        try:
            return function(*args, **keywords)
        except IndexError as error:
            if 'bounds="drop"' not in str(error):
                raise
            entry = str(error).partition(": ")[2].partition(", but")[0]
            raise IndexError(
                f"{function.__name__}: {entry}, but must be at least 0 and less than the number "
                "of groups. Leave such entries out first"
            ) from None

    return cast(Documented, call)


def _chosen(reduce: str, **functions: Callable[..., Any]) -> Callable[..., Tensor]:
    """The function for an op's name. Of an extreme and its position, it gives the first."""
    if reduce not in functions:
        raise ValueError(f"reduce is {reduce!r}, but must be one of: {', '.join(functions)}")
    function = functions[reduce]
    return (lambda *args: function(*args)[0]) if reduce in ("min", "max") else function


def _require_floats(who: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{who}: src has type {src.dtype}, but must hold floats")


# By an index in any order. `out` takes part in the result, and is written.


@_public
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


@_public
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


@_public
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


@_public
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


@_public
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


@_public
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
    function = _chosen(
        reduce,
        sum=scatter_sum,
        add=scatter_sum,
        mul=scatter_mul,
        mean=scatter_mean,
        min=scatter_min,
        max=scatter_max,
    )
    return function(src, index, dim, out, dim_size)


@_public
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


@_public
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
    _require_floats("scatter_logsumexp", src)
    return ops.logsumexp(groups_of(src.shape, index, dim, out, dim_size), src, out, eps)


@_public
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
    _require_floats("scatter_softmax", src)
    return groups_of(src.shape, index, dim, None, dim_size).softmax(src)


@_public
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
    _require_floats("scatter_log_softmax", src)
    by = groups_of(src.shape, index, dim, None, dim_size)
    centred = src - by.spread(by.reduce(src.detach(), "max", fill=0))
    return centred - by.spread(ops.log_total(by, centred, eps))


# By a sorted index, along its last axis.


@_public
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


@_public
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


@_public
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


@_public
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


@_public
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
    function = _chosen(
        reduce,
        sum=segment_sum_coo,
        add=segment_sum_coo,
        mean=segment_mean_coo,
        min=segment_min_coo,
        max=segment_max_coo,
    )
    return function(src, index, out, dim_size)


@_public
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


# By offsets, along their last axis. `out` is overwritten.


@_public
def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Sum each segment. `segment_add_csr` is another name for it.

    Parameters
    ----------
    $src $indptr $out_overwritten

    Returns
    -------
    Tensor
        The sum of each segment, or 0 for an empty one.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_sum_csr(src, torch.tensor([0, 2, 2, 3]))
    tensor([4., 0., 8.])
    """
    return ops.written(ops.total(segments_of(src.shape, indptr), src, "sum"), out)


@_public
def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Average each segment.

    Parameters
    ----------
    $src $indptr $out_overwritten

    Returns
    -------
    Tensor
        The mean of each segment, or 0 for an empty one. Integers are rounded towards 0.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_mean_csr(src, torch.tensor([0, 2, 2, 3]))
    tensor([2., 0., 8.])
    """
    return ops.written(ops.mean(segments_of(src.shape, indptr), src, None, "trunc"), out)


@_public
def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Find the least value of each segment, and its position.

    Parameters
    ----------
    $src $indptr $out_overwritten

    Returns
    -------
    values : Tensor
        The least value of each segment, or 0 for an empty one.
    positions : Tensor
        Where each stands in `src`; the first among equals. For an empty segment, the axis' length.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_min_csr(src, torch.tensor([0, 2, 2, 3]))
    (tensor([1., 0., 8.]), tensor([0, 3, 2]))
    """
    values, places = ops.extreme(segments_of(src.shape, indptr), src, "min")
    return ops.written(values, out), places


@_public
def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Find the greatest value of each segment, and its position.

    Parameters
    ----------
    $src $indptr $out_overwritten

    Returns
    -------
    values : Tensor
        The greatest value of each segment, or 0 for an empty one.
    positions : Tensor
        Where each stands in `src`; the first among equals. For an empty segment, the axis' length.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_max_csr(src, torch.tensor([0, 2, 2, 3]))
    (tensor([3., 0., 8.]), tensor([1, 3, 2]))
    """
    values, places = ops.extreme(segments_of(src.shape, indptr), src, "max")
    return ops.written(values, out), places


@_public
def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce each segment, by the name of an op.

    Parameters
    ----------
    $src $indptr $out_overwritten $segment_op

    Returns
    -------
    Tensor
        The result of each segment. The extremes come without their positions.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.segment_csr(src, torch.tensor([0, 2, 2, 3]), reduce="mean")
    tensor([2., 0., 8.])
    """
    function = _chosen(
        reduce,
        sum=segment_sum_csr,
        add=segment_sum_csr,
        mean=segment_mean_csr,
        min=segment_min_csr,
        max=segment_max_csr,
    )
    return function(src, indptr, out)


@_public
def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeat each value at every place of its segment.

    Parameters
    ----------
    src : Tensor
        A value for each segment.
    $indptr $out_overwritten

    Returns
    -------
    Tensor
        A value for each place. Places outside all segments hold 0, or what `out` held.

    Examples
    --------
    >>> src = torch.tensor([1.0, 3.0, 8.0])
    >>> torch_scatter.gather_csr(src, torch.tensor([0, 2, 2, 3]))
    tensor([1., 1., 8.])
    """
    dim, indptr = indptr.ndim - 1, as_offsets(indptr)
    if src.shape[dim] not in (0, indptr.shape[dim] - 1):
        raise ValueError(
            f"gather_csr: src has {src.shape[dim]} values along axis {dim}, but must have one for "
            f"each of the {indptr.shape[dim] - 1} segments"
        )
    if out is not None:
        length = out.shape[dim]
    else:
        length = length_from(indptr.flatten()[-1], "out") if src.numel() else 0
    by = Segments(indptr).labelled((*src.shape[:dim], length, *src.shape[dim + 1 :]))
    if out is None:
        return by.spread(src)
    values, covered = by.spread(src), by.spread(torch.ones_like(src, dtype=torch.bool))
    ops.require_out(out, src, values.shape)
    return out.copy_(torch.where(covered, values, out))


scatter_add, segment_add_coo, segment_add_csr = scatter_sum, segment_sum_coo, segment_sum_csr
refuse_torchscript(globals()[name] for name in __all__)
