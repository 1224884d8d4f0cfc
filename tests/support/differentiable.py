"""A table of calls, which the tests of vjp, PyTorch and JAX share. Each takes float arrays."""

import numpy as np

import fastidx as fx

INDEX = np.array([2, 0, 2, -1, 1, 2])
LABELS = np.array([3, 0, 3, 3, 1, 0])
PADDED = np.array([1, -1, 1, 9, 0, 2])
OFFSETS = np.array([1, 3, 3, 6])
ALONG = np.array([[0, 2], [1, 1], [2, 0], [0, 0]])
MASK = np.arange(12).reshape(4, 3) % 5 != 1
ROWS, TABLE = (6, 3), (4, 3)
REDUCTIONS = "sum prod mean var std min max logsumexp nansum nanprod nanmean nanvar nanmax"
CASES = {}


def add(name, shapes, call):
    """`call(run, *arrays)` makes the call of interest as `run(function, ...)`."""
    assert name not in CASES
    CASES[name] = shapes, call


def dropping(x):
    return fx.view(x, PADDED, bounds="drop")


add("offsets in a tuple", [ROWS], lambda run, x: run(fx.segment_softmax, x, (0, 2, 6)))
add("segments in a tuple", [ROWS], lambda run, x: run(fx.segment_reduce, x, (0, 2, 6)))
add("along a tuple", [(2, 3)], lambda run, x: run(fx.gather_along, x, ((0, 0), (2, 1))))
add(
    "choices in a tuple",
    [(3, 2), (2, 2, 3)],
    lambda run, x, w: run(fx.gather_matmul, x, w, (1, 0, 1)),
)
add("spare axes", [(5, 3), (1, 1, *ROWS)], lambda run, o, x: run(fx.scatter, o, INDEX, x, "nanmax"))
add("a mask with spare axes", [TABLE], lambda run, x: run(fx.var, x, 0, where=MASK[None]))
for op in REDUCTIONS.split():
    add(op, [(2, 3, 2)], lambda run, x, op=op: run(getattr(fx, op), x, (0, 2)))
    add(
        f"group {op}",
        [ROWS],
        lambda run, x, op=op: run(fx.group_reduce, x, LABELS, op, fill=0, size=5),
    )
    if op != "logsumexp":
        keywords = {"axis": 0, "step": 1 + len(op) % 2, "pad": (1, 2)}
        add(
            f"rolling {op}",
            [(7, 2)],
            lambda run, x, op=op, k=keywords: run(fx.rolling, x, 4, op, **k),
        )
for op in ("set", "sum", "prod", "mean", "min", "max", "nanmean"):
    for own in (True, False)[: 1 + (op != "set")]:
        add(
            f"scatter {op} {own}",
            [(5, 3), ROWS],
            lambda run, out, x, op=op, own=own: run(
                fx.scatter, out, INDEX, x, op, include_self=own
            ),
        )
for op in ("set", "sum", "max"):
    add(
        f"along {op}",
        [TABLE, (4, 2)],
        lambda run, o, x, op=op: run(fx.scatter_along, o, ALONG, x, op),
    )
    add(
        f"scatter a view {op}",
        [(5, 3), TABLE],
        lambda run, o, x, op=op: run(fx.scatter, o, INDEX, dropping(x), op),
    )
    add(
        f"scatter a row {op}",
        [TABLE, (3,)],
        lambda run, o, x, op=op: run(fx.scatter, o, PADDED, x, op, bounds="drop"),
    )
for op in ("sum", "mean", "max", "set"):
    keywords = {"step": (2, 1), "pad": ((1, 0), (0, 0)), "dilation": (1, 2), "fill": 0}
    add(
        f"fold {op}",
        [(2, 2, 3, 2)],
        lambda run, x, op=op, k=keywords: run(fx.fold, x, (5, 4), op, **k),
    )
for op in ("first", "last", "mean", "std"):
    add(
        f"segment {op}",
        [TABLE],
        lambda run, x, op=op: run(fx.segment_reduce, dropping(x), OFFSETS, op, fill=0),
    )

for op in ("mean", "nanvar", "std"):
    add(
        f"weighted {op}",
        [TABLE, (3,)],
        lambda run, x, w, op=op: run(getattr(fx, op), x, 1, weights=w),
    )
    keywords = {"size": 4, "fill": 0, "bounds": "drop", "ddof": 0.25 * op.endswith(("var", "std"))}
    add(
        f"weighted groups {op}",
        [ROWS, (6, 1)],
        lambda run, x, w, op=op, k=keywords: run(
            fx.group_reduce, x, PADDED % 9 % 2 - (PADDED < 0), op, weights=w, **k
        ),
    )
for own in (True, False):
    add(
        f"weighted scatter {own}",
        [(5, 3), ROWS, (6, 1)],
        lambda run, o, x, w, own=own: run(
            fx.scatter, o, INDEX, x, "mean", weights=w, include_self=own
        ),
    )
for op in ("sum", "mean"):
    add(
        f"weighted fold {op}",
        [TABLE, (3,)],
        lambda run, x, w, op=op: run(fx.fold, x, 10, op, step=2, weights=w, fill=2),
    )
add("about a mean", [TABLE, (3,)], lambda run, x, m: run(fx.std, x, 0, mean=m, correction=1))
add("by name", [TABLE], lambda run, x: run(fx.reduce, x, "last", 0))
add("by keys", [ROWS], lambda run, x: run(fx.group_reduce, x, KEYS, "mean"))
add("gather by bins", [TABLE], lambda run, x: run(fx.gather, x, BINS, fill=0))

KEYS, BINS = fx.factorize(["b", "a", None, "b", "a", "b"]), fx.bins(PADDED, 4, (0, 4))
PLAN = fx.plan((LABELS % 2, PADDED), (2, 3), bounds="drop")
for name, shapes, call in [
    ("gather", [TABLE], lambda run, x: run(fx.gather, x, INDEX.reshape(2, 3), 1)),
    (
        "gather pairs",
        [TABLE],
        lambda run, x: run(fx.gather, x, (LABELS, PADDED), bounds="drop", fill=3),
    ),
    ("gather flat", [TABLE], lambda run, x: run(fx.gather, x, INDEX * 9, None, bounds="wrap")),
    (
        "gather of a view",
        [TABLE],
        lambda run, x: run(fx.gather, fx.view(x, PADDED, bounds="wrap"), LABELS),
    ),
    ("gather along", [(1, 3)], lambda run, x: run(fx.gather_along, x, ALONG)),
    ("scatter a plan", [(2, 3), (6,)], lambda run, o, x: run(fx.scatter, o, PLAN, x, "max")),
    ("set a scalar", [(3,), ()], lambda run, o, x: run(fx.scatter, o, INDEX, x)),
    (
        "message passing",
        [TABLE, TABLE, (6, 1)],
        lambda run, o, x, w: run(fx.scatter, o, LABELS, dropping(x), "sum", weights=w),
    ),
    ("weighted sum", [TABLE, (3,)], lambda run, x, w: run(fx.sum, x, 0, weights=w)),
    (
        "weighted nansum",
        [TABLE, (3,)],
        lambda run, x, w: run(fx.nansum, x, 1, weights=w, where=MASK),
    ),
    ("masked mean", [TABLE], lambda run, x: run(fx.mean, x, 1, where=MASK, keepdims=True)),
    ("max from", [TABLE], lambda run, x: run(fx.max, x, 1, where=MASK, initial=1.05)),
    ("prod from", [TABLE], lambda run, x: run(fx.prod, x, initial=3)),
    ("var ddof", [TABLE], lambda run, x: run(fx.var, dropping(x), 0, ddof=1)),
    (
        "embedding bag",
        [TABLE],
        lambda run, x: run(fx.mean, fx.view(x, PADDED.reshape(2, 3), bounds="drop"), 1),
    ),
    ("group a plan", [(6, 2), (6, 1)], lambda run, x, w: run(fx.group_reduce, x, PLAN, weights=w)),
    (
        "group flags",
        [(2, 6)],
        lambda run, x: run(fx.group_reduce, x, LABELS > 0, "var", axis=-1, size=2),
    ),
    (
        "group softmax",
        [ROWS],
        lambda run, x: run(fx.group_softmax, x, PADDED, size=3, bounds="drop"),
    ),
    ("softmax of a plan", [(6,)], lambda run, x: run(fx.group_softmax, x, PLAN)),
    ("segment softmax", [(2, 6)], lambda run, x: run(fx.segment_softmax, x, OFFSETS, axis=1)),
    ("vecdot", [(2, 1, 3), TABLE], lambda run, x, y: run(fx.vecdot, x, y)),
    (
        "vecdot of views",
        [TABLE, TABLE],
        lambda run, x, y: run(fx.vecdot, dropping(x), fx.view(y, INDEX)),
    ),
    ("vecdot first axis", [(3,), (3, 2)], lambda run, x, y: run(fx.vecdot, x, y, axis=0)),
    ("windows", [(6, 4)], lambda run, x: run(fx.windows, x, (2, 2), step=(3, 1), dilation=(1, 2))),
    ("windows twice", [(6,)], lambda run, x: run(fx.windows, x, (2, 3), axis=(0, 0))),
    ("rolling image", [(4, 5)], lambda run, x: run(fx.rolling, x, (3, 2), "min", align="center")),
    (
        "rolling to the edge",
        [(4, 3)],
        lambda run, x: run(fx.rolling, x, (3, 2), "mean", align="center", border="edge"),
    ),
    (
        "rolling mirrored",
        [(4, 3)],
        lambda run, x: run(fx.rolling, x, 4, "max", axis=0, step=2, pad=(5, 2), border="reflect"),
    ),
    ("rolling round", [(5,)], lambda run, x: run(fx.rolling, x, 3, "std", pad=2, border="wrap")),
    (
        "fold a view",
        [TABLE],
        lambda run, x: run(fx.fold, fx.view(x, PADDED, bounds="wrap"), 8, "mean"),
    ),
    ("rolling gaps", [(9,)], lambda run, x: run(fx.rolling, x, 2, "mean", step=3)),
    (
        "matmul",
        [TABLE, (3, 2)],
        lambda run, x, y: run(fx.matmul, dropping(x), fx.view(y, [1, 1, 0], 1)),
    ),
    ("gather_matmul", [(6, 2), (3, 2, 2)], lambda run, x, w: run(fx.gather_matmul, x, w, INDEX)),
]:
    add(name, shapes, call)

SOURCES, TARGETS = fx.plan(PADDED, 4, bounds="drop"), fx.plan(LABELS, 5)
for op in ("min", "nanmax", "std", "nanmean"):
    add(
        f"planned {op}",
        [TABLE],
        lambda run, x, op=op: run(fx.group_reduce, fx.view(x, SOURCES), TARGETS, op, fill=0),
    )
for op in ("mean", "nanstd"):
    add(
        f"weighted links {op}",
        [TABLE, (6, 1)],
        lambda run, x, w, op=op: run(
            fx.group_reduce, fx.view(x, SOURCES), LABELS % 2, op, size=3, weights=w, fill=0
        ),
    )
add("gather by a plan", [(2, 4)], lambda run, x: run(fx.gather, x, SOURCES, 1, fill=2))
add("max of bags", [TABLE], lambda run, x: run(fx.max, fx.view(x, LABELS.reshape(2, 3)), 1))
add(
    "softmax of a view", [TABLE], lambda run, x: run(fx.group_softmax, fx.view(x, SOURCES), TARGETS)
)


def add_scan(name, op, **keywords):
    keywords |= {"alpha": 0.3} if op.endswith("ewm") else {}
    add(f"scan {op}{name}", [ROWS], lambda run, x: run(fx.scan, x, op, **keywords))


for k, op in enumerate(["sum", "mean", "min", "max", "ewm"]):
    add_scan("", op, reverse=k % 2 == 0)
    add_scan(" by key", op, by=LABELS, reverse=k % 2 == 1)
for op in ("nansum", "nanmax", "nanewm", "nanlast", "first", "prod"):
    add_scan(" by key", op, by=LABELS)
add_scan(" with a gap", "sum", by=fx.plan(PADDED, 3, bounds="drop"), fill=0)
for name, shapes, call in [
    ("scan std", [ROWS], lambda run, x: run(fx.scan, x, "std", axis=1)),
    ("median", [(2, 3, 2)], lambda run, x: run(fx.median, x, (0, 2))),
    ("quantiles", [ROWS], lambda run, x: run(fx.nanquantile, x, (0.1, 1), 0, keepdims=True)),
    (
        "masked quantile",
        [TABLE],
        lambda run, x: run(fx.quantile, x, 0.3, where=MASK, method="hazen"),
    ),
    ("median of a view", [TABLE], lambda run, x: run(fx.median, dropping(x), 0)),
    ("mode", [TABLE], lambda run, x: run(fx.reduce, x, "mode", 1)),
    (
        "group median",
        [ROWS],
        lambda run, x: run(fx.group_reduce, x, LABELS, "median", size=5, fill=0),
    ),
    (
        "group quantiles",
        [ROWS],
        lambda run, x: run(
            fx.group_reduce, x, PADDED, "quantile", q=(0.2, 0.7), size=3, bounds="drop"
        ),
    ),
    ("segment median", [ROWS], lambda run, x: run(fx.segment_reduce, x, OFFSETS, "median", fill=0)),
]:
    add(name, shapes, call)

KEPT = np.arange(18).reshape(ROWS) % 7 != 2
TIMES, CROSS = np.array([0, 1, 1, 4, 5, 9]), np.array([[0, 1, 1], [1, 1, 0]], bool)
for op in ("cov", "nancorr", "slope"):
    add(op, [ROWS, (6, 1)], lambda run, x, y, op=op: run(fx.reduce, x, op, 0, other=y))
for op in ("skew", "nankurtosis"):
    add(op, [ROWS], lambda run, x, op=op: run(fx.reduce, x, op, 0, ddof=1, where=KEPT))
for name, shapes, call in [
    ("kurtosis", [ROWS], lambda run, x: run(fx.reduce, x, "kurtosis")),
    (
        "group corr",
        [ROWS, ROWS],
        lambda run, x, y: run(
            fx.group_reduce, x, np.arange(6) % 2, "corr", other=y, size=3, fill=0
        ),
    ),
    (
        "segment cov",
        [ROWS, ROWS],
        lambda run, x, y: run(fx.segment_reduce, x, OFFSETS, "cov", other=y, ddof=1, fill=0),
    ),
    (
        "masked groups",
        [ROWS],
        lambda run, x: run(fx.group_reduce, x, LABELS, "max", where=KEPT, size=4, fill=0),
    ),
    ("masked segments", [ROWS], lambda run, x: run(fx.segment_reduce, x, OFFSETS, where=KEPT)),
    (
        "masked windows",
        [ROWS],
        lambda run, x: run(fx.rolling, x, 3, axis=0, pad=1, border="edge", where=KEPT, fill=0),
    ),
    ("masked scan", [ROWS], lambda run, x: run(fx.scan, x, "max", where=KEPT, fill=0)),
    ("masked ewm", [ROWS], lambda run, x: run(fx.scan, x, "ewm", halflife=2, where=KEPT, fill=0)),
    (
        "ewm by time",
        [ROWS],
        lambda run, x: run(fx.scan, x, "nanewm", halflife=2, on=TIMES, by=LABELS % 2),
    ),
    (
        "fill with a limit",
        [ROWS],
        lambda run, x: run(fx.scan, x, "nanlast", limit=1, where=~KEPT, fill=0),
    ),
    (
        "sum in a footprint",
        [TABLE],
        lambda run, x: run(fx.rolling, x, (2, 3), "sum", footprint=CROSS, align="center"),
    ),
    (
        "max in a footprint",
        [TABLE],
        lambda run, x: run(fx.rolling, x, (2, 3), "max", footprint=CROSS, pad=1, fill=0),
    ),
    (
        "masked group median",
        [ROWS],
        lambda run, x: run(fx.group_reduce, x, LABELS, "median", size=4, where=KEPT, fill=0),
    ),
    ("shift", [ROWS], lambda run, x: run(fx.shift, x, -2, fill=1)),
    ("shift by key", [ROWS], lambda run, x: run(fx.shift, x, by=LABELS, fill=0)),
]:
    add(name, shapes, call)

# These have no form for vjp, which takes a function.
EXPRESSIONS = {
    "at get": ([(4, 3, 2)], lambda run, x: fx.at(x)[ALONG[:, 0], ::-1, None, 1].get()),
    "at subtract": ([TABLE, (4, 6)], lambda run, o, x: fx.at(o * 1)[:, INDEX].subtract(x)),
    "at set": ([TABLE, (6,)], lambda run, o, x: fx.at(o * 1)[INDEX, 1].set(x)),
    "at multiply": ([TABLE, ()], lambda run, o, x: fx.at(o * 1)[1:, INDEX].multiply(x)),
    "several ops": (
        [ROWS, (6, 1)],
        lambda run, x, w: sum(
            fx.group_reduce(x, LABELS % 2, ("max", "mean", "count"), size=2, weights=w)
        ),
    ),
    "histogram": ([(6,)], lambda run, w: fx.histogram(PADDED, 3, (0, 3), weights=w)[0]),
    "top k": ([ROWS], lambda run, x: fx.top_k(x, 2, axis=1)[0]),
    "top k by key": ([ROWS], lambda run, x: fx.top_k(x, 2, by=TARGETS, fill=0)[0]),
    "ranks as factors": ([ROWS], lambda run, x: x * fx.rank(x, by=LABELS)),
    "weighted median": ([ROWS], lambda run, x: fx.median(x, 0, weights=TIMES[:, None])),
    "view copy": ([(2, 4, 3)], lambda run, x: fx.view(x, (LABELS, INDEX), 1).copy()),
    "view of a view": ([TABLE], lambda run, x: 2 * fx.view(dropping(x), [4, 1, 0]).copy(0)[1:, :2]),
}


def inputs(name):
    """Distinct values between 0.5 and 1.5, so that no extreme has a tie."""
    shapes = (CASES | EXPRESSIONS)[name][0]
    sizes = [int(np.prod(shape)) for shape in shapes]
    values = 0.5 + (np.random.default_rng(len(name)).permutation(sum(sizes)) + 0.37) / sum(sizes)
    if "matmul" in name:  # each BLAS rounds in its own way, and these products need no rounding
        values = np.round(values * 1024) / 1024
    return [x.reshape(s) for x, s in zip(np.split(values, np.cumsum(sizes)), shapes, strict=False)]


def function(name):
    """The case as a function of its arrays, which changes none of them."""

    def run(called, first, *args, **keywords):
        updates = called is fx.scatter or called is fx.scatter_along
        return called(first * 1 if updates else first, *args, **keywords)

    call = (CASES | EXPRESSIONS)[name][1]
    return lambda *arrays: call(run, *arrays)
