"""The JAX adapter: calls into the CPU's kernels, with the gradient rules as its derivative."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from ..._api import pytrees
from ..._api.plan import Plan
from ..._api.view import FrameworkView
from ..._engine import host
from ..._engine.primitive import Primitive
from ..._inputs import conversion
from ..._model.operands import Operands
from ..._model.specs import OUT, Array
from ..._model.structure import flatten
from ..staging import Staged, snapshots
from .arrays import JaxNamespace, is_lazy
from .kernels import eagerly
from .precision import canonical, copy_narrowed
from .traced import traced

NAME = "JAX"
pytrees.register(Plan)
# Tells `host.as_operands` which arrays to leave as they are.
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


def namespace(like: object) -> JaxNamespace:
    return JaxNamespace()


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
        return eagerly(staged, leaves)
    return traced(staged, snapshots(operands, np.ndarray.copy, np.asarray))
