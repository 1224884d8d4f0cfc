"""Calls on plain tensors that nothing traces or transforms, on the CPU and on CUDA alike.

The kernels borrow the tensors' memory for the length of the call, and nothing of that is kept.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._engine import host
from ..._engine.dispatch import unwrapped
from ..._engine.memory import dense_copy
from ..._engine.primitive import Primitive
from ..._families.indexing.views import RESOLVE
from ..._model.dtypes import UINT64
from ..._model.indexing import IndexKind
from ..._model.operands import HoldsArrays, Operands, View, unwrap
from ..._model.specs import DATA, INDEX, OUT, WHERE
from .internals import increment_version, is_traced
from .memory import (
    FROM_NUMPY,
    PLAIN,
    adopted,
    all_borrowed,
    as_result,
    borrowed,
    cuda,
    numpy_type,
    shared,
    with_own_blas,
)
from .recorded import with_gradient

_is_grad_enabled, _is_autocast = torch.is_grad_enabled, torch.is_autocast_enabled
_from_numpy = torch.from_numpy


def can_write(out: Tensor) -> bool:
    """Whether the kernels may write its memory behind PyTorch's back."""
    is_frozen = out.is_inference() and not torch.is_inference_mode_enabled()
    return not (is_frozen or out.is_conj() or out.is_neg())


def plain_option(option: object) -> Any:
    if type(option) is torch.dtype:
        return numpy_type(option)
    return float(option) if isinstance(option, torch.SymFloat) else option


def as_array(tensor: Any) -> Any:
    """A plain tensor as an array on its memory. Any other is kept, and the executor declines it."""
    if type(tensor) not in PLAIN:
        return tensor
    array = borrowed(tensor)
    return array if array is not None else shared(tensor) if tensor.is_cpu else tensor


def _result_array(result: Any) -> Any:
    return np.asarray(result) if isinstance(result, np.generic) else result


def _checked(primitive: Primitive[Any], arrays: Operands, options: tuple[object, ...]) -> Any:
    """The Call, and the arrays as its kernel had them."""
    own = tuple([unwrapped(primitive, role, x) for role, x in enumerate(arrays)])
    own = host.as_operands(primitive, own)
    return primitive.executor.check(own, options), own


def run(
    execute: Callable[[Operands, tuple[object, ...]], Any],
    primitive: Primitive[Any],
    operands: Operands,
    arrays: Operands,
    options: tuple[object, ...],
    differentiable: bool,
) -> Any:
    """The result as a tensor, or NotImplemented if `execute` declines the call.

    `arrays` are the operands on borrowed memory.
    """
    out = operands[OUT]
    in_place = out is not None and not differentiable
    if in_place and not can_write(written := out.array if type(out) is View else out):
        in_place = False
    if out is not None and not in_place:
        arrays = (dense_copy(arrays[OUT]), *arrays[1:])
    array = execute(arrays, options)
    if array is NotImplemented:
        return array
    if in_place:
        increment_version((written,))
        return out
    if type(array) is np.ndarray and array.dtype in FROM_NUMPY:
        result = _from_numpy(array)
    elif type(array) is tuple:
        is_plain = all(x.dtype != UINT64 for x in array)
        return tuple([adopted(_result_array(x)) for x in array]) if is_plain else NotImplemented
    elif array.dtype == UINT64:
        result = as_result(_result_array(array), *_checked(primitive, arrays, options))
    else:
        result = adopted(array := _result_array(array))
    if differentiable:
        call = primitive.executor.check(arrays, options)
        result = with_gradient(call, operands, arrays, array, result)
    # copy_ applies PyTorch's rules for leaves, views and versions.
    return result if out is None else out.copy_(result)


def _borrow(given: Operands) -> tuple[Any, Any, bool]:
    """The operands, the same on borrowed memory or None, and whether there is to be a gradient."""
    operands, arrays, requires_grad, are_tensors = list(given), list(given), False, True
    for role, x in enumerate(given):
        if x is None:
            continue
        if type(x) in PLAIN:
            arrays[role] = as_array(x)
            requires_grad |= x.requires_grad
        elif x is True and role == WHERE:
            operands[role] = arrays[role] = None
        elif type(x) is tuple and role == INDEX:
            arrays[role] = tuple(map(as_array, x))
            are_tensors &= PLAIN.issuperset(map(type, x))
        elif type(view := unwrap(x)) is View and type(view.array) in PLAIN:
            array, places = as_array(view.array), as_array(view.places)
            if type(array) in PLAIN or type(array) is not type(places):
                return None, None, False
            operands[role], arrays[role] = view, host.trusted(View(array, places, *view[2:]))
            requires_grad |= view.array.requires_grad
        elif isinstance(x, HoldsArrays):
            plan = x._framework_plan
            arrays[role] = x._operand
            operands[role] = plan if plan and type(plan.order) is Tensor else x._operand
        else:
            are_tensors &= type(x) is View
    differentiable = requires_grad and _is_grad_enabled()
    is_usable = are_tensors or not differentiable
    return tuple(operands), tuple(arrays) if is_usable else None, differentiable


def _direct(
    execute: Callable[..., Any],
    primitive: Primitive[Any],
    given: Operands,
    options: tuple[object, ...],
) -> Any:
    if (arrays := all_borrowed(given)) is not None:
        return run(execute, primitive, given, arrays, options, False)
    operands, arrays, differentiable = _borrow(given)
    if arrays is None or (differentiable and primitive.has_several_ops(options)):
        return NotImplemented
    return run(execute, primitive, operands, arrays, options, differentiable)


def direct(primitive: Primitive[Any], given: Operands, options: tuple[object, ...]) -> Any:
    """A call on the user's own arguments; NotImplemented unless all are plain."""
    out, at = given[OUT], primitive.dtype_at
    main = given[DATA] if out is None else out
    if is_traced() or not primitive.allocates:
        return NotImplemented
    if type(main) not in PLAIN:
        if out is not None:
            return NotImplemented
        main = view.array if type(view := unwrap(main)) is View else None
    if at is not None and at < len(options) and type(options[at]) is torch.dtype:
        options = tuple(map(plain_option, options))
    is_cuda = type(main) in PLAIN and main.is_cuda
    if primitive.is_product and _is_autocast("cuda" if is_cuda else "cpu"):
        return NotImplemented
    if is_cuda:
        execute = partial(host.run_cupy_arrays, primitive)
        return cuda().run_on(main.get_device(), _direct, execute, primitive, given, options)
    if primitive.is_product:
        return with_own_blas(_direct, primitive.executor.execute, primitive, given, options)
    return _direct(primitive.executor.execute, primitive, given, options)


def direct_view(a: Tensor, index: Any, axis: int, bounds: object) -> View | None:
    """Make an indexed view of a plain tensor by a tensor of int64 at once, or return None."""
    if is_traced() or type(index) is not Tensor or index.dtype is not torch.int64:
        return None
    shape, operands = tuple(a.shape), (None, None, None, as_array(index), None)
    options = IndexKind.AXIS, axis, bounds, shape
    if a.is_cpu:
        places = RESOLVE.executor.execute(operands, options)
    elif a.is_cuda and a.get_device() == index.get_device():
        places = cuda().run_on(a.get_device(), host.run_cupy_arrays, RESOLVE, operands, options)
    else:
        return None
    if places is NotImplemented or isinstance(places, np.generic):
        return None
    return View(a, adopted(places), axis % len(shape), 1, bounds == "drop", shape[axis])
