"""Two arrays, masks, footprints, ranks and shifts on Dask arrays, however they are chunked."""

import numpy as np
import pytest
from groupings import GROUPINGS, REDUCING, SLIDING, drawn_grouping, drawn_mask, drawn_second
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import Draw
from lazy import dask, nothing_is_computed_unasked  # noqa: F401
from test_dask import agree, chunked
from test_neighbours import METHODS

import fastidx as fx

MORE = settings(max_examples=settings().max_examples * 2)
OPS = ["cov", "nancorr", "slope", "nanskew", "sum", "max", "nanmin", "argmax", "mean", "count"]


def on_any_chunks(draw, call, a, arrays):
    lazy = {name: chunked(draw, x) for name, x in arrays.items()}
    agree(lambda: call(chunked(draw, a, True), **lazy), lambda: call(a, **arrays))


@pytest.mark.parametrize("kind", [kind for kind in GROUPINGS if kind != "segments"])
@MORE
@given(st.data())
def test_every_grouping(kind, data):
    draw = Draw(data)
    op = draw.one(OPS + ["nanmedian"] * 3 * (kind != "scan") + ["rank"] * (kind in SLIDING))
    shape = draw.shape(most=130)
    a = draw.array(shape, draw.one(["f8", "i2"]), special=True)
    grouping, fill = drawn_grouping(draw, kind, shape, op == "rank"), draw.one([None, 1])
    arrays = {"where": drawn_mask(draw, shape)} if draw.chance() or op in OPS[4:] else {}
    if op in OPS[:3]:
        arrays["other"] = drawn_second(draw, shape, "f8", special=True)
    if op == "nanmedian" and kind in REDUCING and draw.chance():
        arrays["weights"] = abs(draw.weights(shape, "f8"))
    with dask.config.set({"array.chunk-size": draw.one(["64B", "1MiB"])}):
        on_any_chunks(draw, lambda x, **k: grouping(fx, x, op, fill=fill, **k), a, arrays)


@settings(max_examples=settings().max_examples * 4)
@given(st.data())
def test_along_lines(data):
    draw = Draw(data)
    a = draw.array(draw.shape(most=130), draw.one(["f8", "f4", "i2"]), special=True)
    axis, n, fill = draw.one(range(a.ndim)), draw.one([0, 1, 2, 5, 99]), draw.one([None, 1])
    method, on, sign = draw.one(METHODS), np.arange(a.shape[axis]) // 2, draw.one([1, -1])
    labels = draw.rng.integers(0, 3, a.shape[axis])
    by = {"axis": axis, "by": draw.one([None, labels, fx.plan(labels - 1, 2, bounds="drop")])}
    call = draw.one(
        [
            lambda x: fx.rank(x, method=method, **by),
            lambda x: fx.top_k(x, n, fill=fill, **by)[0],
            lambda x: fx.top_k(x, n, fill=0, largest=False, **by)[1],
            lambda x: fx.shift(x, sign * n, fill=fill, **by),
            lambda x: fx.shift(x, sign * n, axis=axis, fill=fill),
            lambda x: fx.scan(x, "nanlast", limit=n, fill=fill, **by),
            lambda x: fx.scan(x, "nanewm", halflife=3, on=on, **by),
        ]
    )
    on_any_chunks(draw, call, a, {})
