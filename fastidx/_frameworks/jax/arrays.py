"""JAX's arrays: their namespace for the gradient rules, and where they live."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._engine.namespace import ArrayNamespace
from ..._inputs import conversion
from ..._model.dtypes import INT64
from ..._model.specs import Array, DType
from .precision import canonical


class JaxNamespace(ArrayNamespace):
    def __init__(self) -> None:
        super().__init__(jnp)

    @property
    def integer(self) -> DType:
        return canonical(INT64)

    def cast(self, x: object, dtype: Any) -> Any:
        return jnp.asarray(x, canonical(np.dtype(dtype)))

    def as_index(self, index: object, like: object) -> Any:
        if isinstance(index, jax.Array):
            return index
        return np.array(conversion.as_index("view", "index", index))


def is_lazy(array: object) -> bool:
    return isinstance(array, jax.core.Tracer)


def placed(result: Array, arrays: Sequence[Any]) -> object:
    """The result as a JAX array, on the device that an operand is committed to, if any."""
    place = next((x.sharding for x in arrays if x.committed), None)
    if isinstance(place, jax.sharding.NamedSharding):
        place = jax.sharding.NamedSharding(place.mesh, jax.sharding.PartitionSpec())
    elif place is None and jax.default_backend() != "cpu":
        place = arrays[0].sharding
    return jax.device_put(result, place, may_alias=True)


def varying_axes(array: object) -> frozenset[Any]:
    """The axes of a `shard_map` along which each device has an array of its own."""
    return frozenset(jax.typeof(array).manual_axis_type.varying)


def varying(array: object, axes: frozenset[object]) -> Any:
    missing = axes - varying_axes(array) if axes else ()
    return jax.lax.pcast(array, tuple(missing), to="varying") if missing else array
