"""The two custom operators, through which PyTorch traces, batches and differentiates every call.

`fastidx::run` returns a result, and `fastidx::run_` writes its first leaf. Each takes a staged
call: its leaves, its symbolic lengths, and the rest as JSON.
"""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from ..._engine import host
from ..._model.calls import Call
from ..._model.lengths import differ, require_known
from ..._model.operands import Operands, map_leaves
from ..._model.specs import OUT
from ..batching import as_one_call
from ..staging import Staged, decode
from ..tape import Tape
from .arrays import TorchNamespace
from .memory import (
    as_result,
    numpy_type,
    on_stream,
    result_type,
    shared,
    torch_type,
)

# A call may wait for the device, to learn a size.
_TAGS = (torch.Tag.cudagraph_unsafe,)


def on_shared_memory(operands: Operands) -> Operands:
    return host.with_trust(tuple([map_leaves(shared, role, x) for role, x in enumerate(operands)]))


def _evaluate(staged: Staged, leaves: list[Tensor]) -> Tensor:
    arrays = on_shared_memory(staged.operands(leaves))
    result = host.evaluate(staged.primitive, arrays, staged.options)
    return as_result(result, staged.primitive.executor.check(arrays, staged.options), arrays)


def _write(staged: Staged, leaves: list[Tensor]) -> None:
    host.run(staged.primitive, on_shared_memory(staged.operands(leaves)), staged.options)


@torch.library.custom_op("fastidx::run", mutates_args=(), tags=_TAGS)
def _call(tensors: list[Tensor], numbers: list[int], spec: str) -> Tensor:
    return on_stream(tensors, _evaluate, decode(numbers, spec), tensors)


@torch.library.custom_op("fastidx::run_", mutates_args=("out",), tags=_TAGS)
def call_in_place(out: Tensor, tensors: list[Tensor], numbers: list[int], spec: str) -> None:
    on_stream([out, *tensors], _write, decode(numbers, spec), [out, *tensors])


def _empty_result(staged: Staged, leaves: list[Tensor], batch: tuple[int, ...] = ()) -> Tensor:
    call = staged.check(leaves, numpy_type)
    require_known(call.who, call.result.shape)
    device_like = next((t for t in leaves if t.device.type != "cpu"), leaves[0])
    out = staged.operands(leaves)[OUT]
    dtype = torch_type(result_type(call, call.result.dtype)) if out is None else out.dtype
    return device_like.new_empty((*batch, *call.result.shape), dtype=dtype)


@_call.register_fake
def _(tensors: list[Tensor], numbers: list[int], spec: str) -> Tensor:
    return _empty_result(decode(numbers, spec), tensors)


def _example(tensors: list[Tensor], dims: list[int | None], k: int) -> list[Tensor]:
    return [t if d is None else t.select(d, k) for t, d in zip(tensors, dims, strict=True)]


def _as_one_call(staged: Staged, tensors: list[Tensor], dims: list[int | None]) -> Any:
    call = staged.check(_example(tensors, dims, 0), numpy_type)
    leaves = [t if d is None else t.movedim(d, 0) for t, d in zip(tensors, dims, strict=True)]
    return as_one_call(staged, call, leaves, [d is not None for d in dims], torch.broadcast_to)


def batched(
    run: Callable[[Staged, list[Tensor]], Tensor],
    staged: Staged,
    tensors: list[Tensor],
    dims: list[int | None],
    size: int,
) -> tuple[Tensor, int]:
    """`run` on each of `size` examples, in one call if possible; and the result's batch axis."""
    if size == 0:
        blanks = [
            t if d is None else t.new_zeros(()).expand(t.shape[:d] + t.shape[d + 1 :])
            for t, d in zip(tensors, dims, strict=True)
        ]
        return _empty_result(staged, blanks, (0,)), 0
    if whole := _as_one_call(staged, tensors, dims):
        return run(*whole[:2]), whole[2]
    each = [run(staged, _example(tensors, dims, k)) for k in range(size)]
    if any(differ(tuple(result.shape), tuple(each[0].shape)) for result in each):
        who = staged.primitive.who
        raise ValueError(f"{who}: under vmap, every mask of the batch must select as many entries")
    return torch.stack(each), 0


@_call.register_vmap
def _(info: Any, dims: Any, tensors: list[Tensor], numbers: list[int], spec: str) -> Any:
    def run(staged: Staged, leaves: list[Tensor]) -> Any:
        return _call(leaves, *staged.encode())

    return batched(run, decode(numbers, spec), tensors, dims[0], info.batch_size)


@call_in_place.register_vmap
def _(
    info: Any, dims: Any, out: Tensor, tensors: list[Tensor], numbers: list[int], spec: str
) -> Any:
    if dims[0] is None:
        raise RuntimeError("under vmap, the tensor that fastidx writes must be batched too")
    staged, leaves = decode(numbers, spec), [out, *tensors]
    if info.batch_size and (whole := _as_one_call(staged, leaves, [dims[0], *dims[1]])):
        return call_in_place(whole[1][0], whole[1][1:], *whole[0].encode()), None
    for k in range(info.batch_size):
        call_in_place(out.select(dims[0], k), _example(tensors, dims[1], k), numbers, spec)
    return None, None


def record(ctx: Any, tape: Tape, leaves: Sequence[Tensor], result: Tensor) -> None:
    ctx.tape = tape
    ctx.save_for_backward(result if tape.needs_result else None, *tape.kept(leaves))


def leaf_gradients(ctx: Any, saved: Any, g: Tensor, asked: Sequence[bool]) -> list[object]:
    (result, *kept), g = saved, g.to_dense() if g.is_sparse else g
    found: list[Any] = ctx.tape.gradients(TorchNamespace(g.device), kept, result, g, asked)
    return found


def _record_operator(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    leaves, ctx.numbers, spec = inputs
    staged = decode(ctx.numbers, spec)
    record(ctx, staged.tape(staged.check(leaves, numpy_type), leaves), leaves, output)


def _operator_gradients(ctx: Any, g: Tensor) -> tuple[object, ...]:
    found = leaf_gradients(ctx, ctx.saved_tensors, g, ctx.needs_input_grad[0])
    return found, None if ctx.numbers else [], None


_call.register_autograd(_operator_gradients, setup_context=_record_operator)


def result_of(staged: Staged, call: Call[Any], *leaves: Tensor) -> Tensor:
    """A result without a gradient. Windows are a view, which no operator may return."""
    if staged.primitive.allocates:
        return _call(list(leaves), *staged.encode())
    view = leaves[0].view(leaves[0].shape)
    for w in call.work.windows:
        view = view.unfold(w.axis, (w.size - 1) * w.dilation + 1, w.step)[..., :: w.dilation]
    return view


class Differentiable(torch.autograd.Function):
    """`result_of` with its gradient, in the form that torch.func needs."""

    generate_vmap_rule = True

    @staticmethod
    def forward(staged: Staged, checked: Any, *leaves: Tensor) -> Tensor:
        return result_of(staged, checked(), *leaves)

    @staticmethod
    def setup_context(ctx: object, inputs: tuple[Any, ...], output: Tensor) -> None:
        staged, checked, *leaves = inputs
        record(ctx, staged.tape(checked(), leaves), leaves, output)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[object, ...]:
        return None, None, *leaf_gradients(ctx, ctx.saved_tensors, g, ctx.needs_input_grad[2:])


def _of_format_0(name: str, *arguments: object) -> object:
    return getattr(import_module(".format_0", __package__), name)(*arguments)


# A program of format 0 loads only if its operators exist.
_LIBRARY = torch.library.Library("fastidx", "FRAGMENT")
_LIBRARY.define("call(Tensor[] tensors, SymInt[] numbers, str spec) -> Tensor")
_LIBRARY.define("call_(Tensor(a0!) out, Tensor[] tensors, SymInt[] numbers, str spec) -> ()")
_LIBRARY.impl("call", partial(_of_format_0, "run"), "CompositeImplicitAutograd")
_LIBRARY.impl("call_", partial(_of_format_0, "run_in_place"), "CompositeImplicitAutograd")
