"""Second arrays, masks, footprints and ranks, in the kernels that are compiled for their types."""

from functools import partial

import numpy as np
import pytest
from machine import gpu_thresholds, reaching
from mirror import on_gpu
from numpy.testing import assert_allclose

import fastidx as fx

RNG = np.random.default_rng(0)
X, Y = np.float32(RNG.normal(size=(2, 1500, 3)) + 100)
X[RNG.random(X.shape) < 0.01] = np.nan
KEPT, BY, TIMES = RNG.random(X.shape) < 0.7, RNG.integers(0, 5, 1500), np.arange(1500) // 2
WIDE, TIED = np.nan_to_num(X).reshape(45, 100), RNG.integers(0, 9, X.shape).astype("i2")
DISK = np.hypot(*np.mgrid[-3:4, -3:4]) <= 3
OF_TWO = {"op": "nancorr", "other": Y, "axis": 0}
CALLS = [
    ("reduce<", "reduce", X, OF_TWO),
    ("reduce<", "reduce", WIDE, {"op": "slope", "other": np.arange(45)[:, None], "axis": 0}),
    ("fill_bins", "group_reduce", X, OF_TWO | {"index": BY, "where": KEPT}),
    ("reduce_narrow", "segment_reduce", X, OF_TWO | {"offsets": [5, 99, 1500], "where": KEPT}),
    ("reduce_wide", "segment_reduce", WIDE, {"offsets": [0, 9, 45], "op": "kurtosis"}),
    ("reduce_wide", "segment_reduce", WIDE, {"offsets": [0, 9, 45], "where": KEPT[:45, :1]}),
    ("add_few", "group_reduce", X, {"index": BY, "op": "nanmean", "where": KEPT}),
    ("roll_lines", "rolling", X, OF_TWO | {"size": 20, "align": "center"}),
    ("roll_lines", "rolling", X, OF_TWO | {"size": 9, "by": BY, "min_count": 5}),
    ("roll_lines", "rolling", X, {"size": 9, "op": "skew", "axis": 0}),
    ("roll<", "rolling", X, OF_TWO | {"size": 700, "where": KEPT}),
    ("reduce_ranges", "rolling", X, OF_TWO | {"size": 9, "on": TIMES, "where": KEPT}),
    ("merge_runs", "rolling", WIDE, {"size": (7, 7), "op": "argmax", "footprint": DISK}),
    ("merge_runs", "rolling", WIDE, {"size": (7, 7), "footprint": DISK, "align": "center"}),
    ("rank_up_to", "rolling", WIDE, {"size": (3, 3), "op": "median", "footprint": DISK[:3, :3]}),
    ("rank_in_tiles", "rolling", TIED, {"size": 50, "op": "rank", "axis": 0, "align": "center"}),
    ("rank_own", "rolling", WIDE, {"size": (3, 3), "op": "rank", "align": "center"}),
    ("scan_lines", "scan", X, OF_TWO | {"where": KEPT, "by": BY}),
    ("scan_lines", "scan", X, {"op": "nanewm", "halflife": 9, "on": TIMES}),
    ("scan_lines", "scan", X, {"op": "nanlast", "limit": 1}),
    ("add_up<256", "rank", TIED, {"method": "dense", "descending": True}),
    ("store_top", "top_k", X, {"k": 4, "by": BY}),
    ("store_weighted", "median", TIED, {"axis": 0, "weights": Y}),
    ("shift_places", "shift", X, {"n": -2, "by": BY}),
]


@pytest.mark.parametrize(
    ("kernel", "name", "a", "keywords"), CALLS, ids=[f"{x[1]}-{x[0]}" for x in CALLS]
)
def test_the_results_are_the_cpus(kernel, name, a, keywords):
    on_device, on_host = (partial(getattr(own, name), a, **keywords) for own in (on_gpu, fx))
    with gpu_thresholds("default", typed=True), reaching(kernel):
        assert_allclose(on_device(), on_host(), rtol=1e-6, atol=1e-7)
