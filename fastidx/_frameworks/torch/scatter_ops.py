"""The results of torch_scatter's ops over any grouping: their types, empty groups and `out`."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ..._api.gather import gather_along
from ..._engine.unfilled import any_refused
from ..._model.lengths import differ, known_true
from ..narrowing import integer_beyond
from .broadcast_index import Groups, Segments
from .internals import is_forward_mode, is_traced
from .memory import borrowed, numpy_type, on_stream, shared

Grouping: TypeAlias = Groups | Segments
_FEW = 4096  # up to this many elements, a nan op costs less than a search of the result for NaN


def _is_integer(dtype: Any) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _checked_cast(totals: Tensor, dtype: torch.dtype) -> Tensor:
    array = borrowed(totals) if totals.is_cpu else None
    if array is None:  # on a GPU, the totals go to the host only to word the error
        is_lost = (totals.to(dtype=dtype) != totals).any()
        if not on_stream([totals], any_refused, shared(is_lost)):
            return totals.to(dtype=dtype)
        array = shared(totals.cpu())
    if (value := integer_beyond(array, numpy_type(dtype))) is not None:
        raise OverflowError(
            f"torch_scatter: the result holds {value}, which is beyond {dtype}. "
            "Convert src to a wider type first"
        )
    return totals.to(dtype=dtype)


# As an operator it can be traced and batched, although it reads values.
_cast_operator = torch.library.custom_op(
    "fastidx::checked_cast", _checked_cast, mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,)
)
_cast_operator.register_fake(lambda totals, dtype: torch.empty_like(totals, dtype=dtype))
_cast_operator.register_vmap(
    lambda _, dims, totals, dtype: (_cast_operator(totals, dtype), dims[0])
)


def require_out(out: Tensor, like: Tensor, shape: Sequence[int]) -> None:
    """`out` must have this shape, since it would else be broadcast to, and hold values `like`."""
    if differ(tuple(out.shape), tuple(shape)):
        raise ValueError(
            f"torch_scatter: out has shape {tuple(out.shape)}, but must have {tuple(shape)}"
        )
    if _is_integer(out.dtype) and torch.promote_types(out.dtype, like.dtype) != out.dtype:
        raise TypeError(
            f"torch_scatter: out has type {out.dtype}, which cannot hold all values of "
            f"{like.dtype}. Give it the type of src"
        )


def written(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    require_out(out, result, result.shape)
    return out.copy_(result)


def total(by: Grouping, src: Tensor, op: str) -> Tensor:
    """A "sum" or a "prod", in the type of `src`."""
    if not _is_integer(src.dtype) or src.dtype == torch.bool:
        return by.reduce(src, op, dtype=src.dtype)
    totals = by.reduce(src, op)
    if totals.dtype == src.dtype:
        return totals
    is_plain = not (torch.compiler.is_compiling() or is_traced() or totals.is_meta)
    return (_checked_cast if is_plain else _cast_operator)(totals, src.dtype)


def total_into(by: Groups, src: Tensor, op: str, out: Tensor) -> Tensor:
    """As in `Tensor.scatter_add_`, `out` may be longer than `src` along the other axes."""
    part = out
    for d, (has, needs) in enumerate(zip(out.shape, src.shape, strict=True)):
        if d != by.dim and known_true(has != needs):
            if has < needs:
                raise ValueError(
                    f"torch_scatter: out has shape {tuple(out.shape)}, but needs at least the "
                    f"{needs} places of src along axis {d}"
                )
            part = part.narrow(d, 0, needs)
    if (src.requires_grad or out.requires_grad) and torch.is_grad_enabled():
        # For its gradient a scatter would first copy `out`, which is slower than this.
        (part.add_ if op == "sum" else part.mul_)(total(by, src, op))
    else:
        by.update(part, src, op)
    return out


def mean(by: Grouping, src: Tensor, out: Tensor | None, rounding: str) -> Tensor:
    """`rounding` is for integers. The sum on the way has a wide type."""
    if out is None and src.is_floating_point():
        return by.reduce(src, "mean", fill=0)
    counts = by.reduce(src, "count").clamp_(min=1)
    wide = torch.promote_types(src.dtype, torch.float32) if src.is_floating_point() else None
    sums = by.reduce(src, "sum", dtype=wide)
    if out is not None:
        require_out(out, src, sums.shape)
        sums = sums + out
    means = sums.div(counts, rounding_mode=rounding if _is_integer(sums.dtype) else None)
    return means.to(src.dtype) if out is None else out.copy_(means)


def extreme(by: Grouping, src: Tensor, op: str, out: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Only the first of equal values gets a gradient. For none, the position is past the end."""
    places, end = by.positions(src.detach(), "nanarg" + op), src.shape[by.dim]
    values = gather_along(src, places, by.dim, bounds="drop", fill=0)
    if out is None:
        return values, torch.where(places < 0, end, places)
    require_out(out, src, values.shape)
    wins = (places >= 0) & (values < out if op == "min" else values > out)
    return out.copy_(torch.where(wins, values, out)), torch.where(wins, places, end)


def peak(by: Grouping, src: Tensor, op: str, out: Tensor | None = None) -> Tensor:
    """The values of `extreme`. Only a derivative or `out` needs the positions."""
    may_record = torch.is_grad_enabled() and (src.requires_grad or is_traced())
    if may_record or is_forward_mode() or out is not None:
        return extreme(by, src, op, out)[0]
    if not is_traced() and src.is_cpu and src.numel() > _FEW:
        found = by.reduce(src, op, fill=0)  # which counts nothing, and so is up to 3 times as fast
        if not found.sum().isnan():
            return found
    return by.reduce(src, "nan" + op, fill=0)


def deviation(by: Groups, src: Tensor, out: Tensor | None, unbiased: bool) -> Tensor:
    wide = torch.promote_types(src.dtype, torch.float32)
    counts = by.reduce(src, "count").to(wide)
    divisors = (counts - int(unbiased)).clamp(min=1) + 1e-6
    if out is None:
        found = by.reduce(src, "std", fill=0, dtype=wide) * (counts / divisors).sqrt()
    else:
        require_out(out, counts, counts.shape)
        squares = out + by.reduce(src, "var", fill=0, dtype=wide) * counts
        out.copy_(squares)
        found = (squares / divisors).sqrt()
    return found.to(src.dtype) if src.is_floating_point() else found


def log_total(by: Groups, src: Tensor, eps: float, empty: float = -math.inf) -> Tensor:
    """The log of each group's sum of exponentials, to which `eps` times the greatest is added."""
    found = by.reduce(src, "logsumexp", fill=empty)
    greatest = by.reduce(src.detach(), "max", fill=-math.inf)
    gap = (greatest - found.detach()).nan_to_num(0.0)
    return found + torch.log1p(eps * gap.exp())


def logsumexp(by: Groups, src: Tensor, out: Tensor | None, eps: float) -> Tensor:
    if out is None:
        return log_total(by, src, eps, 0.0)
    found = log_total(by, src, eps)
    require_out(out, src, found.shape)
    old, adds = out.clone(), found != -math.inf
    return out.copy_(torch.where(adds, torch.logaddexp(old, torch.where(adds, found, 0)), old))
