"""The table of cases that every benchmark draws on."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from . import works
from .works import Work, exact


class Case(NamedTuple):
    make: Callable[..., Work]
    keywords: dict[str, Any]
    scale: float = 1  # times the usual number of elements

    def __call__(self, n: int) -> Work:
        return self.make(max(int(n * self.scale), 1), **self.keywords)

    def __repr__(self) -> str:
        return " ".join([self.make.__name__, *(f"{k}={x}" for k, x in self.keywords.items())])


def case(make: Callable[..., Work], scale: float = 1, **keywords: Any) -> Case:
    return Case(make, keywords, scale)


# What users do most, by family: these are timed beside every peer.
HEADLINES = {
    "scatter": {
        "sum into 1,000 slots": case(works.scatter),
        "sum into a slot per 16 values": case(works.scatter, slots=1 / 16),
        "sum, skewed index": case(works.scatter, slots=1 / 16, spread="skewed"),
        "sum of rows of 64": case(works.scatter, 2, slots=0.1, width=64),
        "max of rows of 64": case(works.scatter, 2, op="max", slots=0.1, width=64),
        "set rows of 64": case(works.scatter, 2, op="set", slots=0.1, width=64),
    },
    "gather": {
        "values": case(works.gather),
        "rows of 64": case(works.gather, 2, width=64),
        "along an axis": case(works.along, 0.5),
    },
    "groups": {
        "mean of 1,000 groups": case(works.groups, op="mean"),
        "variance of 1,000 groups": case(works.groups, op="var"),
        "segments of rows of 64": case(works.segments, 2),
    },
    "reduce": {
        "uint8 sum": case(works.reduce, 16, dtype="u1"),
        "float16 sum": case(works.reduce, 4, dtype="f2"),
        "float32 sum, last axis": case(works.reduce, 4),
        "float32 sum, first axis": case(works.reduce, 4, axis=0),
        "sum of 3 columns": case(works.reduce, 4, width=3, axis=0),
        "variance": case(works.reduce, 4, op="var"),
        "argmax, first axis": case(works.reduce, 4, op="argmax", axis=0),
    },
    "windows": {
        "rolling mean": case(works.rolling),
        "rolling max": case(works.rolling, op="max"),
        "rolling mean, first axis": case(works.rolling, width=2000),
        "fold of 8 x 8 patches": case(works.fold),
    },
    "images": {
        "3 x 3 max of uint8": case(works.filter_images, op="max", dtype="u1"),
        "15 x 15 max of uint8": case(works.filter_images, op="max", size=15, dtype="u1"),
        "3 x 3 mean of float32": case(works.filter_images),
        "5 x 5 mean of RGB frames": case(
            works.filter_images, 2, size=5, dtype="u1", side=720, channels=3, border="reflect"
        ),
        "2 x 2 mean pooling": case(works.filter_images, size=2, step=2),
        "3 x 3 max pooling, step 2": case(works.filter_images, op="max", step=2, side=112),
        "uint8 standard deviation": case(works.reduce, 4, op="std", axis=None, dtype="u1"),
        "lookup of bytes": case(works.lookup),
        "count of bytes": case(works.count),
    },
    "views": {
        "sparse times a vector": case(works.sparse_product, 1 / 8, width=1),
        "sparse times 16 columns": case(works.sparse_product, 2),
        "sparse times 64 columns": case(works.sparse_product, 8, width=64),
        "embedding bag": case(works.bags, 4),
        "message passing": case(works.messages, 4),
        "product of a subset of rows": case(works.subset_product),
    },
    "keys": {
        "factorize 1,000 integers": case(works.factorize, 0.5),
        "factorize a million integers": case(works.factorize, 0.5, distinct=1 / 8),
        "factorize 10,000 strings": case(works.factorize, 0.5, distinct=10_000, kind="U"),
        "five statistics by id": case(works.statistics, 0.3),
        "median and moving mean by ticker": case(works.trades, 0.625),
        "histogram": case(works.histogram),
        "weighted 2-D histogram": case(works.histogram_2d, 0.5),
        "weighted means of regions": case(works.regional_means),
    },
    "tables": {name: case(works.question, 0.625, name=name) for name in works.QUESTIONS},
    "order": {
        "median of all": case(works.median, 2),
        "medians of 5": case(works.median, 0.5, length=5),
        "median of 15 frames": case(works.median, length=15, axis=0),
        "3 quantiles with gaps, first axis": case(works.quantiles),
        "medians of 1,000 groups": case(works.group_median, 0.5),
        "rolling median of 5": case(works.rolling_median, 0.25, size=5),
        "rolling median of 101": case(works.rolling_median, 0.25),
        "rolling median of 5,001": case(works.rolling_median, 0.25, size=5001),
        "3 x 3 median of float32": case(works.median_filter),
        "3 x 3 median of uint8": case(works.median_filter, dtype="u1"),
        "5 x 5 median of uint8": case(works.median_filter, size=5, dtype="u1"),
    },
    "scans": {
        "running sum": case(works.scan),
        "running sum, first axis": case(works.scan, width=4000),
        "forward fill": case(works.forward_fill),
        "running sum by key": case(works.by_key, 0.25),
        "ewm by key": case(works.by_key, 0.25, op="nanewm"),
        "rolling std by key": case(works.by_key, 0.25, op="std"),
        "mean of 60 seconds": case(works.by_time, 0.25),
    },
    "panels": {
        "ranks of rows": case(works.rank_rows, 0.25),
        "ranks by key": case(works.rank_by_key, 0.25),
        "top 10 of rows": case(works.top_rows),
        "shift by key": case(works.shift_by_key, 0.25),
        "rolling rank": case(works.rolling_shape, 0.125),
        "rolling skew": case(works.rolling_shape, 0.25, op="skew"),
        "rolling correlation": case(works.rolling_correlation, 0.5),
        "rolling beta by key": case(works.beta_by_key, 0.125),
        "map of trends": case(works.trends),
        "labels by known keys": case(works.known_keys, 0.5),
        "max in a disk": case(works.filter_in_disk, 0.25),
        "median in a disk": case(works.filter_in_disk, 1 / 32, op="median"),
    },
    "exact": {
        "exact sum of float64": case(works.exact_sum, 2),
        "exact sum of float32": case(works.exact_sum, 2, dtype="f4"),
        "exact sum, first axis": case(works.exact_sum, 2, length=2000, axis=0),
        "exact sums of 1,000 groups": case(works.exact_groups),
        "exact sums of groups of 16": case(works.exact_groups, size=1 / 16),
    },
    "training": {
        "PyTorch, max": case(works.torch_step, op="max"),
        "PyTorch, attention": case(works.torch_step, op="attention"),
        "PyTorch, attention, small graph": case(works.torch_step, 1 / 200, op="attention"),
        "JAX, sum": case(works.jax_step),
        "JAX, sum, small graph": case(works.jax_step, 1 / 200),
    },
    "cached": {
        "float32 sum of 1 MB, first axis": case(works.reduce, 1 / 64, axis=0),
        "scatter of 1,000 values": case(works.scatter, 1 / 16_000, slots=100),
        "rolling mean of 1,000 values": case(works.rolling, 1 / 16_000, size=20),
    },
    "dask": {
        "hours to days": case(works.resample, 2),
        "means of months": case(works.resample, 2, period="month"),
        "a group for each 16 values": case(works.lazy_groups),
    },
}


class Sweep(NamedTuple):
    """Cases that differ in one keyword. If its values are numbers, they are neighbours."""

    cases: list[Case]
    ordered: bool


def _sweeps(make: Callable[..., Work], varied: dict[str, Any], **fixed: Any) -> Iterator[Sweep]:
    for name, values in varied.items():
        ordered = all(isinstance(x, int | float) for x in values) and name != "axis"
        yield Sweep([Case(make, fixed | {name: x}) for x in values], ordered)


SHARES = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
WIDTHS = (1, 2, 3, 4, 6, 8, 12, 20, 32, 48, 100, 300, 1000)
LENGTHS = (2, 3, 5, 8, 12, 20, 40, 100, 300, 2000, 20_000, 200_000)
TYPES = ("?", "u1", "i2", "i4", "i8", "f2", "f4", "f8", "c16")
INDEX_TYPES = ("u1", "i2", "i4", "u4", "u8")
SPREADS = ("skewed", "sorted", "equal")
LAYOUTS = ("F", "reversed", "spaced", "swapped", "transposed", "cropped")
IMAGE_TYPES = ("u1", "i2", "u2", "f4", "f8")
PATTERNS = ("sorted", "constant", "periodic", "organ pipe")
BOUNDS = ("raise", "wrap", "clip", "drop")
_REDUCTIONS = "sum:f4 sum:u1 max:u1 max:f4 argmax:f4 argmax:u1 var:f8 var:u1 nanmean:f4 prod:f8"
_STACKS = "sum:f4 sum:i8 mean:i8 max:u1 max:f8 argmax:f4 std:i2"


def _along(op: str) -> Iterator[Sweep]:
    for axis in (0, 1):
        varied = {"width": (2, 4, 8, 50, 1000, 100_000), "layout": LAYOUTS, "dtype": ("u1", "f8")}
        yield from _sweeps(works.along, varied, op=op, axis=axis)
        yield from _sweeps(works.along, {"layout": LAYOUTS}, op=op, axis=axis, width=4)


SWEEPS = {
    "scatter": [
        *(
            sweep
            for op in ("sum", "set")
            for sweep in (
                *_sweeps(
                    works.scatter, {"slots": SHARES, "dtype": TYPES, "spread": SPREADS}, op=op
                ),
                *_sweeps(works.scatter, {"spread": SPREADS}, op=op, slots=1.0),
                *_sweeps(works.scatter, {"width": WIDTHS}, op=op, slots=0.1),
                *_sweeps(works.scatter, {"layout": LAYOUTS}, op=op, width=20),
                *_sweeps(works.scatter, {"layout": LAYOUTS}, op=op, width=4, slots=0.1),
                *_sweeps(works.scatter, {"width": LENGTHS}, op=op, axis=1, slots=0.5),
            )
        ),
        *_sweeps(works.scatter, {"index_type": INDEX_TYPES}, slots=100),
        *_sweeps(works.scatter, {"width": (1, 64)}, method="atomic", slots=0.1),
        *(s for op in ("fill", "set", "sum") for s in _along(op)),
        *(s for axes in (2, 3) for s in _sweeps(works.points, {"bounds": BOUNDS}, axes=axes)),
    ],
    "gather": [
        *_sweeps(
            works.gather, {"slots": SHARES, "width": WIDTHS, "dtype": TYPES, "spread": SPREADS}
        ),
        *_sweeps(works.gather, {"index_type": INDEX_TYPES}, slots=100),
        *_sweeps(works.gather, {"width": LENGTHS}, axis=1, slots=1.0),
        *(
            s
            for width in (4, 64)
            for slots in (0.1, 3.0)
            for s in _sweeps(works.gather, {"layout": LAYOUTS}, width=width, slots=slots)
        ),
        *_along("get"),
        *_sweeps(works.points, {"bounds": BOUNDS}, op="get"),
        *_sweeps(works.lookup, {"dtype": IMAGE_TYPES, "index_type": ("u2",)}),
        *_sweeps(
            works.masked, {"share": (0.01, 0.1, 0.5, 0.9), "width": (3, 20), "dtype": IMAGE_TYPES}
        ),
    ],
    "reduce": [
        *(
            sweep
            for op, dtype in (kind.split(":") for kind in _REDUCTIONS.split())
            for axis in (0, 1)
            for sweep in _sweeps(works.reduce, {"width": LENGTHS}, op=op, dtype=dtype, axis=axis)
        ),
        *(
            s
            for axis in (0, 1)
            for s in _sweeps(works.reduce, {"dtype": TYPES, "layout": LAYOUTS}, axis=axis)
        ),
        *(
            sweep
            for op, dtype in (kind.split(":") for kind in _STACKS.split())
            for axis in (0, 1, 2, None)
            for last in (4, 50)
            for sweep in _sweeps(
                works.reduce_stack, {"layout": LAYOUTS}, op=op, dtype=dtype, axis=axis, last=last
            )
        ),
        *_sweeps(works.vecdot, {"width": LENGTHS}),
    ],
    "groups": [
        *_sweeps(works.groups, {"size": SHARES, "spread": SPREADS}),
        *_sweeps(works.groups, {"spread": SPREADS}, size=0.5),
        *(
            s
            for w in (1, 3, 64)
            for s in _sweeps(works.segments, {"length": LENGTHS[1:10:2]}, width=w)
        ),
        *(s for t in ("u1", "u2") for s in _sweeps(works.count, {"spread": SPREADS}, dtype=t)),
        *_sweeps(works.softmax, {"size": SHARES[1:7]}),
    ],
    "windows": [
        *_sweeps(works.rolling, {"size": LENGTHS, "width": (2, 3, 8, 30, 200, 2000)}),
        *_sweeps(works.rolling, {"width": (2, 3, 8, 30, 200, 2000, 20_000)}, axis=1),
        *(
            sweep
            for op in ("mean", "max", "std")
            for size, steps in ((4, (2, 4, 8)), (100, (20, 50, 100, 200)))
            for width, axis in ((1, 0), (8, 0), (2000, 0), (2000, 1))
            for sweep in _sweeps(
                works.rolling, {"step": steps}, op=op, size=size, width=width, axis=axis
            )
        ),
        *(
            sweep
            for op, size in (("mean", 3), ("mean", 100), ("max", 3))
            for sweep in _sweeps(
                works.rolling,
                {"dtype": IMAGE_TYPES, "layout": LAYOUTS},
                op=op,
                size=size,
                width=200,
            )
        ),
        *_sweeps(works.fold, {"step": (1, 2, 4, 8), "channels": (3, 8, 64)}),
    ],
    "images": [
        sweep
        for op in ("mean", "max")
        for dtype in ("u1", "f4")
        for size, step in ((3, 1), (9, 1), (2, 2), (3, 2), (8, 8))
        for sweep in _sweeps(
            works.filter_images,
            {
                "side": (16, 56, 500),
                "channels": (3, 32),
                "border": ("reflect",),
                "layout": ("F", "spaced", "cropped"),
            },
            op=op,
            dtype=dtype,
            size=size,
            step=step,
        )
    ],
    "views": [
        *_sweeps(works.sparse_product, {"width": (*WIDTHS[:-1], 512), "length": (2, 100)}),
        *_sweeps(works.bags, {"width": WIDTHS[3:], "length": (2, 5, 20, 200)}),
        *_sweeps(works.messages, {"width": WIDTHS[3:]}),
        *_sweeps(works.subset_product, {"inner": (1, 2, 4, 6, 16, 64)}),
        *(
            s
            for inner in (1, 4, 64)
            for s in _sweeps(works.subset_product, {"columns": (3, 6, 12, 16, 40)}, inner=inner)
        ),
    ],
    "keys": [
        *(
            sweep
            for kind in ("i8", "dense", "S")
            for sweep in _sweeps(
                works.factorize, {"distinct": SHARES[:-1:2], "spread": SPREADS}, kind=kind
            )
        ),
        *_sweeps(works.factorize, {"kind": ("i2", "f4", "M8[ns]", "U", "T")}),
        *_sweeps(works.histogram, {"bins": (2, 10, 100, 10_000), "dtype": IMAGE_TYPES}),
        *_sweeps(works.histogram, {"bins": (10, 100, 10_000)}, edges="geometric"),
        *_sweeps(works.summary, {"axis": (None, 0, 1)}),
    ],
    "order": [
        *(s for axis in (0, 1) for s in _sweeps(works.median, {"length": LENGTHS}, axis=axis)),
        *(
            s
            for length in (1000, 0)
            for s in _sweeps(
                works.median, {"pattern": PATTERNS, "dtype": IMAGE_TYPES}, length=length
            )
        ),
        *_sweeps(works.quantiles, {"count": (1, 9, 99)}),
        *_sweeps(works.group_median, {"size": SHARES[:-1], "spread": SPREADS}),
        *_sweeps(
            works.rolling_median,
            {"size": (*LENGTHS[1:-1], 100_000), "pattern": PATTERNS, "dtype": IMAGE_TYPES},
        ),
        *(
            s
            for dtype in ("u1", "f4")
            for s in _sweeps(works.median_filter, {"size": (3, 5, 7, 9, 15, 31)}, dtype=dtype)
        ),
        *_sweeps(works.median_filter, {"size": ((2, 501), (501, 2))}),
    ],
    "exact": [
        *(
            s
            for op in ("sum", "mean")
            for axis in (0, 1)
            for s in _sweeps(works.exact_sum, {"length": LENGTHS}, op=op, axis=axis)
        ),
        *(
            s
            for dtype in ("f4", "f8")
            for s in _sweeps(works.exact_sum, {"pattern": exact.PATTERNS}, dtype=dtype)
        ),
        *(
            s
            for size in (1000, 1 / 16)
            for s in _sweeps(works.exact_groups, {"pattern": exact.PATTERNS}, size=size)
        ),
        *_sweeps(works.exact_groups, {"size": SHARES[:-2]}),
    ],
    "scans": [
        *(
            s
            for axis in (0, 1)
            for s in _sweeps(works.scan, {"width": LENGTHS, "layout": LAYOUTS}, axis=axis, width=50)
        ),
        *(s for op in ("sum", "max") for s in _sweeps(works.scan, {"dtype": TYPES[1:-1]}, op=op)),
        *_sweeps(works.forward_fill, {"share": (0.01, 0.5, 0.99, 1.0), "dtype": ("f4",)}),
        *(
            s
            for op in ("sum", "std", "median")
            for s in _sweeps(
                works.by_key, {"keys": (2, 100, 10_000, 1_000_000), "spread": SPREADS}, op=op
            )
        ),
        *(
            s
            for op in ("max", "median")
            for s in _sweeps(works.by_time, {"seconds": (1, 600)}, op=op)
        ),
    ],
}
