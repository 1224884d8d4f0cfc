"""A call under forward mode: with its tangent, besides its gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..._families.gradients.forward import tangent_of
from ..staging import Staged
from .arrays import TorchNamespace
from .internals import set_forward_mode
from .memory import numpy_type
from .operators import Differentiable, batched


class _Dual(Differentiable):
    # Under PyTorch's own rule, `jvp` would get batched tensors, which `unpack_dual` refuses.
    generate_vmap_rule = False

    @staticmethod
    def vmap(info: Any, dims: Any, staged: Staged, _: object, *leaves: Tensor) -> object:
        return batched(with_tangent, staged, list(leaves), dims[2:], info.batch_size)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        Differentiable.setup_context(ctx, inputs, output)
        ctx.save_for_forward(*ctx.to_save)
        ctx.set_materialize_grads(False)
        ctx.staged, ctx.result = inputs[0], (output.shape, output.dtype, output.device)

    @staticmethod
    def backward(ctx: Any, g: Tensor | None) -> tuple[object, ...]:
        return (None,) * len(ctx.needs_input_grad) if g is None else Differentiable.backward(ctx, g)

    @staticmethod
    def jvp(ctx: Any, _: None, __: None, *tangents: Tensor | None) -> Any:
        shape, dtype, device = ctx.result
        if not (dtype.is_floating_point or dtype.is_complex):
            return None
        # PyTorch turns forward mode off here, which would make an outer derivative 0.
        with set_forward_mode(True):
            if not ctx.staged.primitive.allocates:  # the tangent of a view must be a view
                return with_tangent(ctx.staged, list(tangents))
            result, *kept = (
                x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors
            )
            zeros, xp = torch.zeros(shape, dtype=dtype, device=device), TorchNamespace(device)
            return tangent_of(xp, torch.func.vjp, ctx.tape.gradients, kept, result, zeros, tangents)


def with_tangent(staged: Staged, leaves: list[Tensor]) -> Any:
    call = staged.check(leaves, numpy_type)
    return _Dual.apply(staged, lambda: call, *leaves)
