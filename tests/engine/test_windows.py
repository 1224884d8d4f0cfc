import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import NUMBERS, OTHERS, Draw
from machine import bits
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import fastidx as fx


@settings(max_examples=settings().max_examples * 5)
@given(st.data())
def test_windows_match_a_loop(data):
    draw = Draw(data)
    a = draw.array(draw.shape(most=60, empty=False), draw.one(NUMBERS + OTHERS))
    axes, size, step, dilation = draw.slides(a.shape, most=4)
    view = fx.windows(a, size, step=step, dilation=dilation, axis=axes)
    places = dict(draw.window_places(view.shape, a.ndim, axes, step, dilation))
    expected = np.empty(view.shape, a.dtype)
    for place, source in places.items():
        expected[place] = a[source]
    for d, n, hop, gap in zip(axes, size, step, dilation, strict=True):
        assert view.shape[d] == len(range(0, a.shape[d] - (n - 1) * gap, hop))
    assert view.dtype == a.dtype and bits(view) == bits(expected) and np.shares_memory(view, a)
    assert view.flags.writeable == (len(set(places.values())) == len(places))


def test_windows_as_numpy_has_them():
    a = np.arange(20).reshape(4, 5)
    for size, axis in [((2, 3), None), (2, -1), ((2, 3), (1, 1)), ((3, 2), (1, 0))]:
        assert_array_equal(fx.windows(a, size, axis=axis), sliding_window_view(a, size, axis))
    assert fx.windows(a, 2, axis=(0, 1), step=2).shape == (2, 2, 2, 2)
    assert fx.windows(a, 1, axis=0, step=10**30, dilation=10**30).shape == (1, 5, 1)
    assert fx.windows(np.array([None, "a", 3]), 2).tolist() == [[None, "a"], ["a", 3]]


def test_a_view_keeps_its_array_alive_and_read_only():
    view = fx.windows(np.arange(10**6), 2, step=2)
    view[-1] += 1
    assert view[-1].tolist() == [999_999, 10**6]
    a = np.arange(4)
    a.flags.writeable = False
    assert not fx.windows(a, 2, step=2).flags.writeable


@pytest.mark.parametrize(
    ("error", "message", "size", "keywords"),
    [
        (ValueError, "a number for each of the 2 axes", 2, {}),
        (ValueError, "spans 5 places, but axis 0 has length 4", 3, {"axis": 0, "dilation": 2}),
        (ValueError, "size is 0", 0, {"axis": 0}),
        (ValueError, "step is -1", 1, {"axis": 0, "step": -1}),
        (ValueError, "one number for each", (1, 2), {"axis": 0}),
        (TypeError, "must be an integer", 2.0, {"axis": 0}),
        (np.exceptions.AxisError, "axis 2", 1, {"axis": 2}),
    ],
)
def test_bad_windows(error, message, size, keywords):
    with pytest.raises(error, match=message):
        fx.windows(np.zeros((4, 5)), size, **keywords)


@settings(max_examples=settings().max_examples * 10)
@given(st.integers(-40, 40), st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 9)), max_size=3))
def test_as_strided_allows_exactly_the_views_inside(offset, axes):
    memory = np.arange(64, dtype=np.uint8)
    shape, strides = [n for n, _ in axes], [s for _, s in axes]
    places = {p: 40 + offset + sum(np.multiply(p, strides)) for p in np.ndindex(*shape)}
    if all(10 <= at <= 40 for at in places.values()):
        view = fx.as_strided(memory[40:9:-3], shape, strides, offset=offset)
        assert all(view[p] == at for p, at in places.items()) and not view.flags.writeable
    else:
        with pytest.raises(ValueError, match="spans only -30 to 1"):
            fx.as_strided(memory[40:9:-3], shape, strides, offset=offset)


def test_as_strided_refusals():
    a = np.zeros(4)
    fx.as_strided(a, (2,), (16,), writeable=True)[:] = 1
    assert a.tolist() == [1, 0, 1, 0]
    for shape, strides in [
        ((2,), (2**63,)),
        ((5,), (2**62,)),
        ((-1,), (8,)),
        ((1, 1), (8,)),
        ((2,), (25,)),
    ]:
        with pytest.raises(ValueError):
            fx.as_strided(a, shape, strides)
    with pytest.raises(ValueError, match="spans only 0 to 0"):
        fx.as_strided(a[:0], (), ())
    with pytest.raises(ValueError, match="read-only"):
        fx.as_strided(np.broadcast_to(a, 4), (1,), (8,), writeable=True)
    with pytest.raises(TypeError, match="references"):
        fx.as_strided(np.array([None, None]), (2,), (1,))
