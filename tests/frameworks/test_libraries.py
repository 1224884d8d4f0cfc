"""Beside other libraries: their wrappers of arrays, and PyTorch's threads and workers."""

import numpy as np
import pytest
from machine import needs, run_python
from numpy.testing import assert_array_equal
from test_processes import POOL, run_script
from test_wrappers import each_place

import fastidx as fx

# astropy and netCDF4 are compiled against other versions of NumPy.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")


@pytest.fixture(scope="module", params=["astropy", "pint"])
def units(request):
    return needs("astropy.units") if request.param == "astropy" else needs("pint").UnitRegistry()


@each_place
def test_a_unit_is_never_ignored(call, units):
    with pytest.raises(TypeError, match=r"has the unit (km|kilometer).*bare values"):
        call(np.ones(3) * units.km)


def test_metres_are_not_added_to_kilometres(units):
    out = np.ones(1) * units.km
    for call in [
        lambda: fx.scatter(out, [0], np.array([500.0]) * units.m, "sum"),
        lambda: fx.scatter(np.ones(1), [0], 500.0 * units.m, "sum"),
        lambda: fx.sum(np.ones(2), initial=500.0 * units.m),
        lambda: fx.gather(np.ones(2), [5], bounds="drop", fill=500.0 * units.m),
    ]:
        with pytest.raises(TypeError, match=r"has the unit|must be an array"):
            call()
    assert out[0] == 1 * units.km


@each_place
def test_the_masks_of_astropy(call):
    values, mask = np.array([1.0, 1000, 3]), np.array([False, True, False])
    for wrapped in [
        needs("astropy.nddata").NDDataArray(values, mask=mask),
        needs("astropy.table").MaskedColumn(values, mask=mask),
        needs("astropy.utils.masked").Masked(values, mask),
    ]:
        assert_array_equal(call(wrapped), call(np.array([1, np.nan, 3])))


@each_place
def test_the_variables_of_a_netcdf_file(call, tmp_path):
    with needs("netCDF4").Dataset(tmp_path / "data.nc", "w") as file:
        file.createDimension("x", 3)
        whole, holed = (file.createVariable(name, "f8", "x", fill_value=1000) for name in "ab")
        whole[:], holed[:], whole.units = [1, 2, 3], [1, 1000, 3], "km"
        assert_array_equal(call(whole), call(np.array([1.0, 2, 3])))
        assert_array_equal(call(whole[:]), call(np.array([1.0, 2, 3])))
        assert_array_equal(call(holed), call(np.array([1, np.nan, 3])))


def test_a_packed_netcdf_variable_is_decoded_or_refused(tmp_path):
    with needs("netCDF4").Dataset(tmp_path / "data.nc", "w") as file:
        file.createDimension("x", 3)
        packed = file.createVariable("a", "i2", "x", fill_value=-999)
        packed[:] = [1, 2, -999]
        packed.scale_factor = 0.5
        assert fx.nanmean(packed) == fx.nanmedian(packed) == fx.nanmean(packed[:2]) == 0.75
        for turn_off in (packed.set_auto_mask, packed.set_auto_scale):
            turn_off(False)
            with pytest.raises(TypeError, match="decoding is turned off"):
                fx.nanmean(packed)
            turn_off(True)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("encoding", [{"dtype": "i2", "scale_factor": 0.5}, {"dtype": "f4"}])
def test_what_xarray_has_packed(zarr_format, encoding):
    xr, store = needs("xarray"), {}
    variable = xr.Variable("x", [0.5, 1, np.nan], encoding=encoding | {"_FillValue": -999})
    xr.Dataset({"a": variable}).to_zarr(store, zarr_format=zarr_format, consolidated=False)
    assert fx.nanmean(needs("zarr").open_group(store)["a"]) == 0.75
    raw = xr.open_zarr(store, chunks=None, consolidated=False, mask_and_scale=False)["a"]
    if "scale_factor" in encoding:
        with pytest.raises(TypeError, match=r"packed.*decode_cf"):
            fx.nanmean(raw)
    else:
        assert fx.nanmean(raw) == 0.75


def test_the_columns_of_pandas_in_a_dataarray():
    xr, pd = needs("xarray"), needs("pandas")
    assert fx.factorize(xr.DataArray(pd.Categorical(["b", "a"]))).codes.tolist() == [1, 0]
    assert not fx.any(xr.DataArray(pd.array([0, None])))


@each_place
def test_a_sparse_array_is_refused_with_a_recipe(call):
    sparse = needs("scipy.sparse")
    for m in (sparse.csr_array([[1.0, 0, 3]]), sparse.csr_matrix([[1.0, 0, 3]])):
        with pytest.raises(TypeError, match=r"SciPy sparse.*segment_reduce\(m.data, m.indptr"):
            call(m)
        assert fx.segment_reduce(m.data, m.indptr, "sum").tolist() == [4]


def test_a_compiled_function_may_use_the_labels_of_columns():
    needs("torch")
    code = """
        import pandas as pd, torch
        by = fx.factorize(pd.Series(["a", "b", "a"])), fx.bins(pd.Series([1, 2, 3]), 2)
        compiled = torch.compile(lambda x: fx.group_reduce(x, by), backend="eager", fullgraph=True)
        print(compiled(torch.ones(3)).tolist())
    """
    assert run_python(code).strip() == "[[1.0, 1.0], [0.0, 1.0]]"


def test_symbolic_tracing_is_refused_by_name():
    trace = needs("torch.fx").symbolic_trace
    for call in (lambda x: fx.sum(x), lambda x: fx.group_reduce([1], x), lambda x: fx.bins(x)):
        with pytest.raises(TypeError, match=r"torch\.fx.*torch\.export"):
            trace(call)


def test_named_dimensions_must_line_up():
    xr = needs("xarray")
    cube = xr.DataArray(np.arange(8.0).reshape(2, 2, 2), dims=("time", "lat", "lon"))
    weights, labels = xr.DataArray([1.0, 10.0], dims="lat"), xr.DataArray([0, 0], dims="lat")
    for call in [
        lambda: fx.sum(cube, (1, 2), weights=weights),
        lambda: fx.mean(cube, where=weights > 5),
        lambda: fx.sum(cube, weights=cube.transpose()),
        lambda: fx.vecdot(cube, weights),
        lambda: fx.sum(cube, weights=weights.rename(lat="depth")),
        lambda: fx.histogram(cube, 2, weights=cube.T),
        lambda: fx.group_reduce(cube, fx.factorize(labels)),
        lambda: fx.group_reduce(cube, labels),
        lambda: fx.group_softmax(cube, labels, axis=2),
        lambda: fx.segment_reduce(cube, [0, 2], axis=2, weights=weights),
    ]:
        with pytest.raises(ValueError, match=r"do not line up.*broadcast_like"):
            call()
    found = fx.sum(cube, (1, 2), weights=weights.broadcast_like(cube))
    assert_array_equal(found, (cube * weights).sum(("lat", "lon")))
    assert_array_equal(fx.group_reduce(cube, labels, axis=1)[:, 0], cube.sum("lat"))


@pytest.mark.parametrize("order", ["torch, fastidx", "fastidx, torch"])
def test_beside_pytorch_and_in_its_loaders(order, tmp_path):
    needs("torch")
    workers = """assert torch.ones(10**7).sum() == 10**7 and work(0) == expected[0]
        with fastidx.num_threads(3):
            assert work(1) == expected[1] and torch.get_num_threads() == 2
        loader = torch.utils.data.DataLoader
        found = list(loader(range(4), None, num_workers=2, collate_fn=work, timeout=100))"""
    assert run_script(tmp_path, f"    import {order}" + POOL.format(workers=workers)) == "True"


@pytest.mark.parametrize("order", ["torch; import fastidx", "fastidx; import torch"])
def test_pytorch_can_use_threads_in_a_child_that_was_forked_after_a_large_call(order):
    needs("torch")
    code = f"""
        import {order}, numpy, os, signal
        for values in [numpy.ones(10**7), torch.from_numpy(numpy.ones(10**7))]:
            assert fastidx.sum(values) == 10**7
            if os.fork() == 0:
                signal.alarm(60)  # which ends a child that hangs
                os._exit(int(torch.ones(10**7).sum() != 10**7))
            print(os.wait()[1], fastidx.get_num_threads())
    """
    assert run_python(code, OMP_NUM_THREADS="2").split() == ["0", "2"] * 2


def test_pytorch_sets_the_threads_until_fastidx_is_told_a_number():
    needs("torch")
    code = """
        import torch
        for threads in (1, 2):
            torch.set_num_threads(threads)
            print(fx.get_num_threads())
        fx.set_num_threads(3), torch.set_num_threads(1)
        print(fx.get_num_threads())
    """
    assert run_python(code, OMP_NUM_THREADS="2").split() == ["1", "2", "3"]
