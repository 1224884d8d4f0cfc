"""Order statistics: their arguments, and the `OrderSpec` that tells a backend what to find."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arguments import check_choice
from .dtypes import (
    COMPLEX,
    FLOAT64,
    INTEGER,
    is_time,
    native,
    numeric_kind,
    require_castable,
    require_number,
)
from .fills import PASS_FILL, fill_of, gap_of
from .ops import Op, ResultKind, default_type, require_weighted
from .specs import DType, Scalar, Specs


class Interpolation(IntEnum):
    """NumPy's methods; as `Interpolation` in _kernels/ops/quantiles.h."""

    INVERTED_CDF = 0
    AVERAGED_INVERTED_CDF = 1
    CLOSEST_OBSERVATION = 2
    INTERPOLATED_INVERTED_CDF = 3
    HAZEN = 4
    WEIBULL = 5
    LINEAR = 6
    MEDIAN_UNBIASED = 7
    NORMAL_UNBIASED = 8
    LOWER = 9
    HIGHER = 10
    MIDPOINT = 11
    NEAREST = 12


class Statistic(IntEnum):
    """As `Statistic` in the same file. A quantile is SHARE of the way from LOW to HIGH."""

    QUANTILE = 0
    LOW = 1
    HIGH = 2
    SHARE = 3
    RANK = 4  # of a window's own place
    MODE = 5
    NUNIQUE = 6


class Ties(IntEnum):
    """SciPy's ways to rank equal values; as `Ties` in the same file."""

    AVERAGE = 0
    MIN = 1
    MAX = 2
    DENSE = 3
    ORDINAL = 4


_METHODS = {method.name.lower(): method for method in Interpolation}
# These give one of the values, and so keep their type.
_PICKING = ("inverted_cdf", "closest_observation", "lower", "higher", "nearest")
_WEIGHTED = ("inverted_cdf", "averaged_inverted_cdf")


class OrderSpec(NamedTuple):
    """An order statistic, as a backend computes it for a particular type of result."""

    statistic: Statistic
    q: tuple[float, ...]
    stacks: bool  # the result has a first axis for q
    method: Interpolation
    skips_nan: bool
    has_nat: bool  # the values are dates or durations
    min_count: int  # with fewer values the result is the fill
    fill: Scalar
    unfilled: str  # as in Reduction
    nan: Scalar  # the result where a NaN wins
    bad_weights: str = ""  # if there are weights, the error for one that is negative or infinite

    @property
    def dtype(self) -> DType:
        return self.fill.dtype


def _as_quantiles(who: str, op: Op, q: object) -> tuple[float, ...]:
    if q is None:
        raise ValueError(f'{who}: "{op.name}" needs q')
    items = q if isinstance(q, tuple | list) else (q,)
    if not all(isinstance(x, int | float | np.integer | np.floating) for x in items):
        raise TypeError(f"{who}: q must be a number, or one axis of them, not {q!r}")
    for x in items:
        if not 0 <= x <= 1:
            raise ValueError(f"{who}: q is {x}, but must be from 0 to 1")
    return tuple(map(float, items))


def require_ordered(who: str, what: str, dtype: DType) -> None:
    if not is_time(dtype) and require_number(who, "the data", dtype) is COMPLEX:
        raise TypeError(f"{who}: {what} needs real numbers, not {dtype}")


def _result_type(who: str, op: Op, x: Specs, dtype: DTypeLike | None) -> DType:
    """A median of integers is rounded only if `dtype` asks for that, as a mean is."""
    source = native(x.data.dtype)
    require_ordered(who, f'"{op.name}"', source)
    source = FLOAT64 if op.result_kind is ResultKind.SPREAD else source  # for a rank
    default = default_type(op, source)
    asked = np.dtype(dtype) if dtype is not None else default if x.out is None else x.out.dtype
    if is_time(default):
        if native(asked) != source:
            raise TypeError(
                f'{who}: "{op.name}" of {source} keeps that type, and cannot give {asked}'
            )
    elif dtype is None or asked.kind not in "iu" or numeric_kind(source) is not INTEGER:
        require_castable(who, f'the result of "{op.name}"', default, asked)
    return asked


def check_order_spec(
    who: str,
    op: Op,
    x: Specs,
    q: object,
    method: Any,
    dtype: DTypeLike | None,
    fill: object = None,
    part: str | None = None,
    min_count: int = 1,
    keyword: str = "interpolation",
    may_be_empty: bool = True,
    advice: str = PASS_FILL,
) -> OrderSpec:
    """Check the arguments of an order statistic. `keyword` is the name of `method` in errors.

    A gradient passes "LOW", "HIGH" or "SHARE" as `part`, to get that Statistic of the quantile.
    """
    check_choice(who, keyword, method, _METHODS)
    if x.weights is not None:
        require_weighted(who, op)
        if require_number(who, "weights", x.weights.dtype) is COMPLEX:
            raise TypeError(f"{who}: weights must be real numbers, not {x.weights.dtype}")
        if op.name.endswith("median") and method == "linear":
            method = "averaged_inverted_cdf"  # which gives the plain median for equal weights
        check_choice(who, f"with weights, {keyword}", method, _WEIGHTED)
    if op.name.endswith("quantile"):
        qs, stacks = _as_quantiles(who, op, q), isinstance(q, tuple | list)
    else:
        qs, stacks = (0.5,), False
    name = "quantile" if op.result_kind is ResultKind.MEAN else op.name.removeprefix("nan")
    statistic = Statistic[name.upper()]
    if part is not None and statistic is Statistic.QUANTILE:
        statistic = Statistic[part]
    if statistic is Statistic.SHARE:
        result = FLOAT64
    else:
        picks = method in _PICKING and op.result_kind is ResultKind.MEAN
        result = _result_type(
            who, op._replace(result_kind=ResultKind.SAME) if picks else op, x, dtype
        )
    empty = fill_of(who, op, result, fill, may_be_empty, advice)
    has_nat = is_time(x.data.dtype)
    return OrderSpec(
        statistic,
        qs,
        stacks,
        _METHODS[method],
        op.skips_nan,
        has_nat,
        max(min_count, 1),
        *empty,
        gap_of(result) or Scalar.zero(result),
        f"{who}: weights must be finite and not negative" * (x.weights is not None),
    )
