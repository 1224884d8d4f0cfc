"""Each kind of work on a GPU, on about n elements, beside the calls of its peers.

fastidx checks the index unless a case says "clip"; the peers do not.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import fastidx as fx

from .libraries import Call, Libraries


class Case(NamedTuple):
    name: str
    traffic: int  # the least bytes that it must read and write
    ours: Call
    cupy: Call | None = None
    torch: Call | None = None
    jax: Call | None = None
    cusparse: Call | None = None


def _integers(below: int, shape: Any, dtype: str = "i8") -> Any:
    return np.random.default_rng(below).integers(0, below, shape, dtype)


def _scatters(on: Libraries, name: str, labels: Any, size: int, v: Any) -> Iterator[Case]:
    (i, ti), (out, tout) = on.shared(labels), on.shared(np.zeros((size, *v.shape[1:]), v.dtype))
    xp, tv, traffic, plan = on.xp, on.tensor(v), i.nbytes + v.nbytes, fx.plan(i, size)
    adds = (
        lambda: xp.add.at(out, i, v),
        lambda: tout.index_add_(0, ti, tv),
        on.jitted(lambda jax, out, i, v: out.at[i].add(v), out, i, v),
    )
    yield Case(f"scatter sum, {name}", traffic, lambda: fx.scatter(out, i, v, "sum"), *adds)
    yield Case(
        f"atomic sum, clip, {name}",
        traffic,
        lambda: fx.scatter(out, i, v, "sum", method="atomic", bounds="clip"),
        *adds,
    )
    yield Case(f"sum with a plan, {name}", traffic, lambda: fx.scatter(out, plan, v, "sum"), *adds)
    yield Case(
        f"scatter set, {name}",
        traffic,
        lambda: fx.scatter(out, i, v),
        lambda: out.__setitem__(i, v),
        lambda: tout.index_put_((ti,), tv),
        on.jitted(lambda jax, out, i, v: out.at[i].set(v), out, i, v),
    )
    yield Case(
        f"gather, clip, {name}",
        traffic + v.nbytes,
        lambda: fx.gather(out, i, bounds="clip"),
        lambda: xp.take(out, i, 0),
        lambda: tout.index_select(0, ti),
        on.jitted(lambda jax, out, i: out[i], out, i),
    )


def indexing(on: Libraries, x: Any) -> Iterator[Case]:
    xp, n, rows, tx = on.xp, x.size, x.reshape(-1, 64), on.tensor(x)
    skewed = np.random.default_rng(0).zipf(1.5, n) % (n // 16)
    yield from _scatters(on, "1000 slots", _integers(1000, n), 1000, x)
    yield from _scatters(on, "n / 16 slots", _integers(n // 16, n), n // 16, x)
    yield from _scatters(on, "skewed", skewed, n // 16, x)
    yield from _scatters(on, "rows of 64", _integers(n // 256, n // 64), n // 256, rows)
    (i, ti), trows = on.shared(_integers(64, (len(rows), 16))), on.tensor(rows)
    out, tout = on.shared(np.zeros(rows.shape, "f4"))
    yield Case(
        "gather along rows",
        x.nbytes + i.nbytes,
        lambda: fx.gather_along(rows, i, 1),
        lambda: xp.take_along_axis(rows, i, 1),
        lambda: trows.gather(1, ti),
        on.jitted(lambda jax, a, i: jax.numpy.take_along_axis(a, i, 1), rows, i),
    )
    yield Case(
        "fill along rows",
        x.nbytes + i.nbytes,
        lambda: fx.scatter_along(out, i, 42, axis=1),
        torch=lambda: tout.scatter_(1, ti, 42.0),
    )
    keep, tkeep = on.shared(x > 0.5)
    yield Case(
        "gather by a mask", 7 * n, lambda: fx.gather(x, keep), lambda: x[keep], lambda: tx[tkeep]
    )


def reductions(on: Libraries, x: Any) -> Iterator[Case]:
    small, tx = on.xp.asarray(_integers(255, (256, x.size // 64), "u1")), on.tensor(x)

    def along(name: str, a: Any, op: str, axis: int) -> Case:
        tensor = on.tensor(a)
        return Case(
            name,
            a.nbytes,
            lambda: getattr(fx, op)(a, axis),
            lambda: getattr(a, op)(axis),
            lambda: getattr(tensor, op)(axis),
            on.jitted(lambda jax, a: getattr(a, op)(axis), a),
        )

    yield from (along(op, x, op, 0) for op in ("sum", "var", "argmax"))
    yield along("sum of rows of 64", x.reshape(-1, 64), "sum", 1)
    yield along("sum of rows of 4", x.reshape(-1, 4), "sum", 1)
    yield along("sum of 64 columns", x.reshape(-1, 64), "sum", 0)
    yield along("sum of uint8 rows", small, "sum", 1)
    yield Case("exact sum", x.nbytes, lambda: fx.sum(x, method="exact"), x.sum, lambda: tx.sum())


def _by_sums(op: str, total: Any, x: Any, labels: Any) -> Any:
    """How a peer finds the op by group, given its `total` of any values."""
    if op == "sum":
        return total(x)
    count = total(x * 0 + 1)
    mean = total(x) / count
    return mean if op == "mean" else total((x - mean[labels]) ** 2) / count


def _groups_of(on: Libraries, x: Any, name: str, size: int) -> Iterator[Case]:
    xp, tx, (i, ti) = on.xp, on.tensor(x), on.shared(_integers(size, x.size))

    def by_sums(op: str, **method: str) -> Case:
        return Case(
            f"{' '.join([*method.values(), op])} of {name} groups",
            x.nbytes + i.nbytes,
            lambda: fx.group_reduce(x, i, op, size=size, **method),
            lambda: _by_sums(op, lambda v: xp.bincount(i, v, size), x, i),
            lambda: _by_sums(op, lambda v: tx.new_zeros(size).index_add_(0, ti, v), tx, ti),
            on.jitted(
                lambda jax, x, i: _by_sums(op, lambda v: jax.ops.segment_sum(v, i, size), x, i),
                x,
                i,
            ),
        )

    yield from (by_sums("sum", method="exact"), by_sums("mean"), by_sums("var"))
    yield Case(
        f"max of {name} groups",
        x.nbytes + i.nbytes,
        lambda: fx.group_reduce(x, i, "max", size=size),
        lambda: xp.maximum.at(xp.zeros(size, np.float32), i, x),
        lambda: tx.new_zeros(size).scatter_reduce_(0, ti, tx, "amax", include_self=False),
        on.jitted(lambda jax, x, i: jax.ops.segment_max(x, i, size), x, i),
    )

    def softmax(jax: Any, x: Any, i: Any) -> Any:
        e = jax.numpy.exp(x - jax.ops.segment_max(x, i, size)[i])
        return e / jax.ops.segment_sum(e, i, size)[i]

    yield Case(
        f"softmax of {name} groups",
        2 * x.nbytes + i.nbytes,
        lambda: fx.group_softmax(x, i, size=size),
        jax=on.jitted(softmax, x, i),
    )
    keys, tkeys = on.shared(i * 10**9)
    yield Case(
        f"factorize {name} keys",
        2 * i.nbytes,
        lambda: fx.factorize(keys),
        lambda: xp.unique(keys, return_inverse=True),
        lambda: tkeys.unique(return_inverse=True),
    )


def groups(on: Libraries, x: Any) -> Iterator[Case]:
    xp, torch, n, rows, tx = on.xp, on.torch, x.size, x.reshape(-1, 64), on.tensor(x)
    yield from _groups_of(on, x, "1000", 1000)
    yield from _groups_of(on, x, "n / 16", n // 16)
    offsets, toffsets = on.shared(np.r_[0, np.sort(_integers(len(rows), n // 1024)), len(rows)])
    yield Case(
        "segment sum of rows of 64",
        x.nbytes,
        lambda: fx.segment_reduce(rows, offsets),
        lambda: xp.add.reduceat(rows, xp.minimum(offsets[:-1], len(rows) - 1)),
        lambda: torch.segment_reduce(tx.reshape(-1, 64), "sum", offsets=toffsets),
    )
    even = np.arange(0, n + 1, 1024)
    yield Case(
        "softmax of segments of 1024",
        2 * x.nbytes,
        lambda: fx.segment_softmax(x, even),
        lambda: (e := xp.exp(x.reshape(-1, 1024))) / e.sum(1, keepdims=True),
        lambda: tx.reshape(-1, 1024).softmax(1),
    )
    yield Case(
        "histogram of 256 bins",
        x.nbytes,
        lambda: fx.histogram(x, 256, (0, 1)),
        lambda: xp.histogram(x, 256, (0, 1)),
        lambda: torch.histc(tx, 256, 0, 1),
    )
    pixels, tpixels = on.shared(_integers(256, n, "u1"))
    yield Case(
        "count of bytes",
        n,
        lambda: fx.group_reduce(1, pixels, "count", size=256),
        lambda: xp.bincount(pixels),
        lambda: tpixels.bincount(),
    )


def _filter(on: Libraries, a: Any, op: str, size: tuple[int, ...]) -> Case:
    name = {"max": "maximum", "mean": "uniform", "median": "median"}[op] + "_filter"

    def slide(jax: Any, a: Any) -> Any:
        merge = jax.lax.max if op == "max" else jax.lax.add
        return jax.lax.reduce_window(a, a.dtype.type(0), merge, size, (1,) * a.ndim, "SAME")

    return Case(
        f"rolling {op} of {' x '.join(map(str, size))}, {a.dtype}",
        2 * a.nbytes,
        lambda: fx.rolling(a, size, op, align="center", border="edge", dtype=a.dtype),
        lambda: getattr(on.scipy("ndimage"), name)(a, size, mode="nearest"),
        jax=None if op == "median" else on.jitted(slide, a),
    )


def windows(on: Libraries, x: Any) -> Iterator[Case]:
    torch, side, rows = on.torch, math.isqrt(x.size) // 2 * 2, x.reshape(-1, 64)
    image, cube = x[: side**2].reshape(side, side), x.reshape(-1, 32, 64)
    pixels, timage, trows = (image * 255).astype("u1"), on.tensor(image), on.tensor(rows)
    filters = [(x, "mean", (100,)), (x, "max", (30,)), (x, "max", (1000,))]
    filters += [(image, "mean", size) for size in ((100, 1), (3, 3), (15, 15))]
    filters += [(pixels, "max", (3, 3)), (pixels, "max", (15, 15)), (cube, "mean", (5, 5, 5))]
    filters += [(x, "median", (31,)), (image, "median", (3, 3)), (pixels, "median", (5, 5))]
    yield from (_filter(on, *each) for each in filters)

    def deviation(jax: Any, a: Any) -> Any:
        mean, square = (
            jax.lax.reduce_window(v, 0.0, jax.lax.add, (100,), (1,), "VALID") / 100
            for v in (a, a * a)
        )
        return (square - mean**2) ** 0.5

    yield Case(
        "rolling std of 100",
        2 * x.nbytes,
        lambda: fx.rolling(x, 100, "std"),
        jax=on.jitted(deviation, x),
    )
    yield Case(
        "2 x 2 mean pooling",
        image.nbytes * 5 // 4,
        lambda: fx.rolling(image, (2, 2), step=2),
        torch=lambda: torch.nn.functional.avg_pool2d(timage[None], 2),
        jax=on.jitted(lambda jax, a: a.reshape(side // 2, 2, -1, 2).mean((1, 3)), image),
    )
    length = (len(rows) - 1) * 16 + 64
    yield Case(
        "fold, windows of 64 at step 16",
        x.nbytes * 5 // 4,
        lambda: fx.fold(rows, length, step=16),
        torch=lambda: torch.nn.functional.fold(trows.T[None], (1, length), (1, 64), stride=(1, 16)),
    )


def _along(on: Libraries, name: str, a: Any, axis: int) -> Iterator[Case]:
    tensor = on.tensor(a)
    yield Case(
        f"scan of {name}",
        2 * a.nbytes,
        lambda: fx.scan(a, axis=axis),
        lambda: a.cumsum(axis),
        lambda: tensor.cumsum(axis),
        on.jitted(lambda jax, a: a.cumsum(axis), a),
    )
    yield Case(
        f"median of {name}",
        a.nbytes,
        lambda: fx.median(a, axis),
        lambda: on.xp.median(a, axis),
        lambda: tensor.median(axis) if a.ndim > 1 else tensor.median(),
    )


def scans_and_medians(on: Libraries, x: Any) -> Iterator[Case]:
    yield from _along(on, "all", x, 0)
    yield from _along(on, "rows of 64", x.reshape(-1, 64), 1)
    yield from _along(on, "rows of 4096", x.reshape(-1, 4096), 1)
    yield from _along(on, "32 frames", x.reshape(32, -1), 0)


def products(on: Libraries, x: Any) -> Iterator[Case]:
    rows = x.reshape(-1, 64)
    trows, (bags, tbags) = on.tensor(rows), on.shared(_integers(len(rows), (len(rows) // 32, 32)))
    view = fx.view(rows, bags)
    yield Case(
        "embedding bag",
        x.nbytes,
        lambda: fx.sum(view, 1),
        lambda: rows[bags].sum(1),
        lambda: on.torch.nn.functional.embedding_bag(tbags, trows, mode="sum"),
        on.jitted(lambda jax, rows, bags: rows[bags].sum(1), rows, bags),
    )
    chosen, tchosen = on.shared(np.random.default_rng(0).permutation(len(rows))[::2].copy())
    (w, tw), (out, tout) = (
        on.shared(np.ones((8, 64, 64), "f4")),
        on.shared(np.zeros(rows.shape, "f4")),
    )
    source, target = fx.view(rows, chosen), fx.view(out, chosen)
    yield Case(
        "product of a subset of rows",
        x.nbytes,
        lambda: fx.matmul(source, w[0], out=target),
        lambda: out.__setitem__(chosen, rows[chosen] @ w[0]),
        lambda: tout.index_put_((tchosen,), trows[tchosen] @ tw[0]),
    )
    which, twhich = on.shared(_integers(8, len(rows)))
    yield Case(
        "product with one of 8 matrices",
        2 * x.nbytes,
        lambda: fx.gather_matmul(rows, w, which),
        lambda: [out.__setitem__(which == k, rows[which == k] @ w[k]) for k in range(8)],
        lambda: [tout.index_put_((twhich == k,), trows[twhich == k] @ tw[k]) for k in range(8)],
    )


def _graph(on: Libraries, name: str, nodes: Any, edges: int) -> Iterator[Case]:
    xp, torch, size, tnodes = on.xp, on.torch, len(nodes), on.tensor(nodes)
    (source, tsource), (target, ttarget) = map(on.shared, _integers(size, (2, edges)))
    senders, receivers = fx.plan(source, size), fx.plan(target, size)
    messages, traffic = fx.view(nodes, senders), edges * (8 + nodes[0].nbytes)

    @cache
    def matrix() -> Any:
        entries = (xp.ones(edges, "f4"), (target, source))
        return on.scipy("sparse").coo_matrix(entries, (size, size)).tocsr()

    def in_torch(x: Any) -> Any:
        return torch.zeros_like(x).index_add_(0, ttarget, x[tsource])

    def gradient(layer: Any) -> Any:
        x = tnodes.detach().requires_grad_()
        return torch.autograd.grad(layer(x), x, tnodes)

    yield Case(
        f"message passing, {name}",
        traffic,
        lambda: fx.group_reduce(messages, receivers),
        lambda: xp.add.at(xp.zeros_like(nodes), target, nodes[source]),
        lambda: in_torch(tnodes),
        on.jitted(lambda jax, x, s, t: jax.ops.segment_sum(x[s], t, size), nodes, source, target),
        lambda: matrix() @ nodes,
    )
    if torch:
        yield Case(
            f"training step, {name}",
            2 * traffic,
            lambda: gradient(lambda x: fx.group_reduce(fx.view(x, senders), receivers)),
            torch=lambda: gradient(in_torch),
            cusparse=lambda: (matrix() @ nodes, matrix().T @ nodes),
        )


def graphs(on: Libraries, x: Any) -> Iterator[Case]:
    rows = x.reshape(-1, 64)
    yield from _graph(on, "rows of 64", rows[: len(rows) // 16], len(rows))
    yield from _graph(on, "scalars", x[: x.size // 64], x.size // 4)
    yield from _graph(on, "small", rows[:250], 1000)


def small_calls(on: Libraries, x: Any) -> Iterator[Case]:
    """Their time is that of the host."""
    xp, (i, ti), v = on.xp, on.shared(_integers(250, 1000)), x[:16_000].reshape(-1, 16)
    tv, (out, tout) = on.tensor(v), on.shared(np.zeros((250, 16), "f4"))

    def calls(kind: str, a: Any, index: Any, table: Any) -> Iterator[Case]:
        yield Case(
            f"small sum, {kind}", 0, lambda: fx.sum(a, 0), lambda: v.sum(0), lambda: tv.sum(0)
        )
        yield Case(
            f"small scatter, {kind}",
            0,
            lambda: fx.scatter(table, index, a, "sum"),
            lambda: xp.add.at(out, i, v),
            lambda: tout.index_add_(0, ti, tv),
        )
        yield Case(
            f"small gather, {kind}", 0, lambda: fx.gather(a, index), lambda: v[i], lambda: tv[ti]
        )

    yield from calls("arrays", v, i, out)
    if on.torch:
        yield from calls("tensors", tv, ti, tout)


def cases(on: Libraries, n: int) -> Iterator[Case]:
    """n is a multiple of 16,384."""
    x = on.xp.asarray(np.random.default_rng(0).random(n, np.float32))
    for kind in (
        indexing,
        reductions,
        groups,
        windows,
        scans_and_medians,
        products,
        graphs,
        small_calls,
    ):
        yield from kind(on, x)
