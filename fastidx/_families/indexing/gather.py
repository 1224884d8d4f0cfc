"""Gather: copies of the rows or elements that an index names."""

from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine.adapters import framework_of
from ..._engine.backends import CPU, Backend, Kernel, backend_of
from ..._engine.dispatch import dispatch, invoke
from ..._engine.indices import direct_index, direct_table, leading_mask
from ..._engine.primitive import Index, Primitive
from ..._model.arguments import require_out_shape
from ..._model.calls import Call, Gather
from ..._model.dtypes import fill_value, kernels_convert, may_not_hold, require_movable
from ..._model.fills import given_or_gap, no_label
from ..._model.indexing import Bounds, IndexKind, indexing_of
from ..._model.operands import KernelIndex, View
from ..._model.specs import Array, DType, PlanSpec, Scalar, ShapeDtype, Specs


class GatherOptions(NamedTuple):
    """The first three are an IndexSpec."""

    kind: IndexKind
    axis: Any
    bounds: str | Bounds
    fill: object = None
    sparse_grad: bool = False
    # Unless this is empty, an entry of -1 is a gap. With "labels" (for a gather by labels) or
    # "copy" (of a view), a gap gives `fill`, or NaN, or else an error. Any other text is the name
    # of a function that refuses a view's gaps.
    gaps: str = ""


def _check(who: str, x: Specs, options: GatherOptions) -> Call[Gather]:
    kind, axis, bounds, fill, sparse_grad, gaps = options
    if gaps:
        bounds = Bounds.RAISE if type(x.index) is PlanSpec else Bounds.DROP  # a plan brings its own
    indexing = indexing_of(who, "a", x.data.shape, x.index, kind, axis, bounds)
    dtype, in_place = x.data.dtype, False
    require_movable(who, "a", dtype)
    if x.out is not None:
        require_out_shape(who, x.out.shape, indexing.shape)
        # What only NumPy can convert is converted after the gather, so that `a` is not copied.
        in_place = kernels_convert(who, "a", dtype, x.out.dtype)
        dtype = x.out.dtype if in_place else dtype
    filler = Scalar.zero(dtype) if fill is None else fill_value(who, fill, dtype)
    if sparse_grad:
        require_first_axis(who, indexing.axis, indexing.axes)
    if gaps in ("labels", "copy") and (gap := given_or_gap(who, fill, dtype)) is not None:
        filler = gap
    elif gaps:
        refusal = no_label(who, dtype) if gaps == "labels" else _dropped_entry(gaps, dtype)
        indexing = indexing._replace(bounds=Bounds.LABELS, refusal=refusal)
    work = Gather(indexing, filler, not in_place, type(x.index) is PlanSpec, bool(sparse_grad))
    narrows = x.out is not None and not in_place and may_not_hold(x.out.dtype, dtype)
    return Call(who, ShapeDtype(indexing.shape, dtype), work, in_place, narrows=narrows)


def _dropped_entry(caller: str, dtype: DType) -> str:
    if caller == "copy":
        return (
            f"view: entry {{place}} was dropped, and an array of {dtype} cannot hold NaN in its "
            "place; use the view's .copy(fill=...)"
        )
    return (
        f"{caller}: entry {{place}} of the view was dropped, and cannot be skipped here; pass the "
        "view's .copy(), in which it is NaN, or .copy(fill=...)"
    )


def require_tensor(who: str, a: object) -> None:
    if framework_of(a) != "torch":
        raise TypeError(
            f"{who}: sparse_grad is for PyTorch's tensors, but a is a {type(a).__name__}"
        )


def require_first_axis(who: str, axis: int, axes: int) -> None:
    if (axis, axes) != (0, 1):
        raise ValueError(f"{who}: sparse_grad needs an index of the first axis alone")


def _indirect(work: Gather, out: Array, a: Array, _: None, index: KernelIndex, where: None) -> None:
    table, terms = direct_table(work.indexing, a), direct_index(work.indexing, index)
    backend_of(out).gather(work, out, table, None, terms, None)


def _masked(work: Gather, out: Array, a: Array, _: None, index: KernelIndex, where: None) -> None:
    indexing, backend = work.indexing, backend_of(out)
    mask, table = leading_mask(indexing, index), direct_table(indexing, a)
    if mask is not None and backend is CPU:
        _cpu.gather_masked(out, table, mask)
    elif mask is None or not backend.move_masked(out, table, mask, len(out), True):
        _indirect(work, out, a, None, index, None)


def _by_plan(work: Gather, out: Array, a: Array, _: None, plan: Any, where: None) -> None:
    backend_of(out).gather(work, out, a, None, plan.labels, None)


def _select(work: Gather, backend: Backend) -> Kernel:
    indexing = work.indexing
    if work.planned:
        return _by_plan
    if indexing.selected:
        return _masked
    return backend.gather if indexing.is_direct else _indirect


def _primitive(key: str, index: Index, names: str = "out? a - index -") -> Primitive[GatherOptions]:
    return Primitive(key, names, GatherOptions, _check, _select, lengths="axis", index=index)


GATHER = _primitive("gather", Index.TUPLE | Index.MASK | Index.PLAN)
GATHER_BY_LABELS = _primitive("gather.by_labels", Index.TUPLE)
GATHER_ALONG = _primitive("gather_along", Index.ARRAY)
AT_GET = _primitive("at.get", Index.TUPLE | Index.MASK, "- a - key -")


def gather_places(
    a: object,
    places: object,
    axis: int = 0,
    bounds: str = "raise",
    fill: object = None,
    out: object = None,
) -> Any:
    """A copy of these places of an axis."""
    return invoke(
        GATHER, GatherOptions(IndexKind.AXIS, axis, bounds, fill), out=out, data=a, index=places
    )


def copy_view(view: View, out: object = None, fill: object = None, gaps: str = "") -> Any:
    options = (*view.index_spec, fill, view.sparse_grad, gaps)  # a plain tuple is faster
    result = dispatch(GATHER, (out, view.array, None, view.sorted_places, None), options)
    return np.asarray(result) if isinstance(result, np.generic) else result


def array_of_view(view: View, fill: object = None, caller: str = "copy") -> Any:
    """A copy for a user, in which no dropped entry becomes 0; `caller` is the option `gaps`."""
    return copy_view(view, fill=fill, gaps=caller if view.drops else "")


def materialize(data: object) -> Any:
    """An array as it is, and a View as a copy, in which dropped entries are 0."""
    return copy_view(data) if type(data) is View else data
