"""The JAX adapter: calls into the CPU's kernels, with the gradient rules as its derivative."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from ..._api import pytrees
from ..._api.plan import Plan
from ..._api.view import FrameworkView
from ..._engine import host
from ..._engine.namespace import ArrayNamespace
from ..._engine.primitive import Primitive
from ..._inputs import conversion
from ..._model.calls import Call
from ..._model.dtypes import INT64, INTEGER, numeric_kind
from ..._model.lengths import require_known
from ..._model.operands import Operands
from ..._model.specs import OUT, Array, DType, ShapeDtype
from ..._model.structure import flatten
from ..staging import Staged, snapshots
from .compiled import compiled, evaluate
from .precision import canonical, copy_narrowed

NAME = "JAX"
pytrees.register(Plan)
_KEEPS = SimpleNamespace(owns=lambda value: isinstance(value, jax.Array), numpy_type=np.dtype)


def _gathered(view: FrameworkView) -> tuple[tuple[Any], None]:
    """JAX's functions take an argument apart as a pytree, and then get a view's rows."""
    if view._operand.drops:
        raise TypeError(
            "view: JAX cannot skip its dropped entries. Pass its .copy(fill=...), or pass the "
            "array and the index, and make the view within the function"
        )
    return (view.copy(),), None


jax.tree_util.register_pytree_node(FrameworkView, _gathered, lambda _, leaves: leaves[0])


class _Namespace(ArrayNamespace):
    @property
    def integer(self) -> DType:
        return canonical(INT64)

    def cast(self, x: object, dtype: Any) -> Any:
        return jnp.asarray(x, canonical(np.dtype(dtype)))

    def as_index(self, index: object, like: object) -> Any:
        if isinstance(index, jax.Array):
            return index
        return np.array(conversion.as_index("view", "index", index))


def namespace(like: object) -> ArrayNamespace:
    return _Namespace(jnp)


def is_lazy(array: object) -> bool:
    return isinstance(array, jax.core.Tracer)


def values(array: object) -> Array | None:
    return None if is_lazy(array) else np.asarray(array)


def as_option(who: str, name: str, array: object) -> Array:
    if is_lazy(array):
        raise TypeError(f"{who}: {name} must be static, not a traced value")
    return np.asarray(array)


def direct(primitive: Primitive[Any], given: Operands, options: tuple[object, ...]) -> Any:
    return NotImplemented


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def from_host(array: object, who: str = "fastidx") -> Any:
    if isinstance(array, jax.Array):
        return array
    array = conversion.as_array(who, "an array", array)
    dtype = canonical(array.dtype)
    if dtype.itemsize < array.dtype.itemsize:
        array = copy_narrowed(who, "an array", np.empty(array.shape, dtype), array)
    return jnp.array(array, dtype)


def framework_plan(plan: object) -> None:
    """A trace takes a plan's own arrays as constants."""


def is_mask(index: Any) -> bool:
    return bool(index.dtype == bool)


def restrided(who: str, array: object, function: object) -> None:
    """JAX has no strided views."""


def require_writable(who: str) -> NoReturn:
    raise TypeError(f"{who}: a JAX array cannot be written; use the array that fx.scatter returns")


def _require_cpu(who: str, arrays: list[Any]) -> None:
    for array in arrays:
        if is_lazy(array):
            default = jax.config.jax_default_device
            platform = getattr(default, "platform", default) or jax.default_backend()
        else:
            platform = next(iter(array.devices())).platform
        if platform != "cpu":
            raise TypeError(f"{who}: JAX arrays must be on the CPU, and fastidx moves none there")


def _placed(result: Array, arrays: list[Any]) -> object:
    """The result as a JAX array, on the device that an operand is committed to, if any."""
    place = next((x.sharding for x in arrays if x.committed), None)
    if isinstance(place, jax.sharding.NamedSharding):
        place = jax.sharding.NamedSharding(place.mesh, jax.sharding.PartitionSpec())
    elif place is None and jax.default_backend() != "cpu":
        place = arrays[0].sharding
    return jax.device_put(result, place, may_alias=True)


def _eagerly(staged: Staged, leaves: list[object]) -> Any:
    arrays = [x for x in leaves if type(x) is not np.ndarray]
    return _placed(evaluate(staged, leaves), arrays)


def _varying_axes(array: object) -> frozenset[Any]:
    """The axes of a `shard_map` along which each device has an array of its own."""
    return frozenset(jax.typeof(array).manual_axis_type.varying)


def _varying(array: object, axes: frozenset[object]) -> Any:
    missing = axes - _varying_axes(array) if axes else ()
    return jax.lax.pcast(array, tuple(missing), to="varying") if missing else array


def _traced(staged: Staged, call: Call[object], leaves: list[Any]) -> object:
    """Add a call and its gradient to JAX's trace.

    The NumPy arrays among the leaves become constants, so nobody may change them any more.
    """
    require_known(call.who, call.result.shape)
    dtype = call.result.dtype if staged.operands(leaves)[OUT] is None else leaves[0].dtype
    hosts = tuple(ShapeDtype(x.shape, x.dtype) if type(x) is np.ndarray else None for x in leaves)
    constants = [x if own else None for x, own in zip(leaves, hosts, strict=True)]
    callback = compiled(staged.encode()[1], hosts, ShapeDtype(call.result.shape, canonical(dtype)))
    # An array that all devices share must get the sum of their gradients, which this arranges.
    arrays = [None if own else x for x, own in zip(leaves, hosts, strict=True)]
    axes = frozenset().union(*(_varying_axes(x) for x in arrays if x is not None))
    tape = staged.tape(call, leaves)

    def merged(arrays: Sequence[object], convert: Any = np.asarray) -> list[Any]:
        return [
            x if own is None else convert(own) for x, own in zip(arrays, constants, strict=True)
        ]

    def run(*arrays: object) -> Any:
        if not any(map(is_lazy, arrays)):  # as under grad alone
            return _eagerly(staged, merged(arrays))
        return _varying(callback(*merged(arrays, lambda x: x.reshape(-1).view(np.uint8))), axes)

    function = jax.custom_vjp(run)

    def forward(*primals: Any) -> tuple[object, object]:
        arrays: list[Any] = [None if x is None else jnp.asarray(x.value) for x in primals]
        result = function(*arrays)
        # As the keys of a dict they are part of the residuals' structure, so known while tracing.
        asked = {
            k: None
            for k, x in enumerate(primals)
            if x is not None and x.perturbed and numeric_kind(arrays[k].dtype) is not INTEGER
        }
        return result, (tape.kept(arrays), result if tape.needs_result else None, asked)

    def backward(residuals: Any, g: object) -> tuple[object, ...]:
        kept, result, asked = residuals
        if isinstance(g, jax.custom_derivatives.SymbolicZero):
            return (None,) * len(kept)
        flags = [k in asked for k in range(len(kept))]
        found = tape.gradients(namespace(g), merged(kept), result, jnp.asarray(g), flags)
        return tuple(None if d is None else _varying(d, axes) for d in found)

    function.defvjp(forward, backward, symbolic_zeros=True)
    if jax.sharding.get_abstract_mesh().manual_axes:
        function = jax.jit(function)  # outside jit, shard_map cannot run such a custom_vjp
    return function(*(None if x is None else _varying(x, axes) for x in arrays))


def call(primitive: Primitive[Any], operands: Operands, options: tuple[object, ...]) -> Any:
    who = primitive.who
    if primitive.reads_strides:
        raise TypeError(f"{who}: a JAX array has no strides")
    if operands[OUT] is not None and not primitive.updates:
        raise TypeError(f"{who}: a JAX array cannot be written, so out must be None")
    operands = host.as_operands(primitive, operands, _KEEPS)
    leaves, structure = flatten(operands)
    staged = Staged(primitive, structure, primitive.plain_options(options))
    arrays = [x for x in leaves if type(x) is not np.ndarray]
    _require_cpu(who, arrays)
    if not any(map(is_lazy, arrays)):
        return _eagerly(staged, leaves)
    return _traced(
        staged, staged.check(leaves, np.dtype), snapshots(operands, np.ndarray.copy, np.asarray)
    )
