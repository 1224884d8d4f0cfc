"""The PyTorch adapter. Tensors share their memory with the kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensor

from ..._arrays.operands import Operands, flatten
from ..._core.primitive import Primitive
from ..._model.specs import Array
from ..staging import tagged
from .calls import run, run_traced
from .eager import PLAIN, direct, is_watched, on_host
from .memory import TorchNamespace, copied, restrided, shared

__all__ = ["direct", "restrided"]

NAME = "PyTorch"


def call(primitive: Primitive, operands: Operands, options: tuple[Any, ...]) -> Any:
    if not torch.compiler.is_compiling():
        return run(primitive, operands, options)
    leaves, structure = flatten(operands)
    return run_traced(primitive.key, leaves, structure, tuple([tagged(x) for x in options]))


def is_lazy(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad or not tensor.is_cpu)


def values(tensor: Tensor) -> Array | None:
    """Under vmap they are those of the whole batch."""
    if type(tensor) in PLAIN and tensor.is_cpu and not is_watched():
        return on_host(tensor)  # type: ignore[no-any-return]
    tensor = torch.func.debug_unwrap(tensor)
    if tensor.is_meta or isinstance(tensor, torch._subclasses.FakeTensor | FunctionalTensor):
        return None
    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).synchronize()
    with torch._C._DisableFuncTorch(), torch.utils._python_dispatch._disable_current_modes():
        return shared(tensor)  # type: ignore[no-any-return]


def as_option(who: str, name: str, tensor: Tensor) -> Array:
    found = None if tensor.requires_grad else values(tensor.cpu() if tensor.is_cuda else tensor)
    if found is None or found.shape != tuple(tensor.shape):
        raise TypeError(f"{who}: {name} must be a plain number, without a gradient")
    return found


def untraced(function: Callable[..., Any]) -> Any:
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function


def from_host(array: Any) -> Tensor:
    return array if isinstance(array, Tensor) else copied(array)


def is_mask(index: Tensor) -> bool:
    return bool(index.dtype == torch.bool)


def namespace(like: Tensor) -> TorchNamespace:
    return TorchNamespace(like.device)


def require_writable(who: str) -> None:
    """Tensors are; PyTorch's own rules for writing them apply when they are written."""
