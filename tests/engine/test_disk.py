"""Arrays on disk are read a slab at a time."""

import numpy as np
import pytest
from files import File
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from machine import extra_megabytes, needs
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx
from fastidx._engine import streaming

OPS = ["sum", "nanmean", "var", "max", "argmin", "first", "last", "count", "any"]


@pytest.fixture(autouse=True, scope="module")
def _small_slabs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "SLAB_BYTES", 512)
        patch.setattr(streaming, "STATE_BYTES", 2048)
        yield


def check(draw, call):
    a = draw.array(draw.shape(most=400, empty=False), draw.one(["f8", "u1", "i4"]), special=True)
    file = File(a, tuple(draw.one([1, 2, 5, 999]) for _ in a.shape) if draw.chance() else None)
    ops, call = tuple(draw.one(OPS) for _ in range(draw.one([1, 3]))), call(a)
    for got, wanted in zip(call(file, ops), call(a, ops), strict=True):
        assert type(got) is type(wanted)
        assert_allclose(got, wanted, rtol=1e-12, atol=1e-12, strict=True)
    assert (file.times_read() == 1).all()
    assert all(a[box].nbytes <= 512 for box in file.boxes)
    assert_allclose(call(file, ops[0]), call(a, ops[0]), rtol=1e-12, atol=1e-12, strict=True)


@pytest.mark.parametrize("keepdims", [False, True])
@given(data=st.data())
def test_over_axes(keepdims, data):
    def call(a):
        axis = draw.one([None, *range(a.ndim), tuple(range(0, a.ndim, 2))])
        return lambda x, op: fx.reduce(x, op, axis, keepdims=keepdims)

    check(draw := Draw(data), call)


@pytest.mark.parametrize(
    "kind", [np.asarray, File, lambda x: fx.plan(x, 5), lambda x: fx.bins(File(x), 3)]
)
@given(data=st.data())
def test_by_group(kind, data):
    def call(a):
        axis = draw.one(range(a.ndim))
        labels = kind(draw.rng.integers(0, 5, a.shape[axis : axis + draw.one([1, 2])]))
        return lambda x, op: fx.group_reduce(x, labels, op, axis=axis, fill=1)

    check(draw := Draw(data), call)


def test_weights_masks_and_histograms():
    x, w = np.random.default_rng(0).random((2, 30, 40))
    assert_allclose(
        fx.std(File(x), 0, weights=File(w[:, :1]), where=x > 0.2),
        fx.std(x, 0, weights=w[:, :1], where=x > 0.2),
    )
    assert_allclose(fx.sum(File(x), 1, initial=3, weights=2.0), 2 * x.sum(1) + 3)
    assert_allclose(fx.histogram(File(x), weights=File(w))[0], np.histogram(x, weights=w)[0])
    assert_array_equal(fx.histogram(File(x), axis=1)[0], fx.histogram(x, axis=1)[0])
    assert_array_equal(fx.bins(File(x)).codes, fx.bins(x).codes)


def test_slabs_are_whole_chunks():
    file = File(np.ones((20, 30), "u1"), (4, 7))
    assert fx.sum(file) == 600 and len(file.boxes) > 1
    assert all(
        part.start % n == 0 for box in file.boxes for part, n in zip(box, (4, 7), strict=True)
    )


@pytest.mark.parametrize("kind", [np.asarray, fx.plan, fx.factorize])
@pytest.mark.parametrize("days", [1, 2])
def test_daily_maps_by_day_of_the_year_are_decoded_about_once(kind, days):
    a, labels = np.random.default_rng(0).integers(0, 9, (16, 5, 6), "u1"), kind(np.arange(16) % 8)
    file, ops = File(a, (days, 5, 6)), ("mean", "argmax")
    assert_array_equal(fx.group_reduce(file, labels, ops), fx.group_reduce(a, labels, ops))
    assert (file.times_read() >= 1).all() and len(file.boxes) <= 16


def test_daily_maps_with_empty_groups_and_bad_labels():
    a, labels = np.random.default_rng(0).integers(0, 9, (16, 5, 6), "u1"), np.arange(16) % 8 * 2 - 1
    file, keywords = File(a, (1, 5, 6)), {"size": 15, "bounds": "drop"}
    for op, fill in (("sum", None), ("max", 99)):
        wanted = fx.group_reduce(a, labels, op, fill=fill, **keywords)
        assert_array_equal(fx.group_reduce(file, labels, op, fill=fill, **keywords), wanted)
    with pytest.raises(ValueError, match=r"result\[0, 0, 0\] has no values"):
        fx.group_reduce(file, labels, "max", **keywords)
    with pytest.raises(IndexError, match=r"index\[0\] is -1"):
        fx.group_reduce(file, labels, size=15)


def test_empty_files_and_scalars():
    assert fx.sum(File(np.ones((0, 2))), 0).tolist() == [0, 0]
    assert fx.sum(File(np.ones((0, 2))), 1).shape == (0,)
    assert fx.mean(File(np.array(3.0))) == 3


def test_a_failure_part_way_writes_nothing():
    x, out = np.ones((99, 9)), np.zeros(99)
    with pytest.raises(OSError, match="the disk is gone"):
        fx.sum(File(x, fails_at=5), 1, out=out)
    with pytest.raises(IndexError, match=r"index\[98\] is 98"):
        fx.group_reduce(File(x[:, 0]), np.arange(99), size=98, out=out[:98])
    with pytest.raises(ValueError, match="All-NaN"):
        fx.nanargmax(File(np.append(x, x[:1] * np.nan, 0)[1:]), 1, out=out.view(int))
    shrunk = File(x)
    shrunk._array = x[:50]
    with pytest.raises(ValueError, match="a read of a gave shape"):
        fx.sum(shrunk, 1, out=out)
    assert not out.any()


@pytest.mark.parametrize("library", ["h5py", "zarr"])
def test_the_libraries(library, tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (12, 9, 10), "u1")
    if library == "zarr":
        stored = needs("zarr").create_array(tmp_path / "x", data=x, chunks=(2, 5, 5))
    else:
        stored = (
            needs("h5py").File(tmp_path / "x.h5", "w").create_dataset("x", data=x, chunks=(2, 5, 5))
        )
    assert_array_equal(fx.sum(stored, 0), x.sum(0), strict=True)
    assert_array_equal(
        fx.group_reduce(stored, np.arange(12) // 6, "max"), [x[:6].max(0), x[6:].max(0)]
    )
    assert_array_equal(fx.gather(stored, [3]), x[3:4])  # which loads it whole


@pytest.mark.parametrize("dtype", ["f4", "i2", "i8", "?"])
@pytest.mark.parametrize("gaps", [[], [0], [299], [5, 170]], ids=str)
def test_gaps_are_found_slab_by_slab(dtype, gaps):
    x = np.ma.array(np.random.default_rng(0).integers(0, 9, 300), dtype)
    x[gaps] = np.ma.masked
    ops, labels = ("nanmean", "nansum", "sum", "nanmax", "count_nonzero"), np.arange(300) // 100
    for call in [
        lambda x: fx.reduce(x, ops),
        lambda x: fx.group_reduce(x, labels, ops),
        lambda x: [fx.nanmean(x), fx.any(x), fx.nanmedian(x), fx.sum(np.ones(300), weights=x)],
        lambda x: [*fx.histogram(x, 3), *fx.histogram(x, [0, 4, 9]), fx.bins(x, [0, 4, 9]).codes],
    ]:
        for got, wanted in zip(call(File(x)), call(x), strict=True):
            assert_allclose(got, wanted, rtol=1e-6, strict=True)
    file = File(x)
    fx.reduce(file, ("nansum", "any", "nanmean") if dtype == "f4" else ("nansum", "any"))
    assert (file.times_read() == 1).all() and len(file.boxes) > 1


def test_gaps_in_a_file_lose_no_digits_and_name_no_group():
    x = np.ma.array(np.full(300, 2**46 + 1), mask=np.arange(300) == 299)
    assert int(fx.nansum(File(x))) == 299 * (2**46 + 1)
    with pytest.raises(TypeError, match="would be rounded"):
        fx.group_reduce(File(x), np.arange(300) // 299)
    for call in (
        lambda: fx.group_reduce(1, File(x % 2)),
        lambda: fx.sum(x.data, where=File(x > 0)),
    ):
        with pytest.raises(ValueError, match="has missing values"):
            call()


@pytest.mark.parametrize("library", ["h5py", "zarr"])
@pytest.mark.parametrize(
    ("attributes", "values"),
    [
        ({"scale_factor": 0.5, "_FillValue": -99}, [0.5, 1, np.nan]),
        ({"add_offset": 10, "missing_value": [1, 2]}, [np.nan, np.nan, -89]),
        ({"_Unsigned": "true"}, [1, 2, 157]),
        ({"scale_factor": 1.0, "units": "m"}, [1, 2, -99]),
    ],
    ids=str,
)
def test_a_packed_file_is_decoded(library, attributes, values, tmp_path):
    x = np.array([1, 2, -99], "i1")
    if library == "zarr":
        stored = needs("zarr").create_array({}, data=x)
    else:
        stored = needs("h5py").File(tmp_path / "x.h5", "w").create_dataset("x", data=x)
    stored.attrs.update(attributes)
    assert fx.nanmean(stored) == np.nanmean(values)
    assert_array_equal(fx.gather(stored, [0, 1, 2]), values)
    stored.attrs["scale_factor"] = "half"
    with pytest.raises(ValueError, match="cannot be decoded"):
        fx.nanmean(stored)


class IrregularFile:
    """As an array of zarr whose chunks differ in size."""

    shape, dtype = (3,), np.dtype(float)

    @property
    def chunks(self):
        raise NotImplementedError

    def __getitem__(self, box):
        return np.array([1.0, 2, 6])[box]


@pytest.mark.parametrize("file", [File(np.array([1.0, 2, 6])), IrregularFile()])
def test_shape_type_and_slicing_are_enough(file):
    assert (fx.mean(file), fx.median(file), fx.rolling(file, 3)) == (3, 2, 3)
    assert fx.scatter(np.zeros(1), [0, 0, 0], file, "sum") == 9


@pytest.mark.native
@pytest.mark.parametrize(
    "call", ["fx.sum(x)", "fx.sum(x, 0)", "fx.group_reduce(x, np.arange(250) % 2, 'std')"]
)
def test_a_gigabyte_takes_little_memory(call, tmp_path):
    needs("h5py")
    setup = f"""
        import h5py
        file = h5py.File({str(tmp_path / "x.h5")!r}, "w")
        x = file.create_dataset("x", (250, 2000, 2000), "u1", chunks=(1, 500, 2000), fillvalue=7)
    """
    assert extra_megabytes(setup, call) < 128
