"""The names and labels of an array's axes: pandas' indexes, and dimensions and coordinates.

fastidx matches arrays by position. That is right only if their names and labels do not differ.
"""

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .kinds import is_range_index, kind_of

_UNLABELLED = (np.ndarray, type(None), bool, int, float, list, tuple)


class Axis(NamedTuple):
    name: Any  # None if it has none
    labels: Any  # an Index of pandas, a range in place of its RangeIndex, or None
    length: int


Axes: TypeAlias = tuple[Axis, ...]  # empty for an array that has no names and no labels


class Origin(NamedTuple):
    """What Labels or a plan remember of the columns that they were made from."""

    axes: Axes = ()
    # For each array of the index: None, or "keys" or "edges" and a tuple of their arrays.
    groups: tuple[Any, ...] = ()


def _dimensions(source: Any) -> Any:
    """The names of the dimensions of a variable of netCDF or zarr."""
    names = getattr(source, "dimensions", None)
    names = names or getattr(getattr(source, "metadata", None), "dimension_names", None)
    if not names and hasattr(source, "metadata") and hasattr(source, "attrs"):
        names = source.attrs.get("_ARRAY_DIMENSIONS")
    return names if isinstance(names, tuple | list) and len(names) == len(source.shape) else ()


def _labels(index: Any) -> object:
    """A RangeIndex becomes a range, which torch.compile can compare, and which needs no pandas."""
    return range(index.start, index.stop, index.step) if is_range_index(index) else index


def _are_equal(first: Any, second: Any) -> bool:
    if type(first) is range and type(second) is range:
        return first == second
    if type(first) is range or type(second) is range:
        steps, index = (first, second) if type(first) is range else (second, first)
        return bool(index.equals(sys.modules["pandas"].RangeIndex(steps)))
    return first is second or bool(first.equals(second))


def axes_of(value: Any) -> Axes:
    if type(value) in _UNLABELLED:
        return ()
    origin = getattr(type(value), "_origin", None)
    if type(origin) is Origin:
        return value._origin.axes  # type: ignore[no-any-return]
    kind = kind_of(value)
    if kind == "pandas" and hasattr(type(value), "loc"):
        return tuple([Axis(None, _labels(index), len(index)) for index in value.axes])
    if kind == "xarray":
        indexes = getattr(value, "indexes", {})
        return tuple(
            [
                Axis(d, _labels(indexes.get(d)), n)
                for d, n in zip(value.dims, value.shape, strict=True)
            ]
        )
    if kind == "file":
        return tuple(
            [Axis(d, None, n) for d, n in zip(_dimensions(value), value.shape, strict=False)]
        )
    return ()


def _names(axes: Axes) -> tuple[object, ...]:
    return tuple(axis.name for axis in axes if axis.name is not None)


def _require_pair(who: str, name: str, own: Axes, other: str, axes: Axes, shift: int) -> None:
    """Axis `d` of `own` goes with axis `d + shift` of `axes`."""
    for d, axis in enumerate(own):
        met = axes[d + shift] if 0 <= d + shift < len(axes) else Axis(None, None, 1)
        if axis.length != met.length and 1 not in (axis.length, met.length):
            continue  # the check of the shapes will refuse it
        if axis.name is not None and axis.name != met.name:
            clash = met.name is not None and axis.length == met.length != 1
            if clash or axis.name in _names(axes):
                raise ValueError(
                    f"{who}: {name} has the dimensions {_names(own)}, which do not line up with "
                    f"{_names(axes)} of {other}. fastidx matches axes by position, so rename or "
                    "transpose it, broadcast it with .broadcast_like(), or pass its bare values"
                )
        if axis.labels is None or met.labels is None or axis.length != met.length:
            continue
        if not _are_equal(axis.labels, met.labels):
            what = "indexes" if axis.name is None else f"coordinates along {axis.name!r}"
            raise ValueError(
                f"{who}: {name} and {other} have different {what}, but fastidx matches entries by "
                "position. Align them first, as with .reindex_like(), or pass .to_numpy() if the "
                "positions do match"
            )


def require_same_axes(who: str, arrays: Iterable[tuple[str, Axes, int]]) -> None:
    """Refuse arrays whose axes differ in name or labels where they meet.

    Each is given as its name, its axes, and the place of the first among the axes of the call.
    """
    seen: list[tuple[str, Axes, int]] = []
    for name, own, start in arrays:
        for other, axes, first in seen if own else ():
            _require_pair(who, name, own, other, axes, start - first)
        # A long list of columns need not be compared pair by pair.
        if own and not any(first == start and _says_all(axes, own) for _, axes, first in seen):
            seen.append((name, own, start))


def _says_all(axes: Axes, own: Axes) -> bool:
    """Whether `axes`, which agree with `own`, have all of its names and labels."""
    return len(axes) == len(own) and all(
        a.length == b.length
        and b.name in (None, a.name)
        and (b.labels is None or a.labels is not None)
        for a, b in zip(axes, own, strict=True)
    )


def require_keys_as_labels(who: str, axis: Axis, keys: Any) -> None:
    """Refuse a table with a row for each key, if its index is neither the keys nor a range."""
    if axis.labels is None or type(axis.labels) is range or axis.length != len(keys):
        return
    if not np.array_equal(np.asarray(axis.labels), np.asarray(keys)):
        raise ValueError(
            f"{who}: the index of the table is not the keys of the labels, but its rows are taken "
            "by position. Reindex it by those keys, or pass .to_numpy() if the positions do match"
        )


def common_axes(who: str, name: str, arrays: Iterable[object]) -> Axes:
    """The axes of arrays that broadcast against each other, such as those of a tuple of keys."""
    each = [axes for axes in map(axes_of, arrays) if axes]
    if len(each) < 2:
        return each[0] if each else ()
    require_same_axes(who, [(f"an array of {name}", axes, -len(axes)) for axes in each])
    merged = []
    for d in range(-max(map(len, each)), 0):
        found = sorted((x[d] for x in each if len(x) >= -d), key=lambda axis: -axis.length)
        found = [axis for axis in found if axis.length == found[0].length]
        names, labels = ([x[k] for x in found if x[k] is not None] or [None] for k in (0, 1))
        merged.append(Axis(names[0], labels[0], found[0].length))
    return tuple(merged)
