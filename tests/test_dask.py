import itertools
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import GROUP_OPS, OTHERS, REDUCE_OPS, ROLLING_OPS, SCATTER_OPS, WHOLE, Draw, types_for
from machine import bits, needs
from numpy.testing import assert_allclose, assert_array_equal
from test_at import draw_key

import fastidx as fx

dask, da, xr = needs("dask"), needs("dask.array"), needs("xarray")
few = settings(max_examples=max(settings().max_examples // 3, 1))


def refuse(*args, **keywords):
    raise AssertionError("something was computed")


@pytest.fixture(autouse=True)
def _nothing_is_computed_unasked():
    with dask.config.set(scheduler=refuse):
        yield


def computed(x):
    assert isinstance(x, da.Array)
    result = np.asarray(x.compute(scheduler="sync"))
    assert (result.shape, result.dtype.newbyteorder("=")) == (x.shape, x.dtype.newbyteorder("="))
    return result


def chunked(draw, a, always=False):
    """In up to about a dozen chunks of any lengths, some empty; or now and then as it is."""
    if not always and draw.chance(4):
        return a
    counts = [draw.one([0, 1, 2, 11] if a.ndim == 1 else [0, 1, 2]) for _ in a.shape]
    edges = [np.sort(draw.rng.integers(0, n + 1, k)) for n, k in zip(a.shape, counts, strict=True)]
    grid = [
        np.diff(own, prepend=0, append=n).tolist() for own, n in zip(edges, a.shape, strict=True)
    ]
    return da.from_array(a, tuple(map(tuple, grid)), name=False)


def agree(lazy, eager):
    """`eager()` raises just if the lazy result does, and is otherwise the same but for rounding."""
    try:
        expected = np.asarray(eager())
    except ValueError:
        with pytest.raises(ValueError):
            computed(lazy())
        return
    got = computed(lazy())
    assert (got.shape, got.dtype.name) == (expected.shape, expected.dtype.name)
    if expected.dtype.kind in "fc" or expected.dtype.name == "bfloat16":
        tolerance = {2: 1e-2, 4: 1e-6}.get(expected.real.itemsize, 1e-11)
        got, expected = (np.where(np.isnan(x), np.nan, x.astype(complex)) for x in (got, expected))
        assert_allclose(got, expected, rtol=tolerance, atol=1e-11)
    else:
        assert bits(got.astype(expected.dtype)) == bits(expected)


def values_for(draw, op, shape):
    dtype = draw.one(types_for(op))
    if dtype.kind in "iu" and op.endswith(("mean", "var", "std", "logsumexp")):
        return draw.rng.integers(0, 100, shape).astype(dtype)  # so that no sum cancels
    return draw.array(shape, dtype, special=True)


@pytest.mark.parametrize("op", REDUCE_OPS)
@few
@given(st.data())
def test_reductions_on_any_chunks(op, data):
    draw = Draw(data)
    a = values_for(draw, op, draw.shape((0, 3), 200))
    axes = tuple(int(d) for d in draw.rng.permutation(a.ndim)[: draw.one([1, 1, 2, 3])])
    arrays, keywords = {}, {"keepdims": draw.chance()}
    if draw.chance(4):
        arrays["where"] = draw.operand(a.shape, bool)
    if op.endswith("sum") and draw.chance():
        arrays["weights"] = draw.weights(a.shape, "i1")
    if op.endswith(("var", "std")):
        keywords["ddof"] = draw.one([0, 1])
    if op.endswith(("sum", "prod", "min", "max")) and "arg" not in op and draw.chance():
        keywords["initial"] = a.dtype.type(1)
    function, lazy = getattr(fx, op), {name: chunked(draw, x) for name, x in arrays.items()}
    agree(
        lambda: function(chunked(draw, a, True), axes, **lazy, **keywords),
        lambda: function(a, axes, **arrays, **keywords),
    )


def draw_index(draw, lengths, entries, labels=False):
    bounds = draw.bounds(lengths)
    index = tuple(draw.index(entries, n, bounds, labels) for n in lengths)
    return index, tuple(chunked(draw, x) for x in index), bounds


@pytest.mark.parametrize("op", GROUP_OPS)
@few
@given(st.data())
def test_groups_on_any_chunks(op, data):
    draw = Draw(data)
    a = values_for(draw, op, draw.shape(most=200))
    axis = draw.one(range(a.ndim))
    size = draw.one([(3,), (40,), (2, 3), (0,)])
    index, lazy, bounds = draw_index(draw, size, a.shape[axis : axis + draw.one([1, 2])], True)
    keywords = {"size": size, "axis": axis, "bounds": bounds, "fill": draw.one([None, 1])}
    if draw.chance(5):
        lazy = fx.plan(index, size, bounds=bounds)
    weights = draw.weights(a.shape, "i1") if op.endswith("sum") and draw.chance() else None
    own = weights if weights is None else chunked(draw, weights)
    agree(
        lambda: fx.group_reduce(chunked(draw, a, True), lazy, op, weights=own, **keywords),
        lambda: fx.group_reduce(a, index, op, weights=weights, **keywords),
    )


def draw_table(draw, a):
    axis = draw.one(range(a.ndim))
    lengths, entries = a.shape[axis : axis + draw.one([1, 1, 2])], draw.shape((0, 2), 40)
    index, lazy, bounds = draw_index(draw, lengths, entries)
    shape = a.shape[:axis] + entries + a.shape[axis + len(lengths) :]
    return index, lazy, {"axis": axis, "bounds": bounds}, shape


@pytest.mark.parametrize("op", SCATTER_OPS)
@few
@given(st.data())
def test_scatter_on_any_chunks(op, data):
    draw = Draw(data)
    types = [t for t in types_for(op) if not (op.endswith("mean") and t in WHOLE)]
    dtype = draw.one(types + OTHERS[:3] * (op == "set"))
    out = draw.array(draw.shape(most=60), dtype, special=True).astype(dtype)
    index, lazy, keywords, shape = draw_table(draw, out)
    values, keywords["include_self"] = draw.operand(shape, dtype, special=True), draw.chance()
    before = bits(out)
    agree(
        lambda: fx.scatter(chunked(draw, out, True), lazy, chunked(draw, values), op, **keywords),
        lambda: fx.scatter(out.copy(), index, values, op, **keywords),
    )
    assert bits(out) == before


@given(st.data())
def test_gather_on_any_chunks(data):
    draw = Draw(data)
    a = draw.array(draw.shape(most=100), draw.one(["i2", "f8", "U3"]))
    index, lazy, keywords, _ = draw_table(draw, a)
    agree(
        lambda: fx.gather(chunked(draw, a, True), lazy, fill=7, **keywords),
        lambda: fx.gather(a, index, fill=7, **keywords),
    )


@given(st.data())
def test_at_on_any_chunks(data):
    draw = Draw(data)
    a = draw.rng.integers(0, 99, draw.shape(most=60, empty=False))
    key = tuple(x for x in draw_key(draw, a.shape) if np.ndim(x) or np.asarray(x).dtype != bool)
    lazy, name = da.from_array(a, draw.one([2, 5])), draw.one(["set", "subtract", "max"])
    try:
        values = draw.rng.integers(0, 99, np.shape(a[key]))
    except IndexError:  # without its single booleans, the key may no longer fit
        return
    agree(lambda: fx.at(lazy)[key].get(), lambda: a[key])
    agree(*(lambda x=x: getattr(fx.at(x)[key], name)(values) for x in (lazy, a.copy())))


@pytest.mark.parametrize("op", ROLLING_OPS[::3])
@few
@given(st.data())
def test_rolling_on_any_chunks(op, data):
    draw = Draw(data)
    a = values_for(draw, op, draw.shape(most=200, empty=False))
    axes, size, step, _ = draw.slides(a.shape, 40, dilated=False)
    keywords = {"axis": axes, "step": step, "min_count": draw.one([None, 2])}
    keywords |= draw.one([{}, {"align": "center"}, {"pad": (9, 1)}])
    agree(*(lambda x=x: fx.rolling(x, size, op, **keywords) for x in (chunked(draw, a, True), a)))


def test_partial_results_stay_wide():
    pair = da.from_array(np.array([1e9, 1e9 + 2]), 1)
    assert computed(fx.group_reduce(pair, [0, 0], "var")) == computed(fx.var(pair)) == 1
    assert computed(fx.sum(da.from_array(np.float32([2**24, 1, 1, 1, 1]), 1))) == 2**24 + 4
    out = da.from_array(np.float32([2**24]))
    assert computed(fx.scatter(out, [0] * 4, da.ones(4, chunks=1, dtype="f4"), "sum")) == 2**24 + 4
    assert computed(fx.mean(da.full(600, 255, dtype="u1", chunks=7))) == 255
    spread = np.random.default_rng(0).integers(-1000, 1000, 3000) / 1024 + np.arange(3000) / 512
    assert_allclose(computed(fx.var(da.from_array(1e12 + spread, 77))), spread.var(), rtol=1e-13)
    x = da.from_array(np.array([1 + 2j, 3j]), 1)
    assert computed(fx.vecdot(x, x)) == 14


def test_a_gather_computes_only_the_chunks_that_it_names():
    def chunk(block_id=None):
        assert block_id != (1,)
        return np.full(2, block_id[0])

    a = da.map_blocks(chunk, chunks=((2, 2, 2),), meta=np.empty(0, int))
    assert computed(fx.gather(a, [5, 0])).tolist() == [2, 0]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_no_scheduler_or_number_of_workers_changes_a_bit():
    distributed = needs("distributed")
    rng = np.random.default_rng(0)
    x, labels = (
        da.from_array(rng.normal(size=(6000, 3)), 250),
        da.from_array(rng.integers(0, 9, 6000)),
    )
    results = [
        fx.sum(x, 0),
        fx.std(x),
        fx.group_reduce(x, labels, "mean", size=9),
        fx.scatter(x[:9].rechunk(4), labels, x, "sum"),
        fx.gather(fx.rolling(x, 300, axis=0), labels * 600),
    ]

    def run(scheduler):
        return [bits(a) for a in dask.compute(*results, scheduler=scheduler)]

    expected = run("sync")
    assert run("threads") == expected
    keywords = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, **keywords) as cluster,
        cluster.get_client() as client,
    ):
        assert run(client) == expected
        cluster.scale(2)
        client.wait_for_workers(2)
        assert run(client) == expected


def test_what_dask_cannot_do_is_named():
    x, index = da.ones(3), da.arange(3)
    for error, message, call in [
        (ValueError, "size must be given", lambda: fx.group_reduce(x, index)),
        (TypeError, "no Dask form", lambda: fx.segment_reduce(x, [0, 3])),
        (TypeError, "no Dask form", lambda: fx.view(x, [0])),
        (TypeError, "compute a Dask array first", lambda: fx.plan(index, 3)),
        (TypeError, "no Dask form", lambda: fx.view(np.ones(3), index)),
        (TypeError, "no Dask form", lambda: fx.gather_along(x, [0])),
        (TypeError, "no Dask form", lambda: fx.windows(x, 2)),
        (TypeError, "mask must be in memory", lambda: fx.gather(x, x > 0)),
        (TypeError, "would have to be computed", lambda: fx.sum(x, initial=x[0])),
        (TypeError, "array to write must be one too", lambda: fx.scatter(np.ones(3), index, 1)),
        (TypeError, "out must be None", lambda: fx.sum(x, out=x[0])),
        (TypeError, "would be computed", lambda: fx.sum([x, x])),
        (TypeError, "plain NumPy array", lambda: fx.sum(da.ma.masked_less(x, 0))),
        (
            TypeError,
            "dropped entries",
            lambda: fx.vecdot(x, fx.view([1], [0, 1, 0], bounds="drop")),
        ),
        (TypeError, "would be computed", lambda: fx.sum(x, weights=xr.DataArray(x))),
        (TypeError, "would be computed", lambda: fx.gather(x, xr.DataArray(index))),
        (ValueError, "unknown chunks", lambda: fx.sum(x[x > 0])),
        (TypeError, "losing the fraction", lambda: fx.scatter(index, index, x)),
        (IndexError, r"one chunk: index\[2\] is 3", lambda: computed(fx.gather(x, index + 1))),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("lazy", [False, True])
def test_xarray(lazy):
    a = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) * 11
    array = xr.DataArray(da.from_array(a, 2) if lazy else a, dims=("x", "y", "time"))
    rolled = xr.apply_ufunc(
        fx.rolling,
        array,
        kwargs={"size": 2, "op": "max", "axis": -1, "align": "trailing"},
        input_core_dims=[["time"]],
        output_core_dims=[["time"]],
        dask="allowed",
    )
    by_chunk = xr.apply_ufunc(
        fx.sum,
        array.chunk(time=-1) if lazy else array,
        kwargs={"axis": -1},
        input_core_dims=[["time"]],
        dask="parallelized",
        output_dtypes=[np.uint64],
    )
    for got, expected in [
        (array.reduce(fx.mean, ("x", "time")), a.mean((0, 2))),
        (array.reduce(fx.var, ddof=1), a.var(ddof=1)),
        (array.coarsen(time=2).reduce(fx.sum), a.reshape(2, 3, 2, 2).sum(-1)),
        (rolled, a),
        (by_chunk, a.sum(-1)),
    ]:
        assert isinstance(got.data, da.Array) == lazy
        assert_allclose(got.compute(scheduler="sync"), expected)
    assert_array_equal(fx.sum(xr.DataArray(a), 0), a.sum(0))


def test_an_empty_array_can_be_taken_flat():
    a, index = da.ones((0, 3), chunks=2), np.array([4])
    assert computed(fx.gather(a, index, None, bounds="drop", fill=7)).tolist() == [7]
    assert computed(fx.scatter(a, index, 1, axis=None, bounds="drop")).shape == (0, 3)


def test_include_self_may_be_any_true_value():
    assert computed(fx.scatter(da.ones(1), [0], 3, "mean", include_self=2)).tolist() == [2]


def test_products_keep_their_exponent_between_chunks():
    a = np.array([2.0**1000, 2.0**1000, 2.0**-1000, 2.0**-999])
    for x in (da.from_array(a, 2), da.from_array(a[::-1], 2), da.from_array(a + 0j, 1)):
        assert computed(fx.prod(x)) == computed(fx.nanprod(x)) == 2
        assert computed(fx.group_reduce(x, [0] * 4, "prod")) == 2
        assert computed(fx.rolling(x, 4, "prod")) == 2
    huge, tiny = da.from_array(a[:2], 1), 2.0**-1000
    assert computed(fx.prod(huge, initial=tiny)) == 2.0**1000
    assert computed(fx.scatter(da.full(1, tiny), [0, 0], huge, "prod")) == 2.0**1000


@pytest.mark.parametrize("op", ["min", "max"])
def test_integers_are_compared_before_they_are_narrowed(op):
    for source, target in itertools.product(["i8", "u8", "i2"], ["i1", "u4", "i8", "u8"]):
        limits = np.iinfo(source)
        a, index = np.array([3, limits.max, limits.min, 9], source), [0, 0, 1, 1]
        x, out = da.from_array(a, 1), np.full(3, 7, target)
        for keywords in ({}, {"include_self": False}, {"method": "atomic"}):
            got = fx.scatter(da.from_array(out, 2), index, x, op, **keywords)
            assert_array_equal(computed(got), fx.scatter(out.copy(), index, a, op, **keywords))
        got, expected = (fx.group_reduce(y, index, op, dtype=target) for y in (x, a))
        assert_array_equal(computed(got), expected)
        got, expected = (getattr(fx, op)(y, initial=out[0]) for y in (x, a))
        assert_array_equal(computed(got), expected)


def test_calls_that_differ_in_anything_share_no_wrong_task():
    a, m = np.array([1.0, 4.0, np.nan, 64.0]), np.arange(4).reshape(2, 2)
    b, halves = np.array([[1.0, 2.0], [8.0, 32.0]]), m // 2
    calls = [
        *(lambda x, y, i=i: fx.gather(x, i) for i in (m, m.T, m[::-1], m.ravel(), m.astype(">i8"))),
        *(lambda x, y, i=i: fx.at(y)[i, i.T].get() for i in (halves, halves.T)),
        *(lambda x, y, i=i: fx.scatter(x.copy(), i, b) for i in (m, m.T)),
        *(lambda x, y, v=v: fx.scatter(x.copy(), m, v, "sum") for v in (b, b.T, b[0], b[:1].T)),
        *(lambda x, y, i=i: fx.group_reduce(y, i) for i in (halves, halves.T)),
        *(lambda x, y, i=i: fx.group_reduce(y, fx.plan(i, 2)) for i in (halves, halves.T)),
        *(lambda x, y, w=w: fx.sum(y, weights=w) for w in (b, b.T, 2, 3)),
        *(lambda x, y, w=w: fx.sum(y, where=w) for w in (m == 1, (m == 1).T)),
        *(lambda x, y, w=w: fx.vecdot(y, w, axis=0) for w in (b, b.T, fx.view(b, [1, 0]))),
        *(lambda x, y, f=f: fx.gather(x, [9], bounds="drop", fill=f) for f in (0.0, -0.0, 1)),
        *(lambda x, y, f=f: fx.group_reduce(x, [0] * 4, size=2, fill=f) for f in (0.0, -0.0)),
        *(lambda x, y, e=e: fx.gather(x, [5, -6], bounds=e) for e in ("wrap", "clip", "drop")),
        *(lambda x, y, k=k: fx.at(x.copy())[k].set(0) for k in (slice(1), slice(1, 2), 3)),
        *(lambda x, y, n=n: fx.var(y, ddof=n) for n in (0, 1)),
        *(lambda x, y, n=n: fx.max(y, initial=n) for n in (0, 99)),
        *(lambda x, y, t=t: fx.mean(y, 0, dtype=t) for t in ("f4", "f8")),
        *(lambda x, y, n=n: fx.rolling(x, 2, "nansum", min_count=n) for n in (1, 2)),
        *(lambda x, y, p=p: fx.rolling(x, 2, pad=p) for p in ((1, 0), (0, 1))),
    ]
    lazy = [call(da.from_array(a, 2), da.from_array(b, 1)) for call in calls]
    for got, call in zip(dask.compute(*lazy, scheduler="sync"), calls, strict=True):
        assert bits(got) == bits(call(a, b))
    again = [call(da.from_array(a, 2), da.from_array(b, 1)) for call in calls]
    assert [x.name for x in again] == [x.name for x in lazy]


def test_the_chunk_size_setting_may_change_between_calls():
    a, index = np.arange(4000.0), np.arange(4000)[::-1]
    x, lazy_index = da.from_array(a, 2000), da.from_array(index, 2000)
    for call in (
        lambda x, i: fx.gather(x, index),
        lambda x, i: fx.gather(a, i),
        lambda x, i: fx.scatter(x.copy(), index, a, "sum"),
        lambda x, i: fx.group_reduce(x, index),
        lambda x, i: fx.group_reduce(x, i, size=4000),
    ):
        results = []
        for size in ("8KiB", "128MiB"):
            with dask.config.set({"array.chunk-size": size}):
                results.append(call(x, lazy_index))
        assert_array_equal(computed(da.concatenate(results)), np.tile(call(a, index), 2))


def test_arrays_in_memory_are_read_when_the_graph_is_built():
    x, index, weights = da.arange(3, chunks=2), np.array([2, 0]), np.ones(3, int)
    results = fx.gather(x, index), fx.sum(x, weights=weights)
    index[:], weights[:] = 99, 0
    assert [computed(y).tolist() for y in results] == [[2, 0], 3]


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "labels",
    [np.arange(4800) // 24, np.arange(4800) // 31, np.arange(4800)[::-1] // 24],
    ids=["within chunks", "across chunks", "descending"],
)
@pytest.mark.parametrize("op", ["nanmean", "argmax"])
def test_ordered_groups_take_the_memory_of_a_few_chunks(labels, op):
    a = np.random.default_rng(0).random((4800, 20, 40), "f4")
    x = da.from_array(a, (240, -1, -1), name=False).map_blocks(np.copy)
    result, expected = fx.group_reduce(x, labels, op), fx.group_reduce(a, labels, op)
    assert result.numblocks == (20, 1, 1)
    got = np.empty_like(expected)
    assert peak_bytes(lambda: da.store(result, got, scheduler="sync")) < 5 * a[:240].nbytes
    assert_allclose(got, expected, rtol=1e-6)


def test_a_group_computes_only_the_chunks_that_it_lies_in():
    def chunk(block_id=None):
        assert block_id == (1,)
        return np.ones(4)

    x = da.map_blocks(chunk, chunks=((4, 4, 4),), meta=np.empty(0))
    assert computed(fx.group_reduce(x, np.arange(12) // 2)[2:4]).tolist() == [2, 2]


def test_many_groups_are_cut_to_the_chunk_size():
    labels = np.random.default_rng(0).integers(0, 3000, 400)
    for index in (labels, da.from_array(labels, 100)):
        with dask.config.set({"array.chunk-size": "16KiB"}):
            result = fx.group_reduce(da.ones(400, chunks=100), index, size=3000)
        assert 1 < result.npartitions < 10
        assert_array_equal(computed(result), np.bincount(labels, minlength=3000))


def test_broadcast_arrays_in_memory_are_not_expanded():
    x, line = da.ones((4000, 4000), chunks=1000), np.arange(4000) % 3
    rows, columns = line[:, None], np.broadcast_to(line, x.shape)
    for call in (
        lambda: fx.group_reduce(x, (rows, line)),
        lambda: fx.group_reduce(x, columns),
        lambda: fx.gather(x, (rows, line)),
        lambda: fx.sum(x, weights=columns),
    ):
        assert peak_bytes(call) < x.size // 4
    counts = np.bincount(line[:1100])
    got = fx.group_reduce(x[:1100, :1100], (rows[:1100], line[:1100]))
    assert_array_equal(computed(got), np.outer(counts, counts))
    assert computed(fx.sum(columns[:2], where=x[:2] > 0)) == 2 * line.sum()
    with pytest.raises(IndexError, match=re.escape("index[1][2] is 2, but size is 2")):
        fx.group_reduce(x, (rows, line), size=(3, 2))


@pytest.mark.parametrize("align", ["trailing", "leading", "center"])
def test_aligned_windows_keep_the_chunks(align):
    x = da.ones((20, 4), chunks=(3, 2))
    assert fx.rolling(x, 7, axis=0, align=align).chunks == x.chunks
    assert computed(fx.rolling(x[:0], 3, axis=0, align=align)).shape == (0, 4)


def test_the_advice_for_a_data_array_works():
    a, labels = np.arange(6.0), np.arange(6) // 2
    cube, groups = (xr.DataArray(x, dims="time").chunk(2) for x in (a, labels))
    for call, array in [
        (fx.mean, cube),
        (lambda x: fx.rolling(x, 3), cube),
        (lambda x: fx.group_reduce(x, labels), cube),
        (lambda x: fx.group_reduce(a, x, size=3), groups),
        (lambda x: fx.gather(a, x), groups),
        (lambda x: fx.sum(a, weights=x), cube),
    ]:
        with pytest.raises(TypeError, match=r"for a DataArray that is its \.data"):
            call(array)
        assert_array_equal(computed(call(array.data)), call(array.data.compute(scheduler="sync")))


def test_a_list_that_holds_a_dask_array_is_refused():
    x, a = da.arange(2), np.arange(2)
    for items in ([a, x], (a, x), [[0, 1], [1, x[0]]]):
        for call in (
            lambda v: fx.sum(v, 0),
            lambda v: fx.sum(np.ones((2, 2)), weights=v),
            lambda v: fx.rolling(v, 2, axis=0),
            lambda v: fx.gather(a, list(v) if isinstance(v, tuple) else v),
            lambda v: fx.scatter(da.zeros((2, 2)), a, v),
        ):
            with pytest.raises(TypeError, match=r"would be computed.*dask\.array\.stack"):
                call(items)
            stacked = da.stack(items)
            assert_array_equal(
                *map(
                    np.asarray,
                    dask.compute(
                        call(stacked), call(stacked.compute(scheduler="sync")), scheduler="sync"
                    ),
                )
            )


BAD_CALLS = [
    lambda x: fx.sum(x, 2),
    lambda x: fx.sum(x, (0, 0)),
    lambda x: fx.sum(x, dtype=int),
    lambda x: fx.sum(x, where=np.ones(3)),
    lambda x: fx.sum(x, weights=np.ones(4)),
    lambda x: fx.sum(x, initial=[1, 2]),
    lambda x: fx.sum(x.astype("U3")),
    lambda x: fx.var(x, ddof="1"),
    lambda x: fx.min(x[:0]),
    lambda x: fx.min(x, where=x > 0),
    lambda x: fx.argmax(x + 1j),
    lambda x: fx.vecdot(x, np.ones(2)),
    lambda x: fx.gather(x, [4]),
    lambda x: fx.gather(x, [0.5]),
    lambda x: fx.gather(x, x),
    lambda x: fx.gather(x, [12], None),
    lambda x: fx.gather(x, ([0, 1], [0, 1, 2])),
    lambda x: fx.gather(x, [True, False]),
    lambda x: fx.gather(x, [0], bounds="skip"),
    lambda x: fx.gather(x, [0], fill="a"),
    lambda x: fx.gather(x.astype(object), [0]),
    lambda x: fx.scatter(x, [-5], 1),
    lambda x: fx.scatter(x, [0], np.ones(2)),
    lambda x: fx.scatter(x, [0], 1j),
    lambda x: fx.scatter(x, [0], 1, "mean"),
    lambda x: fx.scatter(x, [0], 1, "xor"),
    lambda x: fx.scatter(x, [0], 1, "prod", method="atomic"),
    lambda x: fx.scatter(x, fx.plan([0], 9), 1),
    lambda x: fx.at(x)[:, [3]].get(),
    lambda x: fx.at(x)[0, 0, 0].get(),
    lambda x: fx.at(x)[::0].set(1),
    lambda x: fx.at(x > 0)[0].subtract(True),
    lambda x: fx.group_reduce(x, [0, 1]),
    lambda x: fx.group_reduce(x, [0, 1, 2, -1]),
    lambda x: fx.group_reduce(x, [0, 1, 2, 3], size=3),
    lambda x: fx.group_reduce(x, [0] * 4, "median"),
    lambda x: fx.group_reduce(x, [0] * 4, "max", weights=2),
    lambda x: fx.group_reduce(x, [0] * 4, "count", fill=0.5),
    lambda x: fx.group_reduce(x, [0] * 4, bounds="wrap"),
    lambda x: fx.rolling(x, 5, axis=0),
    lambda x: fx.rolling(x, 2, axis=0, align="center", pad=1),
    lambda x: fx.rolling(x, 2, axis=0, min_count=-1),
]


@pytest.mark.parametrize("call", BAD_CALLS)
def test_a_bad_call_gets_the_error_of_numpy_arrays_at_once(call):
    with pytest.raises((TypeError, ValueError, IndexError)) as eager:
        call(np.ones((4, 3)))
    with pytest.raises(eager.type) as lazy:
        call(da.ones((4, 3), chunks=2))
    assert str(lazy.value) == str(eager.value)


def test_errors_that_need_values_come_when_the_work_runs():
    result = fx.nanargmax(da.full(4, np.nan, chunks=2))
    with pytest.raises(ValueError, match="nanargmax: All-NaN slice"):
        computed(result)
    with pytest.raises(IndexError, match=r"gather: index\[0\]\[1\] is 5"):  # that one is at hand
        fx.gather(da.ones((2, 2)), ([0, 5], da.arange(2)))


def test_a_doubtful_call_gets_the_warning_of_numpy_arrays():
    with pytest.warns(UserWarning, match=re.escape("w[:, None]")) as caught:
        fx.group_reduce(da.ones((2, 2)), [0, 1], weights=[1, 10])
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    "spoil", [lambda c: c[:1], lambda c: c + 0.5, lambda c: np.ma.masked_less(c, 1)]
)
def test_chunks_that_belie_their_array_are_refused(spoil):
    x = da.arange(4, chunks=2).map_blocks(spoil, meta=np.empty(0, int))
    for result in (fx.sum(x), fx.rolling(x, 2), fx.group_reduce(x, x, size=4), fx.gather(x, [1])):
        with pytest.raises((TypeError, ValueError), match="a chunk"):
            computed(result)
