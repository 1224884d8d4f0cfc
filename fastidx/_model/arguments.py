"""Checks of the arguments that many functions share: integers, axes, choices and shapes."""

import operator
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from .lengths import UNKNOWN, SymbolicLength, differ, known_true
from .specs import Shape


def as_integer(who: str, name: str, value: Any) -> int:
    """The value as an int, or a TypeError; booleans are refused. A symbolic length is kept."""
    if type(value) is int or isinstance(value, SymbolicLength):
        return value  # type: ignore[return-value]
    try:
        if not isinstance(value, bool | np.bool_):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{who}: {name} must be an integer, not {value!r}")


def require_real(who: str, name: str, value: object) -> None:
    is_number = isinstance(value, int | float | np.integer | np.floating)
    if not is_number or isinstance(value, np.timedelta64):  # which NumPy counts as an integer
        raise TypeError(f"{who}: {name} must be a number, not {value!r}")


def is_several(value: object) -> bool:
    """Whether an argument is a sequence, such as `axis=(0, 1)`, and not a single value."""
    if type(value) is int or isinstance(value, str):
        return False
    return isinstance(value, Iterable) and getattr(value, "ndim", None) != 0


def as_integers(who: str, name: str, value: Any) -> tuple[int, ...]:
    items = value if is_several(value) else (value,)
    return tuple(as_integer(who, name, item) for item in items)


def as_axis(who: str, axis: object, ndim: int) -> int:
    number = operator.index(as_integer(who, "axis", axis))
    if not -ndim <= number < ndim:
        raise np.exceptions.AxisError(number, ndim, who)
    return number % ndim


def as_axes(who: str, axis: object, ndim: int, repeats: bool = False) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(as_axis(who, item, ndim) for item in as_integers(who, "axis", axis))
    if not repeats and len(set(axes)) < len(axes):
        raise ValueError(f"{who}: axis={axis} names an axis twice")
    return axes


def with_ones(shape: Shape, axes: Collection[int]) -> Shape:
    """The shape with these axes cut to length 1, as `keepdims` leaves them."""
    return tuple(1 if d in axes else n for d, n in enumerate(shape))


def as_size(who: str, size: object) -> Shape:
    """The number of groups, for each array of labels."""
    sizes = as_integers(who, "size", size)
    if not sizes or any(known_true(n < 0) for n in sizes):
        raise ValueError(f"{who}: size is {size}, but must be 0 or more")
    return sizes


def check_choice(who: str, name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{who}: {name} is {value!r}, but must be one of: {', '.join(choices)}")


def broadcasts(own: Shape, shape: Shape) -> bool:
    """Whether `own` broadcasts to `shape`.

    As in NumPy's assignment, it may have extra leading axes of length 1.
    """
    padded = (1,) * (len(own) - len(shape)) + shape
    pairs = zip(own[::-1], padded[::-1], strict=False)
    return not any(known_true(n != m) and known_true(n != 1) for n, m in pairs)


def require_broadcast(who: str, name: str, own: Shape, shape: Shape, advice: str = "") -> None:
    if not broadcasts(own, shape):
        raise ValueError(
            f"{who}: {name} has shape {own}, which does not broadcast to {shape}{advice}"
        )


def common_shape(who: str, what: str, *shapes: Shape, error: type[Exception] = ValueError) -> Shape:
    longest = max(shapes, key=len)
    common = list(longest)
    for shape in shapes:
        for d, n in enumerate(shape, len(common) - len(shape)):
            if n is common[d] or known_true(n == 1):
                continue
            if known_true(common[d] == 1) or common[d] is UNKNOWN:
                common[d] = n
            elif known_true(n != common[d]):
                listed = ", ".join(map(str, shapes))
                raise error(f"{who}: {what} have shapes {listed}, which do not broadcast")
    return tuple(common)


def require_out_shape(who: str, out: Shape, result: Shape) -> None:
    if differ(out, result):
        raise ValueError(f"{who}: out has shape {out}, but the result has shape {result}")
