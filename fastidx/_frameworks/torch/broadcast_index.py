"""The indices and offsets of torch_scatter, which broadcast against the values, as groupings."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._api.gather import gather
from ..._api.groups import group_reduce, group_softmax, segment_reduce
from ..._api.scatter import scatter
from ..._engine.unfilled import any_refused
from ..._model.arguments import as_axis
from ..._model.indexing import Bounds
from .internals import is_traced
from .memory import on_stream, shared


class Groups(NamedTuple):
    """Labels for the axes from `first` on: the index along `dim`, and the places along others."""

    labels: tuple[Tensor, ...]
    sizes: tuple[int, ...]
    first: int
    dim: int
    bounds: str = "raise"

    def reduce(self, src: Tensor, op: str, **keywords: Any) -> Tensor:
        return group_reduce(
            src, self.labels, op, size=self.sizes, axis=self.first, bounds=self.bounds, **keywords
        )

    @property
    def _index_bounds(self) -> Any:
        """The bounds for a gather or a scatter, which would else count -1 from the end."""
        return Bounds.LABELS if self.bounds == "raise" else self.bounds

    def update(self, out: Tensor, src: Tensor, op: str) -> None:
        scatter(out, self.labels, src, op, axis=self.first, bounds=self._index_bounds)

    def positions(self, src: Tensor, op: str) -> Tensor:
        """The positions along `dim` that an arg op chooses, or -1."""
        flat = self.reduce(src, op, fill=-1)
        if len(self.labels) == 1 or not src.numel():
            return flat
        inner = math.prod(src.shape[self.dim + 1 : self.first + len(self.labels)])
        return torch.where(flat < 0, -1, flat // inner % src.shape[self.dim])

    def softmax(self, src: Tensor) -> Tensor:
        return group_softmax(src, self.labels, size=self.sizes, axis=self.first)

    def spread(self, table: Tensor) -> Tensor:
        return gather(table, self.labels, self.first, bounds=self._index_bounds)


def length_from(value: Tensor, keyword: str) -> int:
    """A length of the result, read from a tensor. Passing `keyword` would make that needless."""
    if torch.jit.is_tracing():
        raise TypeError(
            "torch_scatter: torch.jit.trace would keep this result's length for all later inputs; "
            f"give {keyword}, or use torch.compile"
        )
    return int(value)


def groups_of(
    shape: Sequence[int], index: Tensor, dim: int, out: Tensor | None, size: int | None
) -> Groups:
    """An index of one axis lies along `dim` of the shape, and any other along its first axes."""
    ndim, dim = len(shape), as_axis("torch_scatter", dim, len(shape))
    if out is not None:
        if out.ndim != ndim:
            raise ValueError(f"torch_scatter: out has {out.ndim} axes, but src has {ndim}")
        size = out.shape[dim]
    elif size is None:
        size = length_from(index.max(), "dim_size") + 1 if index.numel() else 0
    if index.ndim == 1 and index.shape[0] == shape[dim]:
        return Groups((index,), (size,), dim, dim)
    index = index[(None,) * dim] if index.ndim == 1 else index
    index = index[(..., *[None] * (ndim - index.ndim))].expand(shape)
    # An index that was expanded along an axis says the same of all that axis.
    varying = [
        d for d in range(ndim) if d == dim or not shape[d] or (shape[d] > 1 and index.stride(d))
    ]
    first, stop = varying[0], varying[-1] + 1
    index = index[(*[0] * first, ..., *[0] * (ndim - stop))]
    labels = tuple(
        index
        if d == dim
        else torch.arange(shape[d], device=index.device)[(..., *[None] * (stop - d - 1))]
        for d in range(first, stop)
    )
    return Groups(
        labels, tuple(size if d == dim else shape[d] for d in range(first, stop)), first, dim
    )


def _labels(indptr: Tensor, length: int) -> Tensor:
    """For each line of offsets, the segment of each place; out of range where there is none."""
    is_bad = (indptr.diff() < 0).any() | ((indptr < 0) | (indptr > length)).any()
    if on_stream([indptr], any_refused, shared(is_bad)):
        raise ValueError(f"torch_scatter: indptr must rise, from 0 or more to at most {length}")
    places = torch.arange(length, device=indptr.device).expand(*indptr.shape[:-1], length)
    return torch.searchsorted(indptr.contiguous(), places.contiguous(), right=True) - 1


# As an operator it can be traced, although it reads values.
_labels_operator = torch.library.custom_op(
    "fastidx::segment_labels", _labels, mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,)
)
_labels_operator.register_fake(
    lambda indptr, length: indptr.new_empty((*indptr.shape[:-1], length), dtype=torch.int64)
)


class Segments(NamedTuple):
    """Offsets that every line shares, with the same `reduce` and `positions` as Groups."""

    indptr: Tensor

    @property
    def dim(self) -> int:
        return int(self.indptr.ndim - 1)

    def reduce(self, src: Tensor, op: str, **keywords: Any) -> Tensor:
        return segment_reduce(src, self.indptr.reshape(-1), op, axis=self.dim, **keywords)

    def positions(self, src: Tensor, op: str) -> Tensor:
        return self.reduce(src, op, fill=-1)

    def labelled(self, shape: Sequence[int]) -> Groups:
        """The segments as Groups, for values of this shape. Each line may have its own offsets."""
        find = _labels_operator if is_traced() or self.indptr.is_meta else _labels
        labels = find(self.indptr, shape[self.dim])
        return groups_of(shape, labels, self.dim, None, self.indptr.shape[-1] - 1)._replace(
            bounds="drop"
        )


def as_offsets(indptr: Tensor) -> Tensor:
    """No offsets at all stand for no segments, as one offset does."""
    return indptr if indptr.shape[-1] else indptr.new_zeros((*indptr.shape[:-1], 1))


def segments_of(shape: Sequence[int], indptr: Tensor) -> Groups | Segments:
    indptr = as_offsets(indptr)
    return (
        Segments(indptr) if indptr.numel() == indptr.shape[-1] else Segments(indptr).labelled(shape)
    )
