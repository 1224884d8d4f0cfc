"""The test cases that the onnx package generates for its operators, each written in fastidx."""

import math
import warnings
from functools import partial

import numpy as np
import pytest
from machine import needs

import fastidx as fx

onnx = needs("onnx")

UPDATES = {"none": "set", "add": "sum", "mul": "prod", "min": "min", "max": "max", "mean": "mean"}


def within(a, index, axis):
    """ONNX lets an index be smaller than the array on the other axes."""
    return a[tuple(slice(None if d == axis % a.ndim else n) for d, n in enumerate(index.shape))]


def updated(data, reduction, scatter):
    """ONNX counts the old value in a mean, and rounds a mean of integers down."""
    floors = reduction == "mean" and data.dtype.kind == "i"
    out = data.astype(float if floors else data.dtype)
    scatter(out, op=UPDATES[reduction], include_self=True)
    return np.floor(out).astype(data.dtype) if floors else out


def scatter_elements(data, index, updates, axis=0, reduction="none"):
    def scatter(out, **keys):
        fx.scatter_along(within(out, index, axis), index, updates, axis=axis, **keys)

    return updated(data, reduction, scatter)


def scatter_nd(data, index, updates, reduction="none"):
    terms = tuple(np.moveaxis(index, -1, 0))
    return updated(data, reduction, partial(fx.scatter, index=terms, values=updates))


def tensor_scatter(cache, updates, starts=0, mode="linear"):
    places = np.reshape(starts, (-1, 1)) + np.arange(updates.shape[-2])
    index = places.reshape(len(places), *[1] * (cache.ndim - 3), -1, 1)
    bounds = "wrap" if mode == "circular" else "raise"
    return fx.scatter_along(cache.copy(), index, updates, axis=-2, bounds=bounds)


def gather_nd(data, index, batch_dims=0):
    batches = np.indices(index.shape[:-1], sparse=True)[:batch_dims]
    return fx.gather(data, (*batches, *np.moveaxis(index, -1, 0)))


def reducing(function):
    def run(data, axes=(), keepdims=1, noop_with_empty_axes=0):
        axis = tuple(axes) if len(axes) or noop_with_empty_axes else None
        return function(data, axis=axis, keepdims=bool(keepdims))

    return np.errstate(divide="ignore")(run)


def extreme(function, start):
    return lambda a, **keys: function(a, initial=start > 0 if a.dtype == bool else start, **keys)


def position(function, data, axis=0, keepdims=1, select_last_index=0):
    found = function(np.flip(data, axis) if select_last_index else data, axis, keepdims=keepdims)
    return data.shape[axis] - 1 - found if select_last_index else found


class Pool:
    """The windows of a pooling operator. `pads` are those asked for; `reach` may go further."""

    def __init__(self, x, kernel_shape, auto_pad="", ceil_mode=0, **given):
        n = len(kernel_shape)
        self.x, self.size, self.axes = x, tuple(kernel_shape), tuple(range(2, 2 + n))
        self.step, self.dilation = (tuple(given.get(k, [1] * n)) for k in ("strides", "dilations"))
        self.pads, self.reach = [], []
        for d, (length, step) in enumerate(zip(x.shape[2:], self.step, strict=True)):
            span = (self.size[d] - 1) * self.dilation[d] + 1
            before, after = given.get("pads", [0] * 2 * n)[d::n]
            if auto_pad.startswith("SAME"):
                total = max((math.ceil(length / step) - 1) * step + span - length, 0)
                before = (total + (auto_pad == "SAME_LOWER")) // 2
                after = total - before
            rest = (span - before - length - after) % step
            last = before + length + after + rest - span
            self.pads.append((before, after))
            self.reach.append((before, after + rest * (ceil_mode and last < before + length)))

    def reduce(self, x, op, pads=None):
        pads = self.reach if pads is None else pads
        if max(self.dilation) == 1:
            return fx.rolling(x, self.size, op, step=self.step, axis=self.axes, pad=pads)
        padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=np.nan)
        view = fx.windows(padded, self.size, step=self.step, dilation=self.dilation, axis=self.axes)
        return getattr(fx, "nan" + op)(view, tuple(range(x.ndim, view.ndim)))


def average_pool(x, count_include_pad=0, **keys):
    pool = Pool(x, **keys)
    if not count_include_pad:
        return pool.reduce(x, "mean")
    return pool.reduce(np.pad(x, [(0, 0), (0, 0), *pool.reach]), "mean", [(0, 0)] * len(pool.axes))


def max_pool(x, storage_order=0, **keys):
    pool = Pool(x, **keys)
    found = pool.reduce(x, "argmax")
    taps, starts = np.unravel_index(found, pool.size), np.indices(found.shape)[2:]
    places = [
        start * step + tap * dilation - before
        for start, step, tap, dilation, (before, _) in zip(
            starts, pool.step, taps, pool.dilation, pool.pads, strict=True
        )
    ]
    flat = np.ravel_multi_index(places, x.shape[2:], order="CF"[storage_order])
    return pool.reduce(x, "max"), flat


def globally(function):
    return lambda x: function(x, tuple(range(2, x.ndim)), keepdims=True)


def col2im(columns, image, block, **given):
    n = len(image)
    step, dilation = (np.array(given.get(k, [1] * n)) for k in ("strides", "dilations"))
    pads = np.reshape(given.get("pads", [0] * 2 * n), (2, n)).T
    counts = (image + pads.sum(1) - (block - 1) * dilation - 1) // step + 1
    blocks = columns.reshape(len(columns), -1, *block, *counts)
    windows = np.moveaxis(blocks, range(2, 2 + n), range(-n, 0))
    shape, axes = (*blocks.shape[:2], *image), tuple(range(2, 2 + n))
    return fx.fold(windows, shape, step=step, dilation=dilation, axis=axes, pad=pads)


OPERATORS = {
    "Gather": fx.gather,
    "GatherElements": lambda a, index, axis=0: fx.gather_along(within(a, index, axis), index, axis),
    "GatherND": gather_nd,
    "Scatter": scatter_elements,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "TensorScatter": tensor_scatter,
    "ReduceSum": reducing(fx.sum),
    "ReduceProd": reducing(fx.prod),
    "ReduceMean": reducing(fx.mean),
    "ReduceMin": reducing(extreme(fx.min, np.inf)),
    "ReduceMax": reducing(extreme(fx.max, -np.inf)),
    "ReduceLogSumExp": reducing(fx.logsumexp),
    "ReduceLogSum": reducing(lambda a, **keys: np.log(fx.sum(a, **keys))),
    "ReduceL1": reducing(lambda a, **keys: fx.sum(a, weights=np.sign(a), **keys)),
    "ReduceL2": reducing(lambda a, **keys: np.sqrt(fx.sum(a, weights=a, **keys))),
    "ReduceSumSquare": reducing(lambda a, **keys: fx.sum(a, weights=a, **keys)),
    "ArgMin": partial(position, fx.argmin),
    "ArgMax": partial(position, fx.argmax),
    "AveragePool": average_pool,
    "MaxPool": max_pool,
    "LpPool": lambda x, p=2, **keys: Pool(x, **keys).reduce(abs(x) ** p, "sum") ** (1 / p),
    "GlobalAveragePool": globally(fx.mean),
    "GlobalMaxPool": globally(fx.max),
    "GlobalLpPool": lambda x, p=2: globally(fx.sum)(abs(x) ** p) ** (1 / p),
    "Col2Im": col2im,
}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


def test_every_case(cases):
    counts = dict.fromkeys(OPERATORS, 0)
    for case in cases:
        (node,) = case.model.graph.node
        if node.op_type not in OPERATORS:
            continue
        values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        keywords = {name: x.decode() if isinstance(x, bytes) else x for name, x in values.items()}
        for inputs, outputs in case.data_sets:
            found = OPERATORS[node.op_type](*inputs, **keywords)
            results = found if isinstance(found, tuple) else (found,)
            for result, expected in zip(results[: len(outputs)], outputs, strict=True):
                np.testing.assert_allclose(
                    result, expected, case.rtol, case.atol, err_msg=case.name, strict=True
                )
            counts[node.op_type] += 1
    assert min(counts.values()) > 0 and sum(counts.values()) > 200, counts
