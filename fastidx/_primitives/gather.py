"""Gather: copies of the rows or elements that an index names."""

from typing import Any

from .. import _cpu
from .._arrays.operands import View
from .._core.backends import CPU, Backend, Kernel, backend_of
from .._core.dispatch import dispatch_array
from .._core.indices import direct_index, direct_table
from .._core.primitive import Index, Primitive
from .._model.arguments import require_out_shape
from .._model.calls import Call, Gather
from .._model.dtypes import fill_value, kernels_convert, require_movable
from .._model.indexing import Form, Key, indexing_of
from .._model.specs import Array, Scalar, ShapeDtype, Specs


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
    work = Gather(indexing, filler, fresh=not in_place)
    return Call(who, ShapeDtype(indexing.shape, dtype), work, in_place)


def _check_key(who: str, x: Specs, key: Key, bounds: Any, fill: Any) -> Call[Gather]:
    return _check(who, x, Form.KEY, key, bounds, fill)


def _indirect(work: Gather, out: Array, a: Array, _: None, index: Any, where: None) -> None:
    table, terms = direct_table(work.indexing, a), direct_index(work.indexing, index)
    backend_of(out).gather(work, out, table, None, terms, None)


def _masked(work: Gather, out: Array, a: Array, _: None, index: Any, where: None) -> None:
    """For a mask alone, as the index of the first axes."""
    mask = index[0] if type(index) is tuple else index
    if mask.ndim and mask.ndim == work.indexing.axes:
        _cpu.gather_masked(out, direct_table(work.indexing, a), mask)
    else:
        _indirect(work, out, a, None, index, None)


def _select(work: Gather, backend: Backend) -> Kernel:
    indexing = work.indexing
    if backend is CPU and indexing.axis == 0 and len(indexing.selected or ()) == 1:
        return _masked
    return backend.gather if indexing.is_direct else _indirect


_NAMES, _ANY_INDEX = "out? a - index -", Index.TUPLE | Index.MASK
GATHER = Primitive("gather", _NAMES, _check, _select, fixed=(Form.AXIS,), index=_ANY_INDEX)
GATHER_ALONG = Primitive("gather_along", _NAMES, _check, _select, fixed=(Form.ALONG,))
AT_GET = Primitive("at.get", "- a - key -", _check_key, _select, lengths="key", index=_ANY_INDEX)
# These two take any Address, and then a fill.
GATHER_BY = Primitive("gather.by", _NAMES, _check, _select, lengths="axis", index=_ANY_INDEX)
GATHER_BY_LABELS = Primitive("gather.by_labels", _NAMES, _check, _select, index=Index.TUPLE)


def copy_view(view: View, out: Any = None, fill: Any = None) -> Any:
    return dispatch_array(
        GATHER_BY, (out, view.array, None, view.places, None), (*view.address, fill)
    )


def dense(data: Any) -> Any:
    """An array as it is, and a View as a copy."""
    return copy_view(data) if type(data) is View else data
