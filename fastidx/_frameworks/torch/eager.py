"""Calls on plain tensors that nothing traces or transforms. They go straight to the kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from ..._engine.dispatch import unwrapped
from ..._engine.host import as_operands, trusted
from ..._engine.primitive import Primitive
from ..._families.indexing.views import RESOLVE
from ..._model.calls import Call
from ..._model.dtypes import UINT64
from ..._model.indexing import IndexKind
from ..._model.operands import HoldsArrays, Operands, View, unwrap
from ..._model.specs import INDEX, OUT, WHERE
from ..._model.structure import flatten, unflatten
from ..staging import Tape, snapshots
from .internals import is_traced
from .memory import (
    FROM_NUMPY,
    adopted,
    all_borrowed,
    as_result,
    borrowed,
    copied,
    numpy_type,
    shared,
    with_own_blas,
)
from .operators import leaf_gradients, record
from .small import with_small_gradient

PLAIN = frozenset({Tensor, torch.nn.Parameter})
_NEED_NO_CONVERSION = frozenset({np.ndarray, type(None), bool})  # a `where` may be True
_is_grad_enabled, _is_autocast = torch.is_grad_enabled, torch.is_autocast_enabled


def can_write(out: Tensor) -> bool:
    """Whether the kernels may write its memory behind PyTorch's back."""
    is_frozen = out.is_inference() and not torch.is_inference_mode_enabled()
    return not (is_frozen or out.is_conj() or out.is_neg())


def plain_option(option: object) -> Any:
    if type(option) is torch.dtype:
        return numpy_type(option)
    return float(option) if isinstance(option, torch.SymFloat) else option


class _Recorded(torch.autograd.Function):
    """Attaches a result that has been computed already to autograd's graph."""

    @staticmethod
    def forward(ctx: object, made: tuple[Tape, Tensor], *leaves: Tensor) -> Tensor:
        tape, result = made
        record(ctx, tape, leaves, result)
        return result

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[object, ...]:
        return None, *leaf_gradients(ctx, g, ctx.needs_input_grad[1:])


def with_gradient(call: Call[object], operands: Operands, result: Tensor) -> Tensor:
    """Attach the new tensor `result` to autograd's graph, and copy it to `out` if there is one."""
    out, (leaves, structure) = operands[OUT], flatten(operands)
    if not PLAIN.issuperset(map(type, leaves)):
        leaves = snapshots(operands, copied, adopted)
        operands = unflatten(leaves, structure)
    tape = Tape(call, structure, operands)
    if out is not None and OUT in tape.needs:
        leaves[0] = out.clone()
    result = _Recorded.apply((tape, result), *leaves)
    # copy_ applies PyTorch's rules for leaves, views and versions.
    return result if out is None else out.copy_(result)


def on_host(tensor: Any) -> Any:
    """A plain CPU tensor as a NumPy array. Any other is kept, and the executor declines it."""
    if type(tensor) not in PLAIN:
        return tensor
    array = borrowed(tensor)
    return array if array is not None else shared(tensor) if tensor.is_cpu else tensor


def direct(primitive: Primitive[Any], given: Operands, options: tuple[object, ...]) -> Any:
    """A call on the user's own arguments; NotImplemented unless they are plain, and on the CPU."""
    if is_traced() or not primitive.allocates:
        return NotImplemented
    if not primitive.is_product:
        return _direct(primitive, given, options)
    return (
        NotImplemented if _is_autocast("cpu") else with_own_blas(_direct, primitive, given, options)
    )


def direct_view(a: Tensor, index: Any, axis: int, bounds: object) -> View | None:
    """Make an indexed view of a plain tensor on the CPU at once, or return None."""
    if is_traced() or type(index) is not Tensor or index.dtype is not torch.int64 or not a.is_cpu:
        return None
    shape, own = tuple(a.shape), on_host(index)
    places = RESOLVE.executor.execute(
        (None, None, None, own, None), (IndexKind.AXIS, axis, bounds, shape)
    )
    if type(places) is not np.ndarray:
        return None
    return View(a, torch.from_numpy(places), axis % len(shape), 1, bounds == "drop", shape[axis])


def _shared(given: Operands) -> tuple[Operands | None, bool]:
    """The operands as arrays on their tensors' memory, or None; and whether any has a gradient."""
    arrays, requires_grad = list(given), False
    for role, x in enumerate(given):
        if x is None or x is True:
            continue
        if type(x) in PLAIN:
            arrays[role] = on_host(x)
            requires_grad |= x.requires_grad
        elif type(x) is tuple and role == INDEX:
            arrays[role] = tuple(map(on_host, x))
        elif type(view := unwrap(x)) is View and type(view.array) in PLAIN:
            array, places = on_host(view.array), on_host(view.places)
            if not type(array) is type(places) is np.ndarray:
                return None, False
            arrays[role] = trusted(View(array, places, *view[2:]))
            requires_grad |= view.array.requires_grad
    return tuple(arrays), requires_grad


def _direct(primitive: Primitive[Any], given: Operands, options: tuple[object, ...]) -> object:
    arrays, out, requires_grad = all_borrowed(given), given[OUT], False
    if arrays is None:
        arrays, requires_grad = _shared(given)
    if arrays is None or (out is not None and not (type(out) in PLAIN and can_write(out))):
        return NotImplemented
    at = primitive.dtype_at
    if at is not None and at < len(options) and type(options[at]) is torch.dtype:
        options = tuple(map(plain_option, options))
    if requires_grad and _is_grad_enabled():
        if primitive.has_several_ops(options):
            return NotImplemented
        return _differentiable(primitive, given, list(arrays), options)
    result = primitive.executor.execute(arrays, options)
    if result is NotImplemented:
        return result
    if out is not None:
        increment_version((out,))
        return out
    if type(result) is np.ndarray and result.dtype in FROM_NUMPY:
        return torch.from_numpy(result)
    if type(result) is tuple:
        is_plain = all(x.dtype != UINT64 for x in result)
        return tuple([adopted(np.asarray(x)) for x in result]) if is_plain else NotImplemented
    result = np.asarray(result)
    if result.dtype != UINT64:
        return adopted(result)
    if not _NEED_NO_CONVERSION.issuperset(map(type, arrays)):
        operands = tuple(unwrapped(primitive, role, x) for role, x in enumerate(arrays))
        arrays = as_operands(primitive, operands)
    return as_result(result, primitive.executor.check(arrays, options), arrays)


def _differentiable(
    primitive: Primitive[Any], given: Operands, arrays: list[Any], options: tuple[object, ...]
) -> object:
    """`arrays` is `given`, with NumPy arrays on the memory of its tensors."""
    operands = list(given)
    for role, x in enumerate(given):
        if x is None or type(x) in PLAIN or type(x) is View:
            continue
        if isinstance(x, HoldsArrays):
            operands[role], arrays[role] = x._operand, unwrap(arrays[role])
        elif x is True and role == WHERE:
            operands[role] = arrays[role] = None
        elif type(x) is not tuple or not PLAIN.issuperset(map(type, x)):
            return NotImplemented
    if type(arrays[OUT]) is np.ndarray:
        arrays[OUT] = arrays[OUT].copy()
    result = primitive.executor.execute(tuple(arrays), options)
    if result is NotImplemented:
        return result
    call = primitive.executor.check(tuple(arrays), options)
    if (
        given[OUT] is None
        and (small := with_small_gradient(call, operands, arrays, np.asarray(result))) is not None
    ):
        return small
    return with_gradient(call, tuple(operands), as_result(np.asarray(result), call, tuple(arrays)))
