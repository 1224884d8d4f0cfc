"""Each kind of wrapper, with gaps and with labels that differ, through every public function."""

import itertools

import numpy as np
import pytest
from machine import needs
from numpy.testing import assert_equal

import fastidx as fx

# netCDF4 is compiled against another version of NumPy.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")

VALUES, GAP = np.array([3, 0, 9, 5]), np.array([False, False, True, False])
LABELS, MASK, ONES = np.array([0, 0, 1, 1]), np.array([True, True, False, True]), np.ones(4)
NO_ARRAYS = {"get_num_threads", "num_threads", "set_num_threads", "show_config"}
TRUTHS = ("any", "all", "count_nonzero")  # for these a gap is false, although NaN is true
WEIGHTED = ("sum", "mean", "var", "std", "nansum", "nanmean", "nanvar", "nanstd")
EXTREMES = ("min", "max", "nanmin", "nanmax")
OTHERS = "prod nanprod argmin argmax nanargmin nanargmax median nanmedian logsumexp"


def accumulated(x, index, **keywords):
    acc = fx.Accumulator(("nanmean", "max"), 2)
    acc.update(x, index, **keywords)
    return acc.result()


def over_axes(name, *args, **keywords):
    function = getattr(fx, name)
    return {
        "values": [lambda x: function(x, *args)],
        "mask": [lambda x, m: function(x, *args, where=m, **keywords)],
        "other": [lambda x, y: function(x, weights=y)] * (name in WEIGHTED),
    }


def by_labels(call):
    """The labels as they are, as Labels and as a plan."""
    forms = (lambda k: k, fx.factorize, lambda k: fx.bins(k, 2), fx.plan)
    return [lambda x, k, form=form: call(x, form(k)) for form in forms]


def trailing(x, **keywords):
    return fx.rolling(x, 2, "nanmean", align="trailing", **keywords)


# For each public name, its calls by what they take: "values" alone, or an "index" alone; or values
# beside "other" values, "labels" or a "mask", whose entries are matched with theirs.
CALLS = {
    **{name: over_axes(name) for name in (*TRUTHS, *WEIGHTED, *OTHERS.split())},
    **{name: over_axes(name, initial=4) for name in EXTREMES},
    **{name: over_axes(name, 0.5) for name in ("quantile", "nanquantile")},
    "reduce": over_axes("reduce", ("nanmean", "nansum", "nanmedian"))
    | {
        "other": [
            lambda x, y: fx.reduce(x, ("count", "mean"), weights=y),
            lambda x, y: fx.reduce(x, "nancov", other=y),
            lambda x, y: fx.nanmedian(x, weights=y),
        ]
    },
    "Accumulator": {
        "other": [lambda x, y: accumulated(x, LABELS, weights=y)],
        "labels": by_labels(accumulated),
    },
    "IndexedView": {
        "index": [lambda k: fx.IndexedView(ONES, k).copy()],
        "mask": [lambda x, m: fx.IndexedView(x, m).copy()],
    },
    "view": {
        "values": [lambda x: fx.view(x, [2, 0]).copy()],
        "index": [lambda k: fx.view(ONES, k).copy()],
        "mask": [lambda x, m: fx.view(x, m).copy()],
    },
    "Labels": {"other": [lambda x, y: fx.factorize((fx.factorize(x), fx.bins(y, 2))).codes]},
    "factorize": {"other": [lambda x, y: fx.factorize((x, y)).codes]},
    "bins": {"other": [lambda x, y: fx.group_reduce(y, fx.bins(x, 2))]},
    "histogram": {
        "other": [lambda x, y: fx.histogram(x, 2, weights=y), lambda x, y: fx.histogram((x, y), 2)]
    },
    "Plan": {"labels": [lambda x, k: fx.group_reduce(x, fx.Plan(k))]},
    "plan": {"labels": [lambda x, k: fx.group_reduce(x, fx.plan(fx.factorize(k)))]},
    "as_strided": {"values": [lambda x: fx.as_strided(x, (1,), (0,))]},
    "windows": {"values": [lambda x: fx.windows(x, 2)]},
    "fold": {"other": [lambda x, y: fx.fold(x, 4, axis=(), weights=y)]},
    "rolling": {
        "values": [lambda x: fx.rolling(x, 2), lambda x: fx.rolling(x, 2, "nanmedian")],
        "labels": by_labels(lambda x, k: trailing(x, by=k)),
        "other": [lambda x, y: fx.rolling(x, 3, "nancov", other=y, by=LABELS)],
        "mask": [lambda x, m: trailing(x, where=m)],
        "times": [lambda x, t: trailing(x, on=t), lambda x, t: trailing(ONES, by=x, on=t)],
    },
    "scan": {
        "labels": by_labels(lambda x, k: fx.scan(x, "nanmax", by=k)),
        "other": [lambda x, y: fx.scan(x, "nancov", other=y)],
        "mask": [lambda x, m: fx.scan(x, "nanmean", where=m)],
    },
    "rank": {"labels": by_labels(lambda x, k: fx.rank(x, by=k))},
    "top_k": {"labels": by_labels(lambda x, k: fx.top_k(x, 2, by=k))},
    "shift": {"labels": by_labels(lambda x, k: fx.shift(x, by=k))},
    "at": {
        "mask": [lambda x, m: fx.at(x)[m].get()],
        "labels": [lambda x, k: fx.at(np.zeros(2))[k].add(x)],
    },
    "gather": {
        "values": [lambda x: fx.gather(x, [2, 0])],
        "index": [lambda k: fx.gather(ONES, k)],
        "mask": [lambda x, m: fx.gather(x, m)],
    },
    "gather_along": {
        "values": [lambda x: fx.gather_along(x, [2, 0])],
        "index": [lambda k: fx.gather_along(ONES, k)],
    },
    "scatter": {
        "other": [lambda x, y: fx.scatter(np.zeros(2), LABELS, x, "sum", weights=y)],
        "labels": by_labels(lambda x, k: fx.scatter(np.zeros(2), k, x, "sum")),
    },
    "scatter_along": {"labels": [lambda x, k: fx.scatter_along(np.zeros(2), k, x, "nansum")]},
    "group_reduce": {
        "other": [lambda x, y: fx.group_reduce(x, LABELS, "nanmean", weights=y)],
        "mask": [lambda x, m: fx.group_reduce(x, fx.factorize(LABELS), "nanmean", where=m)],
        "labels": [
            *by_labels(lambda x, k: fx.group_reduce(x, k)),
            *by_labels(lambda x, k: fx.group_reduce(x, k, ("nanfirst", "nanmedian"))),
        ],
    },
    "group_softmax": {"labels": by_labels(lambda x, k: fx.group_softmax(x, k))},
    "segment_reduce": {
        "index": [lambda k: fx.segment_reduce(ONES, k)],
        "other": [lambda x, y: fx.segment_reduce(x, [0, 2, 4], weights=y)],
    },
    "segment_softmax": {
        "values": [lambda x: fx.segment_softmax(x, [0, 2, 4])],
        "index": [lambda k: fx.segment_softmax(ONES, k)],
    },
    "vecdot": {"other": [lambda x, y: fx.vecdot(x, y)]},
    "matmul": {"values": [lambda x: fx.matmul([x], np.eye(4))]},  # test_wrappers.py has tables
    "gather_matmul": {
        "values": [lambda x: fx.gather_matmul([x], np.ones((1, 4, 2)), [0])],
        "index": [lambda k: fx.gather_matmul(np.eye(4), np.ones((2, 4, 2)), k)],
    },
    "vjp": {
        "other": [lambda x, y: fx.vjp(fx.nanmean, x, weights=y)[0]],
        "labels": by_labels(lambda x, k: fx.vjp(fx.group_reduce, x, k)[0]),
    },
}
SECOND = {"other": VALUES[::-1], "labels": LABELS, "mask": MASK, "times": LABELS}


def in_arrow(a, gaps):
    return needs("pyarrow").array(a, mask=gaps)


def in_pandas(a, gaps, other_labels):
    column = needs("pandas").Series(a).convert_dtypes().mask(gaps)
    return column.set_axis([3, 2, 1, 0]) if other_labels else column


def in_xarray(a, gaps, other_labels):
    coords = {"x": [3, 2, 1, 0] if other_labels else [0, 1, 2, 3]}
    return needs("xarray").DataArray(in_pandas(a, gaps, False).array, coords, "x")


def packed(a, gaps):
    return np.where(gaps, -99, a).astype(a.dtype)


@pytest.fixture
def wrap(request, tmp_path):
    """It makes a wrapper of an array and its gaps. The flag asks for other labels or names."""
    kind, numbers = request.param, itertools.count()
    if kind == "netcdf":
        file = needs("netCDF4").Dataset(tmp_path / "data.nc", "w")
        request.addfinalizer(file.close)
        for name in "xy":
            file.createDimension(name, 4)

    def in_netcdf(a, gaps, other_labels):
        variable = file.createVariable(f"v{next(numbers)}", a.dtype, "xy"[other_labels])
        variable[:] = np.ma.array(a, mask=gaps)
        return variable

    def in_zarr(a, gaps, other_labels):
        keywords = {"dimension_names": ["xy"[other_labels]], "attributes": {"_FillValue": -99}}
        return needs("zarr").create_array({}, data=packed(a, gaps), **keywords)

    return {
        "masked": lambda a, gaps, _: np.ma.array(a, mask=gaps),
        "arrow": lambda a, gaps, _: in_arrow(a, gaps),
        "polars": lambda a, gaps, _: needs("polars").Series(in_arrow(a, gaps)),
        "pandas": in_pandas,
        "xarray": in_xarray,
        "netcdf": in_netcdf,
        "zarr": in_zarr,
    }[kind]


def test_every_public_name_has_calls():
    assert CALLS.keys() | NO_ARRAYS == set(fx.__all__)
    assert all(any(calls.values()) for calls in CALLS.values())


@pytest.mark.parametrize("name", sorted(set(fx.__all__) - NO_ARRAYS))
@pytest.mark.parametrize(
    "wrap", ["masked", "arrow", "polars", "pandas", "xarray", "netcdf", "zarr"], indirect=True
)
def test_meaning_is_kept_or_refused(name, wrap, request):
    kind, none = request.node.callspec.params["wrap"], np.zeros(4, bool)
    plain, holed = np.where(GAP, 0 if name in TRUTHS else np.nan, VALUES), wrap(VALUES, GAP, False)
    for role, calls in CALLS[name].items():
        if role == "mask" and kind in ("netcdf", "zarr"):  # which mark no gaps among booleans
            continue
        second = SECOND.get(role, LABELS)
        whole, with_gap, other = (wrap(second, *x) for x in ((none, 0), (GAP, 0), (none, 1)))
        for number, call in enumerate(calls):
            if role == "values":
                assert_equal(call(holed), call(plain))
            elif role == "index":
                assert_equal(call(whole), call(second))
                with pytest.raises(ValueError, match="has missing values"):
                    call(with_gap)
            elif role == "times":
                assert_equal(call(whole, whole), call(second, second))
                with pytest.raises(ValueError, match="every place needs a time"):
                    call(whole, with_gap)
            else:
                assert_equal(call(holed, whole), call(plain, second))
            if role == "other":
                assert_equal(call(holed, with_gap), call(plain, np.where(GAP, np.nan, second)))
            elif role in ("labels", "mask") and number == 0 and name != "plan":
                with pytest.raises(ValueError, match="has missing values"):
                    call(holed, with_gap)
            if role in SECOND and kind in ("pandas", "xarray", "netcdf", "zarr"):
                with pytest.raises(ValueError, match=r"have different|do not line up"):
                    call(whole if role == "times" else holed, other)
