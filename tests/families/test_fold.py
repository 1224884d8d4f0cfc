import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import Draw, types_for
from machine import repeatable
from numpy.testing import assert_array_equal
from remedies import remedied

import fastidx as fx


@pytest.mark.parametrize("op", ["sum", "mean", "min", "max", "set"])
@settings(max_examples=settings().max_examples * 3)
@given(st.data())
def test_fold_matches_a_loop(op, data):
    draw = Draw(data)
    shape, dtype = draw.shape(most=140, empty=False), draw.one(types_for(op))
    pads = [(draw.one([0, 0, 1, 4]), draw.one([0, 0, 2])) for _ in shape]
    padded = [n + sum(pad) for n, pad in zip(shape, pads, strict=True)]
    axes, size, step, dilation = draw.slides(padded, 45 if len(shape) == 1 else 3)
    pad = [pads[d] for d in axes]
    padded = [padded[d] if d in axes else n for d, n in enumerate(shape)]
    keywords = {"step": step, "dilation": dilation, "axis": axes}
    windows = draw.array(fx.windows(np.empty(padded), size, **keywords).shape, dtype, special=True)
    out = draw.array(shape, reference.result_type(op, dtype)) if draw.chance(3) else None
    got = repeatable(
        lambda: remedied(fx.fold, windows, shape, op, pad=pad, out=out, **keywords), "threaded"
    )
    assert (got.shape, got.dtype.newbyteorder("=")) == (shape, reference.result_type(op, dtype))
    xs = reference.elements(windows, windows.shape)
    places = draw.window_places(
        windows.shape, len(shape), axes, step, dilation, [p for p, _ in pad]
    )
    reference.check_groups(
        got,
        reference.collect((to, 0, xs[place]) for place, to in places),
        op,
        fill=0 if op == "set" else None,
    )


@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_fold_is_the_adjoint_of_windows(data):
    draw = Draw(data)
    x = draw.rng.integers(-99, 99, draw.shape(most=20_000, empty=False))
    axes, size, step, dilation = draw.slides(x.shape, 600 if x.ndim == 1 else 5)
    keywords = {"step": step, "dilation": dilation, "axis": axes}
    view = fx.windows(x, size, **keywords)
    y = draw.layout(draw.rng.integers(-99, 99, view.shape))
    assert (view * y).sum() == (x * fx.fold(y, x.shape, **keywords)).sum()


@pytest.mark.parametrize(("size", "step"), [(1024, 256), (700, 300), (900, 1), (600, 2000)])
@pytest.mark.large
def test_long_signals(size, step):
    count = 400 if step > 1 else 3000
    frames, length = (
        np.random.default_rng(0).integers(0, 9, (count, size)),
        (count - 1) * step + size,
    )
    expected = np.bincount(fx.windows(np.arange(length), size, step=step).ravel(), frames.ravel())
    assert_array_equal(
        repeatable(lambda: fx.fold(frames.astype("f4"), length, step=step)), expected
    )


def test_known_answers():
    assert fx.fold(fx.windows([1, 2, 3, 4], 2), 4).tolist() == [1, 4, 6, 4]
    assert fx.fold(np.full((2, 2), 200, np.uint8), 3).tolist() == [200, 400, 200]
    assert fx.fold([["abc"], ["d"]], 4, "set", step=2).tolist() == ["abc", "", "d", ""]


@pytest.mark.parametrize(
    ("message", "shape", "keywords"),
    [
        (r"those of shape \(5,\) have \(4, 2\)", 5, {}),
        ("needs 4 axes", (2, 2), {}),
        ("spans 2 places", 1, {}),
        ("step is 0", 4, {"step": 0}),
        ("op is 'prod'", 4, {"op": "prod"}),
        ("out has shape", 3, {"pad": (1, 0)}),
    ],
)
def test_bad_input_is_named_and_writes_nothing(message, shape, keywords):
    out = np.full(4, 7)
    with pytest.raises(ValueError, match=message):
        fx.fold(np.ones((3, 2), int), shape, out=out, **keywords)
    assert (out == 7).all()
