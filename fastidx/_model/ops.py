"""The table of ops, and the `Reduction` that tells a backend how to compute one."""

from enum import Enum, Flag, IntEnum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .arguments import check_choice
from .dtypes import (
    BOOL,
    COMPLEX,
    COMPLEX128,
    DOMAINS,
    FLOAT64,
    INT64,
    INTEGER,
    REAL,
    UINT64,
    NumericKind,
    is_time,
    native,
    numeric_kind,
    require_castable,
    require_movable,
    require_number,
)
from .specs import DType, Scalar


class State(IntEnum):
    """The states of _kernels/ops/, whose lists name each in lower case."""

    SUM = auto()
    PROD = auto()
    MEAN = auto()
    VAR = auto()
    MIN = auto()
    MAX = auto()
    ARGMIN = auto()
    ARGMAX = auto()
    FIRST = auto()
    LAST = auto()
    COUNT = auto()
    ANY = auto()
    ALL = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    LOGSUMEXP = auto()
    SOFTMAX = auto()
    PEAKSUM = auto()
    ROUNDEDMEAN = auto()
    WEIGHTEDMEAN = auto()
    WEIGHTEDVAR = auto()
    VARABOUT = auto()
    POWERS = auto()
    COMOMENTS = auto()
    TIMESUM = auto()
    TIMEMEAN = auto()
    TIMEMAX = auto()
    TIMEARGMAX = auto()
    DECAYEDSUM = auto()
    EWM = auto()
    TIMEDDECAYEDSUM = auto()
    TIMEDEWM = auto()
    RECENT = auto()
    ORDER = auto()  # an order statistic, which has no state but all of its values


EXTREMES = frozenset({State.MIN, State.MAX})
# The states that take alpha, each with its form for values that come at uneven times.
DECAYING = {State.EWM: State.TIMEDEWM, State.DECAYEDSUM: State.TIMEDDECAYEDSUM}
ONLY_SCANNED = frozenset({*DECAYING, *DECAYING.values(), State.RECENT})
POSITIONAL = frozenset({State.ARGMIN, State.ARGMAX, State.FIRST, State.LAST, State.TIMEARGMAX})
# The states that take a second number with each value, by the state of the op without one.
PAIRED = {
    State.MEAN: State.WEIGHTEDMEAN,
    State.VAR: State.WEIGHTEDVAR,
    State.VARABOUT: State.VARABOUT,
    State.COMOMENTS: State.COMOMENTS,
}
# NaT spreads as NaN does. It is the lowest int64, so it wins a minimum unaided, but these ops need
# states that know it.
_NAT_WINS = {
    State.SUM: State.TIMESUM,
    State.ROUNDEDMEAN: State.TIMEMEAN,
    State.MAX: State.TIMEMAX,
    State.ARGMAX: State.TIMEARGMAX,
}
_ON_BOOLEANS = {
    State.MIN: State.ALL,
    State.AND: State.ALL,
    State.MAX: State.ANY,
    State.OR: State.ANY,
}


class Moment(IntEnum):
    """What POWERS or COMOMENTS finishes as; as `Moment` in _kernels/ops/moments.h."""

    COUNT = 0
    COV = 1
    CORR = 2
    SLOPE = 3
    SKEW = 4
    KURTOSIS = 5


class ResultKind(Enum):
    """How the type of an op's result follows from that of its values."""

    TOTAL = auto()  # as NumPy's sum
    MEAN = auto()  # a float
    SPREAD = auto()  # a real float
    SAME = auto()
    POSITION = auto()
    COUNT = auto()
    TRUTH = auto()


INTEGRAL = (ResultKind.POSITION, ResultKind.COUNT, ResultKind.TRUTH)  # whatever the values are


class Use(Flag):
    """Where an op may be used, beyond groups and segments, which take every op."""

    NONE = 0
    SCATTER = auto()
    ATOMIC = auto()
    ROLLING = auto()
    FOLD = auto()
    WEIGHTS = auto()
    SCAN = auto()
    EXACT = auto()


class Op(NamedTuple):
    name: str
    state: State
    result_kind: ResultKind
    takes: NumericKind  # the highest kind of values
    empty: float | None  # the result of no values; None if there is none
    uses: Use = Use.NONE
    skips_nan: bool = False
    take_sqrt: bool = False
    moment: Moment = Moment.COUNT

    @property
    def takes_initial(self) -> bool:
        """Whether a result is itself a value that could be taken in."""
        is_value = self.result_kind in (ResultKind.TOTAL, ResultKind.SAME)
        return is_value and self.state not in POSITIONAL and self.state is not State.ORDER


def _moment_op(moment: Moment, state: State) -> Op:
    return Op(moment.name.lower(), state, ResultKind.SPREAD, REAL, None, Use.ROLLING, moment=moment)


_ANYWHERE = Use.SCATTER | Use.ATOMIC | Use.ROLLING | Use.FOLD
_WITH_NAN_FORM = (
    Op("sum", State.SUM, ResultKind.TOTAL, COMPLEX, 0, _ANYWHERE | Use.WEIGHTS | Use.EXACT),
    Op("prod", State.PROD, ResultKind.TOTAL, COMPLEX, 1, Use.SCATTER | Use.ROLLING),
    Op(
        "mean",
        State.MEAN,
        ResultKind.MEAN,
        COMPLEX,
        None,
        Use.SCATTER | Use.ROLLING | Use.FOLD | Use.WEIGHTS | Use.EXACT,
    ),
    Op("var", State.VAR, ResultKind.SPREAD, COMPLEX, None, Use.ROLLING | Use.WEIGHTS),
    Op(
        "std",
        State.VAR,
        ResultKind.SPREAD,
        COMPLEX,
        None,
        Use.ROLLING | Use.WEIGHTS,
        take_sqrt=True,
    ),
    *(_moment_op(x, State.POWERS) for x in (Moment.SKEW, Moment.KURTOSIS)),
    *(_moment_op(x, State.COMOMENTS) for x in (Moment.COV, Moment.CORR, Moment.SLOPE)),
    Op("min", State.MIN, ResultKind.SAME, REAL, None, _ANYWHERE),
    Op("max", State.MAX, ResultKind.SAME, REAL, None, _ANYWHERE),
    Op("argmin", State.ARGMIN, ResultKind.POSITION, REAL, None, Use.ROLLING),
    Op("argmax", State.ARGMAX, ResultKind.POSITION, REAL, None, Use.ROLLING),
    Op("first", State.FIRST, ResultKind.SAME, COMPLEX, None),
    Op("last", State.LAST, ResultKind.SAME, COMPLEX, None),
    Op("count", State.COUNT, ResultKind.COUNT, COMPLEX, 0, Use.ROLLING),
)
_WITHOUT_NAN_FORM = (
    Op("count_nonzero", State.SUM, ResultKind.COUNT, COMPLEX, 0),
    Op("any", State.ANY, ResultKind.TRUTH, COMPLEX, 0, Use.ROLLING | Use.SCAN),
    Op("all", State.ALL, ResultKind.TRUTH, COMPLEX, 1, Use.ROLLING | Use.SCAN),
    Op("and", State.AND, ResultKind.SAME, INTEGER, -1, Use.SCATTER | Use.ATOMIC),
    Op("or", State.OR, ResultKind.SAME, INTEGER, 0, Use.SCATTER | Use.ATOMIC),
    Op("xor", State.XOR, ResultKind.SAME, INTEGER, 0, Use.SCATTER | Use.ATOMIC),
    Op("logsumexp", State.LOGSUMEXP, ResultKind.MEAN, REAL, -np.inf, Use.SCAN),
)
_QUANTILES = (
    Op("median", State.ORDER, ResultKind.MEAN, REAL, None, Use.ROLLING | Use.WEIGHTS),
    Op("quantile", State.ORDER, ResultKind.MEAN, REAL, None, Use.ROLLING | Use.WEIGHTS),
)
_OF_EQUAL_VALUES = (
    Op("mode", State.ORDER, ResultKind.SAME, REAL, None, skips_nan=True),
    Op("nunique", State.ORDER, ResultKind.COUNT, REAL, 0, skips_nan=True),
)


def _table(with_nan_form: tuple[Op, ...], others: tuple[Op, ...] = ()) -> dict[str, Op]:
    nan_forms = (
        op._replace(name="nan" + op.name, skips_nan=True, uses=op.uses & ~(Use.ATOMIC | Use.FOLD))
        for op in with_nan_form
    )
    return {op.name: op for op in (*with_nan_form, *others, *nan_forms)}


OPS = _table(
    tuple(op._replace(uses=op.uses | Use.SCAN) for op in _WITH_NAN_FORM), _WITHOUT_NAN_FORM
)
ORDER_OPS = _table(_QUANTILES, _OF_EQUAL_VALUES)
_REDUCING = OPS | ORDER_OPS
_EWM = Op("ewm", State.EWM, ResultKind.MEAN, REAL, None, Use.SCAN)
_RANK = Op("rank", State.ORDER, ResultKind.SPREAD, REAL, None, Use.ROLLING)
ALL_OPS = _REDUCING | _table((_EWM, _RANK))  # "ewm" is only scanned, and "rank" only rolled
# Variances about a given mean, which takes the place of the weights.
ABOUT_MEAN = {
    op.name: op._replace(state=State.VARABOUT) for op in OPS.values() if op.state is State.VAR
}
# Assignment is no reduction: its kernels move bytes of any type, and it has no state.
SET = Op("set", State.LAST, ResultKind.SAME, COMPLEX, 0, Use.SCATTER | Use.FOLD)


@lru_cache
def ops_for(use: Use) -> dict[str, Op]:
    return {op.name: op for op in (SET, *ALL_OPS.values()) if use in op.uses}


def with_nan_forms(*names: str) -> frozenset[str]:
    return frozenset(names) | {f"nan{name}" for name in names}


SPREADS, QUANTILES = with_nan_forms("var", "std"), with_nan_forms("quantile")
WITH_DDOF = SPREADS | with_nan_forms("cov", "skew", "kurtosis")


def as_op(who: str, name: Any, use: Use | None = None) -> Op:
    choices = _REDUCING if use is None else ops_for(use)
    check_choice(who, "op", name, choices)
    return choices[name]


class NotNumbers(TypeError):
    """An op must take the values as words, as _engine/first_last.py describes."""


def picks_non_numeric(op: Op, dtype: DType) -> bool:
    is_opaque = numeric_kind(dtype) is None and not is_time(dtype)
    return is_opaque and op.state in (State.FIRST, State.LAST)


def require_weighted(who: str, op: Op) -> None:
    if Use.WEIGHTS not in op.uses:
        able = ", ".join(f'"{x}"' for x in ops_for(Use.WEIGHTS) if not x.startswith("nan"))
        raise ValueError(
            f'{who}: weights go with {able} and their nan forms only, not with "{op.name}"'
        )


def require_other(who: str, op: Op, has_other: bool, has_weights: bool) -> None:
    """Require `other` for the ops of two arrays, and refuse it for the rest."""
    if has_other and op.state is not State.COMOMENTS:
        raise ValueError(
            f'{who}: other goes with "cov", "corr", "slope" and their nan forms only, not with '
            f'"{op.name}"'
        )
    if not has_other and op.state is State.COMOMENTS:
        raise ValueError(
            f'{who}: "{op.name}" needs a second array, as other='
            + ", and takes no weights" * has_weights
        )


def default_type(op: Op, dtype: DType) -> DType:
    """The type of an op's result, as NumPy has it."""
    result_kind, dtype = op.result_kind, native(dtype)
    if result_kind is ResultKind.SAME:
        return dtype
    if result_kind in INTEGRAL:
        return BOOL if result_kind is ResultKind.TRUTH else INT64
    if numeric_kind(dtype) is INTEGER:
        if result_kind is ResultKind.TOTAL:
            return UINT64 if dtype.kind == "u" else INT64
        return FLOAT64
    if result_kind is ResultKind.SPREAD and dtype.kind == "c":
        return np.dtype(dtype.char.lower())  # the type of its real part
    return dtype


class Exact(NamedTuple):
    """How a sum or a mean is rounded only once; _kernels/ops/exact.h has its states."""

    narrow: bool  # the result has less precision than a double
    splits: bool = False  # the values are 64-bit integers, and each is taken as two doubles
    fixed_point: bool = False  # the slow pass; the fast one keeps estimates
    dry_run: bool = False  # write nothing, only to see whether NeedsSlowPass is raised

    @property
    def prefix(self) -> str:
        return ("fixed" if self.fixed_point else "estimated") + "split" * self.splits


class Overflow(NamedTuple):
    """Says that a sum or a product of integers must be refused if it leaves its type."""

    who: str
    dtype: DType  # of the result
    safe_count: int  # so many values cannot overflow, whatever they are
    # The CPU's kernel looks at the values as it adds them. It raises NeedsSlowPass for one of over
    # 32 bits, and without those there are too few values to overflow.
    watched: bool = False


class Reduction(NamedTuple):
    """An op, as a backend computes it for particular types."""

    state: State
    domain: DType  # what it computes in: int64 for any integers, float64 or complex128
    skips_nan: bool = False
    cast_to: DType | None = None  # what values are cast to first
    ones: bool = False  # every value counts as 1, and so need not be read
    take_sqrt: bool = False
    ddof: float = 0
    initial: Scalar | None = None  # takes part in every result
    fill: Scalar | None = None  # the result of no values, in the result's type
    to_states: bool = False  # end in stored states, not in results
    exact: Exact | None = None
    unfilled: str = ""  # the error if a result has no values; `fill` then only marks those
    overflow: Overflow | None = None
    moment: Moment = Moment.COUNT
    # For COMOMENTS: 1 if the values are 64-bit integers, plus 2 if those of `other` are.
    whole: int = 0

    @property
    def kernel_name(self) -> str:
        """As _kernels/ops/lists.h spells it."""
        total = self.exact.prefix if self.exact else ""
        return "nan" * self.skips_nan + total + self.state.name.lower() + str(self.whole or "")


def _compared_in(source: DType, target: DType) -> DType:
    """The type in which to find an extreme of `source` integers, for a result of type `target`.

    Narrowing them first could change their order, so it is the common type of the two. int64 and
    uint64 have none. The values then keep their own, and `bounded` in reducing.py deals with an
    initial or old value of the result's type.
    """
    common = np.promote_types(source, target)
    return common if numeric_kind(common) is INTEGER else native(source)


def rounded_mean(op: Op, source: DType, dtype: DType) -> Reduction | None:
    """How to compute a mean of integers for an integer `dtype`; None for any other call."""
    if op.state is not State.MEAN or source.kind not in "biu" or dtype.kind not in "iu":
        return None
    unsigned = native(source) == UINT64  # a stored state has to know that it has no sign
    return Reduction(State.ROUNDEDMEAN, INT64, cast_to=UINT64 if unsigned else None)


def paired_reduction(who: str, op: Op, source: DType, target: DType) -> Reduction:
    """For a mean or a variance with a second array; `source` is the common type of the two."""
    if require_number(who, "the data", source) is COMPLEX:
        raise TypeError(
            f'{who}: "{op.name}" with weights or a given mean needs real numbers, not {source}; '
            "take the real and the imaginary parts apart"
        )
    require_castable(who, f'the result of "{op.name}"', FLOAT64, target)
    return Reduction(PAIRED[op.state], COMPLEX128, op.skips_nan, take_sqrt=op.take_sqrt)


def related_reduction(who: str, op: Op, values: DType, other: DType, target: DType) -> Reduction:
    """For an op of two arrays. Each is read in its own type, so that no integer is rounded."""
    kinds = require_number(who, "the data", values), require_number(who, "other", other)
    if COMPLEX in kinds:
        found = values if kinds[0] is COMPLEX else other
        raise TypeError(f'{who}: "{op.name}" needs real numbers, not {found}')
    require_castable(who, f'the result of "{op.name}"', FLOAT64, target)
    is_whole = [x.kind in "iu" and x.itemsize == 8 for x in (values, other)]
    return Reduction(
        State.COMOMENTS,
        COMPLEX128,
        op.skips_nan and REAL in kinds,
        moment=op.moment,
        whole=is_whole[0] + 2 * is_whole[1],
    )


def _on_times(who: str, op: Op, source: DType, target: DType) -> Reduction:
    """The Reduction for dates or durations, which the kernels take as int64."""
    adds = op.state in (State.SUM, State.MEAN) and op.result_kind is not ResultKind.COUNT
    if not (op.state in (*EXTREMES, *POSITIONAL, State.COUNT) or (adds and source.kind == "m")):
        advice = "; subtract a date from them first" if adds else ""
        raise TypeError(f'{who}: "{op.name}" cannot take values of type {source}{advice}')
    if op.result_kind in INTEGRAL:
        require_number(who, "the result", target)
    elif native(target) != native(source):
        raise TypeError(f'{who}: "{op.name}" of {source} keeps that type, and cannot give {target}')
    state = State.ROUNDEDMEAN if op.state is State.MEAN else op.state
    return Reduction(state if op.skips_nan else _NAT_WINS.get(state, state), INT64, op.skips_nan)


@lru_cache(maxsize=1024)
def reduction_for(who: str, op: Op, source: DType, target: DType) -> Reduction:
    """How to compute an op on `source` values, for a result of type `target`."""
    can_be_missing = numeric_kind(source) in (REAL, COMPLEX) or is_time(source)
    if op.state is State.COUNT and not (op.skips_nan and can_be_missing):
        require_movable(who, "the data", source)
        require_number(who, "the result", target)
        return Reduction(State.SUM, INT64, cast_to=BOOL, ones=True)
    if is_time(source):
        return _on_times(who, op, source, target)
    kind = require_number(who, "the data", source)
    require_castable(who, f'the result of "{op.name}"', default_type(op, source), target)
    wanted = require_number(who, "the result", target)
    state = op.state
    result_kind = op.result_kind
    cast_to = None
    if result_kind is ResultKind.SAME:
        compares = state in EXTREMES and wanted is INTEGER
        cast_to, kind = _compared_in(source, target) if compares else native(target), wanted
    elif state is State.COUNT:
        pass  # nancount looks for NaN in the values' own kind
    elif result_kind in (ResultKind.TRUTH, ResultKind.COUNT) or (
        result_kind is ResultKind.TOTAL and target == BOOL
    ):
        cast_to, kind = BOOL, INTEGER
    elif result_kind in (ResultKind.TOTAL, ResultKind.MEAN) and op.takes is COMPLEX:
        kind = wanted
    elif result_kind is ResultKind.SPREAD and kind is INTEGER and source.itemsize == 8:
        cast_to = native(source)  # a float64 would round them before the centre is subtracted
    elif result_kind in (ResultKind.MEAN, ResultKind.SPREAD):
        kind = max(kind, REAL)
    elif source.kind == "u":  # a stored state has to know that its value has no sign
        cast_to = native(source)
    if kind > op.takes:
        needs = "integers or booleans" if op.takes is INTEGER else "real numbers"
        found = source if cast_to is None else cast_to
        raise TypeError(f'{who}: "{op.name}" needs {needs}, not {found}')
    if cast_to is not None and cast_to == BOOL:
        state = _ON_BOOLEANS.get(state, state)
    # As in NumPy, nanvar of integers is var: with too large a ddof it is infinite, not NaN.
    skips_nan = (
        op.skips_nan
        and (numeric_kind(source) if result_kind is ResultKind.SPREAD else kind) != INTEGER
    )
    return Reduction(
        state, DOMAINS[kind], skips_nan, cast_to, take_sqrt=op.take_sqrt, moment=op.moment
    )
