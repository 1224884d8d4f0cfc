import json
import pickle
import re
import sys
import warnings
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from differentiable import CASES, EXPRESSIONS, INDEX, LABELS, function, inputs
from inputs import GROUP_OPS
from machine import extra_megabytes, needs, run_python
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

torch = needs("torch")
needs("torch.utils.checkpoint")
ALL = [*CASES, *EXPRESSIONS]
# PyTorch's own modules warn about each other as they are imported.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def leaves(name):
    return [torch.tensor(x, requires_grad=True) for x in inputs(name)]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    yield
    torch.compiler.reset()


@pytest.mark.parametrize("name", ALL)
def test_first_and_second_derivatives(name):
    call, tensors = function(name), leaves(name)
    assert_array_equal(call(*tensors).detach().numpy(), call(*inputs(name)), strict=True)
    assert torch.autograd.gradcheck(call, tensors, fast_mode=True)
    assert torch.autograd.gradgradcheck(call, tensors, fast_mode=True)


def test_second_derivatives_of_products_with_zeros():
    x = torch.tensor([0.0, 3, 4, 0, 0, 5, 0, 0, 0], dtype=torch.float64, requires_grad=True)
    for call in (
        lambda x: fx.group_reduce(x, np.arange(9) // 3, "prod"),
        lambda x: fx.rolling(x, 3, "prod"),
    ):
        assert torch.autograd.gradcheck(call, x) and torch.autograd.gradgradcheck(call, x)


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "fastidx":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


def operator_calls(call, tensors):
    with Recorder() as recorder:
        call(*tensors)
    return recorder.calls


@pytest.mark.parametrize("name", [name for name in ALL if not name.startswith("windows")])
def test_the_operators_pass_opcheck(name):
    operator, (tensors, *rest) = operator_calls(function(name), leaves(name))[-1]
    tensors = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors]
    torch.library.opcheck(operator, (tensors, *rest))


def test_the_operator_that_writes_passes_opcheck():
    arguments = torch.zeros(3, 2), torch.tensor(INDEX), torch.ones(6, 2)
    ((operator, args),) = operator_calls(lambda *args: fx.scatter(*args, "sum"), arguments)
    assert operator.name() == "fastidx::run_"
    torch.library.opcheck(operator, args)


BITWISE = {"and", "or", "xor"}
ORDERED = {nan + op for nan in ("", "nan") for op in ("min", "max", "argmin", "argmax")}


@pytest.mark.parametrize(
    ("dtype", "refused"),
    [
        *((name, set()) for name in ("bool", "uint8", "int32", "uint64")),
        *((name, BITWISE) for name in ("bfloat16", "float32")),
        ("complex64", BITWISE | ORDERED | {"logsumexp"}),
    ],
)
def test_results_have_the_types_that_tracing_expects(dtype, refused):
    x, index = torch.ones(6, 2, dtype=getattr(torch, dtype)), torch.tensor(LABELS)
    ways = [
        lambda op: fx.group_reduce(x, index, op, size=4, fill=0),
        lambda op: fx.group_reduce(x, LABELS.tolist(), op, size=4, fill=0),
        lambda op: torch.vmap(lambda x: fx.group_reduce(x, index, op, size=4, fill=0))(x[None])[0],
        lambda op: fx.group_reduce(x.to("meta"), index.to("meta"), op, size=4, fill=0),
    ]
    for op in GROUP_OPS:
        if op not in refused:
            assert len({(y.shape, y.dtype) for y in (way(op) for way in ways)}) == 1, op
            continue
        for way in ways:
            with pytest.raises(TypeError, match=f'"{op}" needs'):
                way(op)


def test_types():
    assert fx.sum(torch.full((300,), 255, dtype=torch.uint8)).dtype == torch.int64
    assert fx.sum(torch.ones(3), dtype=torch.float64).dtype == torch.float64
    x = torch.ones(3000, dtype=torch.bfloat16, requires_grad=True)
    mean = fx.mean(fx.gather(x, torch.zeros(1000, dtype=torch.int32)))
    mean.backward()
    assert (mean.dtype, mean.item(), x.grad.dtype) == (torch.bfloat16, 1, torch.bfloat16)
    assert x.grad[0].item() == pytest.approx(1, abs=0.01)
    z = torch.tensor([1 + 2j])
    assert (fx.sum(z.conj()).item(), fx.sum(z.conj().imag).item()) == (1 - 2j, -2)
    assert fx.scatter(z.clone().conj(), [0], 1j, "sum").item() == 1 - 1j


@pytest.mark.parametrize(
    ("values", "dtype", "call"),
    [
        ([2**63, 5], "uint64", fx.sum),
        ([2**63, 5], "uint64", lambda x: fx.scan(x, "nansum")),
        ([2**63, 5], "uint64", lambda x: fx.rolling(x, 2, "sum")),
        ([2**63, 5], "uint64", lambda x: fx.group_reduce(x, [0, 0], size=1)),
        ([128] * 9, "uint8", fx.prod),
        ([2**32 - 1], "uint32", lambda x: fx.sum(x, weights=x)),
        ([1], "uint8", lambda x: fx.sum(x, initial=2**63)),
        ([1], "uint8", lambda x: fx.group_reduce(x, [0], size=2, fill=2**63)),
    ],
)
def test_an_unsigned_total_beyond_int64_is_refused(values, dtype, call):
    x = torch.tensor(values, dtype=getattr(torch, dtype))
    for way in (call, lambda x: torch.vmap(call)(x[None])):
        with pytest.raises(OverflowError, match=r"beyond the int64.*torch\.uint64"):
            way(x)


def test_an_unsigned_total_may_be_given_its_own_type():
    x = torch.tensor([2**63, 5], dtype=torch.uint64)
    assert fx.sum(x, dtype=torch.uint64).item() == 2**63 + 5
    assert fx.sum(x, out=torch.empty((), dtype=torch.uint64)).item() == 2**63 + 5
    assert (fx.sum(x[1:]).dtype, fx.sum(x[1:]).item()) == (torch.int64, 5)


def test_a_total_that_cannot_overflow_is_not_searched(monkeypatch):
    monkeypatch.delattr("fastidx._frameworks.torch.memory.integer_beyond")
    x = torch.ones(6, 2, dtype=torch.uint32)
    fx.sum(x, 0), fx.scan(x), fx.group_reduce(x, LABELS), fx.rolling(x, (2, 2), "sum")


def test_a_scatter_writes_the_tensor_itself():
    base = torch.zeros(2, 3)
    out, version = base[1], base._version
    assert fx.scatter(out, [2, 2], [1, 2], "sum") is out
    assert base.tolist() == [[0, 0, 0], [0, 0, 3]] and base._version > version
    with pytest.raises(IndexError, match="Nothing was written"):
        fx.scatter(out, torch.tensor([0, 3]), 1)
    assert fx.sum(base, 0, out=base[0]).tolist() == [0, 0, 3]


def test_updates_follow_the_rules_for_leaves_views_and_versions():
    leaf, values = torch.zeros(3, requires_grad=True), torch.tensor([3.0, 4.0], requires_grad=True)
    for out in (leaf, leaf[:2]):
        with pytest.raises(RuntimeError, match="leaf"):
            fx.scatter(out, [1, 1], values)
    assert not leaf.any()
    base = leaf * 2
    fx.scatter(base[1:], [1, 1], values)
    base.sum().backward()
    assert (leaf.grad.tolist(), values.grad.tolist()) == ([2, 2, 0], [0, 1])
    saved = leaf.exp()
    with torch.no_grad():
        fx.scatter(leaf, [0], 1.0), fx.scatter(saved, [0], 1.0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


def test_what_a_gradient_does_not_need_may_change():
    leaf = torch.ones(3, requires_grad=True)
    x = leaf * 1
    y = fx.scatter(x, [1, 2, 0], fx.view(x, [0, 0, 1]), "sum").relu_()
    y.sum().backward()
    assert leaf.grad.tolist() == [3, 2, 1]


def test_out_keeps_the_gradient():
    x, out = torch.ones(2, 2, requires_grad=True), torch.zeros(3, 2)
    fx.sum(x, 0, out=out[0])
    fx.matmul(x, x, out=fx.view(out, [2, 2]), op="sum")
    fx.matmul(x[:1], torch.eye(2), out=out[1:2], op="sum")
    out.sum().backward()
    assert (out.tolist(), x.grad.tolist()) == ([[2, 2], [1, 1], [4, 4]], [[6, 6], [5, 5]])


def test_views_share_memory():
    a = torch.arange(12.0).reshape(6, 2)
    view = fx.view(a, [4, 0, 4])
    assert isinstance(view, fx.IndexedView) and view.strided is None and "PyTorch" in repr(view)
    assert view[1].data_ptr() == a.data_ptr() and view[1:].shape == (2, 2)
    view[:, 0] = torch.tensor([-1.0, -2, -3])
    view += 1
    view[[1], [1]] = 50
    assert (a[0].tolist(), a[4].tolist()) == ([-1, 50], [-2, 10])
    assert fx.view(a, [1, 3, 5]).strided.stride() == (4, 1)
    assert fx.windows(a, 3, axis=0, step=2).stride() == (4, 1, 2)
    assert fx.as_strided(a[1:], (2,), (12,), offset=4).data_ptr() == a[1, 1].data_ptr()
    with pytest.raises(ValueError, match="spans only"):
        fx.as_strided(a[1:], (2,), (12,), offset=-4)
    a.resize_(1, 2)
    assert fx.sum(view).item() == 49


def test_plans_show_tensors():
    plan = fx.plan(torch.tensor([2, 0, 2]), 3)
    plan.order[:] = 99
    assert plan.order.tolist() == [1, 0, 2] and isinstance(plan.inverse, torch.Tensor)
    assert fx.group_reduce(torch.ones(3), plan).tolist() == [1, 0, 2]
    assert fx.group_reduce(np.ones(3), plan).tolist() == [1, 0, 2]


def test_the_data_decides_the_kind_of_the_result():
    index, x = torch.tensor([1, 1]), torch.ones(2, requires_grad=True)
    assert type(fx.gather(np.arange(2), index)) is np.ndarray
    assert fx.scatter(np.zeros(2), index, fx.view(x.detach(), index), "sum").tolist() == [0, 2]
    assert fx.group_reduce(1, index, "count", size=index.max() + 1).dtype == torch.int64
    assert fx.vecdot([1.0, 2.0], x).requires_grad
    with pytest.raises(TypeError, match="array to write must be one too"):
        fx.scatter(np.zeros(2), index, x)
    with pytest.raises(TypeError, match="fill must be a plain number"):
        fx.group_reduce(x, index, fill=x[0])


def test_a_derivative_that_does_not_exist_is_an_error():
    with pytest.raises(TypeError, match="not complex"):
        fx.sum(torch.ones(2, dtype=torch.complex64, requires_grad=True)).real.backward()


def test_function_transforms():
    x = torch.arange(6.0).reshape(2, 3)
    assert torch.vmap(fx.max)(x).tolist() == [2, 5]
    assert torch.vmap(lambda row: fx.scatter(row.clone(), [0, 0], 1, "sum"))(x)[:, 0].tolist() == [
        2,
        5,
    ]
    assert_allclose(torch.func.grad(fx.var)(x[0]), [-2 / 3, 0, 2 / 3], rtol=1e-6)
    assert torch.vmap(torch.func.grad(fx.max))(x).tolist() == [[0, 0, 1]] * 2
    assert torch.func.jacrev(torch.vmap(fx.max))(x).sum(0).tolist() == [[0, 0, 1]] * 2


def test_indices_that_are_tensors_work_under_transforms():
    x, i = torch.arange(6.0).reshape(3, 2), torch.tensor([0, 1, 1])
    batch, indices, func = torch.stack([x, x + 1]), torch.stack([i, i + 1]), torch.func
    for ours, theirs in [
        (lambda x, i: fx.gather(x, i), lambda x, i: x[i]),
        (lambda x, i: fx.gather(x, torch.tensor([0, 1, 1])), lambda x, i: x[[0, 1, 1]]),
        (lambda x, i: fx.at(x)[i, 1].get(), lambda x, i: x[i, 1]),
        (lambda x, i: fx.sum(fx.view(x, i), 0), lambda x, i: x[i].sum(0)),
        (lambda x, i: fx.view(x, i)[1:, 0] * 2, lambda x, i: x[i][1:, 0] * 2),
        (lambda x, i: fx.view(x, i)[1], lambda x, i: x[i][1]),
        (lambda x, i: fx.vecdot(fx.view(x, i), x), lambda x, i: (x[i] * x).sum(1)),
        (
            lambda x, i: fx.group_reduce(fx.view(x, i), i, size=3),
            lambda x, i: torch.zeros(3, 2).index_add(0, i, x[i]),
        ),
    ]:
        for transform in (
            lambda f: func.jacrev(f)(x, i),
            lambda f: func.vmap(func.grad(lambda x: f(x, i).square().sum()))(batch),
            lambda f: func.vmap(func.grad(lambda x, i: f(x, i).square().sum()))(batch, indices),
            lambda f: func.vmap(f, (None, 0))(x, indices),
            lambda f: func.jacrev(func.jacrev(lambda x: f(x, i).square()))(x),
        ):
            torch.testing.assert_close(transform(ours), transform(theirs))


def test_sizes_masks_and_plans_under_transforms():
    x, i = torch.arange(3.0), torch.tensor([0, 2, 2])
    for call, expected in [
        (lambda x: fx.group_reduce(x, i + 0), [[1, 0, 0], [0, 0, 0], [0, 1, 1]]),
        (lambda x: fx.group_reduce(x, fx.plan(i + 0, 3))[1:], [[0, 0, 0], [0, 1, 1]]),
        (lambda x: fx.group_reduce(x, i, size=i.max() + 1)[:1], [[1, 0, 0]]),
        (lambda x: fx.gather(x, x > 0), [[0, 1, 0], [0, 0, 1]]),
        (lambda x: fx.scatter(x * 2, x > 0, x[:2]), [[2, 0, 0], [1, 0, 0], [0, 1, 0]]),
    ]:
        assert torch.func.jacrev(call)(x).tolist() == expected
    masks = torch.tensor([[True, False, True], [False, True, False]])
    cleared = torch.vmap(lambda x, mask: fx.scatter(x + 1, mask, 0))(x.expand(2, 3), masks)
    assert cleared.tolist() == [[0, 2, 0], [1, 0, 3]]
    assert torch.vmap(fx.gather, (None, 0))(x, torch.eye(3) > 0).tolist() == [[0], [1], [2]]
    with pytest.raises(ValueError, match="must select as many entries"):
        torch.vmap(fx.gather, (None, 0))(x, masks)


def test_an_empty_batch():
    x, index = torch.ones(0, 3), torch.zeros(0, 2, dtype=torch.int64)
    assert torch.vmap(fx.sum)(x).shape == (0,)
    assert torch.vmap(fx.argmax)(x).dtype == torch.int64
    assert torch.vmap(fx.gather)(x, index).shape == (0, 2)
    assert torch.vmap(lambda x: fx.scatter(x.clone(), [0], 1))(x).shape == (0, 3)
    assert torch.vmap(torch.func.grad(fx.var))(x).shape == (0, 3)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "uint16"])
def test_any_type_can_be_moved(name):
    x = torch.tensor([1.0, 2, 4]).to(getattr(torch, name))
    for moved in (
        fx.gather(x, torch.tensor([2, 0, 1])),
        fx.view(x, [2, 0, 1]).copy(),
        fx.scatter(x.clone(), [1, 2, 0], x),
        torch.vmap(lambda x: fx.gather(x, [2, 0, 1]))(x[None])[0],
    ):
        assert (moved.dtype, moved.float().tolist()) == (x.dtype, [4, 1, 2])


def test_what_cannot_be_read_is_named():
    with pytest.raises(TypeError, match="arithmetic needs"):
        fx.sum(torch.ones(2).to(torch.float8_e5m2))
    with pytest.raises(TypeError, match="to_dense"):
        fx.sum(torch.eye(2).to_sparse())
    with pytest.raises(TypeError, match="nested"), warnings.catch_warnings(action="ignore"):
        fx.sum(torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]))
    with pytest.raises(TypeError, match="does not know the type"):
        fx.gather(torch.empty(2, dtype=torch.bits8), [0])


@pytest.mark.parametrize("make", [torch.tensor, np.array], ids=["tensor", "NumPy"])
def test_a_plan_remembers_no_mode(make):
    with torch.inference_mode():
        made_there = fx.plan(make([2, 0, 2]), 3)
    for plan in (fx.plan(make([2, 0, 2]), 3), made_there, pickle.loads(pickle.dumps(made_there))):
        with torch.inference_mode():
            fx.group_reduce(torch.ones(3), plan, "max")
        fx.group_reduce(torch.ones(3, device="meta"), plan)
        x = torch.arange(3.0, requires_grad=True)
        fx.group_reduce(x, plan, "max", fill=0).sum().backward()
        assert x.grad.tolist() == [0, 1, 1]


def test_a_tensor_from_inference_mode_is_written_only_there():
    with torch.inference_mode():
        out = fx.scatter(torch.zeros(2), torch.tensor([1]), 1.0)
    with pytest.raises(RuntimeError, match="inference tensor"):
        fx.scatter(out, torch.tensor([0]), 1.0)


def test_devices_do_not_mix():
    real, meta, i = torch.zeros(2), torch.ones(2, device="meta"), torch.tensor([0, 1])
    for call in (
        lambda: fx.scatter(real, [0], meta[:1]),
        lambda: fx.scatter(real, i.to("meta"), 1.0),
        lambda: fx.scatter(real, i, fx.view(meta, i), "sum"),
        lambda: fx.scatter(meta, i, real),
        lambda: fx.gather(meta, i, out=real),
        lambda: fx.gather(real, i.to("meta")),
        lambda: fx.view(real, i.to("meta")).copy(),
        lambda: fx.sum(real, weights=meta),
        lambda: fx.vecdot(real.clone().requires_grad_(), meta),
    ):
        with pytest.raises(TypeError, match="moves no data between devices"):
            call()
    assert fx.gather(meta, i).is_meta and fx.sum(meta, weights=torch.tensor(2.0)).is_meta


@pytest.mark.parametrize(
    "call",
    [
        lambda new: fx.group_reduce(new(100), new(7, "int64"), size=3),
        lambda new: fx.group_reduce(new(7), new(7), size=3),
        lambda new: fx.scatter(new(3), new(7, "int64"), new(4)),
        lambda new: fx.scatter(new(3, "int32"), new(4, "int64"), new(4), "sum"),
        lambda new: fx.sum(new((2, 3)), 0, out=new(2)),
        lambda new: fx.sum(new(3), weights=new(2)),
        lambda new: fx.max(new(0)),
        lambda new: fx.rolling(new(3), 5),
        lambda new: fx.matmul(new((2, 3)), new((2, 3))),
    ],
)
def test_tensors_without_values_get_the_errors_of_numpy_arrays(call):
    with pytest.raises((TypeError, ValueError, IndexError)) as expected:
        call(lambda shape, dtype="float32": np.zeros(shape, dtype))
    with pytest.raises(expected.type) as found:
        call(lambda n, dtype="float32": torch.zeros(n, dtype=getattr(torch, dtype), device="meta"))
    assert str(found.value) == str(expected.value)


def test_tensors_without_values_need_sizes():
    x, i = torch.ones(3, device="meta"), torch.zeros(3, dtype=torch.int64, device="meta")
    for message, call in [
        ("size must be given", lambda: fx.group_reduce(x, i)),
        ("values of a mask", lambda: fx.gather(x, x > 0)),
        ("values of the index", lambda: fx.plan(i, 3)),
        ("size must be a plain number", lambda: fx.group_reduce(x, i, size=i[0])),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
    assert fx.scatter(x, x > 0, 1.0) is x


def test_torch_functions_gather_a_view_first():
    x, linear = torch.arange(6.0).reshape(3, 2).requires_grad_(), torch.nn.Linear(2, 2)
    for call in (
        lambda v: torch.cat([v, x]),
        lambda v: torch.stack(tensors=(v, v)),
        lambda v: torch.add(x, other=v),
        lambda v: x * v + v @ x.T @ x,
        lambda v: x.clone().add_(v),
        torch.exp,
        linear,
    ):
        results = call(fx.view(x, [2, 2, 0])), call(x[[2, 2, 0]])
        torch.testing.assert_close(*((y, *torch.autograd.grad(y.sum(), x)) for y in results))
    view = fx.view(x.detach(), [2, 2, 0])
    for call in (
        lambda: torch.exp(x.detach(), out=view),
        lambda: torch.sort(x.detach(), out=(view, torch.zeros(3, 2, dtype=torch.int64))),
        lambda: torch.relu_(view),
        lambda: torch.nn.ReLU(inplace=True)(view),
        lambda: torch.nn.init.uniform_(view),
        lambda: torch._foreach_zero_([view]),
    ):
        with pytest.raises(TypeError, match="would write to a copy"):
            call()


def test_a_product_is_written_through_a_view():
    a, b = torch.eye(2), torch.ones(2, 2)
    for run in (lambda f, x: f(x), lambda f, x: torch.vmap(f)(x[None])[0]):
        for op, expected in (("set", 1), ("sum", 2)):

            def multiply(out, op=op):
                fx.matmul(a, b, out=fx.view(out, [1, 1]), op=op)
                return out

            assert run(multiply, torch.zeros(2, 2)).tolist() == [[0, 0], [expected] * 2]


def test_a_changed_index_cannot_change_a_gradient():
    x, host, own = torch.ones(2, requires_grad=True), np.array([0, 0]), torch.tensor([0, 0])
    y, z = fx.gather(x, host), fx.gather(x, own)
    host[:] = own[:] = 1
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [2, 0]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        z.sum().backward()


def python_calls(call):
    """How many of fastidx's own Python functions a repeated call enters."""
    call(), call()
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_globals))
    try:
        call()
    finally:
        sys.setprofile(None)
    return sum(names.get("__name__", "").startswith("fastidx") for names in entered)


def test_a_repeated_call_takes_few_steps():
    x, i, out = torch.ones(6, 2), torch.tensor(LABELS), torch.zeros(4, 2)
    leaf, half, plan, view = x.clone().requires_grad_(), x.bfloat16(), fx.plan(i, 4), fx.view(x, i)
    for limit, call in [
        (20, lambda: fx.group_reduce(x, i, "max", size=4, fill=0)),
        (30, lambda: fx.group_reduce(x, i, size=4, dtype=torch.float64)),
        (20, lambda: fx.group_reduce(half, plan)),
        (30, lambda: fx.group_reduce(view, i, size=4)),
        (20, lambda: fx.scatter(out, i, x, "sum")),
        (35, lambda: fx.group_reduce(leaf, i, size=4)),
        (90, lambda: fx.group_reduce(leaf, i, size=4).sum().backward()),
    ]:
        assert python_calls(call) <= limit


def test_max_over_two_million_edges_takes_under_100_megabytes():
    setup = """
        import torch
        x, g = torch.rand(100_000, 64, requires_grad=True), torch.rand(100_000, 64)
        source, target = torch.randint(100_000, (2, 2_000_000))
        def step(n):
            y = fx.group_reduce(fx.view(x, source[:n]), target[:n], "max", size=100_000, fill=0)
            return torch.autograd.grad(y, x, g)[0].numpy()
        step(9)
    """
    assert extra_megabytes(setup, "step(None)") < 100e6 / 2**20


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, i, **k: fx.gather(x, i, bounds="drop", **k),
        lambda x, i, **k: fx.gather(x, fx.plan(i, 9, bounds="drop"), **k),
        lambda x, i, **k: fx.view(x, i, bounds="drop", **k).copy(),
        lambda x, i, **k: fx.sum(fx.view(x, i, bounds="drop", **k), 1, weights=i[..., None] / 2),
        lambda x, i, **k: fx.max(fx.view(x, i, bounds="drop", **k), 1),
        lambda x, i, **k: fx.group_reduce(fx.view(x, i, bounds="drop", **k), i % 2, "mean"),
    ],
)
def test_a_sparse_gradient_has_the_rows_of_the_dense_one(layer):
    x, i = torch.rand(9, 3, requires_grad=True), torch.tensor([[7, 2, -1], [2, 2, 4]])
    dense, sparse = (
        torch.autograd.grad(layer(x, i, sparse_grad=k).square().sum(), x)[0] for k in (False, True)
    )
    assert sparse.is_coalesced() and sparse.indices().tolist() == [[2, 4, 7]]
    torch.testing.assert_close(sparse.to_dense(), dense)
    traced = torch.func.grad(lambda x: layer(x, i, sparse_grad=True).square().sum())(x)
    torch.testing.assert_close(traced, dense)


def test_sparse_gradients_train_and_say_what_they_need():
    table = torch.nn.Parameter(torch.ones(4, 2))
    optimizer = torch.optim.SparseAdam([table], 0.5)
    fx.sum(fx.view(table, [[1, 1], [3, 1]], sparse_grad=True)).backward()
    optimizer.step()
    assert_allclose(table.detach()[:, 0], [1, 0.5, 1, 0.5], rtol=1e-5)
    for call in (fx.view, fx.gather):
        with pytest.raises(ValueError, match="first axis alone"):
            call(table, [0], 1, sparse_grad=True)
        with pytest.raises(TypeError, match="for PyTorch's tensors"):
            call(np.ones(2), [0], sparse_grad=True)


def test_a_backward_pass_sorts_nothing_that_a_plan_has_sorted():
    x, plans = (
        torch.rand(4, 40, requires_grad=True),
        [fx.plan(i, 4) for i in (LABELS, torch.tensor(LABELS))],
    )
    for op in ("sum", "max", "var"):
        with Recorder() as recorder:
            fx.group_reduce(
                fx.view(x, plans[0]) if op != "sum" else fx.gather(x, plans[0]), plans[1], op
            ).sum().backward()
        calls = [json.loads(args[-1]) for _, args in recorder.calls]
        indices = [call[3][3][0] for call in calls if call[1] in ("scatter.new", "gradient.links")]
        assert indices and set(indices) == {"plan"}


def test_a_plan_is_a_pytree_whose_leaves_are_checked():
    tree, plan, x = torch.utils._pytree, fx.plan(LABELS, 4), torch.arange(6.0)
    moved = tree.tree_map(lambda leaf: leaf.int(), plan)
    for own in (moved, pickle.loads(pickle.dumps(moved))):
        assert (
            fx.group_reduce(x, own).tolist()
            == fx.group_reduce(x.numpy(), own).tolist()
            == [6, 4, 0, 5]
        )
        assert (
            fx.view(x[:4], own).copy().tolist()
            == fx.gather(x.numpy()[:4], own).tolist()
            == LABELS.tolist()
        )
    damaged = tree.tree_map(lambda leaf: leaf.add_(99), plan)
    for call in (
        lambda: fx.group_reduce(x, damaged),
        lambda: fx.scan(x.numpy(), by=damaged),
        lambda: damaged.inverse,
    ):
        with pytest.raises(ValueError, match="plan is damaged"):
            call()
    assert fx.group_reduce(x, plan).tolist() == [6, 4, 0, 5]


def test_autocast_narrows_the_factors_of_products():
    x, table = torch.rand(3, 2, requires_grad=True), torch.rand(2, 2, 2, requires_grad=True)
    for ours, theirs in [
        (lambda: fx.matmul(fx.view(x, [2, 0]), table[0]), lambda: x[[2, 0]] @ table[0]),
        (
            lambda: fx.gather_matmul(x, table, [1, 1, 0]),
            lambda: (x[:, None] @ table[[1, 1, 0]])[:, 0],
        ),
        (lambda: fx.vecdot(x, table[0, 0]), lambda: torch.linalg.vecdot(x, table[0, 0])),
    ]:
        with torch.autocast("cpu"):
            results = ours(), theirs()
            assert fx.sum(x).dtype == torch.float32
        assert results[0].dtype == torch.bfloat16
        found = ((y, *torch.autograd.grad(y.sum(), (x, table))) for y in results)
        torch.testing.assert_close(*found, rtol=0.02, atol=0)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_refused():
    def layer(x):
        return fx.sum(x)

    with pytest.raises(TypeError, match="TorchScript cannot compile fastidx"):
        torch.jit.script(layer)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
def test_a_trace_keeps_no_length_or_value_of_its_example():
    example = torch.rand(3, requires_grad=True), torch.tensor([0, 1, 1])
    for message, call in [
        ("would keep this size", lambda x, i: fx.group_reduce(x, i, size=x.size(0))),
        ("would keep this", lambda x, i: fx.sum(fx.view(x, i))),
        ("size must be given", lambda x, i: fx.group_reduce(x, i)),
        ("values of the index", lambda x, i: fx.gather(x, fx.plan(i, 3))),
        ("traced", lambda x, i: fx.factorize(i).codes),
        ("range or the edges", lambda x, i: fx.histogram(x, 2)[0]),
    ]:
        with pytest.raises(TypeError, match=message):
            torch.jit.trace(call, example)
    with pytest.raises(TypeError, match="size must be given"):
        torch.fx.experimental.proxy_tensor.make_fx(lambda x, i: fx.group_reduce(x, i))(*example)
    traced = torch.jit.trace(lambda x, i: fx.group_reduce(x, i, "max", size=2), example)
    x = torch.arange(5.0, requires_grad=True)
    traced(x, torch.tensor([0, 0, 1, 1, 1])).sum().backward()
    assert x.grad.tolist() == [0, 1, 0, 0, 1]


@pytest.mark.parametrize("name", [name for name in ALL if not name.startswith("windows")])
def test_vmap_agrees_with_a_loop(name):
    call, tensors = function(name), [torch.tensor(x) for x in inputs(name)]
    for varying in {len(tensors), 1}:
        dims = tuple(-1 if k >= len(tensors) - varying else None for k in range(len(tensors)))
        if name.startswith(
            ("scatter", "along", "set", "at", "message", "weighted scatter", "spare")
        ):
            dims = (-1, *dims[1:])  # the tensor that is written
        batch = [
            x if d is None else torch.stack([x, 2 * x, x / 2], d)
            for x, d in zip(tensors, dims, strict=True)
        ]
        each = [
            call(*(x if d is None else x[..., k] for x, d in zip(batch, dims, strict=True)))
            for k in range(3)
        ]
        torch.testing.assert_close(
            torch.vmap(call, dims)(*batch), torch.stack(each), equal_nan=True
        )


def test_vmap_is_one_call_where_the_batch_is_only_another_axis():
    i, plan = torch.tensor(LABELS), fx.plan(LABELS, 6)
    for call in (
        fx.var,
        lambda x: fx.quantile(x, [0.1, 0.5], 0),
        lambda x: fx.gather(x, i),
        lambda x: fx.scatter(x * 1, i, x[0], "sum"),
        lambda x: fx.group_reduce(fx.view(x, plan), i, "max", size=4),
        lambda x: fx.group_softmax(x, plan),
        lambda x: fx.segment_reduce(x, i[:1]),
        lambda x: fx.rolling(x, (2, 2)),
        lambda x: fx.scan(x, by=i),
        lambda x: fx.gather_along(x, i[:, None], 0),
        lambda x: fx.at(x * 1)[i, 1:].add(x[:, :1]),
        lambda x: fx.fold(x, 7),
    ):
        alone = operator_calls(call, [torch.ones(6, 2)])
        assert len(operator_calls(torch.vmap(torch.vmap(call)), [torch.ones(3, 4, 6, 2)])) == len(
            alone
        )


def test_a_plan_is_not_used_on_a_table_that_has_shrunk():
    x = torch.ones(4, 2)
    view = fx.view(x, fx.plan(LABELS, 4))
    x.resize_(1, 2).requires_grad_()
    with pytest.raises(ValueError, match="the plan has size 4"):
        fx.sum(view).backward()


@pytest.mark.parametrize("rows", [3, 300_000])
def test_a_cotangent_may_be_sparse_but_not_batched(rows):
    x = torch.ones(rows, requires_grad=True)
    fx.gather(fx.scan(x), [1], sparse_grad=True).backward()
    assert x.grad[:3].tolist() == [1, 1, 0]
    with pytest.raises(TypeError, match="is_grads_batched"):
        torch.autograd.grad(
            fx.gather(x, torch.tensor([0])), x, torch.ones(2, 1), is_grads_batched=True
        )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "uint64"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: fx.group_reduce(x, i, size=2),
        lambda x, i: fx.group_reduce(x, i),
        lambda x, i: fx.group_reduce(x, (i, i), ("sum", "count")),
        lambda x, i: fx.group_reduce(x, i, size=i[-1:].sum() + 2),
        lambda x, i: fx.gather(x, i.tolist()),
        lambda x, i: fx.sum(fx.view(x, i)),
        lambda x, i: fx.scatter(x, fx.plan(i, len(x)), x.clone()),
        lambda x, i: torch.vmap(lambda row: fx.gather(row, i))(x[None]),
        lambda x, i: fx.factorize(i),
        lambda x, i: fx.Accumulator("sum").update(x),
    ],
)
def test_a_call_leaves_its_tensors_resizable(call, dtype):
    for n in (0, 4):
        values, index = torch.ones(n, dtype=getattr(torch, dtype)), torch.arange(n) % 2
        call(values, index)
        values.resize_(1000), index.resize_(1000)


def test_what_a_call_returns_outlives_the_memory_of_its_arguments():
    index, edges = torch.arange(4), torch.arange(5.0, dtype=torch.float64)
    by, plan, bins = fx.factorize(index), fx.plan(index, 4), fx.bins(np.arange(4.0), edges)
    for tensor in (index, edges):
        tensor.fill_(-1).untyped_storage().resize_(0)
    assert by.keys.tolist() == bins.edges.tolist()[:4] == [0, 1, 2, 3]
    assert fx.gather(np.arange(4), plan).tolist() == [0, 1, 2, 3]


SAVING = {
    "prod": lambda x, w, i: fx.prod(x),
    "max": lambda x, w, i: fx.group_reduce(x, i, "max", size=3, fill=0),
    "weights": lambda x, w, i: fx.var(x, weights=w, where=i > 0),
    "softmax": lambda x, w, i: fx.group_softmax(x, (i, i), size=(3, 3)),
    "gather": lambda x, w, i: fx.gather(x, i),
    "views": lambda x, w, i: fx.vecdot(fx.view(x, i), fx.view(w, i)),
    "a sum through a view": lambda x, w, i: fx.group_reduce(fx.view(x, i), i, size=3),
    "a NumPy view": lambda x, w, i: fx.vecdot(x, fx.view(np.ones(1, "f"), [0] * 4)),
    "a list": lambda x, w, i: fx.group_reduce(x, i.tolist(), "prod"),
    "a product": lambda x, w, i: fx.matmul(x[None], w[:, None]),
}


def saving_arguments():
    x, w = torch.tensor([[2.0, 3, 5, 7], [1, 2, 4, 3]], requires_grad=True)
    return x, w, torch.tensor([0, 2, 2, 1])


@pytest.mark.parametrize("name", SAVING)
def test_a_gradient_reads_what_hooks_have_saved(name):
    x, w, i = saving_arguments()
    expected = torch.autograd.grad(SAVING[name](x, w, i).sum(), x)
    copies = x * 1, w * 1, i * 1
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        y = SAVING[name](*copies)
    loss = y.sum()
    for tensor in (*copies, y):
        tensor.detach().zero_()
    torch.testing.assert_close(torch.autograd.grad(loss, x), expected)


@pytest.mark.parametrize("name", SAVING)
def test_a_checkpoint_frees_the_arguments_of_a_call(name):
    (x, w, i), storages = saving_arguments(), []

    def step(x, w, i):
        copies = x * 1, w * 1, i * 1
        storages.extend(weakref.ref(tensor.untyped_storage()) for tensor in copies)
        return SAVING[name](*copies).sum()

    loss = torch.utils.checkpoint.checkpoint(step, x, w, i, use_reentrant=False)
    assert [storage() for storage in storages] == [None] * 3
    torch.testing.assert_close(*(torch.autograd.grad(y, x) for y in (loss, step(x, w, i))))


def test_memory_may_be_freed_and_filled_again_before_the_backward_pass():
    """As the shards of a parameter are, in distributed training."""
    x = torch.tensor([2.0, 3.0], requires_grad=True)
    y, storage = fx.prod(x), x.untyped_storage()
    x.data.zero_(), storage.resize_(0), storage.resize_(4096)
    x.data.copy_(torch.tensor([2.0, 3.0]))
    assert torch.autograd.grad(y, x)[0].tolist() == [3, 2]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x[1:, 2:],
        lambda x: x.T,
        lambda x: x[::2, ::3],
        lambda x: x[1].expand(3, -1),
        lambda x: x[2, 3],
        lambda x: x[:0],
        lambda x: torch.nn.Parameter(x, requires_grad=False),
    ],
)
def test_tensors_of_every_plain_type_are_read_where_they_lie(arrange):
    for dtype in "?bhilBHIefdFD":
        x = arrange(torch.from_numpy((np.arange(30).reshape(5, 6) % 7).astype(dtype)))
        assert fx.sum(x).item() == sum(x.flatten().tolist()), dtype


def test_lazy_tensors_are_read_and_written_as_their_values():
    z = torch.tensor([1 + 2j, 3 + 4j])
    assert fx.sum(z.conj()).item() == 4 - 6j and fx.sum(z.conj().imag).item() == -6
    assert fx.sum(torch._efficientzerotensor(3)).item() == 0
    original = torch.zeros(3)
    clone = torch._lazy_clone(original)  # which shares the memory until one is written
    fx.scatter(clone, torch.tensor([1]), 5.0)
    assert clone.tolist() == [0, 5, 0] and original.tolist() == [0, 0, 0]


def test_a_missing_private_name_is_named():
    code = """import torch, fastidx, pytest
del torch._C._len_torch_dispatch_stack
with pytest.raises(ImportError, match="cannot use PyTorch .*_len_torch_dispatch_stack"):
    fastidx.sum(torch.ones(1))
"""
    run_python(code)


def test_one_file_has_the_private_names_of_pytorch():
    private = re.compile(r"\b(torch|forward_ad)(\.\w+)*\.(_[a-zA-Z]|experimental)")
    files = Path(fx.__file__).parent.rglob("*.py")
    assert [x.name for x in files if private.search(x.read_text())] == ["internals.py"]


def test_tensors_are_borrowed_without_the_exchange_interface_of_newer_releases():
    older = SimpleNamespace(**vars(torch) | {"Tensor": object})
    borrowed = needs("fastidx._frameworks.dlpack").Borrower(older).array
    x = torch.arange(24).reshape(2, 3, 4)
    for tensor in (x.mT[1:, ::2], x[0, 0, 1], x[:0], x.cdouble(), x > 2):
        assert_array_equal(borrowed(tensor), tensor.numpy(), strict=True)
    borrowed(x[1])[0, 0] = -1
    assert x[1, 0, 0] == -1
    for tensor in (x.to_sparse(), x.to("meta"), x.bfloat16(), x.cfloat().conj()):
        assert borrowed(tensor) is None
