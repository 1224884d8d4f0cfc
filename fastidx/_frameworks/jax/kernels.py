"""Running the kernels on JAX's arrays: at once, or through XLA's foreign function interface."""

import json
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

import jax
import numpy as np

from ..._engine import host
from ..._engine.backends import CPU
from ..._model.specs import OUT, Array, DType, ShapeDtype
from .. import xla
from ..staging import Staged, decode
from .arrays import placed
from .precision import canonical, copy_result

# For each leaf that is a NumPy array, its shape and type. It comes as bytes, since JAX would narrow
# it to 32 bits.
_NumpyLeaves: TypeAlias = tuple[ShapeDtype | None, ...]
_TARGET = "fastidx_run"


def eagerly(staged: Staged, leaves: Sequence[object]) -> Any:
    operands = host.with_trust(staged.operands(map(np.asarray, leaves)))
    result = host.evaluate(staged.primitive, operands, staged.options)
    dtype = canonical(result.dtype)
    if result.dtype != dtype:
        result = copy_result(staged, operands, np.empty(result.shape, dtype), result)
    return placed(result, [x for x in leaves if type(x) is not np.ndarray])


def _restored(leaves: Sequence[object], in_numpy: _NumpyLeaves) -> list[object]:
    pairs = zip(leaves, in_numpy, strict=True)
    return [
        x if own is None else np.asarray(x).view(own.dtype).reshape(own.shape) for x, own in pairs
    ]


def _run(staged: Staged, in_numpy: _NumpyLeaves, result: Array, leaves: list[Array]) -> None:
    """Run a call on XLA's buffers. If it updates `out`, XLA passes that buffer as `result`."""
    arrays = _restored(leaves, in_numpy) if any(in_numpy) else leaves
    operands = host.with_trust(staged.operands(arrays))
    if operands[OUT] is not None:
        if in_numpy[0] is not None:
            CPU.copy(result, operands[OUT])
        operands = (result, *operands[1:])
    made = staged.primitive.executor.execute(operands, staged.options, CPU, result)
    if made is not result:
        copy_result(staged, operands, result, made)


@lru_cache(maxsize=1024)
def _runner(text: bytes) -> tuple[Callable[..., None], DType, tuple[DType, ...]]:
    spec, described, types = json.loads(text)
    in_numpy = tuple(own and ShapeDtype(tuple(own[0]), np.dtype(own[1])) for own in described)
    result, *leaves = map(np.dtype, types)
    return partial(_run, decode((), spec), in_numpy), result, tuple(leaves)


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


def compiled(staged: Staged, result: ShapeDtype, leaves: Sequence[Any]) -> Any:
    """Add the call to a program that is being compiled. It has no derivative."""
    who, in_numpy = staged.primitive.who, [type(x) is np.ndarray for x in leaves]
    pairs = list(zip(leaves, in_numpy, strict=True))
    described = [(x.shape, _name(who, x.dtype)) if is_numpy else None for x, is_numpy in pairs]
    buffers = [x.reshape(-1).view(np.uint8) if is_numpy else x for x, is_numpy in pairs]
    types = [_name(who, x.dtype) for x in (result, *buffers)]
    _register()
    aliases = {0: 0} if staged.operands(leaves)[OUT] is not None and not in_numpy[0] else {}
    call = jax.ffi.ffi_call(_TARGET, jax.ShapeDtypeStruct(*result), input_output_aliases=aliases)
    return call(*buffers, call=json.dumps([staged.encode()[1], described, types]))
