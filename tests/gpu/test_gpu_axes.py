"""Reductions over axes on a GPU: wide loads, odd rows and few columns."""

import numpy as np
import pytest
from inputs import misaligned
from machine import bits, gpu_thresholds, reaching
from mirror import on_gpu
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx
from fastidx import _gpu


@pytest.mark.parametrize(
    "call", [lambda a: on_gpu.sum(a, 1), lambda a: on_gpu.segment_reduce(a, [0, 3, 200])]
)
def test_the_bits_of_short_and_of_wide_rows_do_not_depend_on_alignment(call):
    a = np.random.default_rng(0).normal(size=(200, 38))
    with gpu_thresholds("tables", typed=True):
        assert len({bits(call(misaligned(a, skipped))) for skipped in (0, 8, 1)}) == 1


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c8"])
@pytest.mark.parametrize(("shape", "axis"), [((4099,), 0), ((300, 16), 0), ((9, 3, 64), (0, 2))])
def test_the_bits_of_a_sum_do_not_depend_on_alignment(shape, axis, dtype):
    a = (np.random.default_rng(0).random(shape) * 99).astype(dtype)
    results = set()
    for skipped in (0, a.itemsize, 1):
        moved = misaligned(a, skipped)
        with gpu_thresholds("bins", typed=True):
            got = on_gpu.sum(
                moved, axis, dtype=np.result_type(dtype, "f8" if dtype != "u1" else "u8")
            )
        results.add(bits(got))
    assert len(results) == 1
    assert_allclose(got, a.sum(axis, dtype=got.dtype), rtol=1e-13)


def test_the_error_of_a_sum_does_not_grow_with_its_length(request):
    saved = _gpu.swap_threshold("threads", 1)  # so that each thread takes very many
    request.addfinalizer(lambda: _gpu.swap_threshold("threads", saved))
    n = 1 << 19
    assert abs(on_gpu.sum(np.broadcast_to(0.1, n)) - 0.1 * n) <= (256 + 19) * 2.0**-53 * 0.1 * n


@pytest.mark.parametrize(
    ("dtype", "op"), [("u1", "sum"), ("i1", "sum"), ("i1", "mean"), ("u1", "count_nonzero")]
)
def test_bytes_are_summed_sixteen_at_a_time(dtype, op):
    a = np.random.default_rng(0).choice([0, 1, 2, 127, 128, 255], (3, 1003)).astype(dtype)
    with gpu_thresholds("default", typed=True):
        assert_array_equal(on_gpu.reduce(a, op, 1), getattr(np, op)(a, 1))


@pytest.mark.parametrize("op", ["sum", "nanargmin"])
@pytest.mark.parametrize(("length", "axis"), [(3, 1), (7, 1), (64, 1), (250, 1), (3, 0), (40, 0)])
def test_short_rows_and_columns(op, length, axis):
    a = np.random.default_rng(length).integers(0, 9, (68, length)).astype("f4")
    a = a if axis else a.T.copy()
    with gpu_thresholds("tables", typed=True):
        got = on_gpu.reduce(a, op, axis, where=a != 4 if length == 64 else True)
    assert_array_equal(got, fx.reduce(a, op, axis, where=a != 4 if length == 64 else True))


@pytest.mark.parametrize(
    ("dtype", "op"), [("u1", "mean"), ("i1", "sum"), ("f2", "max"), ("f4", "argmax"), ("f8", "var")]
)
@pytest.mark.parametrize(("shape", "axis"), [((7, 1203), 1), ((290, 131), 0), ((9, 131), 0)])
def test_rows_of_odd_length_are_loaded_as_aligned_vectors(shape, axis, dtype, op):
    a = np.random.default_rng(0).integers(0, 120, shape).astype(dtype)
    with gpu_thresholds("default", typed=True), reaching("false, true>"):
        found = [on_gpu.reduce(misaligned(a, skipped), op, axis) for skipped in (0, 3 * a.itemsize)]
    assert bits(found[0]) == bits(found[1])
    assert_allclose(found[0], fx.reduce(a, op, axis), rtol=1e-13)


def test_odd_rows_with_weights():
    a, b = np.random.default_rng(0).integers(0, 9, (2, 5, 1203)).astype("f4")
    with gpu_thresholds("default", typed=True), reaching("false, true>"):
        assert_array_equal(on_gpu.vecdot(a, b), (a * b).sum(1))


@pytest.mark.parametrize(
    ("dtype", "op"),
    [("u1", "mean"), ("?", "sum"), ("f4", "nanargmin"), ("f4", "last"), ("f8", "var")],
)
@pytest.mark.parametrize("shape", [(1024, 3), (2, 1501, 5)])
def test_a_few_columns_are_taken_as_long_rows(shape, dtype, op):
    a = np.random.default_rng(0).integers(1, 250, shape).astype(dtype)
    a[..., -1, :] = 0
    with gpu_thresholds("default", typed=True, folded_rows=2), reaching("SourceTraits<States"):
        assert_allclose(on_gpu.reduce(a, op, -2), fx.reduce(a, op, -2), rtol=1e-13)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("op", ["sum", "mean"])
def test_an_exact_sum_adds_a_pack_at_once_only_where_that_loses_nothing(op, dtype):
    rng, most = np.random.default_rng(0), np.finfo(dtype).maxexp
    a = np.ldexp(
        rng.normal(size=(9, 2, 400)),
        rng.integers(-1, 2, (9, 2, 400)) * (most * np.arange(9) // 40)[:, None, None],
    )
    a[:, 1, ::2] = -a[:, 0, ::2]
    a[0, 0, :8], a[1, 0, 5] = -0.0, np.inf
    with gpu_thresholds("default", typed=True):  # the mirror holds it to the CPU's bits
        on_gpu.reduce(a.reshape(9, -1).astype(dtype), op, 1, method="exact", dtype="f8")
