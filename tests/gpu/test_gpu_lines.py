"""Rolling windows and scans on a GPU, in each of their kernels."""

import emulator
import numpy as np
import pytest
from inputs import BORDERS, misaligned
from machine import bits, gpu_kernels, gpu_thresholds, reaching
from mirror import on_gpu, to_device
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx


def patterns(shape, dtype="f4"):
    """Tied, sorted, falling and constant values, whose sums are exact."""
    a = np.random.default_rng(0).integers(0, 9, shape).astype(dtype)
    rising = np.sort(a, axis=None).reshape(shape)
    return a, rising, np.flip(rising), np.full(shape, 7, dtype)


@pytest.mark.parametrize("op", ["sum", "argmax", "var"])
@pytest.mark.parametrize(
    ("shape", "axis", "size"),
    [
        ((13_000,), 0, 5),
        ((13_000,), 0, 100),
        ((300, 21), 1, 7),
        ((700, 33), 0, 37),
        ((3500, 3), 0, 64),
    ],
    ids=str,
)
def test_windows_along_one_axis_take_one_launch(shape, axis, size, op):
    with gpu_thresholds("default", typed=True), gpu_kernels() as names:
        for a, border in zip(patterns(shape), [None, *BORDERS[1:]], strict=True):
            options = {"axis": axis, "align": "center", "border": border}
            got = on_gpu.rolling(a, size, op, **options)
            assert_allclose(got, fx.rolling(a, size, op, **options), rtol=1e-6)
    assert all(name.startswith("roll_lines") for name in names), names


@pytest.mark.parametrize(("op", "dtype"), [("mean", "f4"), ("max", "u1"), ("argmin", "i2")])
@pytest.mark.parametrize(
    ("shape", "size", "axis", "step"),
    [
        ((40, 300), (3, 3), (0, 1), 1),
        ((2, 35, 41), (15, 4), (1, 2), 1),
        ((19, 100, 3), (5, 3), (0, 1), 1),
        ((2, 37, 290), (3, 3), (1, 2), 2),
        ((7, 20, 30), (3, 5, 2), (0, 1, 2), 1),
    ],
    ids=str,
)
def test_filters_and_pooling_take_one_launch(shape, size, axis, step, op, dtype):
    with gpu_thresholds("default", typed=True), gpu_kernels() as names:
        for a, border in zip(patterns(shape, dtype), [None, *BORDERS[:3]], strict=True):
            options = {"axis": axis, "step": step, "align": "center", "border": border}
            got = on_gpu.rolling(a, size, op, **options)
            assert_array_equal(got, fx.rolling(a, size, op, **options))
    assert all(name.startswith("filter") for name in names), names


@pytest.mark.parametrize("op", ["mean", "std"])
@pytest.mark.parametrize("size", [(1, 5), (1, 100), (1, 5000), (3, 3)], ids=str)
def test_no_value_outside_a_window_leaves_a_trace(size, op):
    a = np.random.default_rng(0).normal(size=(3, 12_000))
    spoiled = a.copy()
    spoiled[:, :3], spoiled[:, -3:] = [1e300, np.nan, -np.inf], [np.inf, 1e17, np.nan]
    with gpu_thresholds("default", typed=True):
        clean, got = (on_gpu.rolling(x, size, op)[:, 3:-3] for x in (a, spoiled))
    assert bits(got) == bits(clean)
    assert_allclose(got, fx.rolling(a, size, op)[:, 3:-3], rtol=1e-12, atol=1e-15)


@pytest.mark.emulated
@pytest.mark.parametrize("marks", [{}, {"on": np.arange(60_000)}, {"by": np.arange(60_000) % 2}])
def test_the_work_of_windows_does_not_grow_with_their_size(marks):
    a, loads = to_device(np.ones(60_000, "f4")), []
    for size in (5000, 25_000):
        before = emulator.machine.blocks
        fx.rolling(a, size, "max", align="trailing", **marks)
        loads.append(emulator.machine.blocks - before)
    assert loads[1] < 1.5 * loads[0] < 2000


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("op", ["sum", "argmax", "nanmean"])
@pytest.mark.parametrize(
    ("shape", "axis", "kernel"),
    [
        ((70_001,), 0, ", 1, 256"),
        ((3, 9000), 1, ", 1, 256"),
        ((900, 11), 1, "8, 1, 256"),
        ((9000, 4), 0, ", 4, 256"),
        ((1100, 21), 0, ", 16, "),
        ((70, 99), 0, "scan_columns"),
    ],
    ids=str,
)
def test_scans_take_one_launch(shape, axis, kernel, op, reverse):
    with gpu_thresholds("default", typed=True, chain_bits=1, many_lines=90), reaching(kernel):
        for a in patterns(shape):
            got = on_gpu.scan(a, op, axis=axis, reverse=reverse)
            assert_array_equal(got, fx.scan(a, op, axis=axis, reverse=reverse))


@pytest.mark.parametrize(("op", "dtype"), [("var", "c8"), ("nanstd", "c16"), ("nanprod", "c16")])
def test_a_scan_of_many_columns_with_large_states_fits_in_shared_memory(op, dtype):
    a = np.exp(1j * np.random.default_rng(0).normal(size=(300, 21))).astype(dtype)
    with gpu_thresholds("default", typed=True), reaching("scan_lines"):
        assert_allclose(on_gpu.scan(a, op), fx.scan(a, op), rtol=1e-6)


@pytest.mark.parametrize("call", [lambda a: on_gpu.scan(a), lambda a: on_gpu.rolling(a, 99, "sum")])
def test_the_bits_depend_on_neither_the_run_nor_the_alignment(call):
    a = np.random.default_rng(0).normal(size=40_000) * 10.0 ** (np.arange(40_000) % 17)
    with gpu_thresholds("default", typed=True, chain_bits=1):
        assert len({bits(call(misaligned(a, skipped))) for skipped in (0, 0, 8, 1)}) == 1


@pytest.mark.parametrize("groups", [3, 400])
def test_scans_and_windows_by_key_have_the_same_kernels(groups):
    rng = np.random.default_rng(0)
    by = rng.integers(0, groups, 9000)
    with gpu_thresholds("default", typed=True), reaching("scan_lines", "roll_lines", "256, true>"):
        for a in patterns((9000,)):
            assert_array_equal(on_gpu.scan(a, by=by), fx.scan(a, by=by))
            options = {"by": by, "align": "center"}
            assert_array_equal(
                on_gpu.rolling(a, 40, "sum", **options), fx.rolling(a, 40, "sum", **options)
            )


@pytest.mark.parametrize("op", ["sum", "argmin", "nanvar"])
@pytest.mark.parametrize(("width", "groups"), [((), 0), ((), 2), ((3,), 0), ((2,), 2)])
@pytest.mark.parametrize(
    ("span", "kernel"), [(3, "roll_by_time"), (20, "roll_by_time"), (9999, "reduce_ranges")]
)
def test_windows_by_time_with_bursts_and_pauses(span, kernel, width, groups, op):
    rng = np.random.default_rng(0)
    on = np.cumsum(rng.choice([0, 1, 50], 5000, p=[0.4, 0.599, 0.001]))
    by = rng.integers(0, groups, 5000) if groups else None
    options = {"on": on, "by": by, "axis": 0, "align": "trailing", "min_count": 2, "fill": -1}
    with gpu_thresholds("default", typed=True), reaching(kernel):
        for a in patterns((5000, *width)):
            got = on_gpu.rolling(a, span, op, **options)
            assert_allclose(got, fx.rolling(a, span, op, **options), rtol=1e-6)


@pytest.mark.parametrize("fill", [None, 7])
def test_a_complex_scan_of_nothing_has_the_cpus_bits(fill):
    got = on_gpu.scan(np.array([complex(np.nan, 1), 2j]), "nanlast", fill=fill)
    assert_array_equal(got, [np.nan if fill is None else fill, 2j])
