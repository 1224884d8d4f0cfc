"""Indexed views of any kind of array: making one, taking parts of it, and writing through it."""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from ..._engine import adapters
from ..._engine.backends import CPU, backend_of, device_of
from ..._engine.dispatch import invoke
from ..._engine.host import with_known_drops
from ..._engine.indices import direct_index, subscripted
from ..._engine.namespace import namespace_of
from ..._engine.primitive import Index, Primitive
from ..._inputs.conversion import as_array, as_index
from ..._inputs.kinds import is_cupy
from ..._model.arguments import as_axis, common_shape
from ..._model.calls import Call, Resolve
from ..._model.dtypes import INT64, require_movable
from ..._model.indexing import Bounds, IndexKind, indexing_of, split_key
from ..._model.layout import row_numbers, unbroadcast, view_strides
from ..._model.operands import HoldsArrays, KernelIndex, SortedLabels, View, unwrap
from ..._model.specs import Array, PlanSpec, Shape, ShapeDtype, Specs
from ..fold.strided import strided_view
from .gather import AT_GET, GatherOptions, copy_view
from .scatter import VIEW_UPDATE, ScatterOptions


class ResolveOptions(NamedTuple):
    """An IndexSpec, and the shape of the table."""

    kind: IndexKind
    axis: Any
    bounds: str | Bounds
    table: Shape


def _check(who: str, x: Specs, options: ResolveOptions) -> Call[Resolve]:
    kind, axis, bounds, table = options
    indexing = indexing_of(who, "a", tuple(table), x.index, kind, axis, bounds)
    return Call(who, ShapeDtype(indexing.entries, INT64), Resolve(indexing))


def _resolve(
    work: Resolve, out: Array, device_like: object, _: None, index: KernelIndex, where: None
) -> None:
    backend_of(out).resolve_index(out, work.indexing, direct_index(work.indexing, index))


# The data, if any, only says where the result goes.
RESOLVE, RESOLVE_LABELS = (
    Primitive(
        key,
        "- a? - index -",
        ResolveOptions,
        _check,
        lambda *_: _resolve,
        lengths="table",
        index=index,
    )
    for key, index in (("view", Index.TUPLE | Index.MASK), ("view.labels", Index.TUPLE))
)


def view_of(array: Any, places: object, axis: int, axes: int, drops: bool) -> View:
    """A View from `places` that were resolved against this array as it is now."""
    if type(array) is np.ndarray:
        view = View(array, places, axis, axes, drops)
        return with_known_drops(view) if drops else view
    return View(array, places, axis, axes, drops, math.prod(array.shape[axis : axis + axes]))


def _host_places(array: Array, parts: tuple[Array, ...], options: ResolveOptions) -> Array:
    """Resolve an index on NumPy or CuPy arrays. Axes that it broadcasts along stay broadcast."""
    device_like = None if type(array) is np.ndarray else array
    if all(all(part.strides) for part in parts) or any(part.dtype.kind == "b" for part in parts):
        return cast(Array, invoke(RESOLVE, options, data=device_like, index=parts))
    entries = common_shape("view", "the index arrays", *(x.shape for x in parts), error=IndexError)
    places = invoke(RESOLVE, options, data=device_like, index=tuple(map(unbroadcast, parts)))
    return np.broadcast_to(cast(Array, places), entries)


def _is_on_host(array: Any) -> bool:
    return bool(array.is_cpu) if adapters.framework_of(array) == "torch" else not is_cupy(array)


def _by_plan(a: object, index: Any, axis: object, bounds: object) -> View:
    array, plan = a._as_array() if isinstance(a, HoldsArrays) else a, index._operand
    adapter = adapters.for_view(array, plan[:1])
    if adapter is None:
        array, plan = as_array("view", "a", array).view(), index._concrete()
        require_movable("view", "a", array.dtype)
    else:
        array = adapter.from_host(array, "view")
        plan = (
            index._framework_plan
            if adapters.under(index._framework_plan and index._framework_plan.order) is adapter
            else plan
        )
    xp = namespace_of(array)
    shape = tuple(array.shape)
    spec = PlanSpec(tuple(plan.labels.shape), plan.sizes, plan.bounds)
    indexing = indexing_of("view", "a", shape, spec, IndexKind.AXIS, axis, bounds)
    options = ResolveOptions(IndexKind.FLAT, (indexing.axis, indexing.axes), "drop", shape)
    places = invoke(
        RESOLVE, options, data=xp.device_like(array), index=xp.as_index(plan.labels, array)
    )
    view = view_of(array, places, indexing.axis, indexing.axes, plan.drops)
    return view._replace(plan=plan) if _is_on_host(array) == _is_on_host(plan.order) else view


def make_view(a: Any, index: Any, axis: object, bounds: Any) -> View:
    is_usual = type(a) is type(index) is np.ndarray and type(axis) is int
    if is_usual and not a.dtype.hasobject and index.dtype.kind != "b" and all(index.strides):
        plain = (IndexKind.AXIS, axis, bounds, a.shape)
        places = RESOLVE.executor.execute((None, None, None, index, None), plain, CPU)
        return view_of(a.view(), places, axis % a.ndim, 1, bounds == "drop")
    if (
        type(axis) is int
        and adapters.framework_of(a) == "torch"
        and (view := adapters.torch.direct_view(a, index, axis, bounds))
    ):
        return view  # type: ignore[no-any-return]
    if type(unwrap(index)) is SortedLabels:
        return _by_plan(a, index, axis, bounds)
    inner = unwrap(a) if type(unwrap(a)) is View else None
    array = a if inner is None else inner.array
    parts = tuple(
        part._as_array() if isinstance(part, HoldsArrays) else part
        for part in (index if isinstance(index, tuple) else (index,))
    )
    adapter = adapters.for_view(array, parts)
    if adapter is None:
        array = as_array("view", "a", array).view()
        require_movable("view", "a", array.dtype)
        parts = tuple(as_index("view", "index", part) for part in parts)
        masks = [part.dtype.kind == "b" for part in parts]
    else:
        array = adapter.from_host(array, "view")
        xp = adapter.namespace(array)
        parts = tuple(xp.as_index(part, array) for part in parts)
        masks = [adapter.is_mask(part) for part in parts]
    shape = tuple(array.shape) if inner is None else inner.shape
    options = ResolveOptions(IndexKind.AXIS, axis, bounds, shape)
    if adapter is None:
        if type(array) is np.ndarray and any(map(is_cupy, parts)):
            raise TypeError(
                "view: index is on a GPU, but a is on the host; "
                "fastidx moves no data between devices"
            )
        places = _host_places(array, parts, options)
    else:
        places = invoke(RESOLVE, options, data=xp.device_like(array), index=parts)
    first, axes, drops = 0, len(shape), bounds == "drop"
    if axis is not None:
        first = as_axis("view", axis, len(shape))
        axes = sum(part.ndim if mask else 1 for part, mask in zip(parts, masks, strict=True))
    if inner is None:
        return view_of(array, places, first, axes, drops)
    within = first - inner.axis
    if not 0 <= within <= inner.places.ndim - axes:
        return view_of(copy_view(inner._replace(array=array)), places, first, axes, drops)
    # A view of the index's axes of another view is a view of the same array.
    rows = inner.places if adapter is None else xp.as_index(inner.places, array)
    places = copy_view(view_of(rows, places, within, axes, drops), fill=-1)
    return _view_like(inner, array, places, inner.axis, drops)


def _view_like(view: View, array: object, places: object, axis: int, drops: bool = False) -> View:
    """A view like `view`, of this array and these places, which were picked from its own."""
    made = View(array, places, axis, view.axes, view.drops or drops, view.extent)
    return with_known_drops(made) if type(array) is np.ndarray else made


def is_basic(key: tuple[object, ...]) -> bool:
    return all(
        item is None
        or item is Ellipsis
        or (isinstance(item, slice | int | np.integer) and not isinstance(item, bool))
        for item in key
    )


def basic_part(view: View, key: tuple[Any, ...]) -> View:
    """What a key of integers, slices, None and ... selects."""
    np.broadcast_to(False, view.shape)[key]  # for NumPy's errors
    spare = [slice(None)] * (view.ndim - sum(item is not None and item is not ... for item in key))
    items = [item for given in key for item in (spare if given is ... else [given])]
    parts: tuple[list[Any], ...] = ([], [], [])  # before, within and after the index's axes
    axis = 0
    for item in items if any(item is ... for item in key) else items + spare:
        parts[(axis >= view.axis) + (axis >= view.axis + view.places.ndim)].append(item)
        axis += item is not None
    before, within, after = parts
    array = subscripted(view.array, (*before, *[slice(None)] * view.axes, *after, ...))
    axis = sum(item is None or isinstance(item, slice) for item in before)
    return _view_like(view, array, subscripted(view.places, (*within, ...)), axis)


def picked_part(view: View, key: Any) -> View:
    """What a key with arrays or masks in it selects."""
    pattern, arrays = split_key(key)

    def pick(a: object) -> Any:
        return invoke(AT_GET, GatherOptions(IndexKind.KEY, pattern, "raise"), data=a, index=arrays)

    ndim = 0 if isinstance(key, tuple) else key.ndim if hasattr(key, "ndim") else np.ndim(key)
    if view.axis == 0 and view.places.ndim and ndim == 1:
        return _view_like(view, view.array, pick(view.places), 0)
    # Each element is named by its flat position in the array, which is a sum of a term per axis.
    xp, whole, shape = namespace_of(view.array), tuple(view.array.shape), view.shape
    end, steps = view.axis + view.axes, [math.prod(whole[d + 1 :]) for d in range(len(whole))]
    with device_of(view.array):
        rows = pick(xp.broadcast_to(view.places[(...,) + (None,) * (len(whole) - end)], shape))
        places = rows * math.prod(whole[end:])
        own = view.axis + view.places.ndim
        for axis, step in (*enumerate(steps[: view.axis]), *enumerate(steps[end:], own)):
            along = xp.numbers((shape[axis], *[1] * (len(shape) - axis - 1)))
            places = places + pick(xp.broadcast_to(along, shape)) * step
        return view_of(view.array, xp.where(rows < 0, -1, places), 0, len(whole), view.drops)


def update_view(view: View, values: object, op: str) -> None:
    options = ScatterOptions(*view.index_spec, op)
    invoke(VIEW_UPDATE, options, out=view.array, data=values, index=view.places)


def _starts_unevenly(view: View) -> bool:
    """Whether the first three places are unevenly spaced, which spares most indices a full pass."""
    places = view.places
    if type(places) is not np.ndarray or places.ndim != 1 or view.axes != 1 or not view.array.size:
        return False
    first = places[:3].tolist()
    return len(first) == 3 and first[1] - first[0] != first[2] - first[1]


def even_spacing(view: View) -> tuple[Shape, int] | None:
    """If a view's places are evenly spaced: a stride for each of their axes, and an offset.

    Both are in bytes. The places must be a NumPy or CuPy array.
    """
    if _starts_unevenly(view):
        return None
    with device_of(view.places):
        if view.drops and view.places.size and unbroadcast(view.places).min() < 0:
            return None
        if 0 in view.shape:
            return (0,) * view.places.ndim, 0
        rows, stride, start = row_numbers(view)
        corner, steps = (0,) * rows.ndim, []
        for axis in range(rows.ndim):
            gaps = np.diff(rows, axis=axis)
            steps.append(int(gaps[corner]) if gaps.size else 0)
            if (gaps != steps[-1]).any():
                return None
        return tuple(step * stride for step in steps), start + int(rows[corner]) * stride


def as_strided_view(view: View, spacing: tuple[Shape, int] | None) -> Array | None:
    if spacing is None:
        return None
    return strided_view(view.array, view.shape, view_strides(view, spacing[0]), spacing[1])
