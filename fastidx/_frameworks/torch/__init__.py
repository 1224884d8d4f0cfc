"""The PyTorch adapter. Tensors share their memory with the kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._api import pytrees
from ..._api.plan import Plan
from ..._engine.primitive import Primitive
from ..._model.operands import Operands, SortedLabels, map_leaves
from ..._model.specs import INDEX, Array
from ..._model.structure import flatten
from ..staging import tagged
from . import scatter_ops as scatter_ops  # which defines operators too
from .arrays import TorchNamespace
from .calls import run, run_traced
from .eager import as_array, direct, direct_view, plain_option
from .internals import has_values, is_recorded, is_traced, unwatched
from .memory import PLAIN, adopted, copied, in_turn, restrided, shared

__all__ = ["direct", "direct_view", "restrided"]

NAME = "PyTorch"
pytrees.register(Plan)
_NUMPY_NUMBERS = (np.ndarray, np.number)
# After a graph break, the compiler would otherwise try every function that this one calls.
_run_untraced = torch.compiler.disable(run)


def call(primitive: Primitive[Any], operands: Operands, options: tuple[object, ...]) -> Any:
    if not torch.compiler.is_compiling():
        return _run_untraced(primitive, operands, options)
    plan = operands[INDEX]
    is_strict_export = torch.compiler.is_exporting() and torch.compiler.is_dynamo_compiling()
    if is_strict_export and type(plan) is SortedLabels and not isinstance(plan.order, Tensor):
        raise TypeError(
            f"{primitive.who}: a strict export would lose the values of this plan's arrays; "
            "make the plan from a tensor, or pass strict=False"
        )
    leaves, structure = flatten(operands)
    return run_traced(
        primitive.key, primitive.who, leaves, structure, tuple(map(_traced_option, options))
    )


def _traced_option(option: Any) -> object:
    """An option in a form that torch.compile can pass on.

    A scalar tensor is read with `item` here, where the compiler sees it, and so can make a symbol
    of the number or break the graph.
    """
    if type(option) is tuple:
        return tuple(map(_traced_option, option))
    if isinstance(option, Tensor):
        return option if option.ndim or option.requires_grad else option.item()
    # torch.compile would make a tensor of a NumPy scalar.
    is_numpy = isinstance(option, _NUMPY_NUMBERS) and not torch.compiler.is_exporting()
    if is_numpy and not option.ndim:
        return torch.as_tensor(option).item()
    return tagged(option)


def framework_plan(plan: SortedLabels) -> SortedLabels | None:
    if is_traced():  # then new tensors may belong to a trace
        return None
    with torch.inference_mode(False):  # the plan may be used in training later
        return map_leaves(adopted, INDEX, plan)  # type: ignore[no-any-return]


def is_lazy(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad or not tensor.is_cpu)


def values(tensor: Tensor) -> Array | None:
    """The tensor as a NumPy or CuPy array, or None. Under vmap, it holds the whole batch.

    The array must not be kept, since the tensor may be resized.
    """
    if type(tensor) in PLAIN and tensor.is_cpu and not is_traced():
        return as_array(tensor)  # type: ignore[no-any-return]
    if is_recorded():
        return None
    tensor = torch.func.debug_unwrap(tensor)
    if not has_values(tensor):
        return None
    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).synchronize()
    with unwatched():
        return shared(tensor)  # type: ignore[no-any-return]


def as_option(who: str, name: str, tensor: Tensor) -> Array:
    if torch.jit.is_tracing():
        raise TypeError(
            f"{who}: torch.jit.trace would keep this {name} for all later inputs; "
            "use torch.compile or torch.export"
        )
    found = None if tensor.requires_grad else values(tensor.cpu() if tensor.is_cuda else tensor)
    if found is None and not (tensor.requires_grad or tensor.ndim or tensor.is_meta):
        # It is traced. The compiler may know its value, make a symbol of it, or break the graph.
        found = np.empty((), object)
        found[()] = plain_option(tensor.item())
    if found is None or found.shape != tuple(tensor.shape):
        raise TypeError(f"{who}: {name} must be a plain number, without a gradient")
    return found.copy()


@torch.compiler.disable
def _call_untraced(function: Callable[..., Any], *args: object) -> object:
    with in_turn(args):
        return function(*args)


def untraced(function: Callable[..., Any]) -> Any:
    return partial(_call_untraced, function)


@torch.compiler.assume_constant_result
def writes_first(function: object) -> bool:
    """Whether one of PyTorch's functions writes its first argument, as its name tells."""
    name = getattr(function, "__name__", "").partition(".")[0]
    return name.endswith("_") and not name.endswith("__")


def from_host(array: object, who: str = "fastidx") -> Tensor:
    return array if isinstance(array, Tensor) else copied(array)


def is_mask(index: Tensor) -> bool:
    return bool(index.dtype == torch.bool)


def namespace(like: Tensor) -> TorchNamespace:
    return TorchNamespace(like.device)


def require_writable(who: str) -> None:
    """Tensors can be written, and PyTorch applies its own rules when they are."""
