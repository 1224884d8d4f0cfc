"""Calls on Dask arrays give the results of NumPy arrays, however they are chunked."""

import itertools
from functools import partial

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import (
    BORDERS,
    FLOATS,
    GROUP_OPS,
    OTHERS,
    REDUCE_OPS,
    ROLLING_OPS,
    SCATTER_OPS,
    WHOLE,
    Draw,
    types_for,
)
from lazy import (
    computed,
    da,
    dask,
    nothing_is_computed_unasked,  # noqa: F401
    xr,
)
from machine import bits
from numpy.testing import assert_allclose, assert_array_equal
from test_at import draw_key
from test_extremes import (
    FLOAT_CASES,
    INTEGER_CASES,
    PRODUCT_CASES,
    SPREADS,
    assert_is_product,
    exact_spread,
)

import fastidx as fx

few = settings(max_examples=max(settings().max_examples // 3, 1))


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
    a = draw.array(shape, dtype, special=True)
    # A total that does not fit is an error, also after any of the chunks.
    if dtype.kind in "iu" and op.endswith("prod"):
        a[...] = np.where(draw.rng.random(shape) < 0.03, a % 4, np.sign(a) | 1)
    elif dtype.kind in "iu" and op.endswith("sum") and dtype.itemsize == 8:
        a[...] = a // 2**18
    return a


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


@given(st.data())
def test_vecdot_on_any_chunks(data):
    draw = Draw(data)
    a = draw.array(draw.shape(most=200), draw.one(["i2", "f8", "c16"]))
    axis = draw.one(range(-a.ndim, a.ndim))
    b = draw.array(draw.one([a.shape, (a.shape[axis],)]), draw.one(["u1", "f8", "c16"]))
    keywords = {"axis": axis, "dtype": draw.one([None, "c16"])}
    agree(
        lambda: fx.vecdot(chunked(draw, a, True), chunked(draw, b), **keywords),
        lambda: fx.vecdot(a, b, **keywords),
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
    keywords["border"] = draw.one(BORDERS) if draw.chance() else None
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


def in_chunks(x, op):
    """The op of all of `x`, in every way of grouping it, from two chunks and from up to a dozen."""
    labels, dtype = np.zeros(len(x), int), reference.named_type(op, x.dtype)
    for count in (2, 12):
        lazy = da.from_array(x, -(-len(x) // count))
        yield computed(getattr(fx, op)(lazy, dtype=dtype))
        yield computed(fx.group_reduce(lazy, labels, op, dtype=dtype))
        yield computed(fx.group_reduce(lazy, labels + 999, op, dtype=dtype, fill=0)[999])
        yield computed(fx.rolling(lazy, len(x), op, dtype=dtype))


@pytest.mark.parametrize("op", SPREADS)
def test_spreads_at_the_extremes_and_of_huge_integers(op):
    gaps = [0, 1] if op.startswith("nan") else []
    outliers = [np.insert(np.full(300, 0.1), at, 1e9 / 3) for at in (0, 150, 300)]
    for x in [*(np.insert(x, gaps, np.nan) for x in FLOAT_CASES + outliers), *INTEGER_CASES]:
        for got in in_chunks(x, op):
            assert_allclose(got, exact_spread(x, op), rtol=2e-12, err_msg=f"{op} of {x}")


def test_each_part_of_a_complex_product_keeps_its_range_between_chunks():
    for x in map(np.array, PRODUCT_CASES):
        for got in in_chunks(x, "prod"):
            assert_is_product(got, x)


def test_integers_that_no_float_holds_stay_exact_between_chunks():
    for x in (2**62 + np.array([1, 0, 3, 2]), np.uint64([2**63, 5, 2**64 - 1, 2**64 - 2])):
        for op in ("sum", "prod", "min", "max", "argmin", "argmax"):
            for got in in_chunks(x, op):
                assert got.item() == getattr(np, op)(x).item()


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_are_compared_with_an_integer_initial_as_floats(dtype):
    a = np.array([[1.5, 7.5], [2.5, np.nan]], dtype)
    for initial in (2, np.int64(2), np.uint64(2)):
        for x, finish in ((a, np.asarray), (da.from_array(a, 1), computed)):
            assert finish(fx.nanmax(x, 0, initial=initial)).tolist() == [2.5, 7.5]
            assert finish(fx.nanmin(x, 0, initial=initial)).tolist() == [1.5, 2]


def test_an_extreme_meets_an_initial_of_the_other_sign():
    a, where = np.uint64([[2**63 + 1, 4, 9], [2**63, 6, 1]]), np.array([True, True, False])
    x, keywords = da.from_array(a, 1), {"where": where, "dtype": "i8", "initial": np.int64(5)}
    assert computed(fx.min(x, 0, **keywords)).tolist() == [5, 4, 5]
    assert computed(fx.max(x, 0, **keywords)).tolist() == [1 - 2**63, 6, 5]
    assert computed(fx.min(x, **keywords)) == 4


@pytest.mark.parametrize("op", ["min", "max"])
def test_integers_are_compared_before_they_are_narrowed(op):
    got = fx.scatter(da.from_array(np.int32([7])), [0, 0], da.from_array([3, 2**63 - 1], 1), "min")
    assert computed(got) == 3
    for source, target in itertools.product(["i8", "u8", "i2"], ["i1", "u4", "i8", "u8"]):
        limits = np.iinfo(source)
        a, index = np.array([3, limits.max, limits.min, 9], source), [0, 0, 1, 1]
        x, out = da.from_array(a, 1), np.full(3, 7, target)
        for keywords in ({}, {"include_self": False}, {"method": "atomic"}):
            got = fx.scatter(da.from_array(out, 2), index, x, op, **keywords)
            try:
                expected = fx.scatter(out.copy(), index, a, op, **keywords)
            except OverflowError:
                with pytest.raises(OverflowError, match="scatter: out has type"):
                    computed(got)
            else:
                assert_array_equal(computed(got), expected)
        got, expected = (fx.group_reduce(y, index, op, dtype=target) for y in (x, a))
        assert_array_equal(computed(got), expected)
        got, expected = (getattr(fx, op)(y, initial=out[0]) for y in (x, a))
        assert_array_equal(computed(got), expected)


@few
@pytest.mark.parametrize("op", ["sum", "nanmean", "var", "argmax", "nanlast", "nanewm", "nancount"])
@given(data=st.data())
def test_scans_on_any_chunks(op, data):
    draw = Draw(data)
    shape = draw.shape(most=100)
    a, axis = draw.array(shape, draw.one(["f8", "f4", "i2"])), draw.one(range(len(shape)))
    by = draw.one([None, draw.rng.integers(0, 4, shape[axis])])
    how = {"axis": axis, "reverse": draw.chance(2), "alpha": 0.25 if op == "nanewm" else None}
    lazy = chunked(draw, a, always=True), None if by is None else chunked(draw, by)
    agree(lambda: fx.scan(lazy[0], op, by=lazy[1], **how), lambda: fx.scan(a, op, by=by, **how))


@few
@given(data=st.data())
def test_order_statistics_and_windows_by_key(data):
    draw = Draw(data)
    shape = draw.shape(most=100)
    a, axis = draw.array(shape, draw.one(["f8", "u1"])), draw.one(range(len(shape)))
    labels, q = draw.rng.integers(0, 4, shape[axis]), draw.one([0.3, [0.5, 1]])
    lazy, keeps = chunked(draw, a, always=True), draw.chance(2)
    whole, on = lazy if a.size else a, np.sort(labels)
    trailing = {"axis": axis, "align": "trailing"}
    for x, call in [
        (lazy, lambda x, _: fx.rolling(x, 3, "nanquantile", q=q, **trailing)),
        (whole, lambda x, _: fx.nanquantile(x, q, axis, keepdims=keeps)),
        (whole, lambda x, by: fx.group_reduce(x, by, "quantile", q=q, size=5, axis=axis)),
        (whole, lambda x, by: fx.rolling(x, 2, "nanmax", by=by, **trailing)),
        (whole, lambda x, by: fx.rolling(x, 2, "quantile", q=q, by=by, on=on, **trailing)),
    ]:
        if x is not a:
            by = chunked(draw, labels)
            agree(partial(call, x, by), partial(call, a, labels))


def test_groups_that_lie_within_chunks():
    x, labels = np.arange(8.0) ** 2, np.array([3, 0, 3, 1, 1, 1, 4, 4])
    for index in (labels, da.from_array(labels, 5)):
        found = fx.group_reduce(da.from_array(x, ((3, 3, 2),)), index, "median", size=5)
        assert_array_equal(computed(found), [1, 16, np.nan, 2, 42.5])


METHODS = ["linear", "hazen", "inverted_cdf", "averaged_inverted_cdf", "nearest", "midpoint"]


@pytest.mark.parametrize("op", ["quantile", "nanquantile", "median", "mode", "nunique"])
@pytest.mark.parametrize("room", ["1B", "300B", "1MB"])
@given(data=st.data())
def test_order_statistics_across_chunks(op, room, data):
    draw = Draw(data)
    shape = draw.one([draw.shape(most=100), (400,), (2, 150)])
    a = draw.array(shape, draw.one(["f8", ">f4", "f2", "i8", "u1", "?"]))
    if a.dtype.kind == "i" and draw.chance(3):
        a = a.astype("m8[s]")
    lazy, axis = chunked(draw, a, always=True), draw.one(range(len(shape)))
    how = {"fill": draw.one([None, np.zeros((), a.dtype)[()]]) if op != "nunique" else None}
    if op.endswith("quantile"):
        q = draw.one([0.3, [0, 0.5, 1], list(draw.rng.random(7))])
        how |= {"q": q, "interpolation": draw.one(METHODS)}
    axes, where = draw.one([None, axis]), draw.one([True, draw.rng.random(shape) < 0.5])
    labels = draw.rng.integers(-1, 5, shape[axis])
    labels = np.sort(labels) if draw.chance(2) else labels
    over = partial(fx.reduce, op=op, axis=axes, where=where, keepdims=draw.chance(2), **how)
    by = partial(fx.group_reduce, op=op, size=5, axis=axis, bounds="drop", **how)
    with dask.config.set({"array.chunk-size": room}):
        agree(partial(over, lazy), partial(over, a))
        agree(partial(by, lazy, chunked(draw, labels)), partial(by, a, labels))


def test_groups_over_two_axes_are_dealt_to_tasks():
    a, labels = np.arange(240.0).reshape(6, 8, 5) % 17, np.arange(48).reshape(6, 8) % 7
    with dask.config.set({"array.chunk-size": "100B"}):
        found = fx.group_reduce(da.from_array(a, (2, 3, 2)), labels, "median")
    assert_array_equal(computed(found), fx.group_reduce(a, labels, "median"))


def test_values_that_change_between_the_passes_are_refused():
    calls = itertools.count()
    x = da.map_blocks(lambda: np.full(9, next(calls)), chunks=((9,) * 4,), meta=np.empty(0, int))
    with dask.config.set({"array.chunk-size": "1B"}), pytest.raises(ValueError, match="persist"):
        computed(fx.median(x))
