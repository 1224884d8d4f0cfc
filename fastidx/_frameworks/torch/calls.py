"""The two ways of a call on tensors: straight to the kernels, or through the custom operators.

An operator costs about 0.1 ms, so it is used only while PyTorch traces or transforms the program.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version
from torch.fx.experimental.symbolic_shapes import guard_or_false

from ..._arrays.operands import Operands, SortedLabels, Structure, View, flatten, unflatten
from ..._autodiff.rules import needs
from ..._core import host
from ..._core.primitive import PRIMITIVES, Primitive
from ..._model.calls import Call
from ..._model.lengths import SymbolicLength, decide
from ..._model.specs import DATA, INDEX, OUT, WEIGHTS
from ..._primitives.matmul import multiply_then_write
from ..staging import Staged, snapshots, untagged
from . import operators
from .memory import adopted, copied, current_stream, numpy_type, restrided

SymbolicLength.register(torch.SymInt)
decide.register(torch.SymBool, guard_or_false)

_PLAIN = frozenset({Tensor, torch.nn.Parameter})
_KEEPS = SimpleNamespace(owns=lambda value: isinstance(value, Tensor), numpy_type=numpy_type)


def is_watched() -> bool:
    """Whether anything traces, batches or intercepts PyTorch's operators in this thread."""
    return bool(
        torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._is_tracing()
        or forward_ad._current_level >= 0
    )


def _can_write(out: Tensor) -> bool:
    """Whether the kernels may write its memory behind PyTorch's back."""
    is_frozen = out.is_inference() and not torch.is_inference_mode_enabled()
    return not (is_frozen or out.is_conj() or out.is_neg())


def _may_be_unsigned(data: Any, weights: Any) -> bool:
    """Then the result's type is not always the kernels' own."""
    return bool(data.dtype.kind == "u" or (weights is not None and data.dtype.kind == "b"))


def direct(primitive: Primitive, given: Operands, options: tuple[Any, ...]) -> Any:
    """The least work for plain tensors without gradients; NotImplemented for any other call."""
    if torch.compiler.is_compiling() or is_watched() or not primitive.allocates:
        return NotImplemented
    arrays, out = list(given), given[OUT]
    for role, x in enumerate(given):
        if type(x) in _PLAIN:
            if x.requires_grad and torch.is_grad_enabled():
                return NotImplemented
            try:
                arrays[role] = x.numpy()
            except (TypeError, RuntimeError):  # it is on a GPU, or is not what NumPy can hold
                return NotImplemented
    if torch.dtype in map(type, options):
        return NotImplemented
    if _may_be_unsigned(arrays[DATA], arrays[WEIGHTS]) if out is None else not _can_write(out):
        return NotImplemented
    result = primitive.execute(tuple(arrays), options)
    if result is NotImplemented:
        return result
    if out is not None:
        increment_version(out)
        return out
    return adopted(np.asarray(result))


def _plain(option: Any) -> Any:
    if isinstance(option, torch.dtype):
        return numpy_type(option)
    return float(option) if isinstance(option, torch.SymFloat) else option


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, staged: Staged, operands: list[Operands], *leaves: Tensor) -> Tensor:
        with current_stream(list(leaves)):
            result, call = operators.evaluate(staged, operators.on_shared_memory(operands[0]))
        operators.record(ctx, staged, call, leaves, result)
        return result

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Any, ...]:
        return None, None, *operators.leaf_gradients(ctx, g, ctx.needs_input_grad[2:])


def _needs_gradient(who: str, tensors: list[Tensor], watched: bool) -> bool:
    if watched and any(forward_ad.unpack_dual(t).tangent is not None for t in tensors):
        raise NotImplementedError(
            f"{who}: fastidx has no forward-mode derivatives; use reverse mode"
        )
    if not torch.is_grad_enabled():
        return False
    # Under vmap a tensor does not show whether it requires one.
    hidden = (t.is_floating_point() and torch.func.debug_unwrap(t) is not t for t in tensors)
    return any(t.requires_grad for t in tensors) or (watched and any(hidden))


def _device_name(leaf: Any) -> str | None:
    if not isinstance(leaf, Tensor):
        return host.gpu_name(leaf)
    return (
        None
        if leaf.is_cpu
        else f"GPU {leaf.device.index}"
        if leaf.is_cuda
        else f"the device {leaf.device}"
    )


def _as_strided(staged: Staged, a: Tensor) -> Tensor:
    primitive = staged.primitive
    view = restrided(
        primitive.who, a, lambda twin: host.run(primitive, staged.operands([twin]), staged.options)
    )
    if view is None:
        raise ValueError(f"{primitive.who}: a tensor cannot have negative strides")
    return view


def _functional(
    staged: Staged, call: Call[Any] | None, operands: Operands, differentiable: bool
) -> Tensor:
    """The result as a new tensor. `call` is None on the straight way, where the cache has it."""
    leaves = snapshots(operands, copied, adopted)
    if call is None:
        return _Eager.apply(staged, [operands], *leaves)
    if differentiable:
        return operators.Differentiable.apply(staged, lambda: call, *leaves)
    return operators.result_of(staged, call, *leaves)


def run(primitive: Primitive, operands: Operands, options: tuple[Any, ...]) -> Any:
    """The result, or None if it was written to `out`."""
    operands = host.as_operands(primitive, operands, _KEEPS)
    leaves, structure = flatten(operands)
    staged = Staged(primitive, structure, primitive.plain_options(tuple(map(_plain, options))))
    tensors = [x for x in leaves if isinstance(x, Tensor)]
    is_plain = _PLAIN.issuperset(map(type, tensors))
    if not all(t.is_cpu for t in tensors):
        is_meta = any(t.is_meta for t in tensors)  # which goes with a plan from anywhere
        placed = (None if is_meta and type(x) is SortedLabels else x for x in operands)
        host.gpu_array(primitive, tuple(placed), _device_name)
        is_plain = is_plain and not is_meta
    watched = not is_plain or is_watched()
    differentiable = _needs_gradient(primitive.who, tensors, watched)
    if primitive.reads_strides:
        return _as_strided(staged, operands[DATA])
    out = operands[OUT]
    in_place = out is not None and not differentiable and _can_write(tensors[0])
    call = None
    if watched or not primitive.allocates or (out is not None and not in_place):
        call = staged.check(leaves, numpy_type)
    elif not differentiable:
        with current_stream(tensors):
            arrays = operators.on_shared_memory(operands)
            if out is None:
                return operators.evaluate(staged, arrays)[0]
            host.run(primitive, arrays, staged.options)
        return increment_version(tensors[0])
    if out is None:
        return _functional(staged, call, operands, differentiable)
    assert call is not None
    if in_place:
        target, *rest = snapshots(operands, copied, adopted)
        operators.call_in_place(target, rest, *staged.encode())
    elif type(out) is View:
        multiply_then_write(call.work, *operands[:INDEX])
    else:  # copy_ applies PyTorch's rules for leaves, views and versions
        old = out.clone() if OUT in needs(call.work, operands) else out
        out.copy_(
            _functional(staged, call if watched else None, (old, *operands[1:]), differentiable)
        )
    return None


@torch.compiler.allow_in_graph
def run_traced(key: str, leaves: list[Any], structure: Structure, options: tuple[Any, ...]) -> Any:
    """torch.compile takes this as one step, and then runs it on tensors that hold no values."""
    return run(
        PRIMITIVES[key],
        unflatten(map(_traced_leaf, leaves), structure),
        tuple(map(untagged, options)),
    )


def _traced_leaf(leaf: Any) -> Any:
    if isinstance(leaf, torch.SymInt):
        return torch.scalar_tensor(leaf, dtype=torch.int64)
    return _plain(leaf)
