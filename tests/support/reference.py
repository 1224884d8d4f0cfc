"""The ops in plain loops and exact arithmetic: what the kernels are compared with."""

import cmath
import math
import operator
from collections import Counter, defaultdict
from decimal import Decimal
from fractions import Fraction
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

EPS = Fraction(1, 2**53)
FILL = 1  # what the tests pass as `fill` where a result cannot be NaN


class Near(NamedTuple):
    """A real number that may be off by `slack` before it is rounded to the result's type."""

    value: Fraction
    slack: Fraction


def is_inexact(dtype):
    return np.dtype(dtype).kind not in "iub"


def item(x):
    """A NumPy scalar as a Python number, without rounding."""
    return x.item() if x.dtype.kind in "iubc" else float(x)


def _sum(xs, divisor=1):
    if any(isinstance(x, complex) for x in xs):
        return _sum([x.real for x in xs], divisor), _sum([x.imag for x in xs], divisor)
    special = [x for x in xs if not math.isfinite(x)]
    if special:
        return sum(special)
    exact = [Fraction(x) for x in xs]
    return Near(Fraction(sum(exact), divisor), (len(xs) + 2) * EPS * sum(map(abs, exact)) / divisor)


def _prod(xs):
    if not all(map(cmath.isfinite, xs)):
        if any(isinstance(x, complex) for x in xs):  # whose only special value here is NaN
            return math.nan
        return math.prod(x if x == 0 or not math.isfinite(x) else math.copysign(1, x) for x in xs)
    re, im = Fraction(1), Fraction(0)
    for x in xs:
        a, b = Fraction(x.real), Fraction(x.imag)
        re, im = re * a - im * b, re * b + im * a
    slack = 8 * len(xs) * EPS * (abs(re) + abs(im))
    if any(isinstance(x, complex) for x in xs):
        return Near(re, slack), Near(im, slack)
    return Near(re, slack)


def _var(xs, ddof, root, skips):
    n = len(xs)
    if not all(map(cmath.isfinite, xs)) or (skips and n <= ddof):
        return math.nan
    squares = Fraction(0)
    for parts in ([Fraction(x.real) for x in xs], [Fraction(x.imag) for x in xs]):
        squares += sum(p * p for p in parts) - sum(parts) ** 2 / n
    if n <= ddof:
        return math.inf if squares else math.nan
    value = squares / (n - ddof)
    if root:
        value = Fraction((Decimal(value.numerator) / value.denominator).sqrt())
    return Near(value, value / 10**12)


def _logsumexp(xs):
    peak = max(xs)
    if any(x != x for x in xs):
        return math.nan
    if math.isinf(peak):
        return peak
    value = Fraction(peak) + Fraction(sum((Decimal(x) - Decimal(peak)).exp() for x in xs).ln())
    return Near(value, 8 * EPS * (abs(value) + abs(Fraction(peak)) + len(xs)))


def _choose(op, entries):
    for entry in entries:
        if entry[1] != entry[1]:
            return entry
    pick = min if op.endswith("min") else max
    if op.startswith("arg"):
        return pick(entries, key=lambda entry: entry[1])
    return pick(entries, key=lambda entry: (entry[1], math.copysign(1, entry[1])))


PICKING = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")


@cache
def _place(n, q, method):
    """Where NumPy looks among n sorted values."""
    return Fraction(float(np.quantile(np.arange(float(n)), q, method=method)))


def order_statistic(op, values, q=0.5, method="linear"):
    """By sorting, in exact arithmetic; None if no value is left."""
    xs = sorted(x + 0 for x in values if x == x)  # -0 counts as 0
    if len(xs) < len(values) and op in ("median", "quantile"):
        return math.nan
    if not xs:
        return None
    if op in ("mode", "nunique"):
        return Counter(xs).most_common(1)[0][0] if op == "mode" else len(set(xs))
    place = _place(len(xs), q, method)
    low, high, share = xs[math.floor(place)], xs[math.ceil(place)], place % 1
    if low == high:
        return low
    if math.isinf(low) or math.isinf(high):
        return low + high
    low, high = Fraction(low), Fraction(high)
    value = low + (high - low) * share
    exact = share == 0.5 and isinstance(xs[0], float) and op.endswith("median")
    return Near(value, 0 if exact else 4 * EPS * (abs(value) + (high - low) * len(xs)))


def check_order(got, groups, op, dtype, q=0.5, interpolation="linear", least=1, fill=None):
    """`groups[place]` lists the (position, value) pairs of a result, for values of this type."""
    got = np.asarray(got)
    stacks, keeps = isinstance(q, list), op == "mode" or interpolation in PICKING
    wanted = result_type("count" if op == "nunique" else "min" if keeps else "mean", dtype)
    assert got.dtype == wanted or (least > 1 and got.dtype == float)
    if fill is None:
        fill = math.nan if is_inexact(got.dtype) else 0 if op == "nunique" else FILL

    def expected(place):
        entries = groups[place[stacks:]]
        value = order_statistic(
            op, [x for _, x in entries], q[place[0]] if stacks else q, interpolation
        )
        return fill if value is None or len(present(op, entries)) < least else value

    check(got, expected)


def present(op, entries):
    return [(at, x) for at, x in entries if x == x or not op.startswith("nan")]


def reduce_entries(op, entries, dtype, ddof=0):
    """Reduce (position, value) pairs for a result of type `dtype`; None if none is left."""
    skips, entries, op = op.startswith("nan"), present(op, entries), op.removeprefix("nan")
    xs = [x for _, x in entries]
    if not xs:
        return None
    floats = not isinstance(xs[0], int)  # as in NumPy, the nan form of integers is the op itself
    if op in ("sum", "prod") and not is_inexact(dtype):
        return sum(xs) if op == "sum" else math.prod(map(int, xs))
    if op in ("min", "max", "argmin", "argmax"):
        return _choose(op, entries)[not op.startswith("arg")]
    return {
        "sum": lambda: _sum(xs),
        "mean": lambda: _sum(xs, len(xs)),
        "prod": lambda: _prod(xs),
        "var": lambda: _var(xs, ddof, False, skips and floats),
        "std": lambda: _var(xs, ddof, True, skips and floats),
        "logsumexp": lambda: _logsumexp([float(x) for x in xs]),
        "first": lambda: xs[0],
        "last": lambda: xs[-1],
        "set": lambda: xs[-1],
        "count": lambda: len(xs),
        "count_nonzero": lambda: sum(x != 0 for x in xs),
        "any": lambda: any(xs),
        "all": lambda: all(xs),
        "and": lambda: reduce(operator.and_, xs),
        "or": lambda: reduce(operator.or_, xs),
        "xor": lambda: reduce(operator.xor, xs),
    }[op]()


def empty_value(op, dtype):
    identities = {"sum": 0, "prod": 1, "count": 0, "count_nonzero": 0, "any": False, "all": True}
    identities |= {"and": -1, "or": 0, "xor": 0, "logsumexp": -math.inf}
    return identities.get(op.removeprefix("nan"), math.nan if is_inexact(dtype) else FILL)


def named_type(op, dtype):
    """The `dtype` that lets a total of random integers wrap; None for any other op or type."""
    return (
        result_type(op, dtype) if op.endswith(("sum", "prod")) and not is_inexact(dtype) else None
    )


def result_type(op, dtype):
    op, dtype = op.removeprefix("nan"), np.dtype(dtype).newbyteorder("=")
    if op.startswith(("arg", "count")):
        return np.dtype(np.int64)
    if op in ("any", "all"):
        return np.dtype(bool)
    if op in ("sum", "prod", "mean", "var", "std", "logsumexp") and dtype.name != "bfloat16":
        return getattr(np, "mean" if op == "logsumexp" else op)(np.ones(1, dtype)).dtype
    return dtype


def as_type(x, dtype):
    """A Python number after assignment to an array of this type."""
    dtype = np.dtype(dtype).newbyteorder("=")
    if dtype.kind == "b":
        return bool(x)
    if dtype.kind in "iu":
        low = int(np.iinfo(dtype).min)
        return (int(x) - low) % 2 ** (8 * dtype.itemsize) + low
    if isinstance(x, Fraction):
        x = float(x) if abs(x) < 2**1024 - 2**970 else math.inf if x > 0 else -math.inf
    with np.errstate(all="ignore"):
        return item(np.asarray(x).astype(dtype)[()])


def agrees(got, wanted, dtype):
    if dtype.kind == "c":
        parts = wanted if type(wanted) is tuple else None
        if parts is None:
            parts = (wanted, Near(0, 0)) if isinstance(wanted, Near) else (wanted.real, wanted.imag)
        if wanted != wanted or any(part != part for part in parts):
            return got != got
        real = np.dtype(dtype.char.lower())
        return agrees(got.real, parts[0], real) and agrees(got.imag, parts[1], real)
    if isinstance(wanted, Near):
        low, high = (as_type(Fraction(wanted.value + s * wanted.slack), dtype) for s in (-1, 1))
        return low <= got <= high
    wanted = as_type(wanted, dtype)
    if wanted != wanted:
        return got != got
    return got == wanted and math.copysign(1, got) == math.copysign(1, wanted)


def check(got, expected):
    """`expected(place)` gives what `got[place]` should be."""
    got = np.asarray(got)
    got = got.astype(got.dtype.newbyteorder("="))
    for place in np.ndindex(got.shape):
        wanted = expected(place)
        assert agrees(item(got[place]), wanted, got.dtype), (place, got[place], wanted)


def check_groups(got, groups, op, ddof=0, fill=None):
    """`groups[place]` lists the (position, value) pairs that `got[place]` reduces."""
    dtype = np.asarray(got).dtype

    def expected(place):
        value = reduce_entries(op, groups[place], dtype, ddof)
        return value if value is not None else empty_value(op, dtype) if fill is None else fill

    check(got, expected)


def resolve(value, length, bounds):
    """The slot that an index names, or None if it is dropped."""
    value = int(value)
    if bounds == "drop":
        return value if 0 <= value < length else None
    if bounds == "clip":
        return min(max(value, 0), length - 1)
    assert bounds == "wrap" or -length <= value < length
    return value % length


def slots(shape, index, axis, bounds):
    """The shape of a gather, and each place of it with the place in the array that it names."""
    index = np.broadcast_arrays(*index)
    dims, end = index[0].ndim, axis + len(index)
    whole = shape[:axis] + index[0].shape + shape[end:]
    pairs = []
    for place in np.ndindex(whole):
        entry = place[axis : axis + dims]
        named = tuple(resolve(i[entry], n, bounds) for i, n in zip(index, shape[axis:end]))  # noqa: B905
        pairs.append(
            (place, None if None in named else place[:axis] + named + place[axis + dims :])
        )
    return whole, pairs


def slots_along(shape, index, axis, bounds):
    whole = np.broadcast_shapes((*shape[:axis], 1, *shape[axis + 1 :]), index.shape)
    index, pairs = np.broadcast_to(index, whole), []
    for place in np.ndindex(whole):
        named = [min(k, n - 1) for k, n in zip(place, shape, strict=True)]
        named[axis] = resolve(index[place], shape[axis], bounds)
        pairs.append((place, None if None in named else tuple(named)))
    return whole, pairs


def elements(values, shape, weights=None):
    """An object array of the values as Python numbers, times their weights."""
    values = np.asarray(values)
    values = np.broadcast_to(values.astype(values.dtype.newbyteorder("=")), shape)
    result = np.empty(shape, object)
    for place in np.ndindex(shape):
        result[place] = item(values[place])
    if weights is not None:
        with np.errstate(invalid="ignore"):
            result[...] = result * elements(weights, shape)
    return result


def collect(triples):
    groups = defaultdict(list)
    for place, position, value in triples:
        groups[place].append((position, value))
    return groups
