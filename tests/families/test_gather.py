import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import NUMBERS, OTHERS, Draw
from machine import THRESHOLDS, bits, repeatable
from numpy.testing import assert_array_equal

import fastidx as fx


def check_gather(draw, a, whole, pairs, call):
    fill = draw.array((), a.dtype.newbyteorder("="))[()] if draw.chance() else None
    expected = np.zeros(whole, a.dtype)
    for place, slot in pairs:
        if slot is not None or fill is not None:
            expected[place] = fill if slot is None else a[slot]
    out = draw.array(whole, a.dtype.newbyteorder("=")) if draw.chance(3) else None
    got = repeatable(lambda: call(fill=fill, out=out), draw.one(THRESHOLDS))
    assert got is out or (out is None and not np.shares_memory(got, a))
    assert np.shape(got) == whole
    assert bits(np.asarray(got).astype(a.dtype)) == bits(expected)


@settings(max_examples=settings().max_examples * 10)
@given(st.data())
def test_gather_matches_a_loop(data):
    draw = Draw(data)
    a = draw.array(draw.shape((1, 4), 300), draw.one(NUMBERS + OTHERS), broadcast=True)
    axis = draw.one(range(a.ndim))
    lengths = a.shape[axis : axis + draw.one([1, 1, 2, 3])]
    bounds = draw.bounds(lengths)
    entries = draw.shape((0, 2), 1500 * max(1, np.prod(lengths)) // max(a.size, 30))
    shapes = [entries] + [[n if draw.chance() else 1 for n in entries] for _ in lengths[1:]]
    index = tuple(draw.index(s, n, bounds) for s, n in zip(shapes, lengths, strict=True))
    whole, pairs = reference.slots(a.shape, index, axis, bounds)
    given_index = index if len(index) > 1 else index[0]
    check_gather(
        draw, a, whole, pairs, lambda **k: fx.gather(a, given_index, axis, bounds=bounds, **k)
    )


@settings(max_examples=settings().max_examples * 5)
@given(st.data())
def test_gather_along_matches_a_loop(data):
    draw = Draw(data)
    a = draw.array(draw.shape(most=300), draw.one(NUMBERS + OTHERS))
    axis = draw.one(range(a.ndim))
    bounds = draw.bounds([a.shape[axis]])
    shape = [draw.one([1, 2]) if n == 1 else draw.one([n, n, 1]) for n in a.shape]
    shape[axis] = draw.one([1, 3, 70] if a.size < 30 * a.shape[axis] else [1, 3])
    index = draw.index(shape, a.shape[axis], bounds)
    whole, pairs = reference.slots_along(a.shape, index, axis, bounds)
    check_gather(
        draw, a, whole, pairs, lambda **k: fx.gather_along(a, index, axis, bounds=bounds, **k)
    )


@settings(max_examples=settings().max_examples * 4)
@given(st.data())
def test_a_mask_selects_as_in_numpy(data):
    draw = Draw(data)
    a = draw.array(draw.shape(most=5000), draw.one(["u1", "i2", "f4", "f8", "c16", "S5"]))
    axis = draw.one([0, *range(a.ndim)])
    mask = draw.array(a.shape[axis : axis + draw.one([0, 1, 2, 3])], bool)
    got = repeatable(lambda: fx.gather(a, mask, axis), "threaded")
    assert_array_equal(got, a[(slice(None),) * axis + (mask,)])


def test_narrow_and_unsigned_indices():
    a = np.arange(300)
    assert fx.gather(a, np.array([200], np.uint8)) == 200
    assert fx.gather(a, np.array([-1], np.int8)) == 299
    assert fx.gather(a, np.array([1], np.uint64)) == 1
    huge = np.array([2**64 - 1], np.uint64)
    with pytest.raises(IndexError, match=f"is {2**64 - 1}, but axis 0 of a has length 300"):
        fx.gather(a, huge)
    assert fx.gather(a, huge, bounds="clip") == 299
    assert fx.gather(a, huge, bounds="wrap") == (2**64 - 1) % 300
    assert fx.gather(a, huge, bounds="drop", fill=7) == 7
    assert fx.gather(a, [-(2**63)], bounds="wrap") == -(2**63) % 300


def test_without_an_axis_the_index_is_flat():
    a = np.arange(12).reshape(3, 4).T
    assert_array_equal(fx.gather(a, [[1], [-1]], None), np.take(a, [[1], [-1]]))
    assert_array_equal(fx.gather_along(a, [5, 0], None), np.take(a, [5, 0]))
    assert fx.gather(a, [], 1).shape == (4, 0)


def test_out_may_overlap_the_array_and_the_index():
    a = np.array([2, 0, 1])
    assert_array_equal(fx.gather(a, a, out=a), [1, 2, 0])


def test_out_of_another_type():
    assert_array_equal(fx.gather([1, 2], [1], out=np.empty(1, np.float32)), [2.0])
    days = np.array(["2020-01-01", "2021-06-30"], "M8[D]")
    assert fx.gather(days, [1], out=np.empty(1, "M8[s]")) == days[1]
    assert np.isnat(fx.gather(days, [9], bounds="drop", fill=np.datetime64("NaT", "D")))


@pytest.mark.parametrize(
    ("error", "message", "index", "keywords"),
    [
        (IndexError, r"index\[1, 0\] is -4, but axis 0 of a has length 3", [[0], [-4], [9]], {}),
        (IndexError, r"index\[1\]\[1\] is 2, but axis 1 of a", ([0, 1], [0, 2]), {}),
        (IndexError, "must hold integers", [0.0, 1.0], {}),
        (IndexError, "must fit in 64 bits", [0, 2**70], {}),
        (IndexError, "mask has shape", [True, False], {}),
        (IndexError, "do not broadcast", ([0, 1], [0, 1, 0]), {}),
        (IndexError, "takes 3 axes", (0, 0, 0), {}),
        (np.exceptions.AxisError, "axis 2", [0], {"axis": 2}),
        (TypeError, "axis must be an integer", [0], {"axis": 1.0}),
        (ValueError, "bounds is 'ignore'", [0], {"bounds": "ignore"}),
        (ValueError, "cannot hold fill", [0, 1], {"fill": 0.5}),
        (ValueError, "out has shape", [0], {}),
    ],
)
def test_bad_input_is_named_and_writes_nothing(error, message, index, keywords):
    shape = {"index": (3, 1, 2) if "-4" in message else (2,)}.get(message[:5], (2, 2))
    out = np.full(shape, 7)
    with pytest.raises(error, match=message):
        fx.gather(np.zeros((3, 2), int), index, out=out, **keywords)
    assert (out == 7).all()


@pytest.mark.parametrize("bounds", ["raise", "wrap", "clip"])
def test_an_empty_axis_has_no_valid_index(bounds):
    with pytest.raises(IndexError, match="has length 0"):
        fx.gather(np.zeros((0, 0)), [0], bounds=bounds)


def test_arrays_that_would_be_misread_are_refused():
    for a in (np.array([None]), np.array(["a"], np.dtypes.StringDType())):
        with pytest.raises(TypeError):
            fx.gather(a, np.array([0]))
    with pytest.raises(TypeError, match="must be an array"):
        fx.gather([1], [0], out=[0])
    with pytest.raises(TypeError, match="losing the fraction"):
        fx.gather([1.5], [0], out=np.zeros(1, int))


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["u2", "f4", "f8"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.98, 1])
def test_a_long_mask_selects_by_whole_vectors(dtype, share):
    rng = np.random.default_rng(0)
    a = np.arange(9001).astype(dtype)
    mask = ((rng.random(9001) < share) * rng.integers(1, 256, 9001)).astype(np.uint8).view(bool)
    assert_array_equal(repeatable(lambda: fx.gather(a, mask), "threaded"), a[mask])


@pytest.mark.cpu
@pytest.mark.parametrize("width", [8, 9, 12, 200])
@pytest.mark.parametrize("shift", [0, 1, 4])
def test_rows_that_are_streamed_past_the_cache(width, shift):
    rng = np.random.default_rng(width)
    a, index = rng.random((2, 30, width + 1), np.float32)[..., 1:], rng.integers(0, 31, 70)
    expected = np.pad(a, [(0, 0), (0, 1), (0, 0)])[:, index]
    out = np.ones(expected.size + 5, np.float32)
    own = out[shift : shift + expected.size].reshape(expected.shape)
    repeatable(lambda: fx.gather(a, index, 1, bounds="drop", fill=0, out=own), "partitions")
    assert_array_equal(out, np.pad(expected.ravel(), (shift, 5 - shift), constant_values=1))
