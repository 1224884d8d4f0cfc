"""Gather: copies of the rows or elements that an index names."""

from typing import Any

from .. import _cpu
from .._arrays.operands import View
from .._core.adapters import framework_of
from .._core.backends import CPU, Backend, Kernel, backend_of
from .._core.dispatch import dispatch_array
from .._core.indices import direct_index, direct_table, leading_mask
from .._core.primitive import Index, Primitive
from .._model.arguments import require_out_shape
from .._model.calls import Call, Gather
from .._model.dtypes import fill_value, kernels_convert, may_not_hold, require_movable
from .._model.fills import given_or_gap, no_label
from .._model.indexing import Bounds, Form, Key, indexing_of
from .._model.specs import Array, DType, PlanSpec, Scalar, ShapeDtype, Specs


def _check(who: str, x: Specs, form: Form, axis: Any, bounds: Any, fill: Any) -> Call[Gather]:
    indexing = indexing_of(who, "a", x.data.shape, x.index, form, axis, bounds)
    dtype, in_place = x.data.dtype, False
    require_movable(who, "a", dtype)
    if x.out is not None:
        require_out_shape(who, x.out.shape, indexing.shape)
        # What only NumPy can convert is converted after the gather, so that `a` is not copied.
        in_place = kernels_convert(who, "a", dtype, x.out.dtype)
        dtype = x.out.dtype if in_place else dtype
    filler = Scalar.zero(dtype) if fill is None else fill_value(who, fill, dtype)
    work = Gather(indexing, filler, fresh=not in_place, planned=type(x.index) is PlanSpec)
    narrows = x.out is not None and not in_place and may_not_hold(x.out.dtype, dtype)
    return Call(who, ShapeDtype(indexing.shape, dtype), work, in_place, narrows=narrows)


def _check_gaps(
    who: str, x: Specs, form: Form, axis: Any, fill: Any, sparse_grad: bool, caller: str | None
) -> Call[Gather]:
    """A gather in which an entry of -1 is a gap: it gives `fill`, or NaN, or else an error.

    `caller` is None for labels. For a view, it is "copy", or the function that can take no gaps.
    """
    bounds = Bounds.RAISE if type(x.index) is PlanSpec else Bounds.DROP  # a plan brings its own
    call = (_check_sparse if sparse_grad else _check)(who, x, form, axis, bounds, fill)
    dtype, work = call.result.dtype, call.work
    gap = given_or_gap(who, fill, dtype) if caller in (None, "copy") else None
    if gap is not None:
        return call._replace(work=work._replace(fill=gap))
    refusal = no_label(who, dtype) if caller is None else _dropped_entry(caller, dtype)
    return call._replace(
        work=work._replace(indexing=work.indexing._replace(bounds=Bounds.LABELS, refusal=refusal))
    )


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


def _check_sparse(
    who: str, x: Specs, form: Form, axis: Any, bounds: Any, fill: Any
) -> Call[Gather]:
    call = _check(who, x, form, axis, bounds, fill)
    require_first_axis(who, call.work.indexing.axis, call.work.indexing.axes)
    return call._replace(work=call.work._replace(sparse_grad=True))


def require_tensor(who: str, a: Any) -> None:
    if framework_of(a) != "torch":
        raise TypeError(
            f"{who}: sparse_grad is for PyTorch's tensors, but a is a {type(a).__name__}"
        )


def require_first_axis(who: str, axis: int, axes: int) -> None:
    if (axis, axes) != (0, 1):
        raise ValueError(f"{who}: sparse_grad needs an index of the first axis alone")


def _check_key(who: str, x: Specs, key: Key, bounds: Any, fill: Any) -> Call[Gather]:
    return _check(who, x, Form.KEY, key, bounds, fill)


def _indirect(work: Gather, out: Array, a: Array, _: None, index: Any, where: None) -> None:
    table, terms = direct_table(work.indexing, a), direct_index(work.indexing, index)
    backend_of(out).gather(work, out, table, None, terms, None)


def _masked(work: Gather, out: Array, a: Array, _: None, index: Any, where: None) -> None:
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


_NAMES, _ANY_INDEX = "out? a - index -", Index.TUPLE | Index.MASK
_OR_PLAN = _ANY_INDEX | Index.PLAN
GATHER = Primitive("gather", _NAMES, _check, _select, fixed=(Form.AXIS,), index=_OR_PLAN)
GATHER_ALONG = Primitive("gather_along", _NAMES, _check, _select, fixed=(Form.ALONG,))
AT_GET = Primitive("at.get", "- a - key -", _check_key, _select, lengths="key", index=_ANY_INDEX)
# These three take any Address, and then a fill.
GATHER_BY = Primitive("gather.by", _NAMES, _check, _select, lengths="axis", index=_OR_PLAN)
GATHER_SPARSE = Primitive("gather.sparse", _NAMES, _check_sparse, _select, index=_OR_PLAN)
GATHER_BY_LABELS = Primitive("gather.by_labels", _NAMES, _check, _select, index=Index.TUPLE)
GATHER_WITH_GAPS = Primitive("gather.gaps", _NAMES, _check_gaps, _select, index=_OR_PLAN)


def gather_places(a: Any, places: Any, axis: int) -> Any:
    """A copy of these places of an axis."""
    return dispatch_array(GATHER, (None, a, None, places, None), (axis, "raise", None))


def copy_view(view: View, out: Any = None, fill: Any = None) -> Any:
    primitive = GATHER_SPARSE if view.sparse_grad else GATHER_BY
    operands = (out, view.array, None, view.sorted_places, None)
    return dispatch_array(primitive, operands, (*view.address, fill))


def array_of_view(view: View, fill: Any = None, caller: str = "copy") -> Any:
    """A copy for a user, in which no dropped entry becomes 0; `caller` is as in `_check_gaps`."""
    if not view.drops:
        return copy_view(view, fill=fill)
    operands = (None, view.array, None, view.sorted_places, None)
    options = (*view.address[:2], fill, view.sparse_grad, caller)
    return dispatch_array(GATHER_WITH_GAPS, operands, options)


def dense(data: Any) -> Any:
    """An array as it is, and a View as a copy, in which dropped entries are 0."""
    return copy_view(data) if type(data) is View else data
