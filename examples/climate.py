"""A monthly climatology and an area-weighted mean with the accessor, beside xarray's own.

The temperatures are made up: colder towards the poles, with seasons, noise, and no values over a
third of the grid.
"""

import timeit

import numpy as np
import xarray as xr

import fastidx.xarray  # noqa: F401  (it adds .fx)

rng = np.random.default_rng(0)
grid = xr.Dataset(
    coords={
        "time": xr.date_range("2021", "2024-12-31"),
        "lat": np.arange(-88.0, 90, 4),
        "lon": np.arange(0.0, 360, 4),
    }
)
latitude = np.deg2rad(grid.lat)
season = np.cos(2 * np.pi * grid.time.dt.dayofyear / 365.25)
cube = 250 - 15 * season * np.sin(latitude) + 50 * np.cos(latitude) + 0 * grid.lon
cube = (cube + rng.normal(0, 3, cube.shape)).where(grid.lon >= 120).astype(np.float32)
cube.attrs["units"], area = "K", np.cos(latitude)

jobs = {
    "climatology": (
        lambda x: x.fx.group_reduce("time.month", "nanmean"),
        lambda x: x.groupby("time.month").mean(),
    ),
    "global mean": (
        lambda x: x.fx.reduce("nanmean", ("lat", "lon"), weights=area),
        lambda x: x.weighted(area).mean(("lat", "lon")),
    ),
}
for name, (ours, theirs) in jobs.items():
    result = ours(cube)
    xr.testing.assert_allclose(result, theirs(cube.astype(float)), rtol=1e-6)
    xr.testing.assert_allclose(result, ours(cube.chunk(time=365)).compute(), rtol=1e-6)
    times = [
        1e3 * min(timeit.repeat(lambda f=f: f(cube), number=1, repeat=5)) for f in (ours, theirs)
    ]
    print(
        f"{name} {dict(result.sizes)}, {result.units}: {times[0]:.1f} ms; xarray {times[1]:.1f} ms"
    )
print("Both are checked against xarray, and on Dask")
