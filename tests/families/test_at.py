import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import Draw
from numpy.testing import assert_array_equal

import fastidx as fx

UFUNCS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def draw_key(draw, shape):
    """Any NumPy index expression whose arrays broadcast."""
    key, axis, arrays = [], 0, draw.one(["integers", "integers", "mask", "none"])
    ellipsis = draw.chance()
    while axis < len(shape) and not draw.chance(8):
        kind, n = draw.one(["slice", "int", "array", "array", "new", "ellipsis"]), shape[axis]
        if kind == "new":
            key.append(None)
        elif kind == "ellipsis" and ellipsis:
            key.append(...)
            axis, ellipsis = draw.one(range(axis, len(shape))), None
        elif kind == "array" and arrays == "mask":
            covered = shape[axis : axis + draw.one([0, 1, 2])]
            key.append(draw.rng.random(covered) < 0.6)
            axis, arrays = axis + len(covered), "none"
        elif kind == "array" and arrays == "integers":
            key.append(draw.rng.integers(-n, n, draw.one([(3,), (2, 1), (2, 3)])))
            axis += 1
        else:
            key.append(
                draw.one(range(-n, n))
                if kind == "int"
                else slice(draw.one([None, 1]), None, draw.one([1, -1, 2]))
            )
            axis += 1
    return (*key, *[slice(None)] * (len(shape) - axis) * (ellipsis is None))


@settings(max_examples=settings().max_examples * 10)
@given(st.data())
def test_at_matches_numpy(data):
    draw = Draw(data)
    a = draw.array(draw.shape((0, 4), 120, empty=False), draw.one(["i2", "u1", "i8"]))
    key = draw_key(draw, a.shape)
    got = fx.at(a)[key].get()
    assert_array_equal(got, a[key])
    assert np.shape(got) == np.shape(a[key]) and not np.shares_memory(got, a)

    name, values = (
        draw.one(["set", *UFUNCS]),
        draw.operand(np.shape(got), a.dtype.newbyteorder("=")),
    )
    expected = a.astype(a.dtype.newbyteorder("="), order="C")
    places = np.ravel(np.arange(a.size).reshape(a.shape)[key])
    for place, value in zip(places, np.broadcast_to(values, np.shape(got)).flat, strict=True):
        slot = expected.reshape(-1)[place : place + 1]
        slot[:] = value if name == "set" else UFUNCS[name](slot, value)
    atomic = (
        name not in ("set", "multiply") and a.flags.aligned and a.dtype.isnative and draw.chance()
    )
    assert getattr(fx.at(a, method="atomic" if atomic else "deterministic")[key], name)(values) is a
    assert_array_equal(a, expected)


def test_bounds_concern_integers_and_not_slices():
    a = np.arange(6).reshape(2, 3)
    assert fx.at(a, bounds="clip")[9, 1:99].get().tolist() == [4, 5]
    assert fx.at(a, bounds="drop")[:, [-1, 0]].get(fill=-7).tolist() == [[-7, 0], [-7, 3]]
    assert fx.at(a, bounds="drop")[5].set(1).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_errors_name_the_callers_axis():
    a = np.zeros((2, 3, 4))
    with pytest.raises(IndexError, match=r"index\[1\]\[0\] is 4, but axis 2 of a has length 4"):
        fx.at(a)[None, [0], :, [4]].add(1)
    for key in [(..., ...), (0, 0, 0, 0), 1.5, "name"]:
        with pytest.raises(IndexError):
            fx.at(a)[key].get()
    with pytest.raises(TypeError, match="must be an array"):
        fx.at([1, 2])[0].set(1)
    with pytest.raises(TypeError, match="subtracted"):
        fx.at(np.zeros(2, bool))[0].subtract(True)
    assert not a.any()


@pytest.mark.cpu
def test_subtracting_durations_names_what_works():
    with pytest.raises(TypeError, match="add their negatives"):
        fx.at(np.zeros(2, "m8[s]"))[[0]].subtract(np.timedelta64(1, "s"))
