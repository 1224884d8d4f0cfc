"""CUDA tensors: their results, gradients, memory and streams. These need a real device."""

from functools import partial

import pytest
from differentiable import CASES, EXPRESSIONS, function, inputs
from machine import needs
from mirror import mapped

import fastidx as fx

cupy, torch = needs("cupy"), needs("torch")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA device"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:torch"),
]
assert_close = torch.testing.assert_close


def values_and_labels(n=5000):
    numbers = torch.arange(n, device="cuda")
    return (numbers % 17).double(), numbers * 7 % 2000


def sums(values, labels):
    return values.new_zeros(2000).index_add(0, labels, values)


def keep_busy():
    """So that work on another stream would overtake what follows on this one."""
    torch.cuda._sleep(200_000_000)


def run_on_gpu(called, first, *args, **keywords):
    """Of the cases' other arguments, masks and plans have to be on the device too."""

    def placed(x, name=""):
        if name == "where":
            return torch.tensor(x, device="cuda")
        if isinstance(x, fx.Plan):
            return mapped(cupy.asarray, x)
        return x

    first = first * 1 if called in (fx.scatter, fx.scatter_along) else first
    return called(first, *map(placed, args), **{k: placed(x, k) for k, x in keywords.items()})


@pytest.mark.parametrize("name", [*CASES, *EXPRESSIONS])
def test_results_and_gradients_are_the_cpus(name):
    found = {}
    calls = {"cpu": function(name), "cuda": partial((CASES | EXPRESSIONS)[name][1], run_on_gpu)}
    for device, call in calls.items():
        leaves = [torch.tensor(x, device=device, requires_grad=True) for x in inputs(name)]
        result = call(*leaves)
        cotangent = torch.arange(1, result.numel() + 1).reshape(result.shape).to(result)
        gradients = torch.autograd.grad(result, leaves, cotangent, materialize_grads=True)
        found[device] = [result, *gradients]
    assert all(x.is_cuda for x in found["cuda"])
    assert_close(found["cuda"], found["cpu"], check_device=False, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.uint8, torch.complex64])
@pytest.mark.parametrize("rows", [0, 3])
def test_other_types_and_empty_results(dtype, rows):
    table, index = (torch.arange(12, device="cuda") % 5).reshape(4, 3).to(dtype), torch.arange(rows)
    assert_close(fx.gather(table, index.to("cuda")), table[:rows])


def test_results_and_scratch_come_from_pytorch_and_go_back_to_it():
    values, labels = values_and_labels()
    pool, before = cupy.cuda.MemoryPool(), torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with cupy.cuda.using_allocator(pool.malloc):
        result = fx.group_reduce(values, labels, size=2000)
    assert pool.total_bytes() == 0
    assert before < torch.cuda.memory_allocated() < torch.cuda.max_memory_allocated()
    del result
    assert torch.cuda.memory_allocated() == before


def test_a_result_is_not_recycled_while_a_recorded_stream_reads_it():
    (values, labels), side = values_and_labels(), torch.cuda.Stream()
    result = fx.group_reduce(values, labels, size=2000)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        keep_busy()
        copy = result.clone()
    result.record_stream(side)
    del result
    others = [fx.group_reduce(-values, labels, size=2000) for _ in range(3)]
    torch.cuda.synchronize()
    assert_close([copy, -others[0]], [sums(values, labels)] * 2)


def accumulated(values, labels):
    total = fx.Accumulator("sum", size=2000)
    total.update(values, labels)
    return total.result()


@pytest.mark.parametrize(
    "call",
    [
        lambda values, labels: fx.group_reduce(values, labels, size=2000, bounds="drop"),
        lambda values, labels: fx.group_reduce(values, fx.plan(labels, 2000)),
        accumulated,
    ],
    ids=["labels", "plan", "accumulator"],
)
def test_a_call_runs_in_order_on_the_current_stream(call):
    values, labels = values_and_labels()
    expected = sums(values + 1, labels)
    call(values, labels)  # which compiles
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_busy()
        result = call(values.add_(1), labels).clone()
        values.zero_()
    torch.cuda.synchronize()
    assert_close(result, expected)


def test_a_backward_pass_runs_on_the_stream_of_its_forward_pass():
    values, labels = values_and_labels()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        total = fx.group_reduce(values.requires_grad_(), labels, size=2000, bounds="drop")
        keep_busy()
        (gradient,) = torch.autograd.grad(total, values, total.detach() * 2)
    torch.cuda.synchronize()
    assert_close(gradient, 2 * sums(values.detach(), labels)[labels])


def test_a_call_of_a_known_size_is_captured_by_pytorch():
    (values, labels), graph = values_and_labels(), torch.cuda.CUDAGraph()
    fx.group_reduce(values, labels, size=2000)  # which compiles
    with torch.cuda.graph(graph):
        result = fx.group_reduce(values, labels, size=2000)
    for _ in range(2):
        values += 1
        graph.replay()
        assert_close(result, sums(values, labels))


@pytest.mark.filterwarnings("ignore::UserWarning:torch")
def test_compiled_graphs_leave_the_calls_out_and_so_still_check_the_index():
    values, labels = values_and_labels()
    step = torch.compile(
        lambda x, i: fx.group_reduce(x + 1, i, size=2000) * 2, mode="reduce-overhead"
    )
    for k in range(4):
        assert_close(step(values + k, labels), 2 * sums(values + k + 1, labels))
    with pytest.raises(IndexError):
        step(values, labels + 1)
