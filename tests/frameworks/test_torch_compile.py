import pickle
import subprocess
import sys

import numpy as np
import pytest
from differentiable import LABELS
from machine import needs

import fastidx as fx

torch = needs("torch")
# PyTorch's own modules warn about each other as they are imported.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


@pytest.fixture(autouse=True)
def _fresh_compiler():
    yield
    torch.compiler.reset()


def compile_whole(call, **keywords):
    return torch.compile(call, backend="aot_eager", fullgraph=True, **keywords)


def assert_compiles(call, x, *others, compiler=compile_whole):
    """The result and the gradient of `x` are those of the eager call."""
    x = x.clone().requires_grad_()
    results = call(x, *others), compiler(call)(x, *others)
    torch.testing.assert_close(*((y, *torch.autograd.grad(y.square().sum(), x)) for y in results))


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


def test_a_compiled_call_raises_for_a_total_beyond_int64():
    with pytest.raises(OverflowError, match="holds 9223372036854775813"):
        compile_whole(lambda x: fx.sum(x))(torch.tensor([2**63, 5], dtype=torch.uint64))


X, INDEX = torch.arange(12.0).reshape(6, 2), torch.tensor(LABELS)
SIZE = np.int64(5)
WHOLE = {
    "types": lambda x, i: fx.sum(x, 0, dtype=np.float64) + fx.sum(x, 0, dtype="float32"),
    "scalars": lambda x, i: fx.max(x, 1, initial=2.5, where=x > 4) + fx.sum(x, 1, weights=0.5),
    "a NumPy fill": lambda x, i: fx.group_reduce(x, i, "max", size=5, fill=np.float32(2)),
    "a NumPy size": lambda x, i: fx.group_reduce(x, i, size=SIZE),
    "a computed size": lambda x, i: fx.group_reduce(x, i, size=i.max() + 1),
    "a set by a mask": lambda x, i: fx.scatter(x * 2, i > 0, 1.0),
    "a sum by a mask": lambda x, i: fx.at(x * 2)[x > 3].add(1.0),
    "a key": lambda x, i: fx.at(x)[i[1:], None, ::-1].get(),
    "several labels": lambda x, i: fx.group_reduce(x, (i, i % 2), "var", size=(4, 2), fill=0),
    "parts of a view": lambda x, i: fx.view(x, i)[1:, 0] * fx.view(x, i, bounds="drop")[:5, 1],
    "picks from a view": lambda x, i: fx.view(x, i)[i] + fx.view(x, i)[i, 1:],
    "a view of a view": lambda x, i: fx.sum(fx.view(fx.view(x, i), [1, 2]), 0),
    "torch on a view": lambda x, i: torch.cat([fx.view(x, i), x]) + torch.exp(fx.view(x, [0])),
    "a tensor and a view": lambda x, i: x * fx.view(x, i),
    "NumPy data": lambda x, i: fx.vecdot(x, np.ones(2, np.float32)),
    "segments": lambda x, i: fx.segment_reduce(fx.segment_softmax(x, [0, 2, 6]), [0, 1, 6], "max"),
    "out": lambda x, i: fx.mean(x, 0, out=torch.zeros(2)),
    "as_strided": lambda x, i: fx.as_strided(x * 1, (2, 2), (8, 4)),
    "scans and medians": lambda x, i: fx.scan(x, "max", by=i) + fx.median(x, 0),
    "rolling": lambda x, i: fx.rolling(x, 3, "max", axis=0, align="center"),
}


@pytest.mark.parametrize("name", WHOLE)
def test_calls_that_compile_whole(name):
    assert_compiles(WHOLE[name], X, INDEX)


def test_a_view_is_written_through_and_passed_in():
    def step(x, i):
        out = x * 1
        view = fx.view(out, i)
        view[:, 0] = x[:, 1]
        view += 1
        fx.matmul(x, x[:2], out=view, op="sum")
        return out

    assert_compiles(step, X, INDEX)
    view = fx.view(X, INDEX)
    assert_compiles(lambda x, view: fx.vecdot(view, x), X, view)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # which the compiler itself reads
@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: fx.group_reduce(x, i),
        lambda x, i: fx.group_reduce(x, i, size=i.max() + 1),
        lambda x, i: fx.group_reduce(x, i, size=SIZE, fill=np.float32(1) * SIZE),
        lambda x, i: fx.group_softmax(x, fx.plan(i, 4)),
        lambda x, i: fx.view(x, i)[2] * 2,
    ],
    ids=["no size", "a computed size", "NumPy scalars", "a plan", "a row"],
)
def test_calls_that_need_values_break_the_graph(call):
    assert_compiles(call, X, INDEX, compiler=lambda f: torch.compile(f, backend="aot_eager"))


@pytest.mark.parametrize("make", [torch.tensor, np.array], ids=["tensor", "NumPy"])
def test_any_plan_compiles(make):
    def step(x, plan):
        return fx.group_reduce(fx.group_softmax(x, plan), plan, "max", fill=0) + fx.max(
            fx.view(x[:4], plan), 0
        )

    compiled = compile_whole(step)
    for labels in (LABELS, LABELS // 2, LABELS[::-1].copy()):
        plan = pickle.loads(pickle.dumps(fx.plan(make(labels), 4)))
        assert_compiles(step, X, plan, compiler=lambda _: compiled)


@pytest.mark.parametrize("op", ["sum", "mean", "max", "softmax", "set"])
def test_lengths_that_depend_on_values(op):
    def step(x, source, target):
        kept = source != target
        rows, target = fx.view(x, source[kept]), target[kept]
        if op == "set":
            return fx.scatter(x * 1, target, rows)
        if op == "softmax":
            shares = fx.group_softmax(fx.vecdot(rows, fx.gather(x, target)), target, size=len(x))
            return fx.group_reduce(rows, target, size=len(x), weights=shares[:, None])
        return fx.group_reduce(rows, target, op, size=len(x), fill=0)

    compiled, source = compile_whole(step), torch.arange(6)
    for target in (INDEX, source, torch.tensor([1, 1, 2, 3, 4, 5])):  # 5, 0 and 1 are kept
        assert_compiles(step, X / 9, source, target, compiler=lambda _: compiled)


def test_changing_lengths_compile_once():
    def step(x, i):
        pooled = fx.rolling(fx.at(x)[1:, 0].get(), 2, "max") + fx.windows(x[1:, 1], 2).sum(1)
        return pooled.sum() + fx.segment_reduce(x, i.sort().values, "mean", fill=0)

    compiled = compile_whole(step, dynamic=True)
    assert_compiles(step, X, INDEX, compiler=lambda _: compiled)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_compiles(step, X.repeat(2, 1), INDEX.repeat(2), compiler=lambda _: compiled)


def test_the_first_use_of_a_tensor_may_be_compiled():
    code = (
        "import torch, fastidx as fx\n"
        "f = torch.compile(lambda x: fx.sum(fx.view(x, [1, 1])), backend='eager', fullgraph=True)\n"
        "assert f(torch.ones(2)) == 2\n"
        "torch.compiler.set_stance('fail_on_recompile')\n"
        "assert f(torch.ones(2)) == 2"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bins_and_histograms_compile_into_one_graph():
    def call(x, w):
        counts, edges = fx.histogram(x, 4, (0, 1), weights=w)
        by = fx.bins(x, (0.0, 0.3, 0.5, 1.0))
        return counts + edges[1:], *fx.group_reduce(w, by, ("mean", "std"), fill=0)

    x, w = torch.linspace(0, 1.1, 20), torch.linspace(1, 2, 20, requires_grad=True)
    results = torch.compile(call, fullgraph=True, backend="aot_eager")(x, w), call(x, w)
    torch.testing.assert_close(
        *((*y, *torch.autograd.grad(y[0].sum() + y[2].sum(), w)) for y in results)
    )


def test_what_needs_values_breaks_the_graph():
    def call(x, edges):
        acc = fx.Accumulator("max")
        acc.update(x * 2)
        return (
            fx.group_reduce(x, fx.factorize(x > 0.5)),
            fx.histogram(x + 1, 3)[0],
            fx.bins(x, edges).codes,
            acc.result(),
        )

    arguments = torch.linspace(0, 1, 9), torch.tensor([0, 0.2, 1])
    torch.testing.assert_close(
        torch.compile(call, backend="aot_eager")(*arguments), call(*arguments)
    )
