"""Dot products, which are sums over an axis with the second array as their weights."""

from typing import NamedTuple

from numpy.typing import DTypeLike

from ..._engine.primitive import Primitive
from ..._model.arguments import as_axis, common_shape
from ..._model.calls import Call, Reduce
from ..._model.dtypes import promote, require_number
from ..._model.lengths import known_true
from ..._model.ops import OPS, reduction_for
from ..._model.overflow import product_overflow, product_type
from ..._model.reducing import chosen_type, fit_result
from ..._model.specs import DATA, WEIGHTS, ShapeDtype, Specs
from ..reduce.axes import select_axes


class VecdotOptions(NamedTuple):
    axis: int
    dtype: DTypeLike | None = None


def _check_vecdot(who: str, x: Specs, options: VecdotOptions) -> Call[Reduce]:
    axis, dtype = options
    assert x.weights is not None
    a, b = x.data.shape, x.weights.shape
    first, second = as_axis(who, axis, len(a)), as_axis(who, axis, len(b))
    if known_true(a[first] != b[second]):
        raise ValueError(f"{who}: along axis {axis}, a has length {a[first]} but b has {b[second]}")
    moved = ((*s[:d], *s[d + 1 :], s[d]) for s, d in ((a, first), (b, second)))
    *kept, length = common_shape(who, f"with axis {axis} moved last, a and b", *moved)
    require_number(who, "a", x.data.dtype)
    require_number(who, "b", x.weights.dtype)
    product = promote(x.data.dtype, x.weights.dtype)
    computed = chosen_type(dtype, x.out, product_type(x.data.dtype, x.weights.dtype))
    reduction = reduction_for(who, OPS["sum"], product, computed)
    if widened := dtype is None and x.out is None:
        overflow = product_overflow(who, x.data.dtype, x.weights.dtype, length)
        reduction = reduction._replace(overflow=overflow)
    written, in_place = fit_result(who, tuple(kept), computed, x.out)
    # Broadcasting lines the two up as they are if as many axes follow this one in each.
    lined_up = len(a) - first == len(b) - second
    place = len(kept) + 1 - len(a) + first if lined_up else len(kept)
    shape = (*kept[:place], length, *kept[place:])
    work = Reduce(shape, (place,), OPS["sum"], reduction, True, None if lined_up else first)
    return Call(who, ShapeDtype(tuple(kept), written), work, in_place, widened)


VECDOT = Primitive(
    "vecdot",
    "out? a b - -",
    VecdotOptions,
    _check_vecdot,
    select_axes,
    views=(DATA, WEIGHTS),
    is_product=True,
)
