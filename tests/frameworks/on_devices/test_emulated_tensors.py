"""The route of CUDA tensors, on the emulator. CPU tensors pose as them, and lend their memory."""

import gc

import emulator
import machine
import numpy as np
import pytest
from differentiable import CASES, EXPRESSIONS, function, inputs
from machine import needs
from mirror import mapped, to_device

import fastidx as fx

torch = needs("torch")
pytestmark = pytest.mark.skipif(machine.device != "emulator", reason="it needs the emulator")


@pytest.fixture
def pose(monkeypatch):
    """A function, from whose call on every tensor is a CUDA tensor."""
    from fastidx._frameworks.dlpack import Borrower
    from fastidx._frameworks.torch import cuda, eager, memory

    def start():
        monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        monkeypatch.setattr(torch.Tensor, "get_device", lambda _: 1, raising=False)
        monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None, raising=False)
        borrower = Borrower(torch)  # which now asks each tensor where it is
        monkeypatch.setattr(eager, "all_borrowed", borrower.arrays)
        for module in (eager, memory):
            monkeypatch.setattr(module, "borrowed", borrower.array)
        monkeypatch.setattr(cuda, "_torch_device", lambda _: torch.device("cpu"))
        monkeypatch.setattr(cuda, "stream_handle", lambda _: 0)

    return start


def with_tensors(called, first, *args, **keywords):
    def placed(x):
        if isinstance(x, fx.Plan):
            return mapped(to_device, x)
        return torch.tensor(x) if type(x) is np.ndarray else x

    if "where" in keywords:
        keywords["where"] = torch.tensor(keywords["where"])
    first = first * 1 if called in (fx.scatter, fx.scatter_along) else first
    return called(first, *map(placed, args), **keywords)


def result_and_gradients(call, name):
    leaves = [torch.tensor(x, requires_grad=True) for x in inputs(name)]
    result = call(*leaves)
    cotangent = torch.arange(1, result.numel() + 1).reshape(result.shape).to(result)
    return [result, *torch.autograd.grad(result, leaves, cotangent, materialize_grads=True)]


@pytest.mark.parametrize("name", list(CASES)[::3])
def test_results_and_gradients_are_the_cpus(name, pose):
    expected, launches = result_and_gradients(function(name), name), emulator.machine.launches
    pose()
    found = result_and_gradients(lambda *x: (CASES | EXPRESSIONS)[name][1](with_tensors, *x), name)
    assert emulator.machine.launches > launches or "windows" in name
    torch.testing.assert_close(found, expected, equal_nan=True)


def test_a_step_on_a_graph_takes_the_short_route_and_keeps_no_array(pose, monkeypatch):
    import cupy

    from fastidx._engine import dispatch

    x, (source, target) = torch.randn(9, 4).requires_grad_(), torch.randint(0, 9, (2, 50))
    expected = torch.zeros(9, 4).index_add(0, target, x[source])
    (gradient,) = torch.autograd.grad(expected, x, expected)
    pose()
    monkeypatch.setattr(dispatch, "_route", None)
    gc.collect()
    before = [x for x in gc.get_objects() if type(x) is cupy.ndarray]
    allocated = emulator.machine.allocated
    found = fx.group_reduce(fx.view(x, source), target, size=9)
    gc.collect()
    assert sum(type(x) is cupy.ndarray for x in gc.get_objects()) == len(before)
    torch.testing.assert_close(torch.autograd.grad(found, x, expected)[0], gradient)
    torch.testing.assert_close(found, expected)
    assert emulator.machine.allocated == allocated  # all came from PyTorch


@pytest.mark.parametrize("name", ["sum", "mean", "max", "softmax", "std"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_torch_scatter_never_waits_in_a_capture(name, dtype, pose):
    import cupy

    from fastidx import torch_scatter

    if name in ("softmax", "std") and not dtype.is_floating_point:
        dtype = torch.float64
    x, index, indptr = torch.ones(8, 2, dtype=dtype), torch.arange(8) % 3, torch.tensor([0, 3, 8])
    pose()
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        getattr(torch_scatter, f"scatter_{name}")(x, index, 0, dim_size=4)
        if name in ("sum", "mean", "max"):
            torch_scatter.gather_csr(torch_scatter.segment_csr(x, indptr, reduce=name), indptr, x)
        assert stream.end_capture().steps
