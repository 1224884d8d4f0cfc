"""Attaching the result of an eager call to autograd's graph.

The backward pass reads nothing but the saved tensors, which hooks and checkpoints may have copied,
or freed and computed again. A small one on the CPU borrows them as NumPy arrays, since a step on
those costs a fraction of one on tensors.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._engine.host import trusted
from ..._engine.namespace import ArrayNamespace
from ..._model.calls import Call, Gather, GatherMatmul, Links, Matmul, OuterSums
from ..._model.operands import Operands, View
from ..._model.specs import DATA, OUT, WEIGHTS, ShapeDtype
from ..._model.structure import flatten, unflatten
from ..staging import snapshots
from ..tape import Tape
from .internals import is_traced, plain_apply
from .memory import FROM_NUMPY, PLAIN, adopted, all_borrowed, copied, numpy_type
from .operators import leaf_gradients, record

# The most elements of any array. Beyond that, PyTorch's threads do elementwise steps faster.
_SMALL = 1 << 18
_NUMPY = ArrayNamespace(np)
# Products are faster with PyTorch's BLAS, and Links has a gradient for a third operand.
_NEVER_SMALL = (Matmul, GatherMatmul, OuterSums, Links)
_ONE_ELEMENT = bytes(16)  # of any type


def _is_small(call: Call[object], operands: Operands, arrays: Operands, result: object) -> bool:
    """Plans in views and sparse gradients need tensors, whatever the size."""
    work = call.work
    if type(work) in _NEVER_SMALL or (type(work) is Gather and work.sparse_grad):
        return False
    for role, x in ((OUT, result), (DATA, arrays[DATA]), (WEIGHTS, arrays[WEIGHTS])):
        if type(x) is View:
            own = operands[role]
            if own.sparse_grad or own.plan or x.places.size * x.array.size > _SMALL * len(x.array):
                return False
            x = x.array
        if x is not None and (type(x) is not np.ndarray or x.size > _SMALL):
            return False
    return arrays[OUT] is None and call.result.dtype in FROM_NUMPY


def _in_numpy(x: Any) -> object:
    """The data or the weights of a backward pass on borrowed arrays."""
    if type(x) is ShapeDtype:
        return ShapeDtype(x.shape, numpy_type(x.dtype))
    if type(x) is not View:
        return x
    table = x.array
    if type(table) is ShapeDtype:  # the gradient does not read it, so all its elements can be one
        shape = table.shape
        table = np.ndarray(shape, numpy_type(table.dtype), _ONE_ELEMENT, 0, (0,) * len(shape))
    return trusted(View(table, *x[1:]))


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, made: tuple[Tape, Tensor, bool], *leaves: Tensor) -> Tensor:
        tape, result, ctx.is_small = made
        record(ctx, tape, leaves, result)
        return result

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[object, ...]:
        asked, saved = ctx.needs_input_grad[1:], ctx.saved_tensors
        may_borrow = ctx.is_small and not torch.is_grad_enabled() and not is_traced()
        arrays = all_borrowed((g, *saved)) if may_borrow else None
        if arrays is None:
            return None, *leaf_gradients(ctx, saved, g, asked)
        with np.errstate(all="ignore"):
            found = ctx.tape.gradients(_NUMPY, arrays[2:], arrays[1], arrays[0], asked, _in_numpy)
        return None, *[None if d is None else _own(d) for d in found]


def _own(gradient: object) -> Tensor:
    """Autograd may add to a gradient in place, so it must not be a view of another array."""
    is_own = type(gradient) is np.ndarray and gradient.base is None
    return torch.from_numpy(gradient if is_own else np.array(gradient))


_record = plain_apply(_Recorded)


def with_gradient(
    call: Call[object], operands: Operands, arrays: Operands, array: object, result: Tensor
) -> Tensor:
    """The new tensor `result`, attached to autograd's graph.

    `arrays` and `array` are the operands and the result, as the kernels had them.
    """
    leaves, structure = flatten(operands)
    if not PLAIN.issuperset(map(type, leaves)):
        leaves = snapshots(operands, copied, adopted)
        operands = unflatten(leaves, structure)
    tape = Tape(call, structure, operands)
    if operands[OUT] is not None and OUT in tape.needs:
        leaves[0] = operands[OUT].clone()
    return _record((tape, result, _is_small(call, operands, arrays, array)), *leaves)
