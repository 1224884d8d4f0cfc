"""Gradients of small eager calls, whose time is mostly that of Python.

The backward pass goes on with the NumPy arrays of the forward pass, since a step on those costs a
fraction of one on tensors. Only a pass that is itself differentiated or traced takes tensors.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._arrays.operands import View
from ..._autodiff.backward import Backward
from ..._autodiff.rules import RESULT, gradients, needs
from ..._core.namespace import ArrayNamespace
from ..._model.calls import Call, Gather, GatherMatmul, Links, Matmul, OuterSums
from ..._model.specs import DATA, INDEX, WEIGHTS, WHERE, Array, ShapeDtype
from .memory import FROM_NUMPY, TorchNamespace, torch_type
from .modes import is_watched

# The most elements of any array. Beyond that, PyTorch's threads do elementwise steps faster.
_SMALL = 1 << 18
_NUMPY = ArrayNamespace(np)
# Products are faster with PyTorch's BLAS, and Links has a gradient for a third operand.
_LEFT_OUT = (Matmul, GatherMatmul, OuterSums, Links)
_keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph


def _as_tensors(arrays: list[Any], saved: list[Any]) -> tuple[Any, ...]:
    operands = list(arrays)
    for role, tensor in zip((DATA, WEIGHTS), saved, strict=False):
        if (x := arrays[role]) is not None:
            array = x.array if type(x) is View else x
            own = ShapeDtype(array.shape, torch_type(array.dtype)) if tensor is None else tensor
            is_view = type(x) is View
            operands[role] = (
                x._replace(array=own, places=torch.from_numpy(x.places)) if is_view else own
            )
    return tuple(operands)


def _own(gradient: Any) -> Tensor:
    """Autograd may add to a gradient in place, so it must not be a view of another array."""
    is_own = type(gradient) is np.ndarray and gradient.base is None
    return torch.from_numpy(gradient if is_own else np.array(gradient))


class _Small(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, made: tuple[Any, ...], data: Any, weights: Any) -> Tensor:
        call, arrays, result, others = made
        read, tensor = needs(call.work, arrays), torch.from_numpy(result)
        ctx.made = call, arrays, result if RESULT in read else None
        # Saving them is what makes a later change to one an error.
        ctx.save_for_backward(
            tensor if RESULT in read else None,
            data if DATA in read else None,
            weights if WEIGHTS in read else None,
            *others,
        )
        return tensor

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Any, ...]:
        (tensor, *saved), (call, arrays, result) = ctx.saved_tensors, ctx.made
        (_, of_data, of_weights), g = ctx.needs_input_grad, g.to_dense() if g.is_sparse else g
        wanted = (DATA,) * of_data + (WEIGHTS,) * of_weights
        if not _keeps_graph():
            ctx.made = None
        if (
            torch.is_grad_enabled()
            or is_watched()
            or type(g) is not Tensor
            or not torch._C._has_storage(g)
        ):
            step = Backward(
                TorchNamespace(g.device), call, _as_tensors(arrays, saved), tensor, g, wanted
            )
            found = gradients(step)
        else:
            with np.errstate(all="ignore"):
                found = gradients(
                    Backward(_NUMPY, call, arrays, result, g.numpy(force=True), wanted)
                )
            found = {role: _own(d) for role, d in found.items()}
        return None, found.get(DATA), found.get(WEIGHTS)


# Nothing transforms these calls, so the checks that `apply` makes for that can be skipped.
_record = super(torch.autograd.Function, _Small).apply


def with_small_gradient(
    call: Call[Any], operands: list[Any], arrays: list[Any], result: Array
) -> Tensor | None:
    """The result of a call without `out`, attached to autograd's graph; None if it is not small.

    Calls with unusual types, plans in views or sparse gradients get None too. `arrays` are the
    operands as NumPy arrays, on the memory of their tensors.
    """
    work, index, inputs = call.work, operands[INDEX], []
    if (
        result.size > _SMALL
        or result.dtype not in FROM_NUMPY
        or type(work) in _LEFT_OUT
        or (type(work) is Gather and work.sparse_grad)
    ):
        return None
    for role in (DATA, WEIGHTS):
        x, array = operands[role], arrays[role]
        if type(x) is View:
            if (
                x.sparse_grad
                or x.plan is not None
                or array.places.size * array.array.size > _SMALL * len(array.array)
            ):
                return None
            x, array = x.array, array.array
        if x is not None and (array.size > _SMALL or array.dtype not in FROM_NUMPY):
            return None
        inputs.append(x)
    others = [
        x
        for x in (*(index if type(index) is tuple else (index,)), operands[WHERE])
        if isinstance(x, Tensor)
    ]
    return _record((call, arrays, result, others), *inputs)
