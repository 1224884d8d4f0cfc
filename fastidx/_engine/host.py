"""Running a call on NumPy or CuPy arrays, whatever form its arguments came in."""

import math
from typing import Any

import numpy as np

from .. import _cpu
from .._inputs.contents import POSITIONS, VALUES
from .._inputs.conversion import as_array, as_index, as_out, as_stored, as_values
from .._inputs.disk import Stored
from .._inputs.kinds import PYTHON_SCALARS, is_cupy, is_on_disk, may_be_cupy
from .._model.dtypes import INT64, numeric_kind
from .._model.indexing import Bounds, IndexKind, indexing_of
from .._model.layout import unbroadcast
from .._model.operands import Binned, Operands, SortedLabels, View, leaves_of, map_leaves, unwrap
from .._model.ops import OPS, default_type
from .._model.specs import DATA, INDEX, OUT, WEIGHTS, WHERE, Array, ArraySpec
from . import adapters
from .backends import CPU, backend_of, device_of
from .memory import dense_copy
from .plans import trusted_plan
from .primitive import Primitive


def with_known_drops(view: View) -> View:
    """The view with `drops` cleared if no entry is dropped. On a GPU it does not look."""
    places = view.places
    if not view.drops or (places.size and (is_cupy(places) or unbroadcast(places).min() < 0)):
        return view
    return view._replace(drops=False)


def trusted(view: View) -> View:
    """Check the places of a view from a framework or a pickle, since the kernels will not.

    The array may have been resized since the view was made. Unless the places are known to fit it,
    any that do not are dropped.
    """
    a, places, axis, axes, drops, extent = view[:6]
    rows, is_long = math.prod(a.shape[axis : axis + axes]), places.dtype == INT64
    if (
        extent != rows
        and is_long
        and type(a) is type(places) is np.ndarray
        and places.flags.c_contiguous
        and places.flags.aligned
    ):
        low, high = _cpu.extremes_of(places)
        if low >= -1 and high < rows:
            return View(a, places, axis, axes, low < 0, *view[5:])
    if extent != rows or not is_long:
        spec, backend = ArraySpec(places.shape, places.dtype), backend_of(a)
        indexing = indexing_of(
            "view", "a", a.shape, spec, IndexKind.FLAT, (axis, axes), Bounds.DROP
        )
        with device_of(a):
            checked = backend.empty(places.shape, INT64)
            backend.resolve_index(checked, indexing, places)
        view = View(a, checked, axis, axes, drops or backend is CPU)
    return with_known_drops(view)


def with_trust(operands: Operands) -> Operands:
    """The operands, with every view and plan among them checked, since the kernels will not."""
    return tuple(
        [
            trusted(x) if type(x) is View else trusted_plan(x) if type(x) is SortedLabels else x
            for x in operands
        ]
    )


def as_operands(
    primitive: Primitive[Any], operands: Operands, keeps: Any = None, streams: bool = False
) -> Operands:
    """Make an array of everything, except of the framework's own arrays.

    `keeps` has `owns(value)` to tell those, and `numpy_type(dtype)` for their types. With
    `streams`, arrays on disk stay there.
    """
    who, done = primitive.who, list(operands)

    def dtype_of(role: int) -> Any:
        return keeps.numpy_type(done[role].dtype) if keeps else done[role].dtype

    def convert(value: Any) -> Any:
        name = primitive.names[role]
        if type(value) is np.ndarray or (keeps and keeps.owns(value)):
            return value
        if type(value) is Binned:
            return value if streams else value.concrete()
        if role == OUT:
            return as_out(who, name, value)
        if streams and is_on_disk(value):
            return as_stored(who, name, value, POSITIONS if role >= INDEX else VALUES)
        if role == INDEX:
            return as_index(who, name, value)
        if role == WHERE:
            return as_array(who, name, value, POSITIONS)
        if primitive.updates:
            return as_values(who, name, value, dtype_of(OUT))
        is_scalar_weight = role == WEIGHTS and type(value) in PYTHON_SCALARS
        if is_scalar_weight and numeric_kind(dtype_of(DATA)) is not None:
            return as_values(who, name, value, default_type(OPS["sum"], dtype_of(DATA)))
        return as_array(who, name, value)

    for role, operand in enumerate(operands):
        if type(operand) is View:
            if not (keeps or type(operand.array) is np.ndarray or is_cupy(operand.array)):
                done[role] = trusted(map_leaves(np.asarray, role, operand))
        elif operand is None:
            done[role] = convert(None) if role in primitive.required else None
        elif type(operand) is SortedLabels:
            if not (keeps or operand.checked):
                done[role] = concrete_plan(who, operand)
        else:
            several = role == INDEX and primitive.tuples
            done[role] = map_leaves(convert, role, operand) if several else convert(operand)
    return tuple(done)


def gpu_name(a: Any) -> str | None:
    a = a.values if type(a) is Binned else a
    return None if type(a) in (np.ndarray, Stored) else f"GPU {a.device.id}"


def gpu_array(primitive: Primitive[Any], operands: Operands, device: Any = gpu_name) -> Any:
    """One of the call's arrays if they are on a GPU, which must be the same for all; or None.

    `device` names the device of an array, and gives None for the host.
    """
    arrays = [(role, a, device(a)) for role, x in enumerate(operands) for a in leaves_of(role, x)]
    first, device_like, there = next((found for found in arrays if found[2]), (0, None, None))
    for role, a, own in arrays if there else ():
        # An index or a scalar on the host goes with data of any kind.
        is_loose = not own and role != OUT and type(operands[role]) not in (View, SortedLabels)
        if own != there and not (is_loose and (role == INDEX or not a.ndim)):
            raise TypeError(
                f"{primitive.who}: {primitive.names[first]} is on {there}, but "
                f"{primitive.names[role]} is on {own or 'the host'}; "
                "fastidx moves no data between devices"
            )
    return device_like.values if type(device_like) is Binned else device_like


def run(primitive: Primitive[Any], operands: Operands, options: tuple[object, ...]) -> Any:
    """Run a call whose operands are arrays already. A result without axes stays an array."""
    device_like = gpu_array(primitive, operands)
    if device_like is None:
        return primitive.executor.execute(operands, options, CPU)
    with device_like.device:
        return primitive.executor.execute(operands, options, backend_of(device_like))


def run_cupy_arrays(primitive: Primitive[Any], given: Operands, options: tuple[object, ...]) -> Any:
    """Run at once if the user's operands are plain and all on one GPU, or return NotImplemented."""
    operands, arrays = list(given), []
    for role, x in enumerate(given):
        if x is None:
            if role in primitive.required:
                return NotImplemented
        elif may_be_cupy(type(x)):
            arrays.append(x)
        elif x is True and role == WHERE:
            operands[role] = None
        elif type(x := unwrap(x)) is View and role in primitive.views:
            operands[role] = x
            arrays += x[:2]
        elif type(x) is SortedLabels and role == INDEX and primitive.plans and x.checked:
            operands[role] = x
            arrays.append(x.order)
        elif type(x) is tuple and role == INDEX and primitive.tuples and x:
            arrays += x
        else:
            return NotImplemented
    main: Any = arrays[0] if arrays else None
    if not is_cupy(main):
        return NotImplemented
    device = main.device
    for x in arrays[1:]:
        if type(x) is not type(main) or x.device.id != device.id:
            return NotImplemented
    with device:
        return primitive.executor.execute(tuple(operands), options, backend_of(main))


def evaluate(primitive: Primitive[Any], operands: Operands, options: tuple[object, ...]) -> Array:
    """As `run`, but it changes no operand, and its result is dense and shares no memory."""
    out = operands[OUT]
    if out is not None:
        operands = (dense_copy(out), *operands[1:])
    result: Array = run(primitive, operands, options)
    return result if primitive.allocates else dense_copy(result)


def concrete(who: str, name: str, index: object) -> Array | None:
    """An index of any kind as a NumPy or CuPy array, or None if its values are not known yet.

    Under PyTorch's vmap the array holds the whole batch, and so has more axes than the index.
    """
    adapter = adapters.adapter_of(index)
    return as_index(who, name, index) if adapter is None else adapter.values(index)


def unbatched(who: str, name: str, array: Any) -> Array | None:
    """As `concrete`, for a caller that needs the array's own shape. Under vmap it is None."""
    values = concrete(who, name, array)
    if values is not None and adapters.framework_of(array) and values.shape != tuple(array.shape):
        return None
    return values


def on_host(who: str, name: str, value: Any) -> Any:
    """The array of a framework or of CuPy as NumPy's. Any other value stays as it is."""
    if adapter := adapters.adapter_of(value):
        return adapter.as_option(who, name, value)
    return value.get() if is_cupy(value) else value


def concrete_plan(who: str, plan: SortedLabels) -> SortedLabels:
    """A plan that was rebuilt from a pytree, as checked NumPy or CuPy arrays."""
    arrays = [concrete(who, "a plan's array", x) for x in plan[:4]]
    if any(x is None for x in arrays):
        raise TypeError(
            f"{who}: the arrays of this plan are traced, so their values cannot be read"
        )
    return trusted_plan(SortedLabels._make((*arrays, *plan[4:])))
