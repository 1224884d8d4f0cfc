"""Nothing is copied: the peak memory of each call, measured in a process of its own."""

import sys

import numpy as np
import pytest
from machine import extra_megabytes

import fastidx as fx

pytestmark = [pytest.mark.native, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

GRAPH = """
    rng = np.random.default_rng(0)
    x, out = np.ones((2, 20_000, 256), np.float32)
    source, target = rng.integers(0, 20_000, (2, 200_000))
"""
LABELS = "values, labels = np.ones(2**24), np.arange(2**24) * 7919 % {}"
OFFSETS = "values, offsets = np.ones(2**24), np.arange(2**16 + 1) * 256"
SPARSE = "values, labels = np.ones(2**22), np.arange(2**22) * 7919 % 10**9"
PLANNED = LABELS.format(2**22) + "; plan = fx.plan(labels, 2**22)"
NOISE = "a = np.random.default_rng(0).random(2**25)"
TIMED = "values, times = np.ones(2**24), np.arange(2**24)"
THIN = "b, out = np.ones((10**7, 4), 'f4'), np.ones((2, 10**7), 'f4')"


@pytest.mark.parametrize("axis", [0, 1, 2, (0, 2), None])
def test_summing_a_gigabyte(axis):
    setup = "a = np.ones((1024, 1024, 1024), np.uint8)"
    assert extra_megabytes(setup, f"fx.sum(a, axis={axis})") < 16


@pytest.mark.parametrize(
    ("setup", "call", "limit"),
    [
        ("a = np.ones((2**22, 8), '>f4')[::-1]", "fx.var(a, axis=0, where=[True] * 8)", 4),
        ("a = np.ones((1024, 1024), order='F')", "fx.gather(a, [5])", 2),
        ("out = np.zeros(2**27)", "fx.scatter(out, np.arange(10), 1, 'sum')", 4),
        ("a, i = np.ones(9), np.ones(2**24, '>i2')", "fx.gather(a, i)", 4),
        (
            "o, i, v = np.ones(9), np.ones(2**24, 'u1'), np.ones(2**24, 'f2')",
            "fx.scatter(o, i, v, 'sum')",
            4,
        ),
        # The bounds of docs/memory.md: two bytes of table, or one record, for each entry.
        (LABELS.format(1000), "fx.group_reduce(values, labels, 'var', size=1000)", 12),
        (LABELS.format(2**17), "fx.group_reduce(values, labels, size=2**17)", 32 + 8),
        (LABELS.format(2**24), "fx.group_reduce(values, labels, size=2**24)", 12 * 16 + 16),
        ("values = np.ones(2**25)", "fx.segment_reduce(values, [0, 5, 2**25], 'var')", 4),
        (OFFSETS, "fx.segment_softmax(values, offsets)", 8),
        ("labels = np.arange(10**5)", "fx.plan(labels[::-1] * 10**9, 10**15)", 16),
        (PLANNED, "fx.group_reduce(values, plan)", 4),
        (PLANNED, "fx.group_reduce(values, plan, 'var')", 4),
        (
            PLANNED,
            "fx.group_softmax(values, plan)",
            16 * 4 + 2 + 4,
        ),  # the scales, and the last page
        # The gathered data would take 400 GB, and then 200 MB.
        ("a, i = np.ones((2, 2**20), 'f4'), np.arange(10**5) % 2", "fx.view(a, i)", 3),
        (GRAPH, "fx.sum(fx.view(x, source.reshape(-1, 50)), axis=1)", 8),
        (GRAPH, "fx.scatter(out, target, fx.view(x, source), 'sum', weights=x[:1, :1])", 16),
        (GRAPH, "fx.vecdot(fx.view(x, source), fx.view(x, target))", 8),
        (
            GRAPH + "    x[:999] @ x[:256]\n",
            "fx.matmul(fx.view(x, source), x[:256], out=fx.view(out, target))",
            24,
        ),
        (THIN, "fx.matmul(np.ones((2, 4), 'f4'), b.T, out=out)", 16),  # b takes 160 MB
        (THIN, "fx.matmul(fx.view(b, [5, 0]), b.T, out=out, op='sum')", 16),
        ("a = np.ones((4, 20_000))", "fx.scan(a, 'var', by=[0, 0, 1000, 1000])", 4),
        ("a = np.ones(2**24)", "fx.rolling(a, 100_000, 'std')", 8),
        ("a = np.ones((4000, 4000), 'u1')", "fx.rolling(a, (9, 9), 'std')", 16),
        (NOISE, "fx.median(a)", 24),  # of 256 MB
        (NOISE + "; a.sort()", "fx.nanquantile(a, [0.1, 0.5, 0.9])", 48),
        (NOISE, "fx.median(a.reshape(8, -1), 1)", 16),
        (NOISE, "fx.median(a.reshape(2**12, -1), 0)", 8),
        (NOISE, "fx.rolling(a[: 2**23], 10_001, 'median')", 12),
        (NOISE, "fx.scan(a, 'std', out=a)", 4),
        (NOISE, "fx.scan(a.reshape(2**12, -1), 'nanlast', reverse=True)", 4),
        (LABELS.format(1000), "fx.scan(values, by=labels)", 4 + 2),  # and the result's last page
        (LABELS.format(1000), "fx.group_reduce(values, labels, 'median')", 12 * 16 + 8),
        (
            LABELS.format(1000),
            "fx.rolling(values, 20, by=labels, align='center')",
            (8 + 8 + 12) * 16 + 8 + 3 * 2,  # the order, the results in it, and their way back
        ),
        (
            "values, labels = np.ones(2**24), np.arange(2**24) // 2**14",
            "fx.rolling(values, 20, 'std', by=labels)",
            8,
        ),
        (
            "values, labels = np.ones(50_000), np.arange(50_000) // 5",
            "fx.rolling(values, 365, by=labels, align='center', border='reflect')",
            8,
        ),
        (LABELS.format(1000), "fx.top_k(values, 3, by=labels)", 4),
        (TIMED, "fx.rolling(values, 999, on=times, align='trailing')", 8 * 16 + 8),
        ("w = np.ones((2**15, 1024), 'f4')", "fx.fold(w, 2**23 + 768, step=256)", 4),
    ],
)
def test_scratch_is_small(setup, call, limit):
    assert extra_megabytes(setup, call) < limit


# Per entry, the 36 bytes of a plan; one of distinct labels then needs most for its scales.
@pytest.mark.parametrize(
    ("call", "limit"),
    [
        ("fx.plan(labels, 10**9)", 36 * 4 + 16),
        ("fx.plan(labels, 2**40)", 36 * 4 + 16),
        ("fx.group_softmax(values, labels, size=10**9)", 36 * 4),
    ],
)
def test_the_scratch_of_sparse_labels(call, limit):
    assert extra_megabytes(SPARSE, call, keeps_blocks=False) < limit
    assert extra_megabytes(SPARSE, call) < limit + 32  # one step's blocks, kept during the next


@pytest.mark.parametrize("op", ["max", "std", ("mean", "min", "max", "var")], ids=str)
def test_a_gradient_through_a_view_has_no_row_for_each_edge(op):
    """Those would take 200 MB; a table takes 2 MB."""
    setup = GRAPH.replace("20_000", "2_000") + "    rows = fx.view(x, source)\n"
    cotangent = "out" if type(op) is str else "[out] * 4"
    call = f"fx.vjp(fx.group_reduce, rows, target, {op!r})[1]({cotangent})"
    assert extra_megabytes(setup, call) < 48


def test_an_index_of_more_than_two_billion_entries():
    setup = "out, index = np.zeros(1, np.int64), np.broadcast_to(0, 2**31 + 5)"
    call = "fx.scatter(out, index, 1, 'sum'); assert out[0] == 2147483653"
    assert extra_megabytes(setup, call) < 4


def test_eighty_billion_broadcast_bytes():
    setup = "a = np.broadcast_to(np.uint8(255), (340, 340, 700_000))"
    assert extra_megabytes(setup, "fx.sum(a, axis=-1); assert (result == 178_500_000).all()") < 4


def test_a_few_updates_touch_only_their_own_pages():
    out = np.zeros(2**27)  # whose pages do not exist until they are touched
    index = np.arange(10) * 2**23
    assert (fx.scatter(out, index, 2, "sum")[index] == 2).all()
    setup = "out = np.zeros(2**27)"
    for op in ("set", "sum", "max"):
        assert extra_megabytes(setup, f"fx.scatter(out, np.arange(10) * 2**23, 1, '{op}')") < 24
