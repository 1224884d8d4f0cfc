"""The accessor gives what xarray's own methods do, with the same names and coordinates."""

import numpy as np
import pytest
from machine import needs

xr, dask = needs("xarray"), needs("dask")
needs("fastidx.xarray")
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
    "weights in another order": (
        lambda x: x.fx.reduce("nansum", "lat", weights=AREA[:0:-1]),
        lambda x: x.weighted(AREA[:0:-1]).sum("lat"),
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
    "rolling": (
        lambda x: x.fx.rolling({"time": 4}, "nanmean", min_count=4),
        lambda x: x.rolling(time=4).mean(),
    ),
    "two windows": (
        lambda x: x.fx.rolling({"lon": 2, "time": 5}, "nanmax", align="center"),
        lambda x: x.rolling(lon=2, time=5, center=True, min_periods=1).max(),
    ),
    "steps": (
        lambda x: x.fx.rolling({"time": 4}, "nanmedian", align="valid", step=3),
        lambda x: x.rolling(time=4, min_periods=1).median().isel(time=slice(3, None, 3)),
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
    xr.testing.assert_allclose(found, CUBE.fx.rolling({"time": 3}, "nansum"))


def test_a_dataset_keeps_the_variables_without_the_dimension():
    data = xr.Dataset(
        {"rain": CUBE, "line": CUBE[0, :, 0].drop_vars(["lat", "lon", "zone"]), "area": AREA},
        attrs={"by": "test"},
    )
    low, count = data.fx.group_reduce("time.season", ("nanmin", "nancount"))
    assert low.attrs == {"by": "test"} and low.rain.attrs == {"units": "mm"}
    xr.testing.assert_identical(count.area, data.area)
    for name in ("rain", "line"):
        xr.testing.assert_equal(low[name], data[name].groupby("time.season").min())
        xr.testing.assert_equal(count[name], data[name].groupby("time.season").count())
    xr.testing.assert_allclose(
        data.fx.reduce("nanmean", ("time", "lon")), data.mean(("time", "lon"))
    )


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
        (lambda: CUBE.fx.rolling(3), TypeError, "a dict"),
        (lambda: CUBE.fx.scan("sum", "time", by="zone"), ValueError, "by has the dimensions"),
        (lambda: CUBE.chunk(time=7).fx.reduce("median", "time"), ValueError, "rechunk"),
    ],
)
def test_bad_calls_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
