import itertools
import pickle
from functools import partial

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import GROUP_OPS, REDUCE_OPS, Draw
from machine import THRESHOLDS, repeatable
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied
from test_at import draw_key
from test_groups import FAMILIES
from test_reduce import slices

import fastidx as fx


def draw_view(draw, drops=True):
    """Small whole numbers, a view of them, its copy, and each element's place in the array."""
    shape = draw.shape(most=300, empty=drops)
    a = draw.layout(draw.rng.integers(1, 4, shape).astype(draw.one(["f4", "f8", "i2"])))
    axis = draw.one(range(a.ndim))
    lengths = shape[axis : axis + draw.one([1, 1, 1, 2])]
    bounds = draw.bounds(lengths) if drops else "raise"
    entries = draw.shape(
        (1, 2), 900 * np.prod(np.maximum(lengths, 1)) // np.prod(np.maximum(shape, 1)), drops
    )
    index = tuple(draw.index(entries, n, bounds) for n in lengths)
    places = fx.gather(np.arange(a.size).reshape(shape), index, axis, bounds=bounds, fill=-1)
    view = fx.view(a, index if len(index) > 1 else index[0], axis, bounds=bounds)
    return a, view, np.append(a.ravel(), a.dtype.type(0))[places], places


@settings(max_examples=settings().max_examples * 10)
@given(st.data())
def test_a_view_reads_and_writes_as_its_copy_is_indexed(data):
    draw = Draw(data)
    a, view, copy, places = draw_view(draw)
    assert (view.shape, view.ndim, len(view), view.dtype) == (
        copy.shape,
        copy.ndim,
        len(copy),
        a.dtype,
    )
    assert_array_equal(view.copy(0), copy)
    if copy.size == 0:
        return
    key = draw_key(draw, copy.shape)
    for read, picked in ((lambda: view, ...), (lambda: view[key], key)):
        dropped = places[picked] < 0
        if dropped.any() and not reference.is_inexact(a.dtype):
            with pytest.raises(ValueError, match="was dropped"):
                np.asarray(read())
        else:
            assert np.shape(read()) == dropped.shape
            assert_array_equal(read(), np.where(dropped, np.nan, copy[picked]))
    values = draw.rng.integers(9, 99, np.shape(copy[key]))
    expected = np.append(a.ravel(), np.int64(0))
    for place, value in zip(np.ravel(places[key]), values.flat, strict=True):
        expected[place] = value
    view[key] = values
    assert_array_equal(a.ravel(), expected[:-1])


@pytest.mark.parametrize("op", REDUCE_OPS)
@given(st.data())
def test_reductions_skip_dropped_entries(op, data):
    draw = Draw(data)
    _, view, copy, places = draw_view(draw)
    axes = tuple(int(d) for d in draw.rng.permutation(copy.ndim)[: draw.one([1, 1, 2, 3])])
    if copy.size == 0 and op.endswith(("min", "max")):
        return
    keywords = (
        {"weights": draw.weights(copy.shape, "i1")} if op.endswith("sum") and draw.chance() else {}
    )
    got = repeatable(lambda: remedied(fx.reduce, view, op, axes, **keywords), draw.one(THRESHOLDS))
    xs = reference.elements(copy, copy.shape, keywords.get("weights"))
    reference.check_groups(got, slices(xs, axes, places >= 0), op)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=settings().max_examples * 12)
@given(st.data())
def test_groups_skip_dropped_entries(family, data):
    draw = Draw(data)
    _, view, copy, places = draw_view(draw)
    op = draw.one(["sum"] * 6 + [op for op in GROUP_OPS if op not in ("and", "or", "xor")])
    key, keywords, _, triples = FAMILIES[family](draw, copy.shape)
    weights = draw.weights(copy.shape, "f4") if op == "sum" and draw.chance() else None
    function = getattr(fx, family + "_reduce")
    got = repeatable(
        lambda: remedied(function, view, key, op, weights=weights, **keywords), draw.one(THRESHOLDS)
    )
    xs = reference.elements(copy, copy.shape, weights)
    groups = reference.collect((slot, at, xs[p]) for p, slot, at in triples if places[p] >= 0)
    reference.check_groups(got, groups, op)
    softmax = getattr(fx, family + "_softmax")
    masked = np.where(places < 0, -np.inf, copy)
    assert_allclose(softmax(view, key, **keywords), softmax(masked, key, **keywords), rtol=1e-6)


@settings(max_examples=settings().max_examples * 10)
@given(st.data())
def test_scatter_skips_dropped_entries(data):
    draw = Draw(data)
    _, view, copy, places = draw_view(draw)
    op = draw.one(["set", "sum", "sum", "max"])
    key, keywords, shape, triples = FAMILIES["group"](draw, copy.shape)
    keywords.pop("size", None)
    if op != "set":
        keywords |= draw.one([{}, {"include_self": False}, {"method": "atomic"}])
    weights = draw.weights(copy.shape, "f4") if op == "sum" and draw.chance() else None
    got = repeatable(
        lambda: fx.scatter(np.full(shape, 2.0), key, view, op, weights=weights, **keywords),
        draw.one(THRESHOLDS),
    )
    xs = reference.elements(copy, copy.shape, weights)
    own = [(p, 0, 2.0) for p in np.ndindex(shape) if "include_self" not in keywords]
    groups = reference.collect(own + [(slot, 0, xs[p]) for p, slot, _ in triples if places[p] >= 0])
    reference.check_groups(got, groups, op, fill=2.0)


@settings(max_examples=settings().max_examples * 3)
@given(st.data())
def test_any_other_function_gives_what_it_gives_on_the_copy(data):
    draw = Draw(data)
    _, view, copy, _ = draw_view(draw, drops=False)
    axis = draw.one(range(copy.ndim))
    index = draw.index((5,), copy.shape[axis], "raise")
    for call in [
        lambda x: fx.vecdot(x, x, axis=axis),
        lambda x: fx.vecdot(copy, x, axis=axis),
        lambda x: fx.sum(copy, axis, weights=x),
        lambda x: fx.group_reduce(copy, np.arange(copy.shape[axis]) % 3, axis=axis, weights=x),
        lambda x: fx.gather(x, index, axis),
        lambda x: fx.view(x, index, axis).copy(),
        lambda x: fx.at(x)[..., 0].get(),
        lambda x: fx.rolling(x, 1, "max", axis=axis),
        lambda x: fx.windows(x, 1, axis=axis),
        lambda x: np.concatenate([x + 1, 2 * x, -x, np.sqrt(x), x == x]),
        lambda x: np.sum(x, axis),
        lambda x: np.array([np.asarray(row) for row in x]),
        lambda x: pickle.loads(pickle.dumps(x))[...],
    ]:
        assert_array_equal(call(view), call(copy))


@pytest.mark.parametrize("width", [*range(1, 10), 15, 16, 17, 31, 33, 64, 65, 127, 130, 512])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sparse_product_at_every_width(width, dtype):
    rng = np.random.default_rng(width)
    x, columns = rng.integers(-9, 9, (50, width)), rng.integers(0, 50, 1500)
    offsets = np.r_[0, np.sort(rng.integers(0, 1000, 200)), 1500]  # empty rows, and a long one
    rows = fx.view(x.astype(dtype), columns)
    for weights in (None, rng.integers(-9, 9, (1500, 1)).astype(dtype)):
        terms = x[columns] * (1 if weights is None else weights)
        expected = [terms[begin:end].sum(0) for begin, end in itertools.pairwise(offsets)]
        got = repeatable(partial(fx.segment_reduce, rows, offsets, weights=weights), "threaded")
        assert_array_equal(got, expected)


@pytest.mark.cpu
@pytest.mark.parametrize("step", [1, -3])
def test_a_sparse_product_with_a_vector_has_rows_of_every_length(step):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.permutation([*range(70), *[3] * 99, 1023, 1024, 1025, 3000])])
    x = rng.integers(-9, 9, 150).astype(float)[::step]
    columns, weights = rng.integers(0, 50, offsets[-1]), rng.integers(-9, 9, offsets[-1]) / 2
    weights[offsets[80]] = np.nan  # which must stay in its own row
    got = repeatable(
        lambda: fx.segment_reduce(fx.view(x, columns), offsets, weights=weights), "threaded"
    )
    terms = x[columns] * weights
    assert_array_equal(got, [terms[a:b].sum() for a, b in itertools.pairwise(offsets)])


def test_an_evenly_spaced_index_gives_a_strided_array():
    a, index = np.arange(10), np.arange(3)[:, None] * 2 + np.arange(5)
    strided = fx.view(a, index).strided
    assert (
        np.shares_memory(strided, a) and strided.strides == (16, 8) and not strided.flags.writeable
    )
    assert_array_equal(strided, a[index])
    video = np.arange(320).reshape(2, 4, 4, 10).transpose(0, 3, 1, 2)
    strided = np.asarray(fx.view(video, index, 1), copy=False)
    assert (strided.shape, strided.strides) == ((2, 3, 5, 4, 4), (1280, 16, 8, 320, 80))
    fx.view(a, [-1, 6, 3]).strided[:] = 0
    assert a.tolist() == [0, 1, 2, 0, 4, 5, 0, 7, 8, 0]


def test_a_view_sees_the_array_but_keeps_its_index():
    a, index = np.zeros((10, 1024)), np.array([0, 1, 7, 0])
    view = fx.view(a, index)
    index[:], a[0] = 99, 5
    assert view.copy()[:, 0].tolist() == [5, 0, 0, 5]
    assert view.strided is None and np.shares_memory(view[2], a[7])
    assert isinstance(view[1:], fx.IndexedView) and "index=[0, 1, 7, 0]" in repr(view)
    with pytest.raises(ValueError, match="needs a copy"):
        np.asarray(view, copy=False)


def test_operators_in_place_do_what_they_do_to_an_indexed_array():
    a = np.arange(4)
    view = same = fx.view(a, [3, 0, 3])
    view += [10, 20, 30]
    assert view is same and a.tolist() == [20, 1, 2, 33]
    with pytest.raises(TypeError):
        view += 0.5
    with pytest.raises(TypeError, match=r"fx\.at"):
        np.add.at(view, [0], 1)
    assert a.tolist() == [20, 1, 2, 33]


def test_a_dropped_entry_does_not_win_a_planned_set():
    values = fx.view(np.array([5.0, 6.0]), [1, -1, -1], bounds="drop")
    assert fx.scatter(np.ones(2), fx.plan([0, 0, 1], 2), values).tolist() == [6, 1]


def test_an_extreme_of_a_masked_out_slice_is_that_of_an_empty_group():
    view = fx.view(np.array([4.0, 5.0]), [[0, -1], [1, -1]], bounds="drop")
    where = np.array([[False, True], [True, True]])
    assert_array_equal(fx.min(view, 1, where=where), [np.nan, 5])
    assert np.isnan(fx.max(view, where=np.array([False, True])))


def test_a_view_of_out_is_read_first():
    x = np.array([[1.0], [10.0], [100.0]])
    assert fx.scatter(x, [1, 2, 0], fx.view(x, [0, 1, 2]), "sum").ravel().tolist() == [101, 11, 110]


def test_bad_views():
    a = np.arange(3)
    with pytest.raises(IndexError, match=r"view: index\[1\] is 3, but axis 0 of a has length 3"):
        fx.view(a, [0, 3])
    with pytest.raises(IndexError):
        fx.view(a, [0, 1])[2]
    with pytest.raises(TypeError, match="must be an array"):
        fx.scatter(fx.view(a, [0, 1]), [0], 1)
    a.flags.writeable = False
    view = fx.view(a, [0, 2])
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        view += 1
