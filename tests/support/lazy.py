"""What the tests of Dask arrays share. Importing the fixture applies it to a whole file."""

import numpy as np
import pytest
from machine import needs

dask, da, xr = needs("dask"), needs("dask.array"), needs("xarray")


def refuse(*args, **keywords):
    raise AssertionError("something was computed")


@pytest.fixture(autouse=True)
def nothing_is_computed_unasked():
    with dask.config.set(scheduler=refuse):
        yield


def computed(x):
    assert isinstance(x, da.Array)
    result = np.asarray(x.compute(scheduler="sync"))
    assert (result.shape, result.dtype.newbyteorder("=")) == (x.shape, x.dtype.newbyteorder("="))
    return result
