"""Times each family on a GPU beside CuPy, PyTorch (if installed) and a device copy.

`--rehearse` runs the same table on the CPU with NumPy in CuPy's place, to check this script.
"""

import argparse
import importlib.util
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import fastidx as fx

Call = Callable[[], Any]


class Case(NamedTuple):
    name: str
    traffic: int  # the least bytes that it must read and write
    ours: Call
    cupy: Call | None
    torch: Call | None


def cases(xp: Any, torch: Any, n: int) -> Iterator[Case]:
    """Of about n elements. fastidx checks the index unless a case says "clip"; the peers do not."""
    rng = np.random.default_rng(0)

    def both(host: np.ndarray) -> tuple[Any, Any]:
        array = xp.asarray(host)
        return array, torch and torch.from_dlpack(array)

    x, tx = both(rng.random(n, np.float32))
    rows, trows = x.reshape(-1, 64), torch and tx.reshape(-1, 64)

    def scatters(name: str, labels: np.ndarray, size: int, v: Any, tv: Any) -> Iterator[Case]:
        (i, ti), (out, tout) = both(labels), both(np.zeros((size, *v.shape[1:]), np.float32))
        peers = lambda: xp.add.at(out, i, v), lambda: tout.index_add_(0, ti, tv)
        traffic = i.nbytes + v.nbytes
        yield Case(f"scatter sum, {name}", traffic, lambda: fx.scatter(out, i, v, "sum"), *peers)
        atomic = {"method": "atomic", "bounds": "clip"}
        yield Case(
            f"atomic sum, clip, {name}",
            traffic,
            lambda: fx.scatter(out, i, v, "sum", **atomic),
            *peers,
        )
        plan = fx.plan(i, size)
        yield Case(
            f"sum with a plan, {name}", traffic, lambda: fx.scatter(out, plan, v, "sum"), *peers
        )
        yield Case(
            f"scatter set, {name}",
            traffic,
            lambda: fx.scatter(out, i, v),
            lambda: out.__setitem__(i, v),
            lambda: tout.index_put_((ti,), tv),
        )
        yield Case(
            f"gather, clip, {name}",
            traffic + v.nbytes,
            lambda: fx.gather(out, i, bounds="clip"),
            lambda: xp.take(out, i, 0),
            lambda: tout.index_select(0, ti),
        )

    yield from scatters("1000 slots", rng.integers(0, 1000, n), 1000, x, tx)
    yield from scatters("n / 16 slots", rng.integers(0, n // 16, n), n // 16, x, tx)
    yield from scatters("skewed", rng.zipf(1.5, n) % (n // 16), n // 16, x, tx)
    yield from scatters("rows of 64", rng.integers(0, n // 256, n // 64), n // 256, rows, trows)

    small, tsmall = both(rng.integers(0, 255, (256, n // 64), np.uint8))
    for name, a, ta, op, axis in [
        ("sum", x, tx, "sum", 0),
        ("sum of rows of 64", rows, trows, "sum", 1),
        ("sum of rows of 4", x.reshape(-1, 4), torch and tx.reshape(-1, 4), "sum", 1),
        ("sum of 64 columns", rows, trows, "sum", 0),
        ("sum of uint8 rows", small, tsmall, "sum", 1),
        ("var", x, tx, "var", 0),
        ("argmax", x, tx, "argmax", 0),
    ]:
        yield Case(
            name,
            a.nbytes,
            lambda a=a, op=op, axis=axis: getattr(fx, op)(a, axis),
            lambda a=a, op=op, axis=axis: getattr(a, op)(axis),
            lambda a=ta, op=op, axis=axis: getattr(a, op)(axis),
        )

    yield Case("exact sum", x.nbytes, lambda: fx.sum(x, method="exact"), x.sum, lambda: tx.sum())

    i, ti = both(rng.integers(0, 1000, n))
    yield Case(
        "exact sums of 1000 groups",
        x.nbytes + i.nbytes,
        lambda: fx.group_reduce(x, i, size=1000, method="exact"),
        lambda: xp.bincount(i, x, 1000),
        lambda: tx.new_zeros(1000).index_add_(0, ti, tx),
    )
    yield Case(
        "mean of 1000 groups",
        x.nbytes + i.nbytes,
        lambda: fx.group_reduce(x, i, "mean", size=1000),
        lambda: xp.bincount(i, x, 1000) / xp.bincount(i, None, 1000),
        lambda: tx.new_zeros(1000).scatter_reduce_(0, ti, tx, "mean", include_self=False),
    )
    offsets, toffsets = both(np.r_[0, np.sort(rng.integers(0, len(rows), n // 1024)), len(rows)])
    yield Case(
        "segment sum of rows of 64",
        x.nbytes,
        lambda: fx.segment_reduce(rows, offsets),
        lambda: xp.add.reduceat(rows, xp.minimum(offsets[:-1], len(rows) - 1)),
        lambda: torch.segment_reduce(trows, "sum", offsets=toffsets),
    )
    for size in (30, 1000):
        yield Case(
            f"rolling max of {size}",
            2 * x.nbytes,
            lambda size=size: fx.rolling(x, size, "max"),
            (lambda size=size: fx.windows(x, size).max(-1)) if size < 100 else None,
            lambda size=size: torch.max_pool1d(tx[None], size, 1),
        )
    length = (len(rows) - 1) * 16 + 64
    yield Case(
        "fold, windows of 64 at step 16",
        x.nbytes * 5 // 4,
        lambda: fx.fold(rows, length, step=16),
        None,
        lambda: torch.nn.functional.fold(trows.T[None], (1, length), (1, 64), stride=(1, 16)),
    )
    bags, tbags = both(rng.integers(0, len(rows), (n // 2048, 32)))
    view = fx.view(rows, bags)
    yield Case(
        "embedding bag",
        x.nbytes,
        lambda: fx.sum(view, 1),
        lambda: rows[bags].sum(1),
        lambda: torch.nn.functional.embedding_bag(tbags, trows, mode="sum"),
    )
    chosen, tchosen = both(rng.permutation(len(rows))[: len(rows) // 2])
    (w, tw), (out, tout) = both(np.ones((64, 64), np.float32)), both(np.zeros(rows.shape, "f4"))
    source, target = fx.view(rows, chosen), fx.view(out, chosen)
    yield Case(
        "product of a subset of rows",
        x.nbytes,
        lambda: fx.matmul(source, w, out=target),
        lambda: out.__setitem__(chosen, rows[chosen] @ w),
        lambda: tout.index_put_((tchosen,), trows[tchosen] @ tw),
    )

    nodes = len(rows) // 16
    (senders, tsenders), (targets, ttargets) = map(both, rng.integers(0, nodes, (2, len(rows))))
    messages, plan = fx.view(rows[:nodes], senders), fx.plan(targets, nodes)
    yield Case(
        "message passing, with a plan",
        x.nbytes,
        lambda: fx.group_reduce(messages, plan),
        lambda: xp.add.at(out, targets, rows[senders]),
        lambda: tout.index_add_(0, ttargets, trows[tsenders]),
    )
    many, tmany = both(rng.integers(0, n // 16, n))
    yield Case(
        "max of n / 16 groups",
        x.nbytes + many.nbytes,
        lambda: fx.group_reduce(x, many, "max", size=n // 16),
        lambda: xp.maximum.at(xp.zeros(n // 16, np.float32), many, x),
        lambda: tx.new_zeros(n // 16).scatter_reduce_(0, tmany, tx, "amax", include_self=False),
    )
    even = np.arange(0, n + 1, 1024)
    yield Case(
        "softmax of segments of 1024",
        2 * x.nbytes,
        lambda: fx.segment_softmax(x, even),
        lambda: (e := xp.exp(x.reshape(-1, 1024))) / e.sum(1, keepdims=True),
        lambda: tx.reshape(-1, 1024).softmax(1),
    )
    yield Case("scan", 2 * x.nbytes, lambda: fx.scan(x), lambda: x.cumsum(), lambda: tx.cumsum(0))
    yield Case(
        "median of rows of 64",
        x.nbytes,
        lambda: fx.median(rows, 1),
        lambda: xp.median(rows, 1),
        lambda: trows.median(1),
    )
    yield Case(
        "histogram of 256 bins",
        x.nbytes,
        lambda: fx.histogram(x, 256, (0, 1)),
        lambda: xp.histogram(x, 256, (0, 1)),
        lambda: torch.histc(tx, 256, 0, 1),
    )
    yield Case(
        "factorize 1000 keys",
        2 * i.nbytes,
        lambda: fx.factorize(i),
        lambda: xp.unique(i, return_inverse=True),
        lambda: ti.unique(return_inverse=True),
    )
    (experts, texperts), (which, twhich) = (
        both(np.ones((8, 64, 64), "f4")),
        both(rng.integers(0, 8, len(rows))),
    )
    yield Case(
        "product with one of 8 matrices",
        2 * x.nbytes,
        lambda: fx.gather_matmul(rows, experts, which),
        lambda: [out.__setitem__(which == k, rows[which == k] @ experts[k]) for k in range(8)],
        lambda: [
            tout.index_put_((twhich == k,), trows[twhich == k] @ texperts[k]) for k in range(8)
        ],
    )


def milliseconds(call: Call, wait: Call) -> float:
    """The mean of calls in a row that last about 50 ms, after one that compiles."""
    seconds = 1.0
    for turn in range(3):
        count = 1 if turn < 2 else min(math.ceil(0.05 / seconds), 50)
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        seconds = (time.perf_counter() - start) / count
        if turn == 1 and seconds > 0.05:
            break
    return seconds * 1e3


def peer(call: Call | None, wait: Call) -> str:
    try:
        return f"{milliseconds(call, wait):.3f}" if call else "-"
    except Exception as error:  # each peer has its own, and PyTorch no repeatable form of some
        return "refused" if "deterministic" in str(error) else type(error).__name__


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=1 << 26)
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    xp = np if options.rehearse else importlib.import_module("cupy")
    wait = (lambda: None) if options.rehearse else xp.cuda.Device().synchronize
    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    if torch and not (options.rehearse or torch.cuda.is_available()):
        torch = None
    fx.show_config()

    a, b = (xp.zeros(options.elements, np.float64) for _ in range(2))
    bandwidth = 2 * a.nbytes / milliseconds(lambda: xp.copyto(a, b), wait)
    print(f"A copy moves {bandwidth / 1e6:.0f} GB/s. Times are in ms.\n")
    line = "{:32}{:>10}{:>10}{:>10}{:>10}{:>15}".format
    print(line("", "fastidx", "of a copy", "CuPy", "PyTorch", "deterministic"))
    failed = []
    for case in cases(xp, torch, options.elements):
        try:
            ours = milliseconds(case.ours, wait)
        except Exception:  # the other cases are still worth the time on the device
            traceback.print_exc()
            ours = math.nan
            failed.append(case.name)
        times = [peer(case.cupy, wait)]
        for repeatable in (False, True):
            if torch:
                torch.use_deterministic_algorithms(repeatable)
            times.append(peer(torch and case.torch, wait))
        print(
            line(case.name, f"{ours:.3f}", f"{case.traffic / ours / bandwidth:.0%}", *times),
            flush=True,
        )
    if failed:
        sys.exit(f"fastidx failed in: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
