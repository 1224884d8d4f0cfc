"""The two ways of any call on tensors: straight to the kernels, or through the custom operators.

An operator costs about 0.1 ms, so it is used only while PyTorch traces or transforms the program.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..._engine import host
from ..._engine.primitive import PRIMITIVES, Primitive
from ..._families.gradients.needs import needs
from ..._families.products.matmul import multiply_then_write
from ..._model.lengths import SymbolicLength, decide
from ..._model.operands import Operands, SortedLabels, View
from ..._model.specs import DATA, INDEX, OUT
from ..._model.structure import Structure, flatten, unflatten
from ..staging import Staged, snapshots, untagged
from . import eager, operators
from .eager import can_write, plain_option
from .forward import with_tangent
from .internals import guard_or_false, is_forward_mode, is_traced
from .memory import PLAIN, adopted, copied, numpy_type, on_stream, restrided

SymbolicLength.register(torch.SymInt)
decide.register(torch.SymBool, guard_or_false)

# Tells `host.as_operands` which arrays to leave as they are.
_KEEPS = SimpleNamespace(owns=lambda value: isinstance(value, Tensor), numpy_type=numpy_type)


def _needs_gradient(tensors: list[Tensor], watched: bool) -> bool:
    if watched and is_forward_mode():  # a tangent may hide under another transform
        return True
    if not torch.is_grad_enabled():
        return False
    # Under vmap a tensor does not show whether it requires one, and an exported program may be
    # given tensors that do.
    exports = watched and torch.compiler.is_exporting()
    floats = (t for t in tensors if t.is_floating_point())
    hidden = (exports or torch.func.debug_unwrap(t) is not t for t in floats)
    return any(t.requires_grad for t in tensors) or (watched and any(hidden))


def _device_name(leaf: object) -> str | None:
    if not isinstance(leaf, Tensor):
        return host.gpu_name(leaf)
    if leaf.is_cpu:
        return None
    return f"GPU {leaf.get_device()}" if leaf.is_cuda else f"the device {leaf.device}"


def _as_strided(staged: Staged, a: Tensor) -> Tensor:
    primitive = staged.primitive
    view = restrided(
        primitive.who,
        a,
        lambda layout_dummy: host.run(primitive, staged.operands([layout_dummy]), staged.options),
    )
    if view is None:
        raise ValueError(f"{primitive.who}: a tensor cannot have negative strides")
    return view


def _eagerly(staged: Staged, operands: Operands, differentiable: bool) -> Any:
    primitive, arrays = staged.primitive, operators.on_shared_memory(operands)
    execute = partial(host.run, primitive)
    return eager.run(execute, primitive, operands, arrays, staged.options, differentiable)


def _by_operators(staged: Staged, operands: Operands, differentiable: bool) -> Any:
    leaves, out = snapshots(operands, copied, adopted), operands[OUT]
    call = staged.check(leaves, numpy_type)
    if out is not None and not differentiable and can_write(leaves[0]):
        return operators.call_in_place(leaves[0], leaves[1:], *staged.encode())
    if type(out) is View:
        return multiply_then_write(call.work, *operands[:INDEX])
    if out is not None and OUT in needs(call.work, operands):
        leaves[0] = out.clone()
    if is_forward_mode():
        result = with_tangent(staged, leaves)
    # torch.jit.trace would keep this call's lengths for the gradient. The operator finds its own.
    elif differentiable and not torch.jit.is_tracing():
        result = operators.Differentiable.apply(staged, lambda: call, *leaves)
    else:
        result = operators.result_of(staged, call, *leaves)
    # copy_ applies PyTorch's rules for leaves, views and versions.
    return result if out is None else out.copy_(result)


def _autocast(x: object) -> object:
    """As autocast gives a factor to PyTorch's own products."""
    if type(x) is View:
        return x._replace(array=_autocast(x.array))
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.dtype is torch.float64:
        return x
    device = x.device.type
    enabled = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return x.to(torch.get_autocast_dtype(device)) if enabled else x


def run(primitive: Primitive[Any], operands: Operands, options: tuple[object, ...]) -> Any:
    """The result, or None if it was written to `out`."""
    operands = host.as_operands(primitive, operands, _KEEPS)
    if primitive.is_product and operands[OUT] is None:
        operands = tuple(map(_autocast, operands))
    leaves, structure = flatten(operands)
    options = primitive.plain_options(tuple(map(plain_option, options)))
    staged, out = Staged(primitive, structure, options), operands[OUT]
    tensors = [x for x in leaves if isinstance(x, Tensor)]
    is_plain = PLAIN.issuperset(map(type, tensors))
    if not all(t.is_cpu for t in tensors):
        is_meta = any(t.is_meta for t in tensors)  # which goes with a plan from anywhere
        placed = (None if is_meta and type(x) is SortedLabels else x for x in operands)
        host.gpu_array(primitive, tuple(placed), _device_name)
        is_plain = is_plain and not is_meta
    watched = not is_plain or is_traced()
    differentiable = _needs_gradient(tensors, watched)
    if primitive.reads_strides:
        return _as_strided(staged, operands[DATA])
    takes_two_steps = type(out) is View and (differentiable or not can_write(out.array))
    if watched or takes_two_steps or not primitive.allocates:
        result = _by_operators(staged, operands, differentiable)
    else:
        result = on_stream(tensors, _eagerly, staged, operands, differentiable)
    return result if out is None else None


@torch.compiler.allow_in_graph
def run_traced(
    key: str, who: str, leaves: list[object], structure: Structure, options: tuple[object, ...]
) -> object:
    """torch.compile takes this as one step, and then runs it on tensors that hold no values."""
    return run(
        PRIMITIVES[key].named(who),
        unflatten(map(_traced_leaf, leaves), structure),
        tuple(map(untagged, options)),
    )


def _traced_leaf(leaf: object) -> object:
    if isinstance(leaf, torch.SymInt):
        return torch.scalar_tensor(leaf, dtype=torch.int64)
    return plain_option(leaf)
