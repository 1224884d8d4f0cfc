"""Reductions and a gather by offsets, along their last axis. `out` is overwritten."""

import torch
from torch import Tensor

from .._frameworks.torch import scatter_ops as ops
from .._frameworks.torch.broadcast_index import Segments, as_offsets, length_from, segments_of
from ._functions import public, require_op


@public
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


@public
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


@public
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


@public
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


@public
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
    require_op(reduce, "sum", "add", "mean", "min", "max")
    if reduce in ("min", "max"):
        return ops.written(ops.peak(segments_of(src.shape, indptr), src, reduce), out)
    return (segment_mean_csr if reduce == "mean" else segment_sum_csr)(src, indptr, out)


@public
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


segment_add_csr = segment_sum_csr
