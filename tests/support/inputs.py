"""The table of ops, types and layouts that drives the property tests, and arrays drawn from it."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st
from machine import seed_choices

import fastidx as fx

INTEGERS = [np.dtype(t) for t in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]]
FLOATS = [np.dtype(t) for t in ("f2", ml_dtypes.bfloat16, "f4", "f8")]
WHOLE = [np.dtype(bool), *INTEGERS]
REALS = WHOLE + FLOATS * 2
NUMBERS = [*REALS, np.dtype("c8"), np.dtype("c16")]
OTHERS = [np.dtype(t) for t in ("M8[s]", "U3", "S5", "i1,f8", "V40", np.longdouble)]
LAYOUTS = ["c", "c", "c", "fortran", "shuffled", "reversed", "spaced", "swapped", "unaligned"]
BORDERS = ["edge", "reflect", "symmetric", "wrap"]


def with_nan_forms(ops):
    return [*ops.split(), *("nan" + op for op in ops.split())]


SCATTER_OPS = ["set", "and", "or", "xor", *with_nan_forms("sum prod mean min max")]
_SHARED = ["any", "all", *with_nan_forms("sum prod mean var std min max argmin argmax")]
REDUCE_OPS = [*_SHARED, "count_nonzero", "logsumexp"]
ROLLING_OPS = [*_SHARED, *with_nan_forms("count")]
NEVER_SHORT = ["any", "all", "count", "nancount"]  # they take no min_count
GROUP_OPS = [*ROLLING_OPS, "and", "or", "xor", "logsumexp", *with_nan_forms("first last")]
ORDER_OPS = [*with_nan_forms("median quantile"), "mode", "nunique"]
SCAN_OPS = [*ROLLING_OPS, "logsumexp", *with_nan_forms("first last")]
METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
    weibull linear median_unbiased normal_unbiased lower higher midpoint nearest""".split()  # noqa: SIM905


def types_for(op):
    if op in ("and", "or", "xor"):
        return WHOLE
    return REALS if op in ORDER_OPS or op.endswith(("min", "max", "logsumexp", "ewm")) else NUMBERS


def random_array(rng, shape, dtype, special=False):
    """With `special`, floats include NaN, infinities and zeros of both signs."""
    dtype, count = np.dtype(dtype), int(np.prod(shape))
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < rng.choice([0.02, 0.5, 0.98]))
    if dtype.kind in "iu":
        info, few = np.iinfo(dtype), rng.random() < 0.4
        low, high = (max(info.min, -3), 3) if few else (info.min, info.max)
        return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
    if dtype not in NUMBERS:
        if dtype.kind in "USf":
            return rng.integers(0, 999, shape).astype(dtype)
        return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).reshape(shape).copy()
    values = rng.normal(size=count) if rng.random() < 0.7 else rng.integers(-2, 3, count) / 2
    if dtype.kind == "c":
        values = values + 1j * rng.normal(size=count)
    if special:
        odd = [np.nan] if dtype.kind == "c" else [np.nan, np.nan, np.inf, -np.inf, 0.0, -0.0]
        chosen = rng.random(count) < rng.choice([0.02, 0.3, 0.9])
        values[chosen] = rng.choice(odd[: rng.choice([1, 6])], chosen.sum())
    return values.astype(dtype).reshape(shape)


def laid_out(rng, a, layout):
    """A writable array with the contents of `a`, laid out in memory in another way."""
    if layout == "swapped" and a.dtype.kind in "iufcM" and a.dtype != np.longdouble:
        return a.astype(a.dtype.newbyteorder())
    if layout == "unaligned":
        result = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    elif layout in ("fortran", "shuffled"):
        order = np.arange(a.ndim)[::-1] if layout == "fortran" else rng.permutation(a.ndim)
        result = np.empty([a.shape[d] for d in order], a.dtype).transpose(np.argsort(order))
    elif layout in ("reversed", "spaced"):
        steps = rng.choice([1, -1] if layout == "reversed" else [1, 2, 3], a.ndim)
        room = np.empty([n * abs(s) + 1 for n, s in zip(a.shape, steps, strict=True)], a.dtype)
        result = room[(*(slice(None, None, s) for s in steps), ...)][(*map(slice, a.shape), ...)]
    else:
        return a.copy()
    result[...] = a
    return result


class Draw:
    """Hypothesis draws the seed and every choice; the bulk of the data comes from the seed."""

    def __init__(self, data):
        self.data = data
        seed = data.draw(st.integers(0, 2**32))
        self.rng = np.random.default_rng(seed)
        seed_choices(seed)

    def one(self, choices):
        # Rotated by the seed, since Hypothesis favours the first choices.
        choices = list(choices)
        at = self.data.draw(st.integers(0, len(choices) - 1)) + self.rng.integers(len(choices))
        return choices[at % len(choices)]

    def chance(self, one_in=2):
        return self.one(range(one_in)) == 0

    def shape(self, dims=(1, 3), most=700, empty=True):
        """Lengths on both sides of every vector width, with at most `most` elements."""
        lengths = []
        for _ in range(self.one(range(dims[0], dims[1] + 1))):
            options = [1, 2, 3, 3, 4, 5, 7, 8, 9, 17, 33, 64, 70, 130, 300, 650]
            lengths.append(self.one(n for n in options if n <= max(most, 1)))
            most //= lengths[-1]
        if empty and lengths and self.chance(20):
            lengths[0] = 0
        return tuple(int(n) for n in self.rng.permutation(lengths))

    def array(self, shape, dtype, special=False, broadcast=False):
        if broadcast and self.chance(6):
            own = [n if self.chance() else 1 for n in shape]
            return np.broadcast_to(self.array(own, dtype, special), shape)
        return self.layout(random_array(self.rng, shape, dtype, special and self.chance()))

    def operand(self, shape, dtype, special=False):
        """An array that only broadcasts to `shape`, now and then."""
        if self.chance(3):
            shape = [n if self.chance() else 1 for n in shape[self.one(range(len(shape) + 1)) :]]
        return self.array(shape, dtype, special)

    def ddof(self, op):
        return self.one([0, 1]) if op.endswith(("var", "std")) else 0

    def weights(self, shape, dtype):
        """Small whole numbers and halves, whose products are exact."""
        whole = np.dtype(dtype).kind in "iub"
        shape = [n if self.chance() else 1 for n in shape]
        choices = [0, 1, 2] if whole else [-2, -1, 0.5, 2]
        return self.layout(np.asarray(self.rng.choice(choices, shape)).astype(dtype))

    def layout(self, a):
        return laid_out(self.rng, a, self.one(LAYOUTS))

    def index(self, shape, length, bounds, labels=False):
        dtype = self.one([np.dtype("i8"), np.dtype("i4"), *INTEGERS])
        low, high = (0 if labels else -length, length - 1)
        if bounds != "raise":
            low, high = -2 * length - 2, 2 * length + 2
        low, high = max(low, np.iinfo(dtype).min), min(high, np.iinfo(dtype).max)
        kind = self.one(["uniform", "uniform", "sorted", "hot", "inside"])
        if kind != "uniform" and length:
            low, high = 0, min(high, length - 1)
        index = np.asarray(self.rng.integers(low, max(low, high), shape, endpoint=True))
        if kind == "sorted":
            index = np.sort(index, axis=None).reshape(shape)
        if kind == "hot":
            index[self.rng.random(shape) < 0.9] = max(low, high)
        return self.layout(index.astype(dtype))

    def labels(self, length):
        """A `by`, and each place's label or None."""
        codes = self.rng.integers(0, self.one([1, 2, 5, 40]), length)
        form = self.one(["array", "array", "sparse", "plan"])
        if form == "plan":
            codes[self.rng.random(length) < 0.2] = -1
            return fx.plan(codes, 40, bounds="drop"), [None if k < 0 else k for k in codes]
        dtype = "i8" if form == "sparse" else self.one(INTEGERS)
        return self.layout((codes << 50 * (form == "sparse")).astype(dtype)), list(codes)

    def quantiles(self, op):
        """The keywords of an order statistic."""
        if not op.endswith("quantile"):
            return {}
        q = [self.one([0, 0.25, 0.5, 1, *self.rng.random(3)]) for _ in range(3)]
        return {"q": q[0] if self.chance() else q, "interpolation": self.one(METHODS)}

    def bounds(self, lengths):
        return "drop" if 0 in lengths else self.one(["raise", "raise", "wrap", "clip", "drop"])

    def slides(self, lengths, most, dilated=True):
        """Axes, and a size, step and dilation for each, of windows that fit these lengths."""
        axes = tuple(int(d) for d in self.rng.permutation(len(lengths))[: self.one([1, 1, 2, 3])])
        dilation = tuple(self.one([1, 1, 2, 3]) if dilated else 1 for _ in axes)
        size = tuple(
            self.one(range(1, min(most, (lengths[d] - 1) // gap + 1) + 1))
            for d, gap in zip(axes, dilation, strict=True)
        )
        return axes, size, tuple(self.one([1, 1, 2, 3, 4, 20]) for _ in axes), dilation

    @staticmethod
    def window_places(shape, ndim, axes, step, dilation, before=None):
        """Each place of an array of windows, with the place in the array that it shows."""
        for place in np.ndindex(shape):
            source = list(place[:ndim])
            for k, d in enumerate(axes):
                source[d] = (
                    place[d] * step[k]
                    + place[ndim + k] * dilation[k]
                    - (before[k] if before else 0)
                )
            yield place, tuple(source)


def misaligned(a, skipped):
    """A copy that starts this many bytes after a multiple of 16."""
    room = np.empty(a.nbytes + 32, np.uint8)
    start = -room.ctypes.data % 16 + skipped
    moved = room[start : start + a.nbytes].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved
