"""Prints the kernels that the launch code asks for in a table of calls, without running any."""

import json
from functools import partial

import emulator
import numpy as np
from inputs import GROUP_OPS, ROLLING_OPS
from mirror import to_device

import fastidx as fx
from fastidx._api.vjp import request_of
from fastidx._engine.dispatch import dispatch
from fastidx._engine.exact import in_fixed_point
from fastidx._engine.guards import Guarded
from fastidx._families.reduce.axes import BY_NAME
from fastidx._families.reduce.peak_sums import PEAK_SUMS
from fastidx._families.scan.scan import DECAYED_SUMS, SCAN, ScanOptions
from fastidx._model.calls import Link, Links, OutMode, RangeReduce, Reduce
from fastidx._model.indexing import Bounds, IndexKind, indexing_of
from fastidx._model.operands import Ranges, SortedLabels, View
from fastidx._model.ops import OPS, reduction_for
from fastidx._model.ranges import RangeSource, RangeSpec
from fastidx._model.specs import ArraySpec

emulator.install()

from fastidx import _gpu  # noqa: E402
from fastidx._gpu import compiler, flags, schedule  # noqa: E402
from fastidx._gpu.groups import factorize, sort  # noqa: E402
from fastidx._gpu.keys import keys_for  # noqa: E402
from fastidx._gpu.ranges import ranges  # noqa: E402

N = 1 << 16


def zeros(shape, dtype="f4"):
    return to_device(np.zeros(shape, dtype))


def both_exact_passes(op, a, **keywords):
    """No kernel runs here, so no first pass would ask for the second."""
    primitive, _, options = request_of(fx.reduce, a, op, method="exact", **keywords)
    operands = (a, keywords.get("weights"), None, None)
    call = primitive.check_arrays((None, *operands), options)
    for reduction in (call.work.reduction, in_fixed_point(call.work.reduction)):
        _gpu.reduce(call.work._replace(reduction=reduction), zeros(*call.result), *operands)


def calls():
    """Streaming ones, which must load 128 bits at a time, are marked with True."""
    x, rows, index = zeros(N), zeros((N, 8)), zeros(N, "i8")
    for dtype in ("u1", "f2", "f4", "f8"):
        yield True, lambda t=dtype: fx.sum(zeros(N, t))
    yield True, lambda: fx.sum(zeros((64, 1024), "u1"), 0)
    yield True, lambda: fx.var(zeros((N, 8), "f8"), 0)
    yield False, lambda: fx.var(rows, 0)  # registers hold the states of only two columns
    yield True, lambda: fx.vecdot(x, x)
    yield True, lambda: fx.sum(fx.view(rows, zeros((N, 4), "i4")), 1)
    yield True, lambda: fx.gather(rows, index)
    yield False, lambda: fx.segment_reduce(rows, [0, 9, N], weights=rows[:, :1])
    yield True, lambda: fx.sum(rows, 1)
    wide, links = zeros((N // 64, 64)), index[: N // 64]
    yield (
        True,
        lambda: fx.group_reduce(
            fx.view(zeros((N // 64, 256)), links), links, size=999, bounds="drop"
        ),
    )
    for op in GROUP_OPS:
        dtype = "i2" if op in ("and", "or", "xor") else "f4"
        if not op.endswith("std"):
            yield False, lambda op=op, t=dtype: fx.segment_reduce(zeros(N, t), [0, N], op)
    for op in ("nanvar", "nanprod", "first"):
        yield False, lambda op=op: fx.segment_reduce(zeros((N, 2), "c8"), [0, N], op)
    yield False, lambda: fx.var(index)
    yield False, lambda: fx.mean(index, dtype="i8")
    for op in ("mean", "nanmean", "var", "nanvar"):
        yield False, lambda op=op: fx.reduce(x, op, weights=x)
    for op in ("sum", "mean", "nanmean", "max", "argmax"):
        yield False, lambda op=op: fx.reduce(zeros(N, "m8[s]"), op)
    for op in ("var", "nanvar"):
        yield False, lambda op=op: fx.reduce(x, op, mean=1.0)
    for op, dtype in (("sum", "f4"), ("mean", "f8"), ("nansum", "c8"), ("nanmean", "f8")):
        yield False, partial(both_exact_passes, op, zeros(N, dtype))
    for op in ("mean", "nanmean"):
        yield False, partial(both_exact_passes, op, x, weights=x)
    for op in ("sum", "mean"):
        yield False, partial(both_exact_passes, op, index, dtype="f8")
    yield False, lambda: fx.nanmean(x, where=zeros(N, bool))
    yield False, lambda: fx.sum(zeros((8, 8, 8, 8, 16)), (0, 2, 4))
    yield False, lambda: fx.argmax(zeros(N, "u1"))
    yield False, lambda: fx.sum(zeros(9, "c16"))
    for op in ("sum", "nanvar", "argmax"):
        yield False, lambda op=op: fx.group_reduce(x, index, op, size=10)
    for op, a in (
        ("mean", x),
        ("nansum", zeros(N, "c8")),
        ("max", x),
        ("nancount", x),
        ("var", zeros(N, "f8")),
    ):
        yield False, lambda op=op, a=a: fx.group_reduce(a, index, op, size=N)
    yield (
        False,
        lambda: fx.group_reduce(zeros((N, 3), "i8"), index, "mean", size=N, dtype="i8", fill=0),
    )
    yield False, lambda: fx.group_reduce(zeros(9), index[:9], "var", size=N)
    yield False, lambda: fx.scatter(zeros((99, 64)), links, wide, "sum", method="exact")
    yield (
        False,
        lambda: fx.segment_reduce(zeros((N // 64, 128)), [0, 9], "var", weights=wide[:, :1]),
    )
    plan = fx.Plan.__new__(fx.Plan)  # making one would read what its kernels have not written
    plan._operand = SortedLabels(index, index[:1], index[:2], index, (N,), "raise", False)
    for what in Link:
        work = Links(
            indexing_of(
                "", "", (N, 64), ArraySpec((N,), index.dtype), IndexKind.FLAT, (0, 1), Bounds.DROP
            ),
            what,
            0.0,
        )
        table = zeros((N, 64))
        view = View(table, index, 0, 1, False)
        yield (
            False,
            partial(
                _gpu.sum_links,
                work,
                table,
                table if what is Link.SHARES else view,
                view,
                plan._operand,
                table,
            ),
        )
    for inner, columns, dtype in ((1, 8, "f4"), (64, 256, "f4"), (9, 9, "f8")):
        view = View(zeros((N // 64, inner), dtype), links, 0, 1, False)
        out = view._replace(array=zeros((N // 64, columns), dtype))
        yield (
            False,
            partial(
                _gpu.multiply_rows, out, view, zeros((inner, columns), dtype), out.dtype, False
            ),
        )
    yield False, lambda: fx.scatter(zeros((999, 64)), links, wide, "sum", method="atomic")
    yield False, lambda: fx.scatter(x, index, 1)
    yield False, lambda: fx.gather(zeros((N, 3)), index)
    yield False, lambda: _gpu.move_masked(zeros(N), x, zeros(N, bool), N, True)
    yield False, lambda: _gpu.move_masked(zeros((N, 3)), rows[:, :3], zeros(N, bool), N, False)
    yield True, lambda: fx.mean(zeros((N, 3), "u1"), 0)
    yield True, lambda: fx.sum(zeros((301, 1001), "f2"), 1)
    yield True, lambda: fx.argmax(zeros((301, 1001)), 0)
    yield False, lambda: fx.group_softmax(x, index, size=N)
    yield False, lambda: fx.segment_softmax(zeros(9), [0, 9])
    for size in (N, 9 * N):
        yield False, lambda n=size: fx.scatter(zeros((n, 8)), index, rows, "sum")
        yield False, lambda n=size: fx.scatter(zeros((n, 8), "f2"), index, rows)
    atomics = [
        "f4 sum",
        "f8 sum",
        "f2 sum",
        "c8 sum",
        "f4 max",
        "i1 sum",
        "i8 min",
        "u4 xor",
        "? or",
    ]
    for k, (dtype, op) in enumerate(map(str.split, atomics)):
        for size in (N, 10)[: 1 + (k % 3 == 0)]:
            out, values = zeros(size, dtype), zeros(N, dtype)
            yield False, lambda a=(out, index, values, op): fx.scatter(*a, method="atomic")
    yield False, lambda: fx.gather(x, (index,), out=zeros(N, "f8"))
    yield False, lambda: fx.gather(zeros(9), [0], out=zeros(1, "f8"))
    yield False, lambda: _gpu.list_nonzero(index, zeros(N, bool))
    for op in ("mean", "nanstd", "argmax", "prod"):
        assert op in ROLLING_OPS
        yield False, lambda op=op: fx.rolling(x, 100, op)
    yield False, lambda: fx.rolling(zeros((N, 2), "c8"), 30, "var", axis=0)
    yield False, lambda: fx.rolling(rows, (3, 3), "max")
    for op in ("sum", "set"):
        yield False, lambda op=op: fx.fold(zeros((255, 255, 2, 2)), (256, 256), op)
    windows = ((0, 30, 1, 1, 0, N - 29),)
    yield False, lambda: dispatch(PEAK_SUMS, (None, x, x, None, None), (windows,))
    yield False, lambda: fx.segment_reduce(x, index)
    for op in ("ewm", "nanewm"):
        yield False, lambda op=op: fx.scan(x, op, alpha=0.5)
    options = ("decayedsum", 0, True, 0.5, 0, None, None)
    yield False, lambda: dispatch(DECAYED_SUMS, (None, x, None, None, None), options)
    yield False, lambda: fx.scan(rows, "nanvar")
    mask, disk = zeros(N, bool), np.hypot(*np.mgrid[-3:4, -3:4]) <= 3
    for op, a, other in (
        ("corr", x, x),
        ("nanslope", x, index),
        ("nancov", index, x),
        ("cov", index, index),
        ("nancorr", x, x),
        ("slope", x, index),
        ("cov", index, x),
    ):
        yield False, partial(fx.reduce, a, op, other=other)
    yield False, lambda: fx.reduce(index, "skew")
    yield False, lambda: fx.segment_reduce(x, [0, N], "nankurtosis", where=mask)
    yield False, lambda: fx.rolling(x, 60, "nancorr", other=x)
    yield False, lambda: fx.rolling(x, 60, "skew", where=mask, min_count=0)
    yield False, lambda: fx.rolling(rows, disk.shape, "argmax", footprint=disk)
    yield False, lambda: fx.scan(x, "slope", other=x)
    yield False, lambda: fx.scan(x, "nanlast", limit=2, where=mask)
    for primitive, op in ((SCAN, "ewm"), (SCAN, "nanewm"), (DECAYED_SUMS, "decayedsum")):
        timed = primitive.check_arrays((None, x, None, (x,), None), ScanOptions(op, halflife=1))
        yield False, partial(_gpu.scan, timed.work, zeros(N), x, zeros(N, "f8"), None, None)
    yield False, lambda: fx.rank(x, method="dense")
    yield False, lambda: fx.top_k(rows, 2, axis=1)
    weighted = BY_NAME["median"].check_arrays((None, x, x, None, None), ("median",)).work
    yield False, partial(_gpu.order_axes, weighted, zeros(1), x, x, None, None)
    yield False, lambda: fx.rolling(rows, (3, 3), "rank", align="center", border="edge")
    yield False, partial(_gpu.shifted_places, index[:2], index, N, 1)
    yield False, lambda: fx.scan(zeros((8, N)), "max", axis=0)
    yield False, lambda: fx.rolling(x, 9000, "max", align="center", border="wrap")
    yield False, lambda: fx.rolling(rows, 9, "var", step=3, axis=0)
    yield False, lambda: fx.rolling(zeros((40, 40, 40), "u1"), (3, 3, 3), "mean", align="center")
    for shape, axis in ((N, 0), ((N, 8), 1), ((N // 64, 64), 1), ((16, 4096), 1), (9, 0)):
        yield False, partial(fx.median, zeros(shape), axis)
    yield False, lambda: fx.quantile(zeros(N, "f8"), (0.1, 0.2, 0.5, 0.7))
    yield False, lambda: fx.segment_reduce(index, [0, 9, N], "median")
    yield False, lambda: fx.rolling(rows, (3, 3), "median", align="center")
    for size, a in ((99, x), (99, zeros(999, "f8")), (9000, index)):
        yield False, lambda size=size, a=a: fx.rolling(a, size, "median")
    yield False, lambda: fx.reduce(index, "mode")
    yield False, partial(flags.stop_if_set, x.data)
    reduction = reduction_for("", OPS["var"], x.dtype, x.dtype)
    work = RangeReduce((N,), 0, RangeSpec(RangeSource.TIMED, 9), OPS["var"], reduction)
    yield (
        False,
        partial(ranges._roll_groups, work, zeros(N), x, None, (index[:3], index, index), 99),
    )
    yield False, partial(_gpu.reduce_ranges, work, zeros(N), x, None, Ranges(index), None)
    yield False, partial(ranges.measure_ranges, Ranges(index, index))
    yield False, lambda: fx.histogram(x, 9, (0, 1))
    yield False, lambda: fx.histogram((x, x), 9, [(0, 1)] * 2, weights=x)
    yield False, lambda: fx.bins(index[:9], [0, 1, 9])
    yield False, lambda: _gpu.factorize(x, False)
    keys, table = keys_for(index.dtype), (zeros(9, "u8"), None, zeros((), "u8"))
    yield False, partial(factorize._number, index, index[:4], zeros(N, "i4"), table, keys)
    offsets = to_device(np.array([0, N]))
    yield False, lambda: _gpu.count_windows(offsets, 5, 2)
    for times, size in ((index, 9), (x, 9.0)):
        range_spec = RangeSpec(RangeSource.TIMED, size)
        yield False, partial(_gpu.measure_windows, offsets, None, times, range_spec)
    yield False, partial(sort._keep_groups, index[:1], index[:2], (index, index, zeros(N, bool)))
    yield False, lambda: fx.scatter(x, plan, zeros(N))
    for op, dtype in (("nanargmax", "i8"), ("var", "f4")):
        reduction = reduction_for("", OPS[op], x.dtype, np.dtype(dtype))._replace(to_states=True)
        states = _gpu.empty((N,), np.dtype(f"V{_gpu.stored_state_size(reduction)}"))
        work = Reduce(rows.shape, (1,), OPS[op], reduction)
        yield False, partial(_gpu.reduce, work, states, rows, None, None, None, states)
        yield False, partial(_gpu.finish_states, zeros(N, dtype), states, reduction, OutMode(0))
    _gpu.swap_threshold("narrow_below", 0)
    yield False, lambda: fx.scatter(zeros(9 * N), index, x, "sum")
    yield False, lambda: fx.scatter(x, index, x)


if __name__ == "__main__":
    asked = {}
    Guarded.verify = lambda *args: None  # which would read results that no kernel has written
    for streams, call in calls():

        def note(kernel, inner, streams=streams):
            main = streams and kernel.name.startswith(("fx::reduce", "fx::move", "fx::take"))
            asked[kernel, inner] = asked.get((kernel, inner)) or (
                main and "<States" not in kernel.name
            )
            return lambda *args, **keywords: None

        compiler.load = note
        schedule.forget_schedules()
        call()
    print(json.dumps([[*key, streams] for key, streams in asked.items()]))
