"""Every grouping, drawn at random, with the elements of each result as plain loops list them."""

from typing import NamedTuple

import numpy as np
from inputs import BORDERS

REDUCING = ["axes", "groups", "segments", "stops"]
SLIDING = ["windows", "footprint", "keyed"]
GROUPINGS = [*REDUCING, *SLIDING, "scan"]
WAYS = {
    "groups": ["threaded", "tables", "partitions", "hashes"],
    "windows": ["threaded", "scans", "filters", "ranks", "networks", "histograms"],
    "footprint": ["threaded", "filters", "ranks", "networks", "histograms"],
}


class Grouping(NamedTuple):
    function: str
    args: tuple  # those between the values and the op
    keywords: dict
    shape: tuple  # of the result
    members: dict  # for each result, its (position, place in the values) pairs; None if unlabelled
    way: str = "threaded"

    def __call__(self, fx, a, op, **keywords):
        return getattr(fx, self.function)(a, *self.args, op=op, **self.keywords, **keywords)


def _along(shape, axis, lists):
    """`lists[k]` has the (position, place along the axis) pairs of result k, or is None."""
    results = (*shape[:axis], len(lists), *shape[axis + 1 :])
    return results, {
        p: lists[p[axis]] and [(at, (*p[:axis], j, *p[axis + 1 :])) for at, j in lists[p[axis]]]
        for p in np.ndindex(results)
    }


def _axes(draw, shape, axis):
    axes = tuple(sorted({axis, draw.one(range(len(shape)))}))
    results = tuple(1 if d in axes else n for d, n in enumerate(shape))
    members = {place: [] for place in np.ndindex(results)}
    for place in np.ndindex(shape):
        own = members[tuple(0 if d in axes else k for d, k in enumerate(place))]
        own.append((len(own), place))
    return Grouping("reduce", (), {"axis": axes, "keepdims": True}, results, members)


def _groups(draw, shape, axis):
    size = draw.one([1, 3, 20])
    labels = draw.rng.integers(-1, size, shape[axis])
    labels = np.sort(labels) if draw.chance(3) else labels
    lists = [[(j, j) for j in np.flatnonzero(labels == k)] for k in range(size)]
    keywords = {"axis": axis, "size": size, "bounds": "drop"}
    return Grouping("group_reduce", (labels,), keywords, *_along(shape, axis, lists))


def _segments(draw, shape, axis, overlap=False):
    offsets = np.sort(draw.rng.integers(0, shape[axis] + 1, draw.one([2, 4, 12])))
    starts, stops, keywords = offsets[:-1], offsets[1:], {"axis": axis}
    if overlap:
        offsets = starts = draw.rng.permutation(starts)
        keywords["stops"] = stops = draw.rng.integers(starts, shape[axis] + 1)
    lists = [[(j, j) for j in range(*ends)] for ends in zip(starts, stops, strict=True)]
    return Grouping("segment_reduce", (offsets,), keywords, *_along(shape, axis, lists))


def _windows(draw, shape, has_footprint, aligned):
    axes = tuple(int(d) for d in draw.rng.permutation(len(shape))[: draw.one([1, 1, 2, 3])])
    sizes = tuple(draw.one([1, 2, 3, 4, 9, 21][: 7 - len(axes) * 2 + 1]) for _ in axes)
    steps = tuple(draw.one([1, 1, 1, 2, 5]) for _ in axes)
    fits = not aligned and all(n <= shape[d] for n, d in zip(sizes, axes, strict=True))
    align = draw.one(["trailing", "center", "leading", *["valid"] * fits])
    border = draw.one(BORDERS) if align != "valid" and all(shape) and draw.chance(3) else None
    before = [{"trailing": n - 1, "center": n // 2}.get(align, 0) for n in sizes]
    keywords = {"axis": axes, "step": steps, "align": align, "border": border}
    footprint = np.ones(sizes, bool)
    if has_footprint:
        keywords["footprint"] = footprint = draw.rng.random(sizes) < draw.one([0.3, 0.7, 0.9])
        footprint[tuple(before)] = True
    results, padded = list(shape), []
    for d, n, step, ahead in zip(axes, sizes, steps, before, strict=True):
        pads = (0, 0) if align == "valid" else (ahead, n - 1 - ahead)
        how = {"mode": border} if border else {"constant_values": -1}
        padded.append(np.pad(np.arange(shape[d]), pads, **how))
        results[d] = max((len(padded[-1]) - n) // step + 1, 0)
    members = {place: [] for place in np.ndindex(*results)}
    for place, own in members.items():
        for at, within in enumerate(np.ndindex(sizes)):
            source = list(place)
            for d, line, step, j in zip(axes, padded, steps, within, strict=True):
                source[d] = line[place[d] * step + j]
            if footprint[within] and min(source) >= 0:
                own.append((at, tuple(source)))
    return Grouping("rolling", (sizes,), keywords, tuple(results), members)


def drawn_windows(draw, n):
    """The arguments of windows by key, by time or both, and each place's window."""
    measured = draw.chance()
    by, labels = draw.labels(n) if not measured or draw.chance() else (None, [0] * n)
    own = [[j for j in range(n) if labels[j] == labels[k] is not None] for k in range(n)]
    if measured:
        on = np.zeros(n, draw.one(["i8", "u1", ">i4", "f4", "f8"]))
        for places in {tuple(places) for places in own}:
            on[list(places)] = np.cumsum(draw.rng.choice([0, 1, 1, 3], len(places))).clip(0, 255)
        size = draw.one([1, 2.5, 7, 40])
        inside = ([j for j in own[k] if j <= k and on[j] > float(on[k]) - size] for k in range(n))
        keywords = {"by": by, "on": draw.layout(on), "align": "trailing"}
        return size, keywords, [list(enumerate(window)) for window in inside]
    size, align = draw.one([1, 2, 3, 8, 21]), draw.one(["trailing", "center", "leading"])
    border = draw.one(BORDERS) if draw.chance(4) else None
    before, windows = {"trailing": size - 1, "center": size // 2, "leading": 0}[align], []
    for k, places in enumerate(own):
        how = {"mode": border} if border else {"constant_values": -1}
        padded = np.pad(places, (before, size - 1 - before), **how) if places else []
        window = padded[places.index(k) :][:size] if places else []
        windows.append([(at, j) for at, j in enumerate(window) if j >= 0])
    return size, {"by": by, "align": align, "border": border}, windows


def _keyed(draw, shape, axis):
    size, keywords, windows = drawn_windows(draw, shape[axis])
    lists = [window or None for window in windows]
    return Grouping("rolling", (size,), keywords | {"axis": axis}, *_along(shape, axis, lists))


def _scan(draw, shape, axis):
    n, reverse = shape[axis], draw.chance()
    by, labels = draw.labels(n) if draw.chance() else (None, [0] * n)
    lists = [
        None
        if labels[k] is None
        else [
            (j, j)
            for j in (range(n - 1, k - 1, -1) if reverse else range(k + 1))
            if labels[j] == labels[k]
        ]
        for k in range(n)
    ]
    keywords = {"axis": axis, "by": by, "reverse": reverse}
    return Grouping("scan", (), keywords, *_along(shape, axis, lists))


def drawn_grouping(draw, kind, shape, aligned=False):
    """With `aligned`, each window belongs to a place."""
    axis = draw.one([int(np.argmax(shape)), *range(len(shape))])
    if kind in ("windows", "footprint"):
        found = _windows(draw, shape, kind == "footprint", aligned)
    elif kind in ("segments", "stops"):
        found = _segments(draw, shape, axis, kind == "stops")
    else:
        found = {"axes": _axes, "groups": _groups, "keyed": _keyed, "scan": _scan}[kind](
            draw, shape, axis
        )
    return found._replace(way=draw.one(WAYS.get(kind, ["threaded", "ranks", "stretches"])))


def drawn_second(draw, shape, dtype, special=False):
    """An array that broadcasts to `shape`, with all of its axes, so that it is not ambiguous."""
    return draw.array([n if draw.chance() or draw.chance() else 1 for n in shape], dtype, special)


def drawn_mask(draw, shape):
    own = [n if draw.chance() or draw.chance() else 1 for n in shape]
    return draw.layout(draw.rng.random(own) < draw.one([0.1, 0.6, 0.95]))


def kept(grouping, shape, where):
    """The members that `where` keeps."""
    mask = np.broadcast_to(where, shape)
    return {
        result: own and [(at, place) for at, place in own if mask[place]]
        for result, own in grouping.members.items()
    }
