"""What an exact sum must give, by `fractions`, and values that make it hard to get."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
from inputs import FLOATS
from machine import bits

PATTERNS = ["ordinary", "round", "ties", "cancelling", "wide", "tiny", "huge", "special", "zeros"]


def rounded(x, dtype):
    """The float of this type that is nearest to a Fraction, half to even."""
    info = ml_dtypes.finfo(dtype)
    exponent = abs(x.numerator).bit_length() - x.denominator.bit_length()
    exponent -= abs(x) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    nearest = round(abs(x) / unit) * unit
    return (-1 if x < 0 else 1) * (math.inf if nearest > float(info.max) else float(nearest))


def _real_result(terms, divisor, dtype, keeps_zero):
    special = sum(x for x in terms if not math.isfinite(x))
    if divisor is None or divisor == 0:
        return math.nan
    total = sum(Fraction(x) for x in terms if math.isfinite(x))
    if special or total == 0:
        negative = keeps_zero and all(math.copysign(1, x) < 0 for x in terms)
        return (special or (-0.0 if negative else 0.0)) * (1 if divisor > 0 else -1)
    return rounded(total / divisor, dtype)


def terms_of(op, pairs):
    """What an op adds up of pairs of a value and its weight or None; and the weights of a mean."""
    if op.startswith("nan"):
        pairs = [(x, w) for x, w in pairs if x == x and w == w]
    terms = [x if w is None else _product(x, w) for x, w in pairs]
    return [x for x in terms if x == x or op != "nansum"], [1 if w is None else w for _, w in pairs]


def result(op, pairs, dtype, keeps_zero=False):
    """A mean without any weight is None."""
    (terms, weights), divisor = terms_of(op, pairs), 1
    if op.endswith("mean"):
        divisor = sum(map(Fraction, weights)) if all(map(math.isfinite, weights)) else None
        if divisor == 0:
            return None
    if dtype.kind != "c":
        return _real_result(terms, divisor, dtype, keeps_zero)
    parts = [x.real for x in terms], [x.imag for x in terms]
    return complex(*(_real_result(x, divisor, dtype.char.lower(), keeps_zero) for x in parts))


def _product(x, w):
    return complex(x.real * w, x.imag * w) if isinstance(x, complex) else float(x) * w


def _scaled(rng, n, info, low, high):
    """Full mantissas, with exponents in this range."""
    mantissas = rng.integers(1 << info.nmant, 2 << info.nmant, n) * rng.choice([-1.0, 1.0], n)
    return np.ldexp(mantissas, rng.integers(low, high, n) - info.nmant)


def _near_tie(rng, n, info):
    """The sum, or the mean, is a float, is midway between two, or misses either by a hair."""
    top = int(rng.integers(info.minexp, info.maxexp - 9) if rng.random() < 0.5 else 2)
    lead, least = _scaled(rng, 1, info, top, top + 1)[0], info.minexp - info.nmant
    half = math.ldexp(rng.choice([-1, 0, 1]), top - info.nmant - 1)
    hair = math.ldexp(rng.choice([-1, 0, 1]), int(rng.integers(least, max(top - 20, least) + 1)))
    if rng.random() < 0.5:  # of the mean
        return np.concatenate([[half * (n - 2), lead, lead, hair], np.full(n, lead)])[:n]
    noise = _scaled(rng, max(n - 3, 0) // 2, info, info.minexp, info.maxexp) * rng.integers(2)
    return np.concatenate([[lead, half, hair], noise, -noise, [0]])[:n]


def hard_values(rng, n, dtype, pattern):
    """n values, in a random order."""
    if dtype.kind == "c":
        parts = [hard_values(rng, n, np.dtype(dtype.char.lower()), pattern) for _ in range(2)]
        return np.stack(parts, -1).view(dtype)[..., 0]
    info = ml_dtypes.finfo(dtype)
    ranges = {
        "wide": (info.minexp, info.maxexp),
        "cancelling": (info.minexp, info.maxexp) if rng.random() < 0.5 else (-9, 9),
        "tiny": (info.minexp - info.nmant, info.minexp + 2),
        "huge": (info.maxexp - 2, info.maxexp),
    }
    x = _scaled(rng, n, info, *ranges.get(pattern, (-3, 3)))
    if pattern == "round":
        x = rng.integers(-9, 9, n) / rng.choice([1, 10])
    elif pattern == "ties":
        x = _near_tie(rng, n, info)
    elif pattern == "cancelling":
        x[n // 2 : n // 2 * 2] = -x[: n // 2]
    elif pattern == "special":
        odd = rng.choice([np.nan, np.inf, -np.inf, float(info.max), -float(info.max)], 2)
        x = np.where(rng.random(n) < 3 / (n + 3), rng.choice(odd, n), x)
    elif pattern == "zeros":
        x = rng.choice([-0.0, -0.0, rng.choice([0.0, -0.0])], n)
    return rng.permutation(x).astype(dtype)


OPS = ["sum", "mean", "nansum", "nanmean"]
TYPES = [*FLOATS, np.dtype("f8"), np.dtype("f8"), np.dtype("c8"), np.dtype("c16")]
F8, MAX, TINY = np.dtype("f8"), np.finfo(float).max, 5e-324


class Case:
    """Groups of hard values, as rows of a few columns, and what each must give."""

    def __init__(self, draw, pattern, lengths):
        self.op, dtype, self.width = draw.one(OPS), draw.one(TYPES), draw.one([1, 1, 1, 3, 9, 20])
        self.dtype = dtype if draw.chance() else draw.one(x for x in TYPES if _alike(x, dtype))
        self.labels = np.repeat(np.arange(len(lengths)), lengths)
        columns = [
            np.concatenate([hard_values(draw.rng, n, dtype, pattern) for n in lengths])
            for _ in range(self.width)
        ]
        self.values, self.weights, self.size = np.stack(columns, -1), None, len(lengths)
        if draw.chance(3) and not (dtype.kind == "c" and self.op.endswith("mean")):
            self.weights = hard_values(draw.rng, len(self.labels), F8, draw.one(PATTERNS))[:, None]

    def shuffle(self, rng):
        order = rng.permutation(len(self.labels))
        self.values, self.labels = self.values[order], self.labels[order]
        self.weights = None if self.weights is None else self.weights[order]

    def keywords(self):
        return {"weights": self.weights, "method": "exact"}

    def pairs(self, group, column):
        rows = np.flatnonzero(self.labels == group)
        values = self.values[rows, column].astype(complex if self.dtype.kind == "c" else float)
        weights = [None] * len(rows) if self.weights is None else self.weights[rows, 0].tolist()
        return list(zip(values.tolist(), weights, strict=True))

    def expected(self):
        wanted = np.full((self.size, self.width), np.nan, self.dtype)
        for place in np.ndindex(wanted.shape):
            if (found := result(self.op, self.pairs(*place), self.dtype)) is not None:
                wanted[place] = found
        return wanted


def _alike(a, b):
    return (a.kind == "c") == (b.kind == "c")


def assert_same(got, wanted):
    if wanted.dtype.kind == "c":  # a mean of nothing has no imaginary part to speak of
        got, wanted = (np.where(np.isnan(x.real), np.nan, x) for x in (got, wanted))
    assert bits(np.asarray(got, wanted.dtype)) == bits(wanted), f"{got!r} is not {wanted!r}"


def group_lengths(draw):
    return [draw.one([0, 1, 2, 3, 4, 4, 6, 10, 35, 70]) for _ in range(draw.one([1, 3, 12]))]
