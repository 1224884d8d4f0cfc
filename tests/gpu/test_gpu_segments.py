"""Segments, plans and sorted scatters on a GPU, which are cut into tiles."""

import gc

import emulator
import numpy as np
import pytest
from inputs import misaligned
from machine import bits, gpu_kernels, gpu_thresholds, reaching
from mirror import download, last_device, on_gpu, to_device
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx
from fastidx._gpu.segments import by_index

LENGTHS = {
    "short": lambda rng: rng.integers(0, 9, 150),
    "one huge": lambda rng: np.array([0, 2, 900, 1]),
    "mostly empty": lambda rng: np.r_[np.zeros(500, int), 70, np.zeros(300, int), 1, 0],
    "around a tile": lambda rng: np.r_[np.arange(36), 64, 65, 63],
}
KERNELS = {1: "reduce_narrow", 5: "reduce_narrow", 33: "reduce_wide", 72: "reduce_wide"}


@pytest.mark.parametrize("op", ["sum", "nanargmax", "var"])
@pytest.mark.parametrize("width", KERNELS)
@pytest.mark.parametrize("lengths", LENGTHS)
def test_segments_of_any_lengths(lengths, width, op):
    rng = np.random.default_rng(width)
    offsets = 3 + np.cumsum(np.r_[0, LENGTHS[lengths](rng)])
    values = rng.integers(0, 50, (offsets[-1] + 2, width)).astype("f4") + 2**20 * (op == "var")
    values[rng.random(values.shape) < 0.01] = np.nan
    values[:3] = values[-2:] = np.inf  # which no segment has
    with gpu_thresholds("sorts", typed=True, staged_bytes=64), reaching(KERNELS[width], "join"):
        got = on_gpu.segment_reduce(values, offsets, op, fill=-1)
    assert_allclose(got, fx.segment_reduce(values, offsets, op, fill=-1), rtol=1e-6)


@pytest.mark.parametrize("width", [1, 40])
def test_an_outlier_first_costs_the_variance_of_a_long_piece_little(width):
    values = np.random.default_rng(0).normal(size=(1000, width)) + 1e3
    values[0] = 1e7
    with gpu_thresholds("default", typed=False, shortest_tile=512):
        got = on_gpu.segment_reduce(values, [0, 500, 1000], "var")
    assert_allclose(
        got, values.astype(np.longdouble).reshape(2, 500, -1).var(1).astype(float), rtol=1e-13
    )


@pytest.mark.parametrize("shape", [(300,), (300, 6), (300, 128), (3, 300), (3, 300, 2)])
def test_the_bits_of_segments_do_not_depend_on_alignment(shape):
    a, axis = np.random.default_rng(0).normal(size=shape).astype("f4"), shape.index(300)
    with gpu_thresholds("sorts", typed=True):
        found = [
            on_gpu.segment_reduce(misaligned(a, skipped), [0, 3, 290], axis=axis, dtype="f8")
            for skipped in (0, 4, 1)
        ]
    assert len(set(map(bits, found))) == 1
    assert_allclose(found[0], fx.segment_reduce(a, [0, 3, 290], axis=axis, dtype="f8"), rtol=1e-12)


def test_segments_along_an_axis_that_a_view_does_not_index():
    a = np.random.default_rng(0).integers(0, 9, (5, 20, 48)).astype("f4")
    view = fx.view(a, [4, -1, 0], bounds="drop")
    got, expected = (f.segment_reduce(view, [0, 2, 20], axis=1) for f in (on_gpu, fx))
    assert_array_equal(got, expected)


@pytest.mark.parametrize("place", [1, 1023, 1024, 2999])
def test_offsets_that_decrease_are_found_anywhere(place):
    offsets = np.arange(3000) + 5
    offsets[place] -= 2
    with pytest.raises(ValueError, match=rf"offsets\[{place}\] is"):
        fx.segment_reduce(to_device(np.zeros(4000)), to_device(offsets))


@pytest.mark.parametrize(("op", "weighted"), [("sum", True), ("mean", False), ("argmax", False)])
@pytest.mark.parametrize("width", [32, 44, 148])
def test_wide_rows_through_a_view_with_a_long_segment(op, weighted, width):
    rng = np.random.default_rng(width)
    table, rows = rng.integers(0, 99, (30, width)).astype("f4"), rng.integers(-1, 30, 700)
    labels = np.where(rng.random(700) < 0.7, 5, rng.integers(-1, 20, 700))
    keywords = {"weights": rng.integers(1, 9, (700, 1)).astype("f4")} if weighted else {}
    arguments = fx.view(table, rows, bounds="drop"), labels, op
    with gpu_thresholds("sorts", typed=True):
        got, expected = (
            f.group_reduce(*arguments, size=22, fill=-1, bounds="drop", **keywords)
            for f in (on_gpu, fx)
        )
    assert_array_equal(got, expected)


@pytest.mark.parametrize("op", ["sum", "argmin"])
@pytest.mark.parametrize("width", [1, 3, 64])
def test_a_view_that_meets_a_plan_again_reads_one_list(width, op):
    rng = np.random.default_rng(0)
    table, (rows, labels) = (
        rng.normal(size=(30, width)).astype("f4"),
        rng.integers(-1, 30, (2, 400)),
    )
    view = fx.view(to_device(table), to_device(rows), bounds="drop")
    plan, weights = fx.plan(to_device(labels), 30, bounds="drop"), rng.random((400, 1), "f4")
    named = {"weights": to_device(weights)} if op == "sum" else {"fill": -1}
    with gpu_thresholds("sorts", typed=True), gpu_kernels() as names:
        found = [bits(download(fx.group_reduce(view, plan, op, **named))) for _ in range(3)]
    assert len(set(found)) == 1 and names.count("compose<i32>") == 1
    assert [x.partition("true>, ")[2][:3] for x in names if x.startswith("reduce_")] == [
        "Dyn",
        "i32",
    ]
    kept = len(by_index._met)
    del view
    gc.collect()
    assert len(by_index._met) == kept - 1


@pytest.mark.parametrize("op", ["max", "var"])
@pytest.mark.parametrize("width", [6, 64])
def test_gradients_through_a_view_need_no_row_for_each_entry(width, op):
    rng, n = np.random.default_rng(0), 1500
    x, pull = rng.integers(0, 9, (2, 20, width)).astype("f4")
    source, target = np.where(rng.random((2, n)) < 0.4, 3, rng.integers(0, 19, (2, n)))

    def gradient(x, senders, receivers, pull):
        return fx.vjp(fx.group_reduce, fx.view(x, senders), receivers, op, fill=0)[1](pull)[0]

    arguments = (
        to_device(x),
        *(fx.plan(to_device(i), 20) for i in (source, target)),
        to_device(pull),
    )
    expected = gradient(x, fx.plan(source, 20), fx.plan(target, 20), pull)
    with gpu_thresholds("default", typed=True, shortest_tile=200), reaching("LinkSum", "compose"):
        for _ in range(2):
            allocated = emulator.machine.allocated
            assert_allclose(download(gradient(*arguments)), expected, rtol=1e-5, atol=1e-5)
            assert width < 64 or emulator.machine.allocated - allocated < n * width * 4


@pytest.mark.emulated
@pytest.mark.parametrize(("width", "most"), [(1, 0.1), (7, 0.2), (64, 2.5)])
def test_the_scratch_of_segments_is_as_the_manual_says(width, most):
    values, offsets = to_device(np.ones((60_000 // width, width), "f4")), np.array([0, 9, 900])
    with last_device():
        allocated = emulator.machine.allocated
        result = fx.segment_reduce(values, offsets)
    assert emulator.machine.allocated - allocated - result.nbytes <= most * values.size
