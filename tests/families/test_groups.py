import math
from itertools import pairwise

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import FLOATS, GROUP_OPS, Draw, types_for
from machine import THRESHOLDS, bits, repeatable, thresholds
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied

import fastidx as fx


def draw_keywords(draw, op, values, dtype):
    keywords = {"fill": 1} if draw.chance(3) else {}
    if op.endswith(("var", "std")):
        keywords["ddof"] = draw.one([0, 1])
    if op.endswith("sum") and draw.chance():
        keywords["weights"] = draw.weights(
            values.shape, dtype if dtype.kind != "c" else dtype.char.lower()
        )
    return keywords


def check(draw, op, call, dtype, shape, groups, keywords):
    if draw.chance(4):
        keywords["out"] = draw.array(shape, reference.result_type(op, dtype))
    got = repeatable(lambda: remedied(call, **keywords), draw.one(THRESHOLDS))
    assert got is keywords.get("out", got)
    assert (got.shape, got.dtype.newbyteorder("=")) == (shape, reference.result_type(op, dtype))
    reference.check_groups(got, groups, op, keywords.get("ddof", 0), keywords.get("fill"))


def draw_labels(draw, shape):
    """Labels for some axes of `shape`: the index and keywords, the result's shape and the slots."""
    axis = draw.one(range(len(shape)))
    labelled = shape[axis : axis + draw.one([1, 1, 2])]
    others = math.prod(max(n, 1) for n in shape) // math.prod(max(n, 1) for n in labelled)
    sizes = draw.shape((1, draw.one([1, 2])), 1500 // others)
    bounds = draw.bounds(sizes)
    index = tuple(draw.index(labelled, n, bounds, labels=True) for n in sizes)
    result = shape[:axis] + sizes + shape[axis + len(labelled) :]
    pairs = reference.slots(result, index, axis, bounds)[1]
    triples = [
        (p, slot, int(np.ravel_multi_index(p[axis:][: len(labelled)], labelled)))
        for p, slot in pairs
    ]
    key, size = (index, sizes) if len(sizes) > 1 else (index[0], sizes[0])
    if draw.chance(4):
        return fx.plan(key, size, bounds=bounds), {"axis": axis}, result, triples
    return key, {"axis": axis, "size": size, "bounds": bounds}, result, triples


def draw_segments(draw, shape):
    axis = draw.one(range(len(shape)))
    most = 1500 * max(shape[axis], 1) // math.prod(max(n, 1) for n in shape)
    offsets = np.sort(draw.rng.integers(0, shape[axis] + 1, min(most, draw.one([1, 2, 3, 9, 200]))))
    triples = [
        (place, (*place[:axis], k, *place[axis + 1 :]), place[axis])
        for place in np.ndindex(shape)
        for k in [np.searchsorted(offsets, place[axis], "right") - 1]
        if 0 <= k < len(offsets) - 1
    ]
    result = (*shape[:axis], len(offsets) - 1, *shape[axis + 1 :])
    return (
        draw.layout(offsets.astype(draw.one(["i8", "u2", "i4"]))),
        {"axis": axis},
        result,
        triples,
    )


FAMILIES = {"group": draw_labels, "segment": draw_segments}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("op", GROUP_OPS)
@given(st.data())
def test_reductions_match_exact_arithmetic(family, op, data):
    draw = Draw(data)
    dtype = draw.one(types_for(op))
    values = draw.array(draw.shape(most=900), dtype, special=True, broadcast=True)
    key, fixed, shape, triples = FAMILIES[family](draw, values.shape)
    keywords = draw_keywords(draw, op, values, dtype)
    xs = reference.elements(values, values.shape, keywords.get("weights"))
    groups = reference.collect((slot, position, xs[place]) for place, slot, position in triples)
    function = getattr(fx, family + "_reduce")
    check(
        draw,
        op,
        lambda **k: function(values, key, op, **fixed, **k),
        dtype,
        shape,
        groups,
        keywords,
    )


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=settings().max_examples * 3)
@given(st.data())
def test_softmax_matches_a_loop(family, data):
    draw = Draw(data)
    dtype = draw.one([*FLOATS, np.dtype("i1")])
    values = draw.array(draw.shape(most=600), dtype, special=True)
    key, fixed, _, triples = FAMILIES[family](draw, values.shape)
    xs, expected = reference.elements(values, values.shape), np.zeros(values.shape)
    for slot, entries in reference.collect((slot, p, xs[p]) for p, slot, _ in triples).items():
        peak = np.max([x for _, x in entries])
        if slot is not None and peak != -np.inf:
            terms = [math.exp(x - peak) if np.isfinite(peak) else np.nan for _, x in entries]
            for (place, _), term in zip(entries, terms, strict=True):
                expected[place] = term / math.fsum(terms)
    got = repeatable(
        lambda: getattr(fx, family + "_softmax")(values, key, **fixed), draw.one(THRESHOLDS)
    )
    assert got.dtype == reference.result_type("mean", dtype)
    reference.check(got, lambda p: reference.Near(x, x * 1e-13) if (x := expected[p]) > 0 else x)


@pytest.mark.parametrize("op", ["sum", "min", "max", "and", "or", "xor"])
@pytest.mark.parametrize("planned", [False, True])
def test_atomic_groups_agree_on_integers(op, planned):
    rng = np.random.default_rng(0)
    values, labels = rng.integers(-99, 99, (500, 3)), rng.integers(-1, 40, 500) * 2
    key = fx.plan(labels, 90, bounds="drop") if planned else labels
    calls = [
        fx.group_reduce(values, key, op, size=90, fill=5, bounds="drop", method=m)
        for m in ("atomic", "deterministic")
    ]
    assert bits(calls[0]) == bits(calls[1])


@pytest.mark.parametrize("groups", [3, 1000, 400_000])
@pytest.mark.parametrize("order", ["random", "sorted", "hot"])
@pytest.mark.large
def test_large_groups_are_right_and_repeatable(groups, order):
    rng = np.random.default_rng(groups)
    labels, spread = rng.integers(0, groups, 300_000), rng.integers(-999, 999, 300_000) / 64
    labels = {"random": labels, "sorted": np.sort(labels), "hot": labels * (spread > 14)}[order]
    counts = np.bincount(labels, minlength=groups)
    means = np.bincount(labels, spread, groups) / np.maximum(counts, 1)
    variances = np.bincount(labels, (spread - means[labels]) ** 2, groups) / np.maximum(counts, 1)
    got = repeatable(lambda: fx.group_reduce(1e10 + spread, labels, "var", size=groups, fill=0))
    assert_allclose(got, variances, rtol=1e-11)
    best = np.full(groups, -1)
    ranked = np.lexsort((-spread, labels))
    present, first = np.unique(labels[ranked], return_index=True)
    best[present] = ranked[first]
    assert_array_equal(
        repeatable(lambda: fx.group_reduce(spread, labels, "argmax", size=groups, fill=-1)), best
    )


@pytest.mark.large
def test_one_huge_segment_among_tiny_ones():
    values = np.random.default_rng(0).normal(size=(200_000, 2))
    offsets = np.r_[0:300:3, 199_000:200_001:2]
    got = repeatable(lambda: fx.segment_reduce(values, offsets))
    assert_allclose(got, [values[a:b].sum(0) for a, b in pairwise(offsets)], rtol=1e-10)


@pytest.mark.large
def test_a_first_value_far_from_the_rest_does_not_spoil_a_variance():
    values = np.random.default_rng(0).normal(size=400_000)
    values[:2] = 1e8
    expected = values.reshape(-1, 2).var(0, dtype=np.longdouble)
    assert_allclose(fx.group_reduce(values, np.arange(400_000) % 2, "var"), expected, rtol=1e-12)


def test_known_answers():
    narrow = np.uint8([200, 200])
    assert (fx.group_reduce(narrow, [0, 0], "mean"), fx.group_reduce(narrow, [0, 0])) == (200, 400)
    assert_array_equal(
        fx.group_reduce([-np.inf, -np.inf], [0, 0], "max", size=2), [-np.inf, np.nan]
    )
    assert fx.group_reduce([np.nan, 1, 5, 5], [0] * 4, "nanargmax") == 2
    assert fx.segment_reduce([4, 5, 6], [0, 2, 2, 3]).tolist() == [9, 0, 6]
    assert fx.group_reduce([1e9, 1e9 + 2], [0, 0], "var") == 1
    assert fx.group_reduce([1, 2, 4], [True, False, True]).tolist() == [2, 5]
    assert fx.group_reduce(1, [2, 0, 2], weights=[0.5, 1, 2]).tolist() == [1, 0, 2.5]
    assert fx.group_reduce([1], [-1], bounds="drop").shape == fx.group_reduce([], []).shape == (0,)
    assert fx.group_softmax([1.0, 2.0], [10**15, 3]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("error", "message", "index", "keywords"),
    [
        (IndexError, r'index\[1\] is -1, but labels cannot be negative[^"]*"drop"', [0, -1], {}),
        (IndexError, r"index\[1\] is 2, but size is 2", [0, 2], {}),
        (IndexError, "must hold integers", [0.0, 1.0], {}),
        (ValueError, r"index has shape \(3,\), but values", [0, 1, 1], {}),
        (ValueError, "needs a size", [0, 1], {"bounds": "wrap", "size": None}),
        (ValueError, "0 or more", [0, 1], {"size": -1}),
        (ValueError, "one number for each", ([0, 1], [0, 1]), {}),
        (ValueError, "op is 'set'", [0, 1], {"op": "set"}),
        (ValueError, "cannot hold fill", [0, 1], {"fill": np.nan}),
        (ValueError, "cannot hold fill", [0, 1], {"fill": 2**63}),
        (ValueError, "weights go with", [0, 1], {"op": "max", "weights": 1}),
        (ValueError, "plan has size 3, but this call needs 2", fx.plan([0, 1], 3), {}),
        (ValueError, "plan was made with", fx.plan([0, 1], 2), {"bounds": "clip"}),
        (IndexError, "size is 2", [0, 2], {"method": "atomic"}),
    ],
)
def test_bad_labels_are_named_and_write_nothing(error, message, index, keywords):
    out = np.full(2, 7)
    with pytest.raises(error, match=message):
        fx.group_reduce([1, 2], index, out=out, **{"size": 2} | keywords)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("error", "message", "offsets"),
    [
        (ValueError, r"offsets\[2\] is 1, but offsets\[1\] is 2", [0, 2, 1]),
        (ValueError, r"offsets\[2\] is 4, but axis 0 of values has length 3", [0, 2, 4]),
        (ValueError, r"offsets\[0\] is -1", [-1, 2, 3]),
        (ValueError, f"is {2**64 - 1}", np.uint64([0, 2**64 - 1, 3])),
        (ValueError, "needs one axis", [[0, 1, 2]]),
        (TypeError, "integers", [0.0, 1.0, 2.0]),
    ],
)
def test_bad_offsets_are_named_and_write_nothing(error, message, offsets):
    out = np.full(2, 7)
    with pytest.raises(error, match=message):
        fx.segment_reduce([1, 2, 3], offsets, out=out)
    assert (out == 7).all()


@pytest.mark.cpu
def test_offsets_that_decrease_are_found_in_and_between_blocks():
    for place in range(1, 50):
        offsets = np.arange(1, 51, dtype=np.int32)
        offsets[place] -= 2
        with thresholds("tables"), pytest.raises(ValueError, match=rf"offsets\[{place}\] is"):
            fx.segment_reduce(np.ones(50), offsets)


@pytest.mark.cpu
@pytest.mark.parametrize("op", ["sum", "mean", "nansum", "nanmean"])
@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_runs_of_one_label_keep_the_order_of_their_values(op, dtype):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.resize([3, 0, 5, -1, 1], 60), rng.integers(17, 60, 60)).astype(dtype)
    values = rng.normal(size=len(labels))
    values[labels == 5] = -0.0  # whose sum is the identity, and yet no fill
    values[::7] *= np.nan if op.startswith("nan") else 1
    kept = (labels >= 0) & (values == values)
    total, count = (np.bincount(labels[kept], x, 7) for x in (values[kept], None))
    expected = np.where(count, total / np.maximum(count, 1) if "mean" in op else total, 9)
    got = repeatable(lambda: fx.group_reduce(values, labels, op, size=7, fill=9, bounds="drop"))
    assert_array_equal(got, expected)


@pytest.mark.parametrize("size", [10**14, 2**63, 10**30])
def test_a_size_too_large_to_allocate(size):
    with pytest.raises(MemoryError):
        fx.group_reduce([1.0], [0], size=size)
    with pytest.raises(MemoryError):
        fx.group_reduce([1.0], np.uint64([min(size, 2**64 - 1)]))


@pytest.mark.cpu
@pytest.mark.parametrize("width", [1, 3, 5, 12])
@pytest.mark.parametrize("run", [2, 10, 200])
def test_sorted_labels_in_short_and_long_runs(width, run):
    rng, size = np.random.default_rng(0), 40_000 // run
    labels = np.sort(rng.integers(0, size, 40_000) | 1)  # half the groups are empty
    values = rng.integers(0, 99, (40_000, width)).astype("f4")
    sums, counts = np.zeros((size + 1, width)), np.bincount(labels, minlength=size + 1)[:, None]
    np.add.at(sums, labels, values)
    means = repeatable(lambda: fx.group_reduce(values, labels, "mean", size=size + 1, fill=0))
    assert_array_equal(means, (sums / np.maximum(counts, 1)).astype("f4"))
    halves = np.full((40_000, 1), 0.5, "f4")
    got = repeatable(lambda: fx.group_reduce(values, labels, size=size + 1, weights=halves))
    assert_array_equal(got, sums / 2)


@pytest.mark.parametrize(
    ("labels", "size"), [([-1, -3], 0), ([-1, 0], 1), ([0, 0], 1), ([-2, 4], 5)]
)
def test_the_default_size_holds_the_largest_label_that_is_not_dropped(labels, size):
    assert fx.group_reduce(np.ones(2), np.array(labels), bounds="drop").shape == (size,)
