"""The accessor gives what xarray's own methods do, with the same names and coordinates."""

import numpy as np
import pandas as pd
import pytest
from machine import needs
from numpy.testing import assert_array_equal

xr, dask = needs("xarray"), needs("dask")
needs("fastidx.xarray"), needs("cftime")
pytestmark = pytest.mark.filterwarnings("ignore:(All-NaN|Mean of empty|Degrees of freedom)")

rng = np.random.default_rng(0)
CUBE = xr.DataArray(
    np.where(rng.random((3, 40, 3)) < 0.2, np.nan, rng.random((3, 40, 3))),
    {
        "lat": [-60.0, 0, 30],
        "time": xr.date_range("2025", periods=40, freq="11D"),
        "lon": [0, 9, 18],
    },
    name="rain",
    attrs={"units": "mm"},
).assign_coords(height=2.0, zone=("lat", ["south", "tropic", "tropic"]))
AREA = np.cos(np.deg2rad(CUBE.lat)).drop_vars(["height", "zone"])
REGION = xr.DataArray(
    [[1, 1, 5], [5, np.nan, 1], [2, 2, 2]],
    {"lon": CUBE.lon.data, "lat": CUBE.lat.data},
    name="region",
)
COUNTS = CUBE.copy(data=rng.permutation(CUBE.size).reshape(CUBE.shape))
TABLE = xr.Dataset(
    {
        "rain": CUBE,
        "area": AREA.where(AREA.lat < 30).assign_attrs(units="km2"),
        "station": ("lon", ["a", "b", "c"]),
        "note": ("time", rng.choice(["dry", "fog", "wet"], 40)),
        "bounds": (("time", "end"), CUBE.time.data[:, None] + np.array([0, 11], "m8[D]")),
        "days": ("time", xr.date_range("2025", periods=40, calendar="360_day", use_cftime=True)),
    },
    attrs={"by": "test"},
)
groupers = needs("xarray.groupers")
BINS = groupers.BinGrouper([-30, 10, 20, 90])
TWO_GROUPERS = {"time": groupers.TimeResampler("QS"), "lat": groupers.BinGrouper(2)}
PAIRS = {
    "all": (lambda x: x.fx.reduce("nanmax"), lambda x: x.max()),
    "a dimension": (
        lambda x: x.fx.reduce("nanstd", "time", ddof=1),
        lambda x: x.std("time", ddof=1),
    ),
    # The grid is square, so that weights by position would go unnoticed.
    "weights": (
        lambda x: x.fx.reduce("nanmean", ("lat", "lon"), weights=AREA),
        lambda x: x.weighted(AREA).mean(("lat", "lon")),
    ),
    "weights with their dimensions in another order": (
        lambda x: x.fx.reduce("nansum", "lat", weights=REGION.fillna(0)),
        lambda x: x.weighted(REGION.fillna(0)).sum("lat"),
    ),
    "where": (
        lambda x: x.fx.reduce("nanmean", "lat", where=REGION > 1),
        lambda x: x.where(REGION > 1).mean("lat"),
    ),
    "quantiles": (
        lambda x: x.fx.reduce("nanquantile", "lat", q=[0.1, 0.5]),
        lambda x: x.quantile([0.1, 0.5], "lat").assign_coords(height=2.0),
    ),
    "months": (
        lambda x: x.fx.group_reduce("time.month", "nanmean"),
        lambda x: x.groupby("time.month").mean(),
    ),
    "strings": (
        lambda x: x.fx.group_reduce("zone", "nanquantile", q=0.9),
        lambda x: x.groupby("zone").quantile(0.9).assign_coords(height=2.0),
    ),
    "a map": (lambda x: x.fx.group_reduce(REGION, "nanmin"), lambda x: x.groupby(REGION).min()),
    "several groups": (
        lambda x: x.fx.group_reduce(["time.month", "time.year"], "nanmax"),
        lambda x: x.groupby(["time.month", "time.year"]).max().transpose("lat", ..., "lon"),
    ),
    "groups of different dimensions": (
        lambda x: x.fx.group_reduce(["zone", "time.season"], "nanmean"),
        lambda x: x.groupby(["zone", "time.season"]).mean(),
    ),
    "bins, of which one is empty": (
        lambda x: x.fx.group_reduce({"lat": BINS}, "nansum"),
        lambda x: x.groupby(lat=BINS).sum(),
    ),
    "resampling, with empty weeks": (
        lambda x: x.fx.group_reduce({"time": groupers.TimeResampler("W")}, "nanmean"),
        lambda x: x.resample(time="W").mean(),
    ),
    "two groupers": (
        lambda x: x.fx.group_reduce(TWO_GROUPERS, "nanmin"),
        lambda x: x.groupby(TWO_GROUPERS).min(),
    ),
    "an anomaly": (
        lambda x: x - x.fx.group_reduce("time.month", "nanmean", broadcast=True),
        lambda x: (
            (x.groupby("time.month") - x.groupby("time.month").mean())
            .drop_vars("month")
            .assign_coords(height=2.0)
        ),
    ),
    "rolling": (
        lambda x: x.fx.rolling({"time": 4}, "nanmean", min_count=2),
        lambda x: x.rolling(time=4, min_periods=2).mean(),
    ),
    "two windows": (
        lambda x: x.fx.rolling({"lon": 2, "time": 5}, "nanmax", align="center", min_count=1),
        lambda x: x.rolling(lon=2, time=5, center=True, min_periods=1).max(),
    ),
    "steps": (
        lambda x: x.fx.rolling({"time": 4}, "nanmedian", align="valid", step=3),
        lambda x: x.rolling(time=4).median().isel(time=slice(3, None, 3)),
    ),
    "fill": (lambda x: x.fx.scan("nanlast", "time"), lambda x: x.ffill("time")),
    "scan by key": (
        lambda x: x.fx.scan("nansum", "lat", by="zone"),
        lambda x: xr.concat(
            [x.isel(lat=own).cumsum("lat") for own in ([0], [1, 2])], "lat"
        ).assign_coords(x.coords),
    ),
}


def refuse(*args, **keywords):
    raise AssertionError("it was computed")


@pytest.mark.parametrize("lazy", [False, True], ids=["in memory", "on Dask"])
@pytest.mark.parametrize("name", PAIRS)
def test_a_call_agrees_with_xarray(name, lazy):
    ours, theirs = PAIRS[name]
    with dask.config.set(scheduler=refuse):
        found = ours(CUBE.copy(data=CUBE.chunk(time=7).data) if lazy else CUBE)
    assert (found.chunks is not None, found.name, found.attrs) == (lazy, "rain", {"units": "mm"})
    xr.testing.assert_allclose(found.compute(), theirs(CUBE))


def test_a_window_of_a_duration_goes_by_the_coordinate():
    found = CUBE.fx.rolling({"time": np.timedelta64(30, "D")}, "nansum")
    xr.testing.assert_allclose(found, CUBE.fx.rolling({"time": 3}, "nansum", min_count=1))


@pytest.mark.parametrize("lazy", [False, True], ids=["in memory", "on Dask"])
@pytest.mark.parametrize("min_count", [None, 1, 3])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("data", [CUBE, COUNTS], ids=["gaps", "integers"])
def test_windows_need_as_many_values_as_xarrays(data, center, min_count, lazy):
    names = ("mean", "sum", "prod", "std", "min", "median", "count", "argmin", "argmax")
    with dask.config.set(scheduler=refuse):
        found = (data.copy(data=data.chunk(time=20).data) if lazy else data).fx.rolling(
            {"time": 4},
            tuple("nan" + name for name in names),
            align="center" if center else "trailing",
            min_count=min_count,
        )
    theirs = data.astype(float).rolling(time=4, center=center, min_periods=min_count)
    for name, ours in zip(names, found, strict=True):
        with xr.set_options(use_bottleneck=name.startswith("arg")):
            xr.testing.assert_allclose(ours.compute(), getattr(theirs, name)())


def test_a_window_over_two_dimensions_needs_all_its_values():
    windows = {"time": 3, "lon": 2}
    xr.testing.assert_allclose(CUBE.fx.rolling(windows, "nansum"), CUBE.rolling(windows).sum())
    xr.testing.assert_allclose(CUBE.fx.rolling(windows), CUBE.rolling(windows).mean())


def test_integers_become_floats_only_where_there_can_be_gaps():
    x = xr.DataArray([1, 2, 4], dims="day")
    for keywords in ({"align": "valid"}, {"border": "edge"}, {"min_count": 1}):
        assert x.fx.rolling({"day": 2}, "nansum", **keywords).dtype == x.dtype
    assert_array_equal((x > 1).fx.rolling({"day": 2}, "all"), [np.nan, 0, 1])
    assert_array_equal(x.fx.rolling({"day": 2}, "argmax", fill=-1), [-1, 1, 1], strict=True)


def test_a_place_without_a_key_or_a_value_is_a_gap():
    x = xr.DataArray([1, 2, 4, 8], {"key": ("day", [5, np.nan, 5, np.nan])}, "day")
    for found, expected in [
        (x.fx.scan("sum", "day", by="key"), [1, np.nan, 5, np.nan]),
        (x.fx.scan("argmax", "day", by="key"), [0, np.nan, 2, np.nan]),
        (x.fx.rolling({"day": 2}, "max", by="key"), [np.nan, np.nan, 4, np.nan]),
        (x.fx.rolling({"day": 2}, "count", by="key", min_count=1), [1, np.nan, 2, np.nan]),
        (x.where(x > 1).fx.scan("nanargmin", "day"), [np.nan, 1, 1, 1]),
        (x.astype("m8[s]").where(x > 1).fx.scan("nanargmin", "day"), [np.nan, 1, 1, 1]),
    ]:
        assert_array_equal(found, expected)


@pytest.mark.parametrize("lazy", [False, True], ids=["in memory", "on Dask"])
@pytest.mark.parametrize("name", ["mean", "sum", "std", "median", "min", "count"])
def test_a_dataset_treats_each_kind_of_variable_as_xarray_does(name, lazy):
    data = TABLE if name in ("mean", "min", "count") else TABLE.drop_vars(["bounds", "days"])
    data = data.drop_vars("station") if name == "std" else data  # which xarray cannot take
    ours = data.assign({k: data[k].chunk() for k in data if k != "note"}) if lazy else data
    with xr.set_options(use_flox=False):
        for found, expected in [
            (ours.fx.reduce("nan" + name, "time"), getattr(data, name)("time")),
            (
                ours.fx.group_reduce("time.month", "nan" + name),
                getattr(data.groupby("time.month"), name)(),
            ),
        ]:
            assert found.attrs == {"by": "test"} and found.rain.attrs == {"units": "mm"}
            xr.testing.assert_allclose(found.compute(), expected, check_dim_order=False)


def test_each_of_several_ops_gets_the_variables_that_it_can_take():
    data = TABLE[["rain", "note", "area"]]
    spread, last = data.fx.reduce(("nanstd", "last"), "time", ddof=1)
    xr.testing.assert_allclose(spread, data.std("time", ddof=1))
    assert last.note == TABLE.note[-1]


def test_weights_reach_a_variable_without_their_dimension():
    data, weights = TABLE[["rain", "area"]], CUBE.time.dt.day.reset_coords(drop=True)
    found = data.fx.reduce("nansum", "time", weights=weights)
    xr.testing.assert_allclose(found, data.weighted(weights).sum("time"))


def test_windows_and_scans_keep_the_variables_without_the_dimension():
    data = TABLE[["rain", "area", "station"]]
    xr.testing.assert_allclose(data.fx.rolling({"time": 3}, "std"), data.rolling(time=3).std())
    xr.testing.assert_allclose(data.fx.scan("nanlast", "time"), data.ffill("time"))


EACH_ARGUMENT = {
    "weights": lambda x, w: x.fx.reduce("mean", weights=w),
    "where": lambda x, w: x.fx.reduce("mean", where=w > 0),
    "mean": lambda x, w: x.fx.reduce("var", mean=w),
    "group weights": lambda x, w: x.fx.group_reduce("time.month", weights=w),
    "group": lambda x, w: x.fx.group_reduce(w.rename("key")),
    "by": lambda x, w: x.fx.scan("sum", "lat", by=w),
    "on": lambda x, w: x.fx.rolling({"lat": 2}, on=w),
}


@pytest.mark.parametrize("name", EACH_ARGUMENT)
def test_an_argument_with_other_labels_is_refused(name):
    data = CUBE.assign_coords(lat=[-60.1, 0, 30.1])
    w = data.lat.copy(data=[1.0, 2, 3])
    EACH_ARGUMENT[name](data, w), EACH_ARGUMENT[name](data, w.drop_vars(list(w.coords)))
    for message, other in [
        ("coordinate 'lat'", w.assign_coords(lat=w.lat.data.astype(np.float32))),
        ("coordinate 'lat'", w[::-1].drop_vars("zone")),
        ("coordinate 'zone'", w.assign_coords(zone=("lat", list("abc")))),
        ("2 places along 'lat'", w[:2]),
        ("dimension 'latitude'", w.rename(lat="latitude")),
    ]:
        for x in (data, data.to_dataset()):
            with pytest.raises(ValueError, match=message):
                EACH_ARGUMENT[name](x, other)


def test_times_in_another_zone_are_refused():
    times = xr.date_range("2025", periods=3, tz="UTC")
    x, w = (xr.DataArray([1, 2, 3], {"time": t}) for t in (times, times.tz_convert("Asia/Tokyo")))
    assert x.fx.reduce("sum", weights=x) == 14
    with pytest.raises(ValueError, match="time zone"):
        x.fx.reduce("sum", weights=w)


@pytest.mark.parametrize("q", [0.5, [0.1, 0.9]])
def test_a_second_dimension_of_quantiles_is_refused(q):
    first = CUBE.fx.reduce("nanquantile", "lat", q=[0.2, 0.8])
    for call in (
        lambda: first.fx.reduce("nanquantile", "time", q=q),
        lambda: first.fx.group_reduce("time.month", "nanquantile", q=q),
        lambda: first.fx.rolling({"time": 2}, "nanquantile", q=q),
        lambda: CUBE.fx.group_reduce(CUBE.zone.rename("quantile"), "nanquantile", q=q),
    ):
        with pytest.raises(ValueError, match="rename it first"):
            call()
    found = first.fx.reduce("nanquantile", "quantile", q=q)
    np.testing.assert_allclose(found, first.rename(quantile="old").quantile(q, "old"))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **k: x.fx.reduce("mean", "time", **k),
        lambda x, **k: x.fx.group_reduce("time.month", **k),
        lambda x, **k: x.fx.rolling({"time": 2}, **k),
        lambda x, **k: x.fx.scan("sum", "time", **k),
    ],
)
def test_attributes_are_dropped_on_request(call):
    data = TABLE[["rain", "area"]]
    with xr.set_options(keep_attrs=False):
        dropped, kept = call(data), call(data, keep_attrs=True)
    for found in (dropped, call(data, keep_attrs=False)):
        assert found.attrs == found.rain.attrs == found.area.attrs == {}
    assert call(CUBE, keep_attrs=False).attrs == {}
    assert kept.attrs and kept.rain.attrs and kept.area.attrs and data.area.attrs


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: CUBE.fx.reduce("sum", "depth"), ValueError, "no dimension 'depth'"),
        (lambda: CUBE.fx.reduce("sum", axis=0), TypeError, "takes no axis"),
        (lambda: CUBE.fx.reduce("sum", weights=np.ones(3)), TypeError, "must be a DataArray"),
        (lambda: CUBE.fx.group_reduce(np.zeros(3)), TypeError, "must be a DataArray"),
        (lambda: CUBE.fx.group_reduce(REGION[::-1]), ValueError, "align"),
        (lambda: CUBE.fx.group_reduce(REGION.chunk()), TypeError, "compute it first"),
        (lambda: CUBE.fx.group_reduce(AREA.rename("lon")), ValueError, "as another dimension is"),
        (lambda: CUBE.fx.rolling({"time": 2}, min_count=-1), ValueError, "negative"),
        (lambda: CUBE.fx.rolling({"time": 2}, "count", q=0.5), ValueError, "q goes with"),
        (lambda: TABLE.fx.reduce("sum", "time"), TypeError, "variable 'bounds'.*drop_vars"),
        (lambda: CUBE.fx.rolling(3), TypeError, "a dict"),
        (lambda: CUBE.fx.rolling({"time": 2}, size=3), TypeError, "no size"),
        (lambda: TABLE.fx.rolling({}), ValueError, "windows is empty"),
        (lambda: CUBE.fx.rolling({"time": 2}, step=(1, 2)), ValueError, "step is"),
        (lambda: CUBE.fx.rolling({"time": 2}, align=None), ValueError, "align is"),
        (lambda: CUBE.fx.rolling({"time": "2"}, align="valid"), TypeError, "size must be"),
        (lambda: CUBE.fx.scan("sum", "time", by="zone"), ValueError, "by has the dimensions"),
    ],
)
def test_bad_calls_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_broadcast_gives_each_place_the_result_of_its_group():
    found = COUNTS.fx.group_reduce(REGION, "max", broadcast=True)
    assert found.dims == COUNTS.dims and found.coords.identical(COUNTS.coords)
    for key in (1, 2, 5):
        highest = COUNTS.where(key == REGION).max(("lat", "lon"))
        assert ((found == highest) | (key != REGION)).all()
    assert (found.isnull() == REGION.isnull()).all()
    filled = COUNTS.fx.group_reduce(REGION, "max", broadcast=True, fill=-1)
    xr.testing.assert_identical(filled, found.fillna(-1).astype(int))
    assert filled.dtype == COUNTS.dtype
    spans = CUBE.fx.group_reduce("zone", "nanquantile", q=[0, 1], broadcast=True)
    assert spans.dims == ("quantile", *CUBE.dims)


def test_a_dataset_has_gaps_in_text_and_dates():
    weeks = {"time": groupers.TimeResampler("W")}
    moving = TABLE.drop_vars(["area", "station"])
    found, expected = (
        TABLE.fx.group_reduce(weeks, "last"),
        moving.resample(time="W").last(skipna=False),
    )
    for name in ("rain", "bounds", "days"):
        assert found[name].variable.equals(expected[name].variable.transpose(*found[name].dims))
    assert found.note.isnull().equals(expected.days.isnull())
    back = TABLE.fx.group_reduce(weeks, "last", broadcast=True)
    xr.testing.assert_identical(back[list(moving)], moving)


def test_no_place_has_a_key():
    keys = xr.DataArray([np.nan] * 3, dims="lat", name="none")
    assert CUBE.fx.group_reduce([keys, "lon"]).sizes == {"time": 40, "none": 0, "lon": 3}
    assert COUNTS.fx.group_reduce(keys, broadcast=True).isnull().all()


def test_bad_groups_are_named():
    lazy = CUBE.assign_coords(depth=AREA.chunk())
    for error, message, call in [
        (ValueError, "one group or more", lambda: CUBE.fx.group_reduce([])),
        (ValueError, "a name of its own", lambda: CUBE.fx.group_reduce(["zone", "zone"])),
        (TypeError, "xarray.groupers", lambda: CUBE.fx.group_reduce({"time": "W"})),
        (TypeError, "are lazy", lambda: lazy.fx.group_reduce({"depth": BINS})),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_ranks_and_shifts_are_xarrays():
    rng, day = np.random.default_rng(0), {"key": ("day", [1, 2, 1, np.nan, 2, 1])}
    x = xr.DataArray(rng.integers(0, 4, (6, 2)), day, ("day", "place"), attrs={"unit": "mm"})
    data = xr.Dataset({"x": x, "name": ("day", list("abcdef")), "height": ("place", [1, 2])})
    for n in (1, -2):
        xr.testing.assert_identical(data.fx.shift("day", n), data.shift(day=n))
        xr.testing.assert_identical(x.fx.shift("day", n, fill=0), x.shift(day=n, fill_value=0))
    frame = x.to_pandas()
    np.testing.assert_array_equal(x.fx.rank("day", method="min"), frame.rank(method="min"))
    np.testing.assert_array_equal(x.fx.rank("day", by="key"), frame.groupby(x.key.values).rank())
    np.testing.assert_array_equal(x.fx.shift("day", by="key"), frame.groupby(x.key.values).shift())
    assert set(data.fx.rank("day")) == {"x", "height"}


def test_second_arrays_masks_and_footprints():
    rng, days = np.random.default_rng(1), pd.date_range("2020", periods=9, freq="2D")
    x = xr.DataArray(rng.integers(0, 99, (9, 4)), {"day": days}, ("day", "place"))
    y, kept = xr.DataArray(rng.normal(size=9), {"day": days}), x % 4 > 0
    gappy, frame = x.where(kept), x.where(kept).to_pandas()
    xr.testing.assert_allclose(x.fx.reduce("corr", "day", other=y), xr.corr(x, y, "day"))
    got = x.fx.rolling({"day": 3}, "corr", other=y)
    np.testing.assert_allclose(got, x.to_pandas().rolling(3).corr(y.to_pandas()), atol=1e-12)
    for op in ("max", "argmax", "sum"):
        got = x.fx.rolling({"day": 2}, op, where=kept, min_count=1)
        xr.testing.assert_equal(got, gappy.fx.rolling({"day": 2}, "nan" + op, min_count=1))
    for op in ("max", "argmin"):
        xr.testing.assert_equal(x.fx.scan(op, "day", where=kept), gappy.fx.scan("nan" + op, "day"))
    got = x.fx.rolling({"day": 3}, "sum", footprint=np.array([True, False, True]))
    xr.testing.assert_equal(got, x + x.shift(day=2))
    got = gappy.fx.scan("nanewm", "day", halflife=pd.Timedelta("3D"))
    np.testing.assert_allclose(got, frame.ewm(halflife="3D", times=days).mean())
