"""PyTorch: tensors share their memory with the kernels, behind two custom operators.

Every function goes through `fastidx::call`, or `fastidx::call_` to write in place. An operator gets
the call's tensors, its symbolic integers, and the rest as JSON.
"""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._api.plan import Plan
from .._api.view import IndexedView
from .._core import indices
from .._core.arrays import span
from .._core.backend import is_cupy
from .._core.dtypes import INT64, UINT64, native
from .._core.ops import OPS, check_choice
from .._core.routing import ENTRIES, Given, run_on_device
from .._core.sliding import sliding
from .._core.work import Array, DType, Shape
from . import calls, gradients, results
from .kit import Kit
from .views import ForeignView, make_view

_TWIN_START = 1 << 12  # any address but null

# Types and memory


@cache
def _numpy_type(dtype: torch.dtype) -> DType:
    if dtype == torch.bfloat16:
        import ml_dtypes

        return cast(DType, np.dtype(ml_dtypes.bfloat16))
    try:
        return np.dtype(str(dtype).removeprefix("torch."))
    except TypeError:
        raise TypeError(f"fastidx does not know the type {dtype}") from None


def _any_type(dtype: Any) -> DType:
    return _numpy_type(dtype) if isinstance(dtype, torch.dtype) else np.dtype(dtype)


def _torch_type(dtype: DType) -> torch.dtype:
    found = getattr(torch, dtype.name, None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"PyTorch has no type like {dtype}")
    return found


def _shared(tensor: Tensor) -> Any:
    """A NumPy or CuPy array on the tensor's memory."""
    tensor, dtype = tensor.detach().resolve_conj().resolve_neg(), _numpy_type(tensor.dtype)
    if tensor.device.type == "cpu":
        bits = tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
        return bits.numpy().view(dtype)
    if tensor.device.type != "cuda":
        raise TypeError(f"fastidx has no kernels for tensors on {tensor.device}")
    import cupy

    shape, strides = tuple(tensor.shape), tuple(s * dtype.itemsize for s in tensor.stride())
    size = span(shape, strides, dtype.itemsize)[1]
    memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), size, tensor, tensor.device.index)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)


def _owned(array: Array) -> Tensor:
    """A tensor on the memory of a new, dense array."""
    dtype = _torch_type(array.dtype)
    bits: Any = array.view(np.int16) if dtype == torch.bfloat16 else array
    return (torch.from_dlpack(bits) if is_cupy(bits) else torch.from_numpy(bits)).view(dtype)


@contextmanager
def _current_stream(tensors: list[Tensor]) -> Iterator[None]:
    device = next((t.device for t in tensors if t.device.type == "cuda"), None)
    if device is None:
        yield
        return
    import cupy

    handle = torch.cuda.current_stream(device).cuda_stream
    stream = cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    with cupy.cuda.Device(device.index), stream:
        yield


def _from_host(array: Array) -> Tensor:
    """A copy, which nobody can change before the backward pass reads it."""
    return _owned(np.array(array, native(array.dtype), order="C"))


class _Kit(Kit):
    integer = torch.int64

    def __init__(self, device: torch.device) -> None:
        super().__init__(torch)
        self.device = device

    def full(self, shape: Shape, value: Any, dtype: Any) -> Any:
        number = value.item() if isinstance(value, np.generic | np.ndarray) else value
        return torch.full(shape, number, dtype=dtype, device=self.device)

    def numbers(self, shape: Shape) -> Any:
        return torch.arange(math.prod(shape), device=self.device).reshape(shape)

    def cast(self, x: Any, dtype: Any) -> Any:
        return x.to(dtype) if isinstance(x, Tensor) else self.full((), x, dtype)

    def numpy_type(self, dtype: Any) -> DType:
        return _any_type(dtype)

    def own_type(self, dtype: DType) -> Any:
        return _torch_type(dtype)


def kit(like: Tensor) -> Kit:
    return _Kit(like.device)


# A call as the arguments of an operator


def _encode(key: str, given: Given) -> tuple[list[Tensor], list[int], str]:
    tensors: list[Tensor] = []
    numbers: list[int] = []

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim:
            value = _from_host(value)
        if isinstance(value, Tensor | torch.SymInt):
            tag, held = ("tensor", tensors) if isinstance(value, Tensor) else ("number", numbers)
            held.append(value)
            return {tag: len(held) - 1}
        if isinstance(value, np.generic | np.ndarray):
            return {"scalar": [native(value.dtype).name, encode(value.item())]}
        if isinstance(value, complex):
            return {"complex": [value.real, value.imag]}
        if isinstance(value, dict):
            return {"dict": [[name, encode(part)] for name, part in value.items()]}
        if isinstance(value, tuple | list):
            return [encode(part) for part in value]
        if isinstance(value, torch.SymFloat):
            return float(value)
        if value is None or isinstance(value, int | float | str):
            return value
        raise TypeError(f"{ENTRIES[key].who(given)}: an argument cannot be {value!r}")

    return tensors, numbers, json.dumps([key, encode(given)])


@lru_cache(maxsize=1024)
def _parsed(spec: str) -> Any:
    return json.loads(spec)


def _decode(spec: str, arrays: list[Any], numbers: list[int]) -> tuple[str, Given]:
    makers: dict[str, Callable[[Any], Any]] = {
        "tensor": arrays.__getitem__,
        "number": numbers.__getitem__,
        "scalar": lambda pair: np.asarray(decode(pair[1]), pair[0]),
        "complex": lambda pair: complex(*pair),
        "dict": lambda items: {name: decode(part) for name, part in items},
    }

    def decode(value: Any) -> Any:
        if isinstance(value, dict):
            ((tag, content),) = value.items()
            return makers[tag](content)
        return tuple(map(decode, value)) if isinstance(value, list) else value

    key, given = _parsed(spec)
    return key, decode(given)


def _signed(key: str, given: Given, dtype: DType) -> DType:
    """As in PyTorch, which has few operations on them, unsigned sums are int64."""
    total = given.get("op") in OPS and OPS[given["op"]].gives == "total"
    own = total and not ENTRIES[key].updates and given.get("dtype") is None
    return INT64 if own and dtype == UINT64 else dtype


@torch.library.custom_op("fastidx::call", mutates_args=())
def _call(tensors: list[Tensor], numbers: list[int], spec: str) -> Tensor:
    with _current_stream(tensors):
        key, given = _decode(spec, list(map(_shared, tensors)), numbers)
        result = calls.evaluate(key, calls.enriched(given))
        return _owned(result.view(_signed(key, given, result.dtype)))


@torch.library.custom_op("fastidx::call_", mutates_args=("out",))
def _call_in_place(out: Tensor, tensors: list[Tensor], numbers: list[int], spec: str) -> None:
    with _current_stream([out, *tensors]):
        key, given = _decode(spec, list(map(_shared, tensors)), numbers)
        entry = ENTRIES[key]
        given[entry.data[0] if entry.updates else "out"] = _shared(out)
        run_on_device(entry, calls.enriched(given))


@_call.register_fake
def _(tensors: list[Tensor], numbers: list[int], spec: str) -> Tensor:
    outlines = [results.Outline(tuple(t.shape), _numpy_type(t.dtype)) for t in tensors]
    key, given = _decode(spec, outlines, numbers)
    found = results.result_of(key, calls.enriched(given))
    home = next((t for t in tensors if t.device.type != "cpu"), tensors[0])
    return home.new_empty(found.shape, dtype=_torch_type(_signed(key, given, found.dtype)))


def _example(tensors: list[Tensor], dims: list[int | None], k: int) -> list[Tensor]:
    return [t if d is None else t.select(d, k) for t, d in zip(tensors, dims, strict=True)]


@_call.register_vmap
def _(info: Any, dims: Any, tensors: list[Tensor], numbers: list[int], spec: str) -> Any:
    each = (_call(_example(tensors, dims[0], k), numbers, spec) for k in range(info.batch_size))
    return torch.stack(list(each)), 0


@_call_in_place.register_vmap
def _(
    info: Any, dims: Any, out: Tensor, tensors: list[Tensor], numbers: list[int], spec: str
) -> Any:
    if dims[0] is None:
        raise RuntimeError("under vmap, the tensor that fastidx writes must be batched too")
    for k in range(info.batch_size):
        _call_in_place(out.select(dims[0], k), _example(tensors, dims[1], k), numbers, spec)
    return None, None


# Gradients


def _owners(spec: str, count: int) -> tuple[str, Given, dict[int, str]]:
    """A call whose tensors are given by number, and the argument that each one is the data of."""
    key, given = _decode(spec, [[k] for k in range(count)], [0] * spec.count('"number"'))
    firsts = {name: next(iter(calls.leaves(given[name])), None) for name in ENTRIES[key].data}
    return key, given, {k[0]: name for name, k in firsts.items() if isinstance(k, list)}


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    tensors, ctx.numbers, ctx.spec = inputs
    key, given, ctx.owners = _owners(ctx.spec, len(tensors))
    needed = gradients.needs(key, given)
    # What is not saved may be changed in place or freed, as with PyTorch's own operators.
    ctx.outlines = {
        k: (tensors[k].shape, tensors[k].dtype)
        for k, name in ctx.owners.items()
        if name not in needed
    }
    saved = (None if k in ctx.outlines else t for k, t in enumerate(tensors))
    ctx.save_for_backward(output if "result" in needed else None, *saved)


def _gradients(ctx: Any, g: Tensor, asked: Sequence[bool]) -> list[Tensor | None]:
    result, *tensors = ctx.saved_tensors
    for k, (shape, dtype) in ctx.outlines.items():
        tensors[k] = g.new_zeros((), dtype=dtype).expand(shape)
    key, given = _decode(ctx.spec, tensors, ctx.numbers)
    wanted = {name for k, name in ctx.owners.items() if asked[k]}
    found = gradients.gradients(kit(g), key, calls.enriched(given), result, g, wanted)
    return [found.get(ctx.owners.get(k, "")) for k in range(len(tensors))]


def _backward(ctx: Any, g: Tensor) -> tuple[Any, ...]:
    return _gradients(ctx, g, ctx.needs_input_grad[0]), None if ctx.numbers else [], None


_call.register_autograd(_backward, setup_context=_remember)


class _Differentiable(torch.autograd.Function):
    """The operator's own derivative once more, in the form that torch.func needs."""

    generate_vmap_rule = True

    @staticmethod
    def forward(numbers: Any, spec: str, *tensors: Tensor) -> Any:
        return _call(list(tensors), list(numbers), spec)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        numbers, spec, *tensors = inputs
        _remember(ctx, (tensors, list(numbers), spec), output)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Any, ...]:
        return None, None, *_gradients(ctx, g, ctx.needs_input_grad[2:])


def _needs_gradient(tensors: list[Tensor]) -> bool:
    """Under vmap a tensor does not show whether it requires one."""
    hidden = (torch.func.debug_unwrap(t) is not t for t in tensors if t.is_floating_point())
    return torch.is_grad_enabled() and (any(t.requires_grad for t in tensors) or any(hidden))


def _functional(tensors: list[Tensor], numbers: list[int], spec: str) -> Any:
    if _needs_gradient(tensors):
        return _Differentiable.apply(numbers, spec, *tensors)
    return _call(tensors, numbers, spec)


class _Windows(torch.autograd.Function):
    """A true view, whose gradient is a fold."""

    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, given: Given) -> Tensor:
        geometry = (given[name] for name in ("size", "step", "dilation", "axis"))
        view = a.view(a.shape)
        for s in sliding("windows", tuple(a.shape), *geometry, repeats=True):  # type: ignore[misc]
            view = view.unfold(s.axis, (s.size - 1) * s.dilation + 1, s.step)[..., :: s.dilation]
        return view

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.shape, ctx.given = inputs[0].shape, inputs[1]

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Any, ...]:
        given = ctx.given | {"a": g.new_zeros(()).expand(ctx.shape)}
        return gradients.gradients(kit(g), "windows", given, None, g, {"a"})["a"], None


# The adapter


def is_lazy(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad or tensor.device.type != "cpu")


def require_writable(who: str) -> None:
    """Tensors are; PyTorch's own rules for writing them apply when they are written."""


def is_mask(index: Tensor) -> bool:
    return bool(index.dtype == torch.bool)


def as_array(a: Any) -> Tensor:
    return a if isinstance(a, Tensor) else _from_host(np.asarray(a))


@torch.compiler.allow_in_graph
def as_index(index: Any, like: Tensor) -> Tensor:
    own = index if isinstance(index, Tensor) else _from_host(indices.as_index("view", index))
    return own.to(like.device) if own.device.type == "cpu" else own


def _twin(tensor: Tensor) -> Array:
    """A NumPy array that is laid out as the tensor is, for arithmetic on its strides alone."""
    size = tensor.element_size()
    layout = {"shape": tuple(tensor.shape), "strides": tuple(s * size for s in tensor.stride())}
    interface = layout | {"typestr": f"|V{size}", "data": (_TWIN_START, False), "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _like_twin(who: str, tensor: Tensor, twin: Array) -> Tensor | None:
    """The view of the tensor that `twin` is of its twin; None if it runs backwards."""
    size, start = tensor.element_size(), twin.ctypes.data - _TWIN_START
    strides = [stride if n > 1 else 0 for n, stride in zip(twin.shape, twin.strides, strict=True)]
    if any(step % size for step in (start, *strides)):
        raise ValueError(
            f"{who}: a tensor's strides and offset are whole elements, of {size} bytes"
        )
    if min(strides, default=0) < 0:
        return None
    offset = tensor.storage_offset() + start // size
    return tensor.as_strided(twin.shape, [stride // size for stride in strides], offset)


def strided(view: ForeignView) -> Tensor | None:
    index = view._index.cpu().numpy()
    twin = IndexedView._of(_twin(view._a), index, view._axis, view._axes, view._drops).strided
    return None if twin is None else _like_twin("view", view._a, twin)


def _as_strided(given: Given) -> Tensor:
    a = given["a"]
    view = _like_twin("as_strided", a, ENTRIES["as_strided"].function(**given | {"a": _twin(a)}))
    if view is None:
        raise ValueError("as_strided: a tensor cannot have negative strides")
    return view


def _plan_tensors(plan: Plan) -> tuple[Tensor, ...]:
    """The kernels trust these, so they are copies that nothing else has."""
    if plan._foreign is None:
        arrays = (plan._labels, *plan._groups)
        plan._foreign = tuple(_owned(a.copy()) for a in arrays)
    return plan._foreign  # type: ignore[no-any-return]


@torch.compiler.disable
def _plan(given: Given) -> Plan:
    index = given["index"]
    with _current_stream([x for x in calls.leaves(index) if isinstance(x, Tensor)]):
        shared = calls.mapped(lambda x: _shared(x) if isinstance(x, Tensor) else x, index)
        plan = Plan(shared, given["size"], bounds=given["bounds"])
        _plan_tensors(plan)
    plan._export = _owned
    return plan


def _has_gradient(who: str, tensors: list[Tensor]) -> bool:
    if any(forward_ad.unpack_dual(t).tangent is not None for t in tensors):
        raise NotImplementedError(
            f"{who}: fastidx has no forward-mode derivatives; use reverse mode"
        )
    return _needs_gradient(tensors)


def _write(key: str, given: Given, name: str, differentiable: bool) -> None:
    """Make a call that writes its argument `name`."""
    entry, out = ENTRIES[key], given[name]
    who = entry.who(given)
    if isinstance(out, dict):  # a view
        if key != "matmul":
            raise TypeError(f"{who}: {name} must be a tensor, not a view")
        check_choice(who, "op", given["op"], ("set", "sum"))
        product = _functional(*_encode(key, given | {"out": None, "op": "set"}))
        target = calls.rich(out)
        if target.shape != product.shape:
            raise ValueError(f"{who}: out has shape {target.shape}, not {tuple(product.shape)}")
        target._update(product, given["op"])
    elif not (differentiable or out.is_conj() or out.is_neg()):
        _call_in_place(out, *_encode(key, given | {name: None}))
    elif entry.updates:
        # copy_ applies PyTorch's rules for leaves, views and versions.
        old = out.clone() if name in gradients.needs(key, given) else out
        out.copy_(_functional(*_encode(key, given | {name: old})))
    else:
        adds = key == "matmul" and given["op"] == "sum"
        own = {"op": "set"} if adds else {}
        if given.get("dtype", "") is None:
            own["dtype"] = _numpy_type(out.dtype).name
        result = _functional(*_encode(key, given | own | {"out": None}))
        if result.shape != out.shape or not torch.can_cast(result.dtype, out.dtype):
            raise ValueError(
                f"{who}: out has shape {tuple(out.shape)} and type {out.dtype}, but the result has "
                f"shape {tuple(result.shape)} and type {result.dtype}"
            )
        out.add_(result) if adds else out.copy_(result)


@torch.compiler.allow_in_graph
def _apply(key: str, given: Given) -> Any:
    """torch.compile takes this as one step, and then runs it on tensors that hold no values."""
    entry = ENTRIES[key]
    if given.get("dtype") is not None:
        given = given | {"dtype": _any_type(given["dtype"]).name}
    given = calls.with_host_arrays(key, given, lambda tensor: _numpy_type(tensor.dtype))
    tensors = [x for x in calls.leaves(given) if isinstance(x, Tensor)]
    differentiable = _has_gradient(entry.who(given), tensors)
    if key == "as_strided":
        return _as_strided(given)
    if key == "windows":
        geometry = given | {"a": None}
        return (_Windows.apply if differentiable else _Windows.forward)(given["a"], geometry)
    name = entry.data[0] if entry.updates else "out"
    if given.get(name) is None:
        return _functional(*_encode(key, given))
    return _write(key, given, name, differentiable)


def call(key: str, given: Given) -> Any:
    if key == "view":
        from . import torch as own

        return make_view(own, given["a"], given["index"], given["axis"], given["bounds"])
    if key == "plan":
        return _plan(given)
    if key in ("windows", "as_strided") and isinstance(given["a"], IndexedView):
        given = given | {"a": given["a"].copy()}
    result = _apply(key, {name: calls.plain(x, _plan_tensors) for name, x in given.items()})
    out = given.get("target", given.get("out"))
    return result if out is None else out
