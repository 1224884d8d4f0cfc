"""What is the GPU's own: its devices, views, waits, memory, and each strategy at a middle size."""

import ctypes
import pickle
import shutil
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cupy
import emulator
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import NUMBERS, Draw
from machine import GPU_THRESHOLDS, bits, gpu_thresholds
from mirror import download, last_device, on_gpu, to_device
from numpy.testing import assert_allclose, assert_array_equal
from test_at import draw_key

import fastidx as fx
from fastidx import _cpu, _gpu
from fastidx._api.vjp import request_of
from fastidx._gpu import compiler, layout, schedule
from fastidx._model.calls import OutMode


@given(st.data())
def test_windows_and_strides_are_views(data):
    draw = Draw(data)
    a = draw.array(draw.shape(most=60, empty=False), draw.one(NUMBERS))
    axes, size, step, dilation = draw.slides(a.shape, most=4)
    keywords = {"step": step, "dilation": dilation, "axis": axes}
    own, expected = to_device(a), fx.windows(a, size, **keywords)
    for view in (
        fx.windows(own, size, **keywords),
        fx.as_strided(own, expected.shape, expected.strides),
    ):
        assert (view.data.ptr, view.strides) == (own.data.ptr, expected.strides)
        assert bits(download(view)) == bits(expected)


def test_a_view_that_overlaps_itself_or_leaves_its_array_is_refused():
    a = to_device(np.arange(6))
    with pytest.raises(ValueError, match="overlap"):
        fx.scatter(fx.windows(a, 2), [0], 1)
    with pytest.raises(ValueError, match="spans only 0 to 48"):
        fx.as_strided(a, (2,), (48,))
    fx.scatter(fx.windows(a, 2, step=3), [1], 9)
    assert download(fx.as_strided(a, (3,), (-8,), offset=32)).tolist() == [9, 9, 2]


@settings(max_examples=settings().max_examples * 5)
@given(st.data())
def test_an_indexed_view_is_indexed_as_on_the_host(data):
    draw = Draw(data)
    a = draw.layout(draw.rng.integers(0, 99, draw.shape(most=100, empty=False)))
    axis = draw.one(range(a.ndim))
    lengths = a.shape[axis : axis + draw.one([1, 1, 2])]
    bounds, entries = draw.bounds(lengths), draw.shape((1, 2), 9, empty=False)
    index = tuple(draw.index(entries, n, bounds) for n in lengths)
    own = to_device(a)
    view = fx.view(own, tuple(map(to_device, index)), axis, bounds=bounds)
    twin = fx.view(a, index, axis, bounds=bounds)
    assert repr(view) == repr(twin) and (view.strided is None) == (twin.strided is None)
    key = draw_key(draw, twin.shape)
    part = view[key]
    assert_array_equal(
        download(part.copy() if isinstance(part, fx.IndexedView) else part), twin[key]
    )
    values = np.asarray(draw.rng.integers(100, 199, np.shape(twin[key])))
    view[key], twin[key] = to_device(values), values
    assert_array_equal(download(own), a)


def test_an_indexed_view_shares_memory_and_has_operators():
    a = to_device(np.arange(10.0))
    view = fx.view(a, np.arange(3)[:, None] * 2 + np.arange(5) + 1)
    assert (view.strided.strides, view.strided.data.ptr) == ((16, 8), a.data.ptr + 8)
    view = fx.view(a, [3, 0, 3])
    view += to_device([10.0, 20, 30])
    assert download(a)[:4].tolist() == [20, 1, 2, 33]
    assert download(2 * view).tolist() == [66, 40, 66]
    with pytest.raises(TypeError, match="on a GPU"):
        np.asarray(view)


@pytest.mark.parametrize(
    "part", [slice(-(2**64), 2**64), slice(1, None, 2**64), slice(2**63, None, -(2**63))]
)
def test_slices_may_have_bounds_that_cupy_refuses(part):
    a = np.arange(12).reshape(3, 4)
    assert_array_equal(on_gpu.at(a)[[2, 0], part].get(), a[[2, 0], part])
    view = fx.view(to_device(a), [2, 0])[part, part]
    assert_array_equal(download(view.copy()), a[[2, 0]][part, part])


def test_too_many_new_axes_are_numpys_error():
    with pytest.raises(IndexError, match="64"):
        on_gpu.at(np.zeros((1,) * 64))[None].set(1)


def test_a_plan_stays_on_its_device_and_cannot_be_changed():
    plan = fx.plan(to_device([2, 0, 2, -1]), 3, bounds="drop")
    with last_device():
        plan.order[...] = 99
        for each in (plan, pickle.loads(pickle.dumps(plan))):
            assert download(fx.group_reduce(to_device([1, 2, 4, 8]), each)).tolist() == [2, 0, 5]


def test_mixed_devices_are_refused():
    host, index = np.zeros(3), np.arange(3)
    gpu, gpu_index = to_device(host), to_device(index)
    for call in [
        lambda: fx.gather(host, gpu_index),
        lambda: fx.gather(gpu, index, out=host),
        lambda: fx.scatter(gpu, index, host),
        lambda: fx.scatter(gpu, index, [1, 2, 3]),
        lambda: fx.scatter(host, index, gpu),
        lambda: fx.scatter(gpu, index, gpu, "sum", weights=host),
        lambda: fx.scatter(gpu, fx.plan(index, 3), gpu),
        lambda: fx.scatter(host, fx.plan(gpu_index, 3), host),
        lambda: fx.scatter(gpu, index, fx.view(host, index)),
        lambda: fx.at(host)[:, None, gpu_index].get(),
        lambda: fx.at(np.zeros(()))[...].set(to_device(1.0)),
        lambda: fx.sum(gpu, where=host > 0),
        lambda: fx.sum(gpu, out=np.zeros(())),
        lambda: fx.sum(gpu, initial=to_device(1.0)),
        lambda: fx.vecdot(host, gpu),
        lambda: fx.segment_reduce(host, gpu_index),
        lambda: fx.rolling(host, 1, out=gpu),
        lambda: fx.view(host, gpu_index),
        lambda: fx.view(host, index)[gpu_index],
        lambda: fx.matmul(host[None], gpu[:, None]),
    ]:
        with pytest.raises(TypeError, match="GPU"):
            call()
    assert not host.any() and not download(gpu).any()


@pytest.mark.emulated
def test_two_gpus_are_mixed_devices_too():
    with pytest.raises(TypeError, match="out is on GPU 1, but values is on GPU 0"):
        fx.scatter(to_device([0.0]), [0], cupy.asarray(np.ones(1)))


def test_scalars_and_host_indices_go_with_a_gpu():
    labels = to_device([0, 2, 2])
    for result, expected in [
        (fx.group_reduce(1, labels, "count"), [1, 0, 2]),
        (fx.group_reduce(2.0, labels, weights=0.5, fill=7), [1, 7, 2]),
        (fx.scatter(to_device(np.zeros(3)), [True, False, True], np.float32(5)), [5, 0, 5]),
        (fx.sum(labels, initial=1), 5),
    ]:
        assert isinstance(result, cupy.ndarray) and result.device.id == labels.device.id
        assert download(result).tolist() == expected


def calls_that_wait(times):
    """Calls on arrays of 40 by 2, by how often they may wait for the device."""
    x, index, offsets = (to_device(a) for a in (np.ones((40, 2)), np.arange(40) % 9, [0, 5, 40]))
    plan, view = fx.plan(index, 40), fx.view(x, index)
    out, square = to_device(np.full((40, 2), 7.0)), to_device(np.ones((2, 2)))
    calls = [
        [
            lambda: fx.gather(x, index, bounds="drop", fill=1, out=out),
            lambda: fx.gather(x, np.arange(40), out=out),
            lambda: fx.scatter(out, index, x, bounds="clip"),
            lambda: fx.scatter(out, index, view, "sum", bounds="wrap"),
            lambda: fx.scatter(out, index, x, "sum", bounds="drop", method="atomic"),
            lambda: fx.scatter(out, plan, x, "max"),
            lambda: fx.scatter(out, plan, x),
            lambda: fx.group_reduce(x, index, "var", size=40, bounds="drop", out=out),
            lambda: fx.group_reduce(x, plan, "mean", out=out),
            lambda: fx.group_softmax(x, plan, out=out),
            lambda: fx.segment_softmax(x, [0, 40], out=out),
            lambda: fx.var(view, 0, out=out[0]),
            lambda: fx.view(x, index, bounds="drop").copy(),
            lambda: fx.rolling(x, (3, 2), "max", align="center", min_count=3, out=out),
            lambda: fx.fold(fx.windows(x, 3, axis=0), x.shape, axis=0, out=out),
            lambda: fx.matmul(view, square, out=out),
        ],
        [
            lambda: fx.gather(x, index),
            lambda: fx.gather(x, (index, to_device([0]))),
            lambda: fx.scatter(out, index, x),
            lambda: fx.scatter(out, index, x, "prod"),
            lambda: fx.scatter(out, index, x, "sum", method="atomic"),
            lambda: fx.group_reduce(x, index, bounds="drop"),
            lambda: fx.group_softmax(x, index, size=9, out=out),
            lambda: fx.segment_reduce(x, offsets, out=out[:2]),
            lambda: fx.view(x, index),
        ],
    ]
    return out, calls[times]


@pytest.mark.emulated
@pytest.mark.parametrize("times", [0, 1])
def test_only_a_check_or_a_missing_size_waits_for_the_device(times):
    for number, call in enumerate(calls_that_wait(times)[1]):
        before = emulator.machine.waits
        call()
        assert emulator.machine.waits - before == times, number


def test_a_call_of_a_known_size_is_captured_in_a_graph():
    rng = np.random.default_rng(0)
    x, index = to_device(np.zeros((1200, 2))), to_device(np.zeros(1200, int))
    plan, offsets = fx.plan(to_device(rng.integers(0, 9, 1200)), 9), np.arange(0, 1201, 2)
    calls = [
        lambda: fx.gather(x, index, bounds="drop", fill=7),
        lambda: fx.scatter(fx.gather(x, np.arange(9)), index, 2.5, "sum", bounds="wrap"),
        lambda: fx.scatter(fx.gather(x, np.arange(9)), index, x, bounds="clip"),
        lambda: fx.group_reduce(x, index, "mean", size=9000, bounds="drop", fill=-1),
        lambda: fx.group_reduce(x, index, "var", size=900, bounds="drop"),
        lambda: fx.group_softmax(x, plan),
        lambda: fx.segment_reduce(x, offsets),  # more offsets than one kernel's arguments hold
        lambda: fx.sum(x, initial=3.0),
        lambda: fx.rolling(x, 3, "max", axis=0, align="center", min_count=3),
        lambda: fx.scan(x, axis=0),
        lambda: fx.group_reduce(x, index, size=1000),
        lambda: fx.gather(x, index),
        lambda: fx.segment_reduce(x, ends, "max"),
        lambda: fx.group_reduce(x, plan, "argmax"),
        lambda: fx.group_reduce(index, plan),
        lambda: fx.sum(x, 0, method="exact"),
        lambda: fx.scatter(fx.gather(short, np.arange(1200)), index, index),
        lambda: fx.scatter(fx.gather(short, np.arange(1200)), index, index, "max", method="atomic"),
    ]
    ends, short = to_device(offsets), to_device(np.zeros(1200, np.int16))
    for call in calls:
        call()  # which compiles
    with last_device():
        pool = cupy.cuda.MemoryPool()  # so that nothing else is given the graph's scratch
        cupy.cuda.get_current_stream().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream, cupy.cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            results = [call() for call in calls]
            graph = stream.end_capture()
        for _ in range(2):
            x[...], index[...] = (
                to_device(rng.random(x.shape)),
                to_device(rng.integers(0, 999, 1200)),
            )
            graph.launch()
            assert [bits(download(r)) for r in results] == [bits(download(c())) for c in calls]


@pytest.mark.emulated  # on a device, nothing would run afterwards
@pytest.mark.parametrize(
    "call",
    [
        lambda out, x: fx.scatter(out, x, 1, "sum"),
        lambda out, x: fx.scatter(out, x, 1),
        lambda out, x: fx.segment_reduce(x, x, out=out[:2]),
        lambda out, x: fx.group_reduce(x, x, "argmax", size=3, bounds="drop", out=out),
        lambda out, x: fx.scatter(out, [0, 1, 2], x),
        lambda out, x: fx.scatter(out, [0], fx.sum(x)),
    ],
)
def test_an_error_stops_a_graph_before_it_writes(call):
    out, x = to_device(np.zeros(3, np.int8)), to_device(np.arange(3))
    with last_device(), cupy.cuda.Stream() as stream:
        stream.begin_capture()
        call(out, x)
        graph = stream.end_capture()
        graph.launch()
        before, x[...] = download(out), to_device([0, 2**62, 2**62])
        with pytest.raises(emulator.Fault, match="trap"):
            graph.launch()
    assert_array_equal(download(out), before)


@pytest.mark.emulated
@pytest.mark.parametrize("times", [0, 1])
def test_nothing_is_written_when_memory_runs_out(times, monkeypatch):
    out, calls = calls_that_wait(times)
    for number, call in enumerate(calls):
        before = download(out)
        for allowed in range(99):
            try:
                with monkeypatch.context() as patch:
                    patch.setattr(emulator.machine, "allocations_left", allowed)
                    call()
                break
            except MemoryError:
                assert bits(download(out)) == bits(before), number
        fx.scatter(out, np.arange(40), 7)


def test_swapped_integers_are_clipped_without_cupy_reading_them():
    values = np.array([3, 2**63 - 1], ">i8")
    assert on_gpu.scatter(np.int32([7]), [0, 0], values, "min", method="atomic").tolist() == [3]


def test_subnormal_floats_survive():
    tiny = np.full(300, 2.0**-140, np.float32)
    for method in ("deterministic", "atomic"):
        for size in (3, 100_000):
            out = on_gpu.scatter(
                np.zeros(size, "f4"), np.arange(300) % 3, tiny, "sum", method=method
            )
            assert (out[:3] == 100 * tiny[0]).all()
    with gpu_thresholds("default", typed=True):
        assert (on_gpu.sum(tiny), on_gpu.max(tiny)) == (300 * tiny[0], tiny[0])


@pytest.mark.parametrize("tuning", GPU_THRESHOLDS)
@pytest.mark.parametrize(("slots", "width"), [(3, 1), (900, 1), (70_000, 1), (50, 8)])
def test_scatters_of_several_tiles_with_a_hot_slot(slots, width, tuning):
    rng = np.random.default_rng(slots)
    n = 5000 // (1 + width // 4)
    index = np.where(rng.random(n) < 0.6, slots // 2, rng.integers(-1, slots, n))
    values = rng.normal(size=(n, width)).astype("f4")
    with gpu_thresholds(tuning, typed=True):
        for op in ("set", "sum", "max"):  # the mirror holds associative ops to the CPU's bits
            got, expected = (
                f.scatter(np.ones((slots, width), "f4"), index, values, op, bounds="drop")
                for f in (on_gpu, fx)
            )
            assert_allclose(got, expected, rtol=1e-6)
        on_gpu.group_reduce(values, index, "argmax", size=slots, fill=-1, bounds="drop")


@pytest.mark.parametrize("op", ["sum", "nanargmax", "var"])
@pytest.mark.parametrize(("shape", "axis"), [((2, 2500), 1), ((1200, 4), 0)])
@pytest.mark.parametrize(("size", "step"), [(30, 1), (301, 1), (1100, 2), (700, 9), (40, 300)])
def test_long_windows(op, shape, axis, size, step):
    a = np.random.default_rng(size).integers(0, 300, shape).astype("f4")
    a[a % 7 == 0] = np.nan if op.startswith("nan") else 0
    keywords = {"axis": axis, "step": step, "pad": (size // 3, 5)}
    with gpu_thresholds("default", typed=True):
        got = on_gpu.rolling(a, size, op, **keywords)
    assert_allclose(got, fx.rolling(a, size, op, **keywords), rtol=1e-6)


@pytest.mark.parametrize("size", [30, 301])
def test_long_lines_that_overlap_roll_into_columns(size):
    """Both axes of the values have the same stride, so `out` decides the order of the threads."""
    a = fx.windows(np.random.default_rng(size).normal(size=1502), 1500)
    out = np.zeros((3, 1501 - size), order="F")
    with gpu_thresholds("default", typed=True):
        on_gpu.rolling(a, size, "max", axis=1, out=out)
    assert_array_equal(out, fx.rolling(a, size, "max", axis=1))


@pytest.mark.parametrize("size", [30, 1500])
def test_many_windows_over_an_empty_axis_read_nothing(size):
    a, keywords = np.zeros(0), {"pad": (1499, 1499)}
    with gpu_thresholds("default", typed=True):
        got = on_gpu.rolling(a, size, "sum", **keywords)
    assert_array_equal(got, fx.rolling(a, size, "sum", **keywords))


@pytest.mark.parametrize("length", [33, 1027, 4097])
def test_no_load_passes_the_end_of_weights_that_go_with_swapped_values(length):
    a, b = (np.arange(length) % 7).astype(">f4"), np.ones(length, "f4")
    with gpu_thresholds("sorts", typed=True):
        assert on_gpu.vecdot(a, b) == a.sum()


def test_many_axes_that_cannot_be_merged():
    a = np.arange(2**11).reshape((2,) * 11)
    assert_array_equal(on_gpu.gather(a.T, [1, 0], 5), np.take(a.T, [1, 0], 5))
    assert_array_equal(on_gpu.sum(a, (0, 2, 4, 6, 8, 10)), a.sum((0, 2, 4, 6, 8, 10)))


@pytest.mark.emulated
def test_division_by_multiplying_is_exact_for_63_bits():
    for length in (3, 2**32 + 1, 10**15 + 7, 2**62):
        _, multiplier, shift = layout.axis_struct(layout.axis(length))[:3]
        assert multiplier < 2**64
        for n in (0, length - 1, length, 2**32, 2**63 - 1):
            assert ((n * multiplier >> 64) + n) >> shift == n // length


@pytest.mark.large
def test_more_than_2_to_the_32_elements():
    n = 2**32 + 5
    ones = cupy.broadcast_to(to_device(np.uint8(1)), (n,))
    assert int(download(fx.sum(ones))) == n
    assert download(fx.scatter(to_device([0, 0]), ones, 1, "sum")).tolist() == [0, n]
    with last_device():
        a = cupy.zeros(n, np.uint8)
    fx.scatter(a, [n - 1], 7)
    assert (int(download(fx.argmax(a))), download(fx.gather(a, [-1])).tolist()) == (n - 1, [7])


@pytest.mark.large
def test_streams_that_scatter_atomically_lose_nothing():
    out, index = to_device(np.zeros(3, "i2")), to_device(np.arange(3000) % 3)

    def add():
        with last_device(), cupy.cuda.Stream(non_blocking=True) as stream:
            for _ in range(10):
                fx.scatter(out, index, 1, "sum", method="atomic")
            stream.synchronize()

    last_device().synchronize()
    threads = [threading.Thread(target=add) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert download(out).tolist() == [30_000] * 3


class InParts:
    """Reduces rows `start` to `stop` of `a` on the GPU, by way of stored states."""

    def __init__(self, way, op, a):
        self.way, self.op, self.a = way, op, a
        self.labels = np.arange(len(a)) % 7 % 4 * 2  # which leave every other group empty
        self.offsets = np.array([0, 0, 3, 40, len(a)])
        self.call = self._checked(0, len(a))[0]
        self.reduction = self.call.work.reduction

    def public(self, start, stop, call=lambda function, *args, **named: function(*args, **named)):
        rows, fill = self.a[start:stop], -1 if "arg" in self.op else None
        if self.way == "reduce":
            return call(fx.reduce, rows, self.op, 0)
        if self.way == "scatter":
            return call(fx.group_reduce, rows, self.labels[start:stop], self.op, size=8, fill=fill)
        offsets = self.offsets.clip(start, stop) - start
        return call(fx.segment_reduce, rows, offsets, self.op, fill=fill)

    def _checked(self, start, stop):
        primitive, (_, rows, _, index, _), options = self.public(start, stop, request_of)
        return primitive.check_arrays((None, rows, None, index, None), options), rows, index

    def _out(self, to_states):
        record = np.dtype(f"V{_gpu.stored_state_size(self.reduction)}")
        return _gpu.empty(self.call.result.shape, record if to_states else self.call.result.dtype)

    def reduce(self, start, stop, earlier=None, to_states=True):
        (call, rows, index), out = self._checked(start, stop), self._out(to_states)
        work = call.work._replace(reduction=self.reduction._replace(to_states=to_states))
        getattr(_gpu, self.way)(work, out, to_device(rows), None, index, None, earlier, start)
        return out

    def merge(self, states, later):
        _gpu.merge_states(states, later, self.reduction)
        return states

    def finish(self, states, backend=_gpu):
        out = backend.empty(*self.call.result)
        backend.finish_states(out, states, self.reduction, OutMode.OVERWRITTEN)
        return out


@pytest.mark.parametrize("way", ["reduce", "scatter", "reduce_segments"])
@pytest.mark.parametrize(
    ("op", "dtype"),
    [("sum", "i4"), ("nanmean", "f8"), ("var", "f8"), ("std", "i8"), ("prod", "c16")]
    + [(op, "f8") for op in ("nanmax", "argmin", "nanargmax", "first", "nanlast", "logsumexp")],
)
def test_a_reduction_starts_from_stored_states_and_ends_in_them(op, dtype, way):
    rng = np.random.default_rng(0)
    a = (rng.integers(1, 6, (90, 3)) + (2**60 if dtype == "i8" else 0)).astype(dtype)  # with ties
    if op.startswith("nan"):
        a[:35, 0] = a[35:, 1] = np.nan
    parts, cuts = InParts(way, op, a), [(0, 1), (1, 35), (35, 80), (80, 90)]
    with last_device():
        continued = None
        for cut in cuts[:-1]:
            continued = parts.reduce(*cut, continued)
        first, second, third, fourth = (parts.reduce(*cut) for cut in cuts)
        merged = parts.merge(parts.merge(first, third), parts.merge(second, fourth))
        results = [
            parts.reduce(*cuts[-1], continued, to_states=False),
            parts.finish(merged),
            parts.finish(download(merged), _cpu),  # a state is the same on both
        ]
    for got in map(download, results):
        if got.dtype.kind == "i":
            assert_array_equal(got, parts.public(0, 90))
        assert_allclose(got, parts.public(0, 90), rtol=1e-12)


def calls_of_any_length():
    """Functions of three lengths. None reads a kernel's result to choose its course."""

    def zeros(*shape, dtype="f4"):
        with last_device():
            return _gpu.empty(shape, np.dtype(dtype))

    def index(*shape):
        return zeros(*shape, dtype="i8")

    drop = {"bounds": "drop"}
    return [
        lambda n, m, k: fx.sum(zeros(n + k)[k:]),
        lambda n, m, k: fx.var(zeros(n, k), 0, where=zeros(n, 1, dtype="?")),
        lambda n, m, k: fx.argmax(zeros(k, n, 3)[::-1], 1),
        lambda n, m, k: fx.vecdot(zeros(m, k), zeros(k)),
        lambda n, m, k: fx.sum(zeros(*(k, 3) * 5).T, (0, 2, 4, 6, 8)),
        lambda n, m, k: fx.gather(zeros(m, k), index(n), fill=1, **drop),
        lambda n, m, k: fx.gather(zeros(m, k), (np.array([m - 1]), np.arange(k))),
        lambda n, m, k: fx.scatter(zeros(m, k), index(n), zeros(n, k), **drop),
        lambda n, m, k: fx.scatter(zeros(n), index(m), 1.0, **drop),
        lambda n, m, k: fx.scatter(zeros(m), index(n), zeros(n), "sum", method="atomic", **drop),
        lambda n, m, k: fx.scatter_along(zeros(k, m), index(k, n), zeros(k, n), "prod", **drop),
        lambda n, m, k: fx.group_reduce(zeros(n), index(n), "mean", size=m, **drop),
        lambda n, m, k: fx.group_reduce(
            fx.view(zeros(m, k), index(n), **drop), index(n), size=m, **drop
        ),
        lambda n, m, k: fx.group_reduce(zeros(m), index(m), "argmax", size=n, fill=-1, **drop),
        lambda n, m, k: fx.group_softmax(zeros(n, k), index(n), size=k, **drop),
        lambda n, m, k: fx.segment_reduce(zeros(n, k), np.linspace(0, n, m).astype(int), "max"),
        lambda n, m, k: fx.segment_softmax(zeros(n), [0, n]),
        lambda n, m, k: fx.rolling(zeros(n + m), m, "var", step=k),
        lambda n, m, k: fx.rolling(zeros(n, 5), (k, 3), "max", align="center"),
        lambda n, m, k: fx.rolling(zeros(n + m), m, "mean", align="center", border="edge"),
        lambda n, m, k: fx.rolling(zeros(n + m, 2), m, "median", axis=0),
        lambda n, m, k: fx.rolling(zeros(n, 5), (k, 3), "median", align="center"),
        lambda n, m, k: fx.scan(zeros(n, k), "var", axis=0),
        lambda n, m, k: fx.median(zeros(k, n), 1),
        lambda n, m, k: fx.segment_reduce(zeros(n, k), np.linspace(0, n, m).astype(int), "median"),
        lambda n, m, k: fx.histogram(zeros(n), m, (0, k)),
        lambda n, m, k: fx.fold(zeros(n, k), 2 * n + k - 2, step=2),
    ]


@pytest.fixture
def launches(monkeypatch):
    """What each schedule would do, with the numbers of its buffers for addresses. Nothing runs."""
    seen, run = [], schedule.Schedule.run

    def load(*kernel):
        def launch(grid, block, arguments, shared):
            fields = [
                ctypes.string_at(x._address, 8 * (x.argument.stop - x.argument.start))
                for x in arguments
            ]
            seen.append((kernel, grid, block, fields, shared))

        return launch

    def allocate(*request, **byte):
        seen.append((request, byte))
        return SimpleNamespace(ptr=len(seen))

    def run_numbered(self, memory, numbers):
        own = [SimpleNamespace(ptr=k) for k in range(len(memory))]
        run(
            self,
            [x if type(x) is np.ndarray else y for x, y in zip(memory, own, strict=True)],
            numbers,
        )

    monkeypatch.setattr(compiler, "load", load)
    monkeypatch.setattr(schedule.Schedule, "run", run_numbered)
    for name in ("reserve", "filled", "uploaded"):
        monkeypatch.setattr(schedule, name, allocate)
    schedule.forget_schedules()
    yield seen
    schedule.forget_schedules()


@pytest.mark.emulated
@pytest.mark.parametrize("tuning", ["default", "sorts"])
@pytest.mark.parametrize("call", calls_of_any_length(), ids=lambda call: "")
def test_a_template_launches_what_a_new_schedule_would(call, tuning, launches):
    rng, lengths = np.random.default_rng(0), []
    for centre in ((9, 4, 2), (3000, 90, 4), (70_000, 5000, 7)):
        for changing in ([1, 0, 0], [1, 1, 0], [1, 1, 1]):
            lengths += (centre * rng.uniform(0.5, 1.5, (5, 3)) ** changing).astype(int).tolist()

    def record(each, fresh):
        if fresh:
            schedule.forget_schedules()
        launches.clear()
        call(*each)
        return launches.copy()

    with gpu_thresholds(tuning, typed=False):
        expected = [record(each, fresh=True) for each in lengths]
        for each, wanted in zip(lengths, expected, strict=True):
            assert wanted and record(each, fresh=False) == wanted, each


@pytest.mark.emulated
@pytest.mark.parametrize("call", calls_of_any_length(), ids=lambda call: "")
def test_lengths_that_change_on_every_call_need_few_schedules(call, launches, monkeypatch):
    made, start = [], schedule.Schedule.__init__
    monkeypatch.setattr(schedule.Schedule, "__init__", lambda *args: made.append(1) or start(*args))
    for turn in range(2):
        made.clear()
        for n in range(40_000 + 16 * turn, 42_000, 32):
            for odd in range(2):
                call(n + odd, 90, 4)
    assert not made


def test_a_kernel_is_compiled_once_and_then_found_on_disk(tmp_path, monkeypatch):
    built, build = [], cache(compiler.build)
    monkeypatch.setattr(compiler, "build", lambda *args: built.append(args) or build(*args))

    def compilations(folder):
        monkeypatch.setenv("FASTIDX_CACHE_DIR", str(tmp_path / folder))
        compiler._load.cache_clear()
        schedule.forget_schedules()
        built.clear()
        assert [on_gpu.sum(np.arange(n, dtype="i4")) for n in (3, 4)] == [3, 6]
        return len(built)

    assert [compilations("cache"), compilations("cache")] == [1, 0]
    (file,) = (tmp_path / "cache").iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-99], whole[:-99] + b"x" * 99):
        file.write_bytes(damaged)
        assert [compilations("cache"), compilations("cache")] == [1, 0]
    shutil.rmtree(file.parent)
    assert [compilations("cache"), compilations("cache")] == [1, 0]

    def refuse(*args):
        raise PermissionError  # as a read-only folder does, to anyone but root

    monkeypatch.setattr(Path, "write_bytes", refuse)
    (tmp_path / "file").touch()
    assert [compilations(x) for x in ("cache", "empty", "file/unusable")] == [0, 1, 1]


@pytest.mark.emulated
def test_a_second_gpu_does_without_the_cache_that_the_first_filled(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTIDX_CACHE_DIR", str(tmp_path / "cache"))
    compiler._load.cache_clear()
    schedule.forget_schedules()
    for device in range(2):
        with cupy.cuda.Device(device):
            assert download(fx.gather(cupy.arange(3), cupy.arange(2))).tolist() == [0, 1]
        shutil.rmtree(tmp_path / "cache")


def test_the_report_names_the_device(capsys):
    fx.show_config()
    assert "(sm_" in capsys.readouterr().out


def test_a_row_without_a_label_is_a_gap():
    by, x = fx.factorize(to_device(np.array([1.0, np.nan]))), to_device(np.array([3.0, 4.0]))
    whole = to_device(np.array([3, 4]))
    for call in (
        lambda x, **k: fx.gather(x[:1], by, **k),
        lambda x, **k: fx.gather(x[:1], fx.plan(by), **k),
        lambda x, **k: fx.scan(x, by=by, **k),
        lambda x, **k: fx.rolling(x, 2, "max", by=by, align="trailing", **k),
    ):
        assert_array_equal(download(call(x)), [3, np.nan])
        assert_array_equal(download(call(whole, fill=-1)), [3, -1])
        with pytest.raises(ValueError, match="entry 1 has no label"):
            call(whole)
