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
        (TypeError, "no Dask form", lambda: fx.plan(index, 3)),
        (TypeError, "no Dask form", lambda: fx.windows(x, 2)),
        (TypeError, "mask must be in memory", lambda: fx.gather(x, x > 0)),
        (TypeError, "would have to be computed", lambda: fx.sum(x, initial=x[0])),
        (TypeError, "array to write must be one too", lambda: fx.scatter(np.ones(3), index, 1)),
        (TypeError, "out must be None", lambda: fx.sum(x, out=x[0])),
        (TypeError, "would be computed", lambda: fx.sum([x, x])),
        (TypeError, r"\.reduce\(fx\.mean", lambda: fx.mean(xr.DataArray(x))),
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
