"""Order statistics on a GPU. `on_gpu` holds every result to the bits of the CPU's."""

import emulator
import numpy as np
import pytest
from inputs import BORDERS, METHODS, random_array
from machine import gpu_kernels, gpu_thresholds, reaching
from mirror import on_gpu, to_device
from numpy.testing import assert_array_equal

import fastidx as fx

QUANTILES = (0, 0.1, 0.5, 0.5001, 0.9, 1)


def patterns(shape, dtype):
    """Random, sorted, constant and tied values, the ends of the type's range, and gaps."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    plain = np.dtype("i8") if dtype.kind == "M" else dtype
    ends = np.finfo(plain) if dtype.kind == "f" else np.iinfo(plain)
    a = random_array(rng, shape, plain)
    yield a.view(dtype)
    yield np.sort(a, axis=None).reshape(shape).view(dtype)
    yield np.full(shape, ends.max, plain).view(dtype)
    yield rng.choice(np.array([ends.min, 0, 1, ends.max], plain), shape).view(dtype)
    if dtype.kind == "f":
        yield rng.choice(np.array([-np.inf, -0.0, 0, np.nan, 3, np.inf], dtype), shape)
        yield np.where(rng.random(shape) < 0.002, np.nan, a)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2", "i4", "u8", "M8[s]"])
@pytest.mark.parametrize(
    ("shape", "axis", "kernel"),
    [
        ((130, 7), 1, "7, Read::densely"),
        ((3, 2, 50, 3), (1, 3), "6, Read::staged"),
        ((31, 140), 0, "31, Read::directly"),
        ((5, 300), 1, "32, 1, true"),
        ((2100, 2), 0, "256, 1, true"),
        ((1, 4500), 1, "false, false>"),
        ((2, 5000), 1, "select_pass"),
    ],
    ids=str,
)
def test_slices_of_each_length(shape, axis, kernel, dtype):
    pieces = {"shortest_piece": 1024} if kernel == "select_pass" else {}
    with gpu_thresholds("default", typed=True, **pieces), reaching(kernel):
        for a in patterns(shape, dtype):
            got = on_gpu.median(a, axis)
            on_gpu.nanquantile(a, QUANTILES, axis)
    assert got.shape == np.max(a, axis).shape


@pytest.mark.parametrize("length", [1, 2, 63, 64])
def test_the_networks_sort(length):
    a = np.random.default_rng(0).integers(0, 2, (300, length)).astype("i2")
    a[:100] = np.random.default_rng(0).permuted(np.tile(np.arange(length), (100, 1)), axis=1)
    with gpu_thresholds("default", typed=True), reaching("rank_short"):
        assert_array_equal(on_gpu.median(a, 1), np.median(a, 1))
        got = on_gpu.quantile(a, tuple(np.linspace(0, 1, length)), 1, method="nearest")
    assert_array_equal(got, np.sort(a).T)


@pytest.mark.parametrize("length", [9, 40, 600, 3000])
def test_every_method_with_a_mask(length):
    rng = np.random.default_rng(0)
    a, where = rng.integers(-9, 9, (3, length)) * 2**59, rng.random((3, length)) < [[0.7], [0], [1]]
    with gpu_thresholds("default", typed=True, shortest_piece=512):
        for method in METHODS:
            got = on_gpu.quantile(a, (0.3, 0.75), 1, method=method, where=where, dtype="f8")
            assert_array_equal(np.isnan(got), [[False, True, False]] * 2)


@pytest.mark.parametrize(("width", "dtype"), [((), "f4"), ((2,), "i8"), ((), "u1")])
def test_groups_are_told_apart_by_their_length(width, dtype):
    lengths = [0, 1, 32, 33, 2, 512, 513, 0, 1100, 2500, 1025, 40]
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(lengths)), lengths))
    kernels = "rank_up_to", "list_ranges", "32, 1, true, true", "false, true>", "select_pass"
    with gpu_thresholds("default", typed=True, shortest_piece=256), reaching(*kernels):
        for a in patterns((len(labels), *width), dtype):
            on_gpu.group_reduce(a, labels, "nanquantile", q=QUANTILES)
            on_gpu.segment_reduce(a, np.cumsum(lengths), "median")


@pytest.mark.parametrize("dtype", ["f4", "u1", "i8"])
@pytest.mark.parametrize(
    ("shape", "size", "axis", "step"),
    [
        ((1700,), 5, 0, 1),
        ((2, 300), 31, 1, 1),
        ((40, 70), 4, 0, 1),
        ((35, 70), (3, 3), (0, 1), 1),
        ((2, 21, 25, 3), (5, 3), (1, 2), 1),
        ((30, 41), (2, 2), (0, 1), 2),
        ((9, 7, 70), (3, 2, 3), (0, 1, 2), (1, 2, 1)),
    ],
    ids=str,
)
def test_small_windows(shape, size, axis, step, dtype):
    options = {"axis": axis, "step": step, "align": "center"}
    with gpu_thresholds("default", typed=True), gpu_kernels() as names:
        for a, border in zip(patterns(shape, dtype), [*BORDERS, None, "edge"], strict=False):
            on_gpu.rolling(a, size, "median", border=border, **options)
            on_gpu.rolling(a, size, "nanquantile", q=(0.2, 1), min_count=3, **options)
    assert all(name.startswith(("rank_tiles", "put")) for name in names), names


@pytest.mark.parametrize("dtype", ["f4", "i2", "M8[s]"])
@pytest.mark.parametrize(("tiled", "kernel"), [(3072, "rank_in_tiles"), (0, "rank_in_matrix")])
@pytest.mark.parametrize(("shape", "size", "step"), [((4300,), 1000, 1), ((150, 30), 71, 3)])
def test_long_windows(shape, size, step, tiled, kernel, dtype):
    options = {"axis": 0, "step": step, "align": "center"}
    with gpu_thresholds("default", typed=True, tiled_window=tiled), reaching(kernel):
        for a, border in zip(
            patterns(shape, dtype), [None, *BORDERS[:2], None, None], strict=False
        ):
            on_gpu.rolling(a, size, "nanquantile", q=(0.5, 1), border=border, **options)


@pytest.mark.parametrize(("tiled", "kernel"), [(3072, "rank_in_tiles"), (0, "rank_in_matrix")])
@pytest.mark.parametrize("marks", ["by", "border", "on", "both"])
def test_windows_by_key_and_by_time(marks, tiled, kernel):
    rng = np.random.default_rng(0)
    a, by = next(patterns((4400,), "f4")), rng.geometric(0.3, 4400)
    a[::300], on = np.nan, np.cumsum(rng.integers(0, 3, 4400))
    options = {
        "by": {"by": by, "align": "center"},
        "border": {"by": by, "align": "leading", "border": "reflect"},
        "on": {"on": on, "align": "trailing"},
        "both": {"by": by, "on": on, "align": "trailing"},
    }
    with gpu_thresholds("default", typed=True, tiled_window=tiled), reaching(kernel):
        on_gpu.rolling(a, 200, "median", **options[marks])


@pytest.mark.parametrize(("longest", "kernel"), [(900, "rank_in_matrix"), (50, "list_ranges")])
def test_ranges_of_a_view_that_drops(longest, kernel):
    rng = np.random.default_rng(0)
    view = fx.view(rng.normal(size=(99, 2)), rng.integers(0, 110, 1000), bounds="drop")
    starts = rng.integers(0, 1001, 100)
    stops = np.minimum(starts + rng.integers(0, longest, 100), 1000)
    with gpu_thresholds("default", typed=True), reaching(kernel):
        on_gpu.segment_reduce(view, starts, "median", stops=stops)


@pytest.mark.emulated
@pytest.mark.parametrize("marks", [{}, {"on": np.arange(9000)}])
def test_the_work_of_a_rolling_median_does_not_grow_with_its_window(marks):
    a, blocks = to_device(np.arange(9000, dtype="u1")), []
    for size in (3500, 7000):
        before = emulator.machine.blocks
        fx.rolling(a, size, "median", align="trailing", **marks)
        blocks.append(emulator.machine.blocks - before)
    assert blocks[1] < 1.5 * blocks[0] < 1000
