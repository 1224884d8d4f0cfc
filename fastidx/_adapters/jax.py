"""JAX: a callback into the CPU's kernels, with the gradient rules as its custom derivative."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._api.plan import Plan
from .._api.view import IndexedView
from .._core import indices
from .._core.dtypes import COMPLEX, INT64, REAL, rank
from .._core.routing import ENTRIES, Given
from .._core.work import Array, DType
from . import calls, gradients, results
from .kit import Kit
from .views import make_view


class _Kit(Kit):
    @property
    def integer(self) -> DType:
        return _canonical(INT64)

    def cast(self, x: Any, dtype: Any) -> Any:
        return jnp.asarray(x, _canonical(np.dtype(dtype)))


def _canonical(dtype: DType) -> DType:
    """Without x64, that is the type of 32 bits."""
    own: DType = np.dtype(jax.dtypes.canonicalize_dtype(dtype))
    return own


def kit(like: Any = None) -> Kit:
    return _Kit(jnp)


def is_lazy(array: Any) -> bool:
    return isinstance(array, jax.core.Tracer)


def require_writable(who: str) -> None:
    raise TypeError(f"{who}: a JAX array cannot be written; use the array that fx.scatter returns")


def is_mask(index: Any) -> bool:
    return bool(index.dtype == bool)


def as_array(a: Any) -> Any:
    return jnp.asarray(a)


def as_index(index: Any, like: Any) -> Any:
    return index if isinstance(index, jax.Array) else np.array(indices.as_index("view", index))


def strided(view: IndexedView) -> None:
    """JAX has no strided views."""


def _require_cpu(who: str, arrays: list[Any]) -> None:
    for array in arrays:
        default = jax.config.jax_default_device
        traced = getattr(default, "platform", default) or jax.default_backend()
        platforms = {traced} if is_lazy(array) else {each.platform for each in array.devices()}
        if platforms != {"cpu"}:
            raise TypeError(f"{who}: JAX arrays must be on the CPU, and fastidx moves none there")


class _Call:
    """A call, apart from its JAX arrays."""

    def __init__(self, key: str, given: Given) -> None:
        self.key = key
        # Whether x64 is on may differ in the thread that runs a callback.
        self.types = {dtype: _canonical(dtype) for dtype in map(np.dtype, "dDqQ")}
        self.given = calls.mapped(lambda x: self if isinstance(x, jax.Array) else x, given)
        self.owners: list[str | None] = []  # of each array, the argument that it is the data of
        for name, value in self.given.items():
            for k, leaf in enumerate(calls.leaves(value)):
                if leaf is self:
                    self.owners.append(name if k == 0 and name in ENTRIES[key].data else None)

    def on(self, arrays: Any) -> Given:
        stream = iter(arrays)
        return calls.enriched(calls.mapped(lambda x: next(stream) if x is self else x, self.given))

    def evaluate(self, *arrays: Any) -> Array:
        result = calls.evaluate(self.key, self.on(map(np.asarray, arrays)))
        with np.errstate(all="ignore"):
            return result.astype(self.types.get(result.dtype, result.dtype), copy=False)

    def run(self, *arrays: Any) -> Any:
        if not any(map(is_lazy, arrays)):
            return jax.device_put(self.evaluate(*arrays), jax.devices("cpu")[0], may_alias=True)
        outlines = (results.Outline(tuple(x.shape), np.dtype(x.dtype)) for x in arrays)
        found = results.result_of(self.key, self.on(outlines))
        result = jax.ShapeDtypeStruct(found.shape, _canonical(found.dtype))
        return jax.pure_callback(self.evaluate, result, *arrays, vmap_method="sequential")


def _differentiable(call: _Call) -> Any:
    function = jax.custom_vjp(lambda *arrays: call.run(*arrays))
    needed = gradients.needs(call.key, call.given)

    def forward(*primals: Any) -> tuple[Any, Any]:
        arrays = [jnp.asarray(primal.value) for primal in primals]
        result = function(*arrays)
        kept = [
            x if name is None or name in needed else jnp.zeros((0, *x.shape), x.dtype)
            for x, name in zip(arrays, call.owners, strict=True)
        ]
        # Which arguments vary is part of the residuals' structure, and so is known while tracing.
        wanted = {
            name: None
            for primal, x, name in zip(primals, arrays, call.owners, strict=True)
            if name and primal.perturbed and rank(np.dtype(x.dtype)) in (REAL, COMPLEX)
        }
        return result, (kept, result if "result" in needed else None, wanted)

    def backward(residuals: Any, g: Any) -> tuple[Any, ...]:
        kept, result, wanted = residuals
        if isinstance(g, jax.custom_derivatives.SymbolicZero):
            return (None,) * len(kept)
        arrays = [
            x if name is None or name in needed else jnp.zeros(x.shape[1:], x.dtype)
            for x, name in zip(kept, call.owners, strict=True)
        ]
        found = gradients.gradients(
            kit(), call.key, call.on(arrays), result, jnp.asarray(g), wanted
        )
        return tuple(found.get(name or "") for name in call.owners)

    function.defvjp(forward, backward, symbolic_zeros=True)
    return function


def _plan(given: Given) -> Plan:
    if any(map(is_lazy, calls.leaves(given["index"]))):
        raise TypeError("plan: it needs the values of the index, so make it outside jit and vmap")
    index = calls.mapped(np.asarray, given["index"])
    plan = Plan(index, given["size"], bounds=given["bounds"])
    plan._export = jnp.asarray
    return plan


def call(key: str, given: Given) -> Any:
    entry = ENTRIES[key]
    who = entry.who(given)
    if key == "view":
        own = sys.modules[__name__]
        return make_view(own, given["a"], given["index"], given["axis"], given["bounds"])
    if key == "as_strided":
        raise TypeError(f"{who}: a JAX array has no strides")
    if not entry.updates and given.get("out") is not None:
        raise TypeError(f"{who}: a JAX array cannot be written, so out must be None")
    for name, value in given.items():
        if name not in entry.data + entry.indices and any(map(is_lazy, calls.leaves(value))):
            raise TypeError(f"{who}: {name} must be static, not a traced value")
    plain = {name: calls.plain(value) for name, value in given.items()}
    plain = calls.with_host_arrays(key, plain, lambda array: np.dtype(array.dtype))
    arrays = [x for x in calls.leaves(plain) if isinstance(x, jax.Array)]
    _require_cpu(who, arrays)
    if key == "plan":
        return _plan(plain)
    bare = _Call(key, plain)
    return _differentiable(bare)(*arrays) if any(map(is_lazy, arrays)) else bare.run(*arrays)
