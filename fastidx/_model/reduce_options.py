"""The options of a reduction over each grouping, and which of them go to which of its ops.

A public function passes the first fields as a plain tuple, so the most usual ones come first.
"""

from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

from numpy.typing import DTypeLike

from .dtypes import FLOAT64, fill_value
from .ops import (
    ABOUT_MEAN,
    EXTREMES,
    INTEGRAL,
    POSITIONAL,
    QUANTILES,
    SPREADS,
    WITH_DDOF,
    Op,
    ResultKind,
    State,
    Use,
    as_op,
    default_type,
    require_weighted,
    with_nan_forms,
)
from .specs import AxisLike, Lengths, OpNames, Pads, Quantiles

_INTERPOLATED = QUANTILES | with_nan_forms("median")
# Weights could not change these, so they may stand beside an op that takes some.
_UNWEIGHTED = frozenset(
    {*EXTREMES, *POSITIONAL, State.COUNT, State.ANY, State.ALL, State.AND, State.OR}
)


class AxesOptions(NamedTuple):
    op: OpNames
    axis: AxisLike = None
    dtype: DTypeLike | None = None
    keepdims: bool = False
    initial: object = None
    weak: bool = False  # the weights were a Python scalar
    method: str = "deterministic"
    ddof: float = 0
    fill: object = None
    q: Quantiles = None
    interpolation: str = "linear"
    about_mean: bool = False  # the weights operand is a given mean
    part: str | None = None  # a Statistic of the quantile, for its gradient
    second_is_other: bool = False  # the weights operand, if there is one, is `other`


class GroupOptions(NamedTuple):
    op: OpNames
    size: Lengths | None = None
    axis: int = 0
    fill: object = None
    ddof: float = 0
    dtype: DTypeLike | None = None
    bounds: str = "raise"
    method: str = "deterministic"
    weak: bool = False
    q: Quantiles = None
    interpolation: str = "linear"
    part: str | None = None
    second_is_other: bool = False


class SegmentOptions(NamedTuple):
    op: OpNames
    axis: int = 0
    fill: object = None
    ddof: float = 0
    dtype: DTypeLike | None = None
    weak: bool = False
    method: str = "deterministic"
    q: Quantiles = None
    interpolation: str = "linear"
    part: str | None = None
    second_is_other: bool = False


class WindowOptions(NamedTuple):
    op: OpNames
    size: Lengths | float  # with `on`, a span of time
    step: Lengths = 1
    axis: AxisLike = None
    align: str | None = None
    pad: Pads = 0
    min_count: int | None = None
    ddof: float = 0
    dtype: DTypeLike | None = None
    border: str | None = None
    fill: object = None
    q: Quantiles = None
    interpolation: str = "linear"
    footprint: object = None
    grouped: bool = False  # the index has `by`
    groups: int | None = None  # how many, if `by` tells
    timed: bool = False  # the index has `on`
    has_nat: bool = False  # `on` was of dates or durations
    # No window has these, but the check of an op reads them.
    weak: bool = False
    method: str = "deterministic"
    part: str | None = None
    second_is_other: bool = True


ReduceOptions: TypeAlias = AxesOptions | GroupOptions | SegmentOptions | WindowOptions
Options = TypeVar("Options", AxesOptions, GroupOptions, SegmentOptions, WindowOptions)


def as_ops(who: str, names: object, use: Use | None = None) -> tuple[Op, ...]:
    if not isinstance(names, tuple | list):
        return (as_op(who, names, use),)
    if not names:
        raise ValueError(f"{who}: op is an empty tuple")
    return tuple([as_op(who, name, use) for name in names])


def require_ddof_used(who: str, ops: tuple[Op, ...], ddof: float) -> None:
    if all(op.name not in WITH_DDOF for op in ops) and ddof != 0:
        raise ValueError(
            f'{who}: ddof goes with "var", "std", "cov", "skew", "kurtosis" and their nan forms '
            "only"
        )


def require_used(who: str, ops: tuple[Op, ...], options: ReduceOptions) -> None:
    """Refuse a keyword that none of the ops would use."""
    names = {op.name for op in ops}
    if options.q is not None and not names & QUANTILES:
        raise ValueError(f'{who}: q goes with "quantile" and "nanquantile" only')
    if options.interpolation != "linear" and not names & _INTERPOLATED:
        raise ValueError(f"{who}: interpolation goes with quantiles and medians only")
    require_ddof_used(who, ops, options.ddof)
    if type(options) is AxesOptions and options.about_mean and not names & SPREADS:
        raise ValueError(f"{who}: mean goes with {', '.join(ABOUT_MEAN)} only")
    truths = [op for op in ops if op.result_kind is ResultKind.TRUTH]
    is_never_short = truths or all(op.result_kind is ResultKind.COUNT for op in ops)
    if is_never_short and type(options) is WindowOptions and options.min_count:
        raise ValueError(
            f'{who}: "{(truths or ops)[0].name}" has a result however few values there are, '
            "so it takes no min_count"
        )


def only_for(op: Op, options: Options) -> Options:
    """The options with this op alone, and without the keywords that belong to other ops."""
    own: dict[str, Any] = {"op": op.name}
    own |= {} if op.name in QUANTILES else {"q": None}
    own |= {} if op.name in _INTERPOLATED else {"interpolation": "linear"}
    own |= {} if op.name in SPREADS else {"about_mean": False}
    own |= {} if op.name in WITH_DDOF else {"ddof": 0}
    own |= {"min_count": None} if op.result_kind is ResultKind.COUNT else {}
    return options._replace(**{name: own[name] for name in own if name in options._fields})


def _takes_fill(op: Op, fill: object, dtype: object) -> bool:
    """False for a count or the like that cannot hold `fill`, which is then for the other ops."""
    if fill is None or op.result_kind not in INTEGRAL or dtype is not None:
        return True
    try:
        fill_value("", fill, default_type(op, FLOAT64))
    except ValueError:
        return False
    return True


def _takes_second(op: Op, about_mean: bool, is_other: bool) -> bool:
    if about_mean:
        return op.name in SPREADS
    return op.state is State.COMOMENTS if is_other else Use.WEIGHTS in op.uses


def _or_all(takers: list[bool]) -> list[bool]:
    """If no op takes an argument, all get it, so that the check of the first raises the error."""
    return takers if any(takers) else [True] * len(takers)


def for_each_op(who: str, options: Options, has_weights: bool) -> list[tuple[Options, bool]]:
    """The options of each of the ops, and whether it gets the weights, the mean or `other`."""
    ops = as_ops(who, options.op, Use.ROLLING if type(options) is WindowOptions else None)
    require_used(who, ops, options)
    about_mean = getattr(options, "about_mean", False)
    for op in ops if has_weights and not (about_mean or options.second_is_other) else ():
        if op.state not in _UNWEIGHTED and op.result_kind is not ResultKind.COUNT:
            require_weighted(who, op)
    weighted = _or_all([_takes_second(op, about_mean, options.second_is_other) for op in ops])
    # Among several ops, a narrow type that suits the values could wrap a count or a position.
    keeps_int64 = (ResultKind.COUNT, ResultKind.POSITION) if len(ops) > 1 else ()
    dtypes = [None if op.result_kind in keeps_int64 else options.dtype for op in ops]
    filled = _or_all([_takes_fill(op, options.fill, dtypes[k]) for k, op in enumerate(ops)])
    each = []
    for op, dtype, fills, takes in zip(ops, dtypes, filled, weighted, strict=True):
        own = only_for(op, options)._replace(dtype=dtype, fill=options.fill if fills else None)
        each.append((own._replace(weak=options.weak and takes), has_weights and takes))
    return each


def refuse_outs(who: str, count: int) -> NoReturn:
    raise ValueError(f"{who}: with {count} ops, out must be a tuple of {count} arrays")
