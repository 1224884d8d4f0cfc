"""The functions of fastidx.torch_scatter, against plain loops over torch_scatter's rules."""

import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from machine import extra_megabytes, needs, run_python
from numpy.testing import assert_allclose, assert_array_equal

torch, ts = needs("torch"), needs("fastidx.torch_scatter")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
CAN_COMPILE = torch.__version__ >= "2.13"
compiles = pytest.mark.skipif(not CAN_COMPILE, reason="an older compiler cannot follow fastidx")


def by_loop(op, values, old, rounding=math.floor):
    """One slot's result from its (position, value) pairs; `old` is None without `out`."""
    xs = [x for _, x in values]
    if op in ("min", "max"):
        best = {"min": min, "max": max}[op](
            [(None, old)] * (old is not None) + values, key=lambda pair: pair[1], default=(None, 0)
        )
        return best[::-1]
    if op == "mul":
        return math.prod(xs) * (1 if old is None else old), None
    if op == "std":
        squares = np.var(xs) * len(xs) if xs else 0
        return math.sqrt((squares + (old or 0)) / (max(len(xs) - 1, 1) + 1e-6)), None
    if op == "logsumexp":
        return np.logaddexp.reduce(xs + [old] * (old is not None)) if xs else old or 0, None
    total = (sum(xs) + (old or 0)) / (max(len(xs), 1) if op == "mean" else 1)
    return rounding(total) if all(type(x) is int for x in xs) and xs else total, None


def check(found, op, src, labels, dim, size, old=None, **keywords):
    """`labels` has the shape of `src`."""
    values, places = found if op in ("min", "max") else (found, None)
    assert values.shape == (*src.shape[:dim], size, *src.shape[dim + 1 :])
    assert values.dtype == src.dtype
    for slot in np.ndindex(values.shape):
        line = (*slot[:dim], slice(None), *slot[dim + 1 :])
        pairs = [(k, x) for k, x in enumerate(src[line].tolist()) if labels[line][k] == slot[dim]]
        value, place = by_loop(op, pairs, None if old is None else old[slot].item(), **keywords)
        assert values[slot].item() == pytest.approx(value, rel=1e-9, abs=1e-9)
        assert places is None or places[slot] == (src.shape[dim] if place is None else place)


def drawn(draw, floats=False):
    shape = draw.shape(most=30)
    src = torch.tensor(draw.rng.integers(-3, 4, shape))
    return src.double() if floats or draw.chance() else src, draw.one(range(len(shape)))


def leading(draw, src, dim, last):
    """The shape of an index that ends along `dim`, and broadcasts before it."""
    return (*(draw.one([1, n]) for n in src.shape[:dim]), last)


def whole(index, src):
    return index[(..., *[None] * (src.ndim - index.ndim))].expand(src.shape).numpy()


def drawn_index(draw, src, dim):
    """An index in any of the forms that broadcast, and the same in the shape of `src`."""
    if draw.chance(3):
        index = torch.tensor(draw.rng.integers(0, 3, src.shape[dim]))
        return index, whole(index[(None,) * dim], src)
    shape = [
        draw.one([1, n, n]) for n in src.shape[: draw.one(range(min(2, src.ndim), src.ndim + 1))]
    ]
    index = torch.tensor(draw.rng.integers(0, 3, shape))
    labels = whole(index, src)
    return torch.tensor(labels) if draw.chance(4) else index, labels


@pytest.mark.parametrize("op", ["sum", "mul", "mean", "min", "max", "std", "logsumexp"])
@given(st.data())
def test_scatter(op, data):
    draw = Draw(data)
    src, dim = drawn(draw, op in ("std", "logsumexp", "mul"))
    (index, labels), size = drawn_index(draw, src, dim), draw.one([None, 4])
    length = size or (int(index.max()) + 1 if index.numel() else 0)
    shape = (*src.shape[:dim], length, *src.shape[dim + 1 :])
    old = torch.tensor(draw.rng.integers(0, 3, shape)).to(src.dtype) if draw.chance(3) else None
    out = None if old is None else old.clone()
    found = getattr(ts, f"scatter_{op}")(src, index, dim - draw.one([0, src.ndim]), out, size)
    check(found, op, src, labels, dim, length, old)
    first = found[0] if op in ("min", "max") else found
    assert out is None or op == "std" or first is out
    if out is None and op not in ("std", "logsumexp"):
        found = ts.scatter(src, index, dim, dim_size=size, reduce=op)
        assert_array_equal(found, first, strict=True)


@given(st.data())
def test_softmax(data):
    draw = Draw(data)
    src, dim = drawn(draw, floats=True)
    index, labels = drawn_index(draw, src, dim)
    powers = np.exp(src.numpy())
    totals = sum(
        (labels == k) * np.sum(powers * (labels == k), dim, keepdims=True) for k in range(3)
    )
    assert_allclose(ts.scatter_softmax(src, index, dim), powers / totals)
    assert_allclose(ts.scatter_log_softmax(src, index, dim), np.log(powers / totals), atol=1e-11)


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
@given(st.data())
def test_segments_and_their_gathers(op, data):
    draw = Draw(data)
    src, dim = drawn(draw)
    n = src.shape[dim]
    offsets = np.sort(draw.rng.integers(0, n + 1, leading(draw, src, dim, 5)))
    offsets[..., 0], offsets[..., -1] = 0, n
    index = torch.tensor((offsets[..., None, 1:] <= np.arange(n)[:, None]).sum(-1))
    indptr, labels = torch.tensor(offsets), whole(index, src)
    for found in (
        getattr(ts, f"segment_{op}_csr")(src, indptr),
        getattr(ts, f"segment_{op}_coo")(src, index, dim_size=4),
    ):
        check(found, op, src, labels, dim, 4, rounding=math.trunc)
    table = ts.segment_coo(src, index, dim_size=4, reduce=op)
    out = torch.full_like(table, 9)
    assert ts.segment_csr(src, indptr, out, op) is out and out.equal(table)
    spread = np.take_along_axis(table.numpy(), labels, dim)
    assert_array_equal(ts.gather_coo(table, index), spread, strict=True)
    assert_array_equal(ts.gather_csr(table, indptr, torch.empty_like(src)), spread, strict=True)


def test_the_module_has_all_25_functions_and_each_has_its_gradient():
    src = torch.tensor([[1.0, 7], [3, 5], [2, 8], [6, 4]], dtype=torch.float64, requires_grad=True)
    index, indptr = torch.tensor([0, 0, 3, 3]), torch.tensor([0, 2, 2, 2, 4])
    assert len(ts.__all__) == 25
    for name in ts.__all__:
        arguments = (indptr,) if "csr" in name else (index,) if "coo" in name else (index, 0)
        assert torch.autograd.gradcheck(getattr(ts, name), (src, *arguments))


def test_only_the_first_extreme_gets_a_gradient_and_nan_is_skipped():
    src = torch.tensor([2.0, 2, np.nan, np.nan], requires_grad=True)
    values, places = ts.scatter_max(src, torch.tensor([0, 0, 0, 1]))
    values.sum().backward()
    assert (values.tolist(), places.tolist(), src.grad.tolist()) == ([2, 0], [0, 4], [1, 0, 0, 0])

    def by_name(x):
        return ts.scatter(x, torch.tensor([0, 0, 0, 1]), reduce="max")

    assert by_name(src.detach()).tolist() == [2, 0]
    assert torch.autograd.grad(by_name(src).sum(), src)[0].tolist() == [1, 0, 0, 0]
    with torch.no_grad():
        assert torch.func.jvp(by_name, (src,), (torch.arange(1.0, 5),))[1].tolist() == [1, 0]


def test_an_extreme_by_name_finds_no_positions(monkeypatch):
    monkeypatch.delattr("fastidx._frameworks.torch.scatter_ops.extreme")
    src, index = torch.tensor([-np.inf, 3, 2]), torch.tensor([0, 2, 2])
    assert ts.scatter(src, index, reduce="max").tolist() == [-np.inf, 0, 3]
    for gap, first in [(0, 2), (np.nan, 1)]:
        rows = torch.tensor([[1.0], [2 + gap], [gap]]).expand(3, 2000)
        found = ts.scatter(rows, torch.tensor([0, 0, 2]), 0, reduce="max")
        assert found.unique(dim=1).tolist() == [[first], [0], [0]]
    assert ts.segment_coo(src, index, reduce="min").tolist() == [-np.inf, 0, 2]
    assert ts.segment_csr(src > 2, torch.tensor([0, 0, 3]), reduce="max").tolist() == [False, True]


def test_a_sum_or_product_changes_only_its_own_part_of_out():
    src, index = torch.full((3, 1), 2.0, requires_grad=True), torch.tensor([0, 0, 1])
    for function, first in [(ts.scatter_add, [5, 3]), (ts.scatter_mul, [4, 2])]:
        for values in (src.detach(), src):
            out = torch.ones(2, 3)
            assert function(values, index, 0, out=out) is out
            assert out.T.tolist() == [first, [1, 1], [1, 1]]
        assert torch.autograd.grad(out.sum(), src)[0].min() == 1


def test_a_sum_into_out_makes_no_tensor_of_its_size():
    setup = """
        import torch, fastidx.torch_scatter as ts
        out, src, index = torch.ones(2**22, 4), torch.ones(3, 4), torch.tensor([0, 7, 7])
        ts.scatter_add(src, index, 0, out[:9])
    """
    assert extra_megabytes(setup, "ts.scatter_add(src, index, 0, out)[:1].numpy()") < 8


def test_no_other_result_is_broadcast_to_out():
    src, index, indptr = torch.ones(2, 1), torch.tensor([0, 1]), torch.tensor([0, 1, 2])
    names = [f"scatter_{op}" for op in ("mean", "min", "max", "std", "logsumexp")]
    names += ["segment_mean_coo", "gather_coo", *(name for name in ts.__all__ if "csr" in name)]
    for name in names:
        arguments = (indptr,) if "csr" in name else (index,) if "coo" in name else (index, 0)
        out = torch.zeros(2, 3)
        with pytest.raises(ValueError, match=r"out has shape \(2, 3\), but must have \(2, 1\)"):
            getattr(ts, name)(src, *arguments, out=out)
        assert not out.any()


def test_logsumexp_keeps_nan_and_infinities():
    src = torch.tensor([np.nan, 1, np.inf, 1, -np.inf])
    index = torch.tensor([0, 0, 1, 1, 2])
    assert_array_equal(ts.scatter_logsumexp(src, index, dim_size=4), [np.nan, np.inf, -np.inf, 0])
    assert_array_equal(ts.scatter_logsumexp(src, index, out=torch.ones(4)), [np.nan, np.inf, 1, 1])


@pytest.mark.parametrize(("dtype", "value"), [("int8", 100), ("uint8", 200), ("float16", 60000)])
def test_a_mean_does_not_overflow_on_the_way(dtype, value):
    src, index = torch.full((2,), value, dtype=getattr(torch, dtype)), torch.tensor([0, 0])
    for mean in (
        ts.segment_mean_csr(src, torch.tensor([0, 2])),
        ts.segment_mean_coo(src, index),
        ts.scatter_mean(src, index),
        ts.scatter_mean(src, index, out=src[:1] * 0),
    ):
        assert (mean.tolist(), mean.dtype) == ([value], src.dtype)


def test_a_total_beyond_the_type_of_src_is_refused():
    src, index = torch.tensor([100, 100], dtype=torch.int8), torch.tensor([0, 0])
    for call in (
        lambda x: ts.scatter_sum(x, index, dim_size=1),
        lambda x: ts.scatter_mul(x, index, dim_size=1),
        lambda x: ts.segment_sum_csr(x, torch.tensor([0, 2])),
    ):
        for way in (
            call,
            lambda x, call=call: torch.vmap(call)(x[None])[0],
            torch.compile(call, backend="aot_eager", fullgraph=True) if CAN_COMPILE else call,
        ):
            fitting = way(src // 50)
            assert (fitting.tolist(), fitting.dtype) == ([4], torch.int8)
            with pytest.raises(OverflowError, match=r"beyond torch\.int8\. Convert src"):
                way(src)
    assert ts.scatter_sum(src, index, out=src[:1] * 0).tolist() == [-56]


def test_no_offsets_mean_no_segments():
    src, indptr = torch.zeros(0, 4), torch.zeros(0, dtype=torch.int64)
    for op in ("sum", "mean", "min", "max"):
        assert ts.segment_csr(src, indptr, reduce=op).shape == (0, 4)
        assert ts.segment_csr(src.T, indptr.expand(4, 0), reduce=op).shape == (4, 0)
    assert ts.gather_csr(src, indptr).shape == (0, 4)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
def test_bad_calls_are_named():
    src, index = torch.ones(2, 2), torch.tensor([0, 1])
    for error, message, call in [
        (ValueError, "must be one of: sum", lambda: ts.scatter(src, index, reduce="amax")),
        (ValueError, "must hold floats", lambda: ts.scatter_softmax(index, index)),
        (IndexError, "is 1", lambda: ts.scatter_sum(src, index, dim_size=1)),
        (ValueError, "must rise", lambda: ts.segment_csr(src, torch.tensor([[0, 2], [2, 1]]))),
        (ValueError, "offsets", lambda: ts.segment_csr(src, index * 3)),
        (IndexError, r"gather_coo: index\[0\] is -1, but", lambda: ts.gather_coo(src, index - 1)),
        (IndexError, "scatter_sum: .* is -1", lambda: ts.scatter_sum(src, index - 1, 0, src * 0)),
        (IndexError, "scatter_mul: .* is -1", lambda: ts.scatter_mul(src, index - 1, 0, src * 0)),
        (ValueError, "each of the 1 segments", lambda: ts.gather_csr(src, index)),
        (ValueError, "out has 1 axes", lambda: ts.scatter_sum(src, index, 0, src[0])),
        (ValueError, "out has shape", lambda: ts.scatter_sum(src, index, 0, torch.ones(2, 1))),
        (TypeError, "type of src", lambda: ts.scatter_max(index, index, 0, index.byte())),
        (TypeError, "give dim_size", lambda: torch.jit.trace(ts.scatter_sum, (src, index))),
        (TypeError, "give out", lambda: torch.jit.trace(ts.gather_csr, (src[:1], index))),
    ]:
        with pytest.raises(error, match=message):
            call()


@compiles
@pytest.mark.parametrize("lines", [0, 1], ids=["shared", "one for each line"])
@pytest.mark.parametrize("name", ts.__all__)
def test_no_function_breaks_a_graph_if_its_size_is_given(name, lines):
    src = torch.arange(8.0).reshape(2, 4) % 3
    index = torch.tensor(
        [[0, 2, 2, 2, 4], [0, 1, 2, 3, 4]] if "csr" in name else [[0, 0, 3, 3]] * 2
    )
    src, index = (src, index) if lines else (src[0], index[0])
    keywords = {"reduce": "max"} if name in ("scatter", "segment_coo", "segment_csr") else {}
    if name == "gather_csr":
        keywords["out"] = torch.zeros_like(src)
    elif name != "gather_coo" and "csr" not in name:
        keywords["dim_size"] = 5

    def layer(src, index):
        return getattr(ts, name)(src, index, **keywords)

    torch.compiler.reset()
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    found = compiled(src, index)
    found = found.clone() if name == "gather_csr" else found
    torch.testing.assert_close(found, layer(src, index))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_model_fails_only_where_it_calls_a_function():
    def layer(src: torch.Tensor, index: torch.Tensor, fused: bool):
        if fused:
            return ts.scatter_max(src, index, dim_size=2)[0] + ts.scatter(src, index, reduce="min")
        return src + 1

    torch.jit.save(torch.jit.script(layer), stored := io.BytesIO())
    scripted, index = torch.jit.load(io.BytesIO(stored.getvalue())), torch.tensor([0])
    assert scripted(torch.ones(1), index, False).tolist() == [2]
    with pytest.raises(torch.jit.Error, match="TorchScript cannot run fastidx"):
        scripted(torch.ones(1), index, True)
    for name in ts.__all__:
        assert torch.jit.script(getattr(ts, name)).schema.arguments[0].name == "src"


def test_the_package_can_stand_in_for_torch_scatter():
    needs("torch_geometric")
    code = """import sys, torch, warnings
import fastidx.torch_scatter
for name in [name for name in sys.modules if name.startswith("fastidx.torch_scatter")]:
    sys.modules[name.removeprefix("fastidx.")] = sys.modules[name]
import torch_scatter
from torch_scatter.composite import scatter_softmax
from torch_scatter.composite.std import scatter_std
from torch_scatter.scatter import scatter_add
from torch_scatter.segment_coo import gather_coo
from torch_scatter.segment_csr import segment_csr
from torch_scatter.utils import broadcast
assert torch_scatter.__version__ == "2.1.2" and torch_scatter.segment_csr is segment_csr
assert broadcast(torch.arange(2), torch.ones(1, 2, 3), -2).tolist() == [[[0] * 3, [1] * 3]]
warnings.simplefilter("ignore")
import torch_geometric
assert torch_geometric.typing.WITH_TORCH_SCATTER
layer, arguments = torch_geometric.nn.GCNConv(2, 2), (torch.eye(2), torch.tensor([[0], [1]]))
assert torch.jit.script(layer)(*arguments).equal(layer(*arguments))
"""
    run_python(code)
