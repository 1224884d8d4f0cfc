"""What a result holds where it has no values: the op's identity, NaN or NaT, or the `fill`."""

from typing import NamedTuple

import numpy as np

from .dtypes import BOOL, COMPLEX, REAL, fill_value, is_time, native, numeric_kind
from .ops import Op, ResultKind, State
from .specs import DType, Scalar

PASS_FILL = "Pass fill= for such places"


class Fill(NamedTuple):
    """The fields of the same names in a Reduction or an OrderSpec."""

    fill: Scalar
    unfilled: str = ""


def _wrapped(number: float, dtype: DType) -> Scalar:
    return Scalar.of(np.asarray(number).astype(native(dtype)).astype(dtype))


def gap_of(dtype: DType) -> Scalar | None:
    """NaN or NaT, or None if the type has neither."""
    if is_time(dtype):
        return Scalar.of(np.array("NaT", dtype))
    return _wrapped(np.nan, dtype) if numeric_kind(dtype) in (REAL, COMPLEX) else None


def given_or_gap(who: str, fill: object, dtype: DType) -> Scalar | None:
    return gap_of(dtype) if fill is None else fill_value(who, fill, dtype)


def identity_of(op: Op, dtype: DType) -> Scalar:
    assert op.empty is not None
    return _wrapped(op.empty, dtype)


def no_position(dtype: DType) -> Scalar:
    """What the kernels give for the position among no values."""
    return _wrapped(-1, dtype)


def _marker(op: Op, dtype: DType) -> Scalar:
    """A value that the op's results seldom have."""
    if op.result_kind is ResultKind.POSITION:
        return no_position(dtype)
    if dtype == BOOL:
        return _wrapped(op.state is State.MIN, dtype)
    limits = np.iinfo(dtype)
    unlikely = {State.MIN: limits.max, State.MAX: limits.min}.get(op.state, limits.max // 3 * 2)
    return Scalar.of(np.array(unlikely, dtype))


def no_values(who: str, op: Op, dtype: DType, advice: str = PASS_FILL) -> str:
    """The error for a result without values; `{place}` stands for where it is."""
    cause = "has no values"
    if op.skips_nan and op.result_kind is ResultKind.POSITION:
        cause += " (All-NaN slice encountered)"  # in NumPy's words
    return (
        f'{who}: {{place}} {cause}, and a result of "{op.name}" in {dtype} cannot be NaN. '
        f"Nothing was written.\n{advice}."
    )


def fill_of(
    who: str,
    op: Op,
    dtype: DType,
    fill: object = None,
    may_be_empty: bool = True,
    advice: str = PASS_FILL,
) -> Fill:
    """The fill of a result of this type. Without `may_be_empty`, every result has values."""
    if fill is None and op.empty is not None:
        return Fill(identity_of(op, dtype))
    if (held := given_or_gap(who, fill, dtype)) is not None:
        return Fill(held)
    return Fill(_marker(op, dtype), no_values(who, op, dtype, advice) if may_be_empty else "")


def no_label(who: str, dtype: DType) -> str:
    """The error for an entry without a label; `{place}` stands for where it is."""
    return (
        f"{who}: entry {{place}} has no label, and a result in {dtype} cannot be NaN. Nothing was "
        f"written.\n{PASS_FILL}."
    )
