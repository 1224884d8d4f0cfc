"""Gathers of narrow rows, masks, and products through views, on a GPU."""

import emulator
import numpy as np
import pytest
from inputs import misaligned
from machine import gpu_kernels, gpu_thresholds, reaching
from mirror import download, on_gpu, to_device
from numpy.testing import assert_array_equal

import fastidx as fx


@pytest.mark.parametrize("bounds", ["raise", "wrap", "clip", "drop"])
@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((50,), 0, "f4"), ((50, 3), 0, "f4"), ((50, 7), 0, "u1"), ((3, 50, 6), 1, "f8")],
)
def test_a_gather_of_narrow_rows(shape, axis, dtype, bounds):
    rng, reach = np.random.default_rng(0), 50 if bounds == "raise" else 99
    a, index = rng.integers(1, 99, shape).astype(dtype), rng.integers(-reach, reach, (7, 301))
    fill = {"fill": 5 * axis} if bounds == "drop" else {}
    with gpu_thresholds("default", typed=True), reaching("take_rows"):
        on_gpu.gather(a, index, axis, bounds=bounds, **fill)  # the mirror compares it


@pytest.mark.parametrize(("row", "dtype"), [((), "f4"), ((), "c16"), ((3,), "u1"), ((2, 3), "f8")])
@pytest.mark.parametrize(("shape", "skipped"), [((9001,), 0), ((1024,), 3), ((30, 41), 0)])
def test_rows_under_a_mask_are_moved_without_their_positions(shape, skipped, row, dtype):
    rng = np.random.default_rng(0)
    a = rng.integers(1, 99, shape + row).astype(dtype)
    mask = misaligned(rng.choice(np.uint8([0, 0, 1, 2, 255]), shape), skipped).view(bool)
    mask = np.asfortranarray(mask) if mask.ndim > 1 else mask
    with gpu_thresholds("default", typed=False, mask_blocks=2), gpu_kernels() as names:
        listed = on_gpu.gather(a, mask)
        assert_array_equal(listed, a[mask])
        for values in (listed[::-1] * 2, listed[0]):
            expected = a.copy()
            expected[mask] = values
            assert_array_equal(on_gpu.scatter(a.copy(), mask, values), expected)
    assert {x.partition("::")[2].partition(",")[0] for x in names if "Way" in x} == {
        "compress",
        "expand",
    }


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("inner", "columns"), [(1, 8), (3, 7), (20, 68), (33, 131), (16, 12)])
def test_a_product_through_views_is_one_kernel(inner, columns, dtype):
    rng = np.random.default_rng(0)
    a, b, old = (
        rng.integers(-9, 9, shape).astype(dtype)
        for shape in [(40, inner), (inner, columns), (90, columns)]
    )
    rows, places = rng.integers(-1, 40, 150), rng.integers(-1, 90, 150)
    b[0, 0], a[:, 0] = np.inf, a[:, 0] % 3 + 1
    found = []
    with reaching("multiply_thin" if inner < 5 else "multiply_tiles"):
        for f in (on_gpu, fx):
            out, total, view = (
                old.copy(),
                np.ones((150, columns), dtype),
                fx.view(a, rows, bounds="drop"),
            )
            f.matmul(view, b, out=fx.view(out, places, bounds="drop"))
            found.append(np.r_[out, f.matmul(view, b, out=total, op="sum")])
    assert_array_equal(*found)


@pytest.mark.emulated
@pytest.mark.parametrize("op", ["set", "sum"])
def test_a_product_into_the_distinct_rows_of_a_plan_needs_no_scratch(op):
    a, b, out = (to_device(np.ones(shape, "f4")) for shape in [(9, 8), (8, 8), (9, 8)])
    plan, device = fx.plan(to_device([7, 2, 4]), 9), emulator.machine
    views = fx.view(a, plan), fx.view(out, plan)
    before = device.launches, device.allocated
    fx.matmul(views[0], b, out=views[1], op=op)
    assert (device.launches - 1, device.allocated) == before
    assert download(out)[:, 0].tolist() == [
        8 + (op == "sum") if k in (2, 4, 7) else 1 for k in range(9)
    ]
