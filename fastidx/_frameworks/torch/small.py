"""Gradients of small eager calls, whose time is mostly that of Python.

The backward pass works on NumPy arrays, since a step on those costs a fraction of one on tensors.
Only a pass that is itself differentiated or traced takes tensors. Either way it reads nothing but
the saved tensors, which hooks and checkpoints may have copied, or freed and computed again.
"""

from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ..._engine.host import trusted
from ..._engine.namespace import ArrayNamespace
from ..._families.gradients.backward import Backward
from ..._families.gradients.needs import RESULT, needs
from ..._families.gradients.rules import gradients
from ..._model.calls import Call, Gather, GatherMatmul, Links, Matmul, OuterSums
from ..._model.operands import Operands, SortedLabels, View
from ..._model.specs import DATA, INDEX, WEIGHTS, WHERE, Array, DType, Shape, ShapeDtype
from .internals import is_traced, plain_apply
from .memory import FROM_NUMPY, TorchNamespace, all_borrowed, torch_type

# The most elements of any array. Beyond that, PyTorch's threads do elementwise steps faster.
_SMALL = 1 << 18
_NUMPY = ArrayNamespace(np)
# Products are faster with PyTorch's BLAS, and Links has a gradient for a third operand.
_LEFT_OUT = (Matmul, GatherMatmul, OuterSums, Links)
_ONE_ELEMENT = bytes(16)  # of any type
# The shape and type of an array, and for a view of it the View's `axis`, `axes` and `drops`.
Outline: TypeAlias = tuple[Shape, DType, tuple[int, int, bool] | None]


def _with_array(outline: Outline, array: Array | None, places: Array | None) -> object:
    """The data or the weights again, from those of their arrays that were saved."""
    shape, dtype, view = outline
    if view is None:
        return ShapeDtype(shape, dtype) if array is None else array
    if array is None:  # the gradient does not read it, so all its elements can be one
        array = np.ndarray(shape, dtype, _ONE_ELEMENT, 0, (0,) * len(shape))
    return trusted(View(array, places, *view))


def _with_tensor(outline: Outline, tensor: Tensor | None, places: Tensor | None) -> object:
    shape, dtype, view = outline
    own = ShapeDtype(shape, torch_type(dtype)) if tensor is None else tensor
    return own if view is None else View(own, places, *view)


def _operands(outlines: list[object], saved: tuple[object, ...], filled: Any) -> Operands:
    """`saved` has the cotangent, and then what `_Small.forward` saved."""
    _, _, data, weights, data_places, weights_places, where, *parts = saved
    of_data, of_weights, index = outlines
    return (
        None,
        of_data and filled(of_data, data, data_places),
        of_weights and filled(of_weights, weights, weights_places),
        tuple(parts) if index is tuple else parts[0] if parts else index,
        where,
    )


def _own(gradient: object) -> Tensor:
    """Autograd may add to a gradient in place, so it must not be a view of another array."""
    is_own = type(gradient) is np.ndarray and gradient.base is None
    return torch.from_numpy(gradient if is_own else np.array(gradient))


class _Small(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, made: tuple[Any, ...], data: object, weights: object) -> Tensor:
        call, arrays, result, outlines, indices = made
        read, tensor = needs(call.work, arrays), torch.from_numpy(result)
        ctx.made = call, outlines
        ctx.save_for_backward(
            tensor if RESULT in read else None,
            data if DATA in read else None,
            weights if WEIGHTS in read else None,
            *indices,
        )
        return tensor

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[object, ...]:
        (_, of_data, of_weights), g = ctx.needs_input_grad, g.to_dense() if g.is_sparse else g
        saved, (call, outlines) = (g, *ctx.saved_tensors), ctx.made
        wanted = (DATA,) * of_data + (WEIGHTS,) * of_weights
        arrays = None if torch.is_grad_enabled() or is_traced() else all_borrowed(saved)
        if arrays is None:
            operands = _operands(outlines, saved, _with_tensor)
            step = Backward(TorchNamespace(g.device), call, operands, saved[1], g, wanted)
            found = gradients(step)
        else:
            operands = _operands(outlines, arrays, _with_array)
            with np.errstate(all="ignore"):
                found = gradients(Backward(_NUMPY, call, operands, arrays[1], arrays[0], wanted))
            found = {role: _own(d) for role, d in found.items()}
        return None, found.get(DATA), found.get(WEIGHTS)


_record = plain_apply(_Small)


def with_small_gradient(
    call: Call[object], operands: list[Any], arrays: list[Any], result: Array
) -> Tensor | None:
    """The result of a call without `out`, attached to autograd's graph; None if it is not small.

    Calls with unusual types, plans in views or sparse gradients get None too. `arrays` are the
    operands as NumPy arrays, on the memory of their tensors.
    """
    work = call.work
    if (
        result.size > _SMALL
        or result.dtype not in FROM_NUMPY
        or type(work) in _LEFT_OUT
        or (type(work) is Gather and work.sparse_grad)
    ):
        return None
    inputs, indices = [None, None], [None, None, operands[WHERE]]
    outlines: list[Any] = [None, None, None]  # of the data, the weights and the index
    for k, role in ((0, DATA), (1, WEIGHTS)):
        x, array, view = operands[role], arrays[role], None
        if x is None:
            continue
        if type(x) is View:
            table = array.array
            if (
                x.sparse_grad
                or x.plan is not None
                or x.array is table  # it is a view of a NumPy array
                or array.places.size * table.size > _SMALL * len(table)
            ):
                return None
            indices[k], view, x, array = x.places, array[2:5], x.array, table
        if array.size > _SMALL or array.dtype not in FROM_NUMPY:
            return None
        inputs[k], outlines[k] = x, (array.shape, array.dtype, view)
    # The index is saved if it is made of tensors. A plan stays as it is, since it never changes.
    index = operands[INDEX]
    if type(index) is tuple:
        indices += index
        outlines[2] = tuple
    elif type(index) is SortedLabels:
        outlines[2] = index
    elif index is not None:
        indices.append(index)
    return _record((call, arrays, result, outlines, indices), *inputs)
