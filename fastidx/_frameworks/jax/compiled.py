"""A call within a compiled program. XLA's foreign function interface lends it the buffers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ..._engine import host
from ..._engine.backends import CPU
from ..._model.specs import DATA, OUT, Array, DType, ShapeDtype
from ..._model.structure import data_roles
from .. import xla
from ..batching import as_one_call
from ..staging import Staged, decode
from .precision import canonical, copy_result

# For each leaf that is a NumPy array, its shape and type. It comes as bytes, since JAX would narrow
# it to 32 bits.
Hosts: TypeAlias = tuple[ShapeDtype | None, ...]
_TARGET = "fastidx_run"


def evaluate(staged: Staged, leaves: Sequence[object]) -> Array:
    """The result, in the type that JAX has for it."""
    operands = host.with_trust(staged.operands(map(np.asarray, leaves)))
    result = host.evaluate(staged.primitive, operands, staged.options)
    dtype = canonical(result.dtype)
    if result.dtype == dtype:
        return result
    return copy_result(staged, operands, np.empty(result.shape, dtype), result)


def _restored(leaves: Sequence[object], hosts: Hosts) -> list[object]:
    pairs = zip(leaves, hosts, strict=True)
    return [
        x if own is None else np.asarray(x).view(own.dtype).reshape(own.shape) for x, own in pairs
    ]


def _run(staged: Staged, hosts: Hosts, result: Array, leaves: list[Array]) -> None:
    """Run a call on XLA's buffers. If it updates `out`, XLA passes that buffer as `result`."""
    operands = host.with_trust(staged.operands(_restored(leaves, hosts) if any(hosts) else leaves))
    if operands[OUT] is not None:
        if hosts[0] is not None:
            CPU.copy(result, operands[OUT])
        operands = (result, *operands[1:])
    made = staged.primitive.executor.execute(operands, staged.options, CPU, result)
    if made is not result:
        copy_result(staged, operands, result, made)


@lru_cache(maxsize=1024)
def _runner(text: bytes) -> tuple[Callable[..., None], DType, tuple[DType, ...]]:
    spec, described, types = json.loads(text)
    hosts = tuple(own and ShapeDtype(tuple(own[0]), np.dtype(own[1])) for own in described)
    result, *leaves = map(np.dtype, types)
    return partial(_run, decode((), spec), hosts), result, tuple(leaves)


@cache
def _register() -> None:
    jax.devices("cpu")  # a runtime that has started answers at once
    try:
        jax.ffi.register_ffi_target(_TARGET, xla.handler(_runner), platform="cpu")
    except jax.errors.JaxRuntimeError as error:
        raise RuntimeError(
            f"JAX {jax.__version__} refuses fastidx's version of XLA's foreign function "
            "interface, so no call can be compiled; upgrade fastidx"
        ) from error


def _name(who: str, dtype: DType) -> str:
    """A type's name in the JSON. XLA packs the types that are narrower than a byte."""
    is_extension = dtype.isbuiltin == 2
    if dtype.names or (is_extension and not dtype.name.startswith(("bfloat16", "float8"))):
        raise TypeError(f"{who}: a compiled call cannot take the type {dtype}; convert it first")
    return dtype.name if is_extension else dtype.str


def _call(spec: str, hosts: Hosts, result: ShapeDtype, *leaves: Any) -> Any:
    staged, outline = decode((), spec), jax.ShapeDtypeStruct(*result)
    types = [_name(staged.primitive.who, x.dtype) for x in (result, *leaves)]
    described = [own and (own.shape, _name(staged.primitive.who, own.dtype)) for own in hosts]
    _register()
    aliases = {0: 0} if staged.operands(leaves)[OUT] is not None and hosts[0] is None else {}
    call = jax.ffi.ffi_call(
        _TARGET, outline, vmap_method="sequential", input_output_aliases=aliases
    )
    return call(*leaves, call=json.dumps([spec, described, types]))


@dataclass
class _Bytes:
    """Stands for a NumPy array among the leaves, while their axes are counted."""

    array: Any
    own: ShapeDtype

    @property
    def ndim(self) -> int:
        return len(self.own.shape)

    def __getitem__(self, new_axis: None) -> "_Bytes":
        return _Bytes(self.array, self.own._replace(shape=(1, *self.own.shape)))


def _batch(
    spec: str, hosts: Hosts, result: ShapeDtype, size: int, batched: list[bool], *leaves: Any
) -> tuple[object, bool]:
    """The rule for vmap: one call on the whole batch where that is possible, and else a loop."""
    staged = decode((), spec)
    examples = [
        own or ShapeDtype(x.shape[varies:], x.dtype)
        for x, own, varies in zip(leaves, hosts, batched, strict=True)
    ]
    # Data that is NumPy's comes as bytes, to which no axis can be added.
    roles = data_roles(staged.structure)
    whole = None
    if size and not any(
        own and role in (OUT, DATA) for own, role in zip(hosts, roles, strict=True)
    ):
        stand_ins = [
            x if own is None else _Bytes(x, own) for x, own in zip(leaves, hosts, strict=True)
        ]
        whole = as_one_call(
            staged, staged.check(examples, np.dtype), stand_ins, batched, jnp.broadcast_to
        )
    if whole is None:
        each = jax.vmap(
            partial(_call, spec, hosts, result), [0 if varies else None for varies in batched]
        )
        return each(*leaves), True
    staged, arrays, axis = whole
    shape = (*result.shape[:axis], size, *result.shape[axis:])
    hosts = tuple(x.own if type(x) is _Bytes else None for x in arrays)
    call = compiled(staged.encode()[1], hosts, ShapeDtype(shape, result.dtype))
    return jnp.moveaxis(call(*(x.array if type(x) is _Bytes else x for x in arrays)), axis, 0), True


@lru_cache(maxsize=1024)
def compiled(spec: str, hosts: Hosts, result: ShapeDtype) -> Any:
    """A function of the leaves. There is one for all equal calls, so that JAX compiles it once."""
    function = jax.custom_batching.custom_vmap(lambda *leaves: _call(spec, hosts, result, *leaves))
    function.def_vmap(lambda *arguments: _batch(spec, hosts, result, *arguments))
    return jax.jit(function)
