import numpy as np
import pytest
from differentiable import CASES, EXPRESSIONS, INDEX, LABELS, function, inputs
from inputs import GROUP_OPS
from machine import needs
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

torch = needs("torch")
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
    assert "call_" in operator.name()
    torch.library.opcheck(operator, args)


def layer(x, w, source, target):
    scores = fx.vecdot(fx.view(x, source), fx.view(x, target))
    shares = fx.group_softmax(scores * w, target, size=x.shape[0])
    out = fx.scatter(x.clone(), target, fx.view(x, source), "sum", weights=shares[:, None])
    fx.at(out)[[0], ..., 1:].multiply(2.0)
    pooled = fx.group_reduce(out, source[: len(x)], "max", size=x.shape[0], fill=0)
    return fx.mean(pooled, 0, dtype=torch.float64) + fx.gather(out, np.array([0, 1])).sum()


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_compiling_needs_no_graph_break(backend, dynamic):
    torch.manual_seed(0)
    compiled = torch.compile(layer, backend=backend, fullgraph=True, dynamic=dynamic)
    for k, (nodes, edges) in enumerate([(5, 20), (7, 31)][: 1 + dynamic]):
        x, w = (
            torch.randn(s, dtype=torch.float64, requires_grad=True) for s in [(nodes, 3), edges]
        )
        arguments = (x, w, *torch.randint(nodes, (2, edges)).unbind())
        with torch.compiler.set_stance("fail_on_recompile" if k else "default"):
            results = [call(*arguments) for call in (layer, compiled)]
        found = [(y, *torch.autograd.grad(y.sum(), (x, w))) for y in results]
        torch.testing.assert_close(*found)


def test_compiling_windows_plans_and_updates_of_an_argument():
    plan = fx.plan(torch.tensor(LABELS), 4)

    def step(out, x):
        fx.scatter(out, plan, fx.rolling(x, 2, "max", align="trailing"), "sum")
        return fx.fold(fx.windows(x, 3), 6)

    x, outs = torch.arange(6.0, requires_grad=True), torch.zeros(2, 4)
    with torch.no_grad():
        step(outs[0], x), torch.compile(step, backend="aot_eager", fullgraph=True)(outs[1], x)
    assert outs[0].tolist() == outs[1].tolist() == [6, 4, 0, 5]
    torch.compile(step, backend="aot_eager", fullgraph=True)(torch.zeros(4), x).sum().backward()
    assert x.grad.tolist() == [1, 2, 3, 3, 2, 1]


def test_a_compiled_call_raises_for_a_bad_index():
    compiled = torch.compile(lambda x, i: fx.gather(x, i), backend="aot_eager", fullgraph=True)
    with pytest.raises(IndexError, match=r"index\[0\] is 3"):
        compiled(torch.zeros(3), torch.tensor([3]))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "bfloat16", "float32", "complex64"])
def test_results_have_the_types_that_tracing_expects(dtype):
    x, index = torch.ones(6, 2, dtype=getattr(torch, dtype)), torch.tensor(LABELS)
    for op in GROUP_OPS:
        try:
            real = fx.group_reduce(x, index, op, size=4)
        except TypeError:
            continue
        traced = fx.group_reduce(x.to("meta"), index.to("meta"), op, size=4)
        assert (real.shape, real.dtype) == (traced.shape, traced.dtype)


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
    x = torch.ones(3)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(fx.sum, (x,), (x,))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError):
        fx.scatter(x.clone(), [0], torch.autograd.forward_ad.make_dual(x, x)[:1])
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
    with pytest.raises(NotImplementedError):
        torch.func.hessian(fx.var)(x[0])
