"""Importing this adds the accessor `.fx` to xarray's DataArray and Dataset."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ._api.groups import group_reduce
from ._api.labels import Labels, factorize
from ._api.reduce import reduce
from ._api.scan import scan
from ._api.windows import rolling
from ._model.arguments import as_integers

__all__ = ["Accessor"]

Dims = tuple[Hashable, ...]
Ops = str | tuple[str, ...]
_NAMED = ("weights", "where", "mean")  # the keywords that take a DataArray


def _is_duration(size: Any) -> bool:
    return isinstance(size, np.timedelta64) or hasattr(size, "total_seconds")


@xr.register_dataarray_accessor("fx")
@xr.register_dataset_accessor("fx")
class Accessor:
    """fastidx's functions by the names of dimensions. Other keywords are those of the function.

    Results keep the attributes, and the coordinates that still apply. They are lazy if Dask backs
    the data. A Dataset's variables that have none of the dimensions stay as they are.
    """

    def __init__(self, data: Any) -> None:
        self._data = data

    def reduce(
        self, op: Ops, dim: Hashable | Iterable[Hashable] | None = None, **keywords: Any
    ) -> Any:
        """`fx.reduce` over one dimension, several, or all. `weights` and `where` are DataArrays."""
        dims, data = self._dims("reduce", dim), self._aligned("reduce", keywords)

        def of_one(x: Any, named: dict[str, Any]) -> tuple[Any, Dims]:
            axes = tuple(x.get_axis_num(d) for d in dims if d in x.dims)
            return reduce(x.data, op, axes, **named), tuple(d for d in x.dims if d not in dims)

        return _mapped(data, dims, op, keywords, of_one, _coords_without(data, dims))

    def group_reduce(self, group: Any, op: Ops = "sum", **keywords: Any) -> Any:
        """`fx.group_reduce` by a coordinate's name, such as "time.month", or by a DataArray.

        The group's dimensions give way to one of its name, with its values as the coordinate.
        """
        keys = self._labelling("group_reduce", "group", group)
        dims, name, by = (
            keys.dims,
            "group" if keys.name is None else keys.name,
            factorize(keys.data),
        )
        data = self._aligned("group_reduce", keywords, "exact")
        if name in data.dims and name not in dims:
            raise ValueError(f"group_reduce: the group is named {name!r}, as another dimension is")

        def arranged(own: Dims) -> Dims:
            """The group's dimensions side by side; where the one is, or else last."""
            return own if len(dims) == 1 else (*(d for d in own if d not in dims), *dims)

        def of_one(x: Any, named: dict[str, Any]) -> tuple[Any, Dims]:
            axis = x.get_axis_num(dims[0])
            found = group_reduce(x.data, by, op, axis=axis, **named)
            return found, (*x.dims[:axis], name, *x.dims[axis + len(dims) :])

        coords = _coords_without(data, dims).assign({name: (name, by.keys, keys.attrs)})
        return _mapped(data, dims, op, keywords, of_one, coords, arranged)

    def rolling(
        self,
        windows: Mapping[Hashable, Any],
        op: Ops = "mean",
        *,
        align: str = "trailing",
        step: Any = 1,
        by: Any = None,
        on: Any = None,
        **keywords: Any,
    ) -> Any:
        """`fx.rolling`, with a size for each dimension. A duration goes by the coordinate.

        With `align="valid"`, a window has the coordinates of its last place.
        """
        if not isinstance(windows, Mapping) or "pad" in keywords:
            raise TypeError("rolling: it takes a dict of a size for each dimension, and no pad")
        dims, data = self._dims("rolling", tuple(windows)), self._aligned("rolling", keywords)
        steps = as_integers("rolling", "step", step)
        hops = dict(zip(dims, steps * len(dims) if len(steps) == 1 else steps, strict=True))
        on = dims[0] if on is None and any(map(_is_duration, windows.values())) else on
        lines: dict[str, Any] = {
            "by": self._by("rolling", by, dims),
            "on": None if on is None else self._line("rolling", "on", on, dims),
        }

        def of_one(x: Any, named: dict[str, Any]) -> tuple[Any, Dims]:
            own = [d for d in dims if d in x.dims]
            size = windows[own[0]] if len(own) == 1 else tuple(windows[d] for d in own)
            geometry = {
                "axis": x.get_axis_num(own),
                "step": tuple(hops[d] for d in own),
                "align": align,
            }
            return rolling(x.data, size, op, **geometry, **lines, **named), x.dims

        picks = {
            d: slice(
                windows[d] - 1 if align == "valid" and on is None else 0, None, max(hops[d], 1)
            )
            for d in dims
        }
        coords = data.coords.to_dataset().isel(picks, missing_dims="ignore").coords
        return _mapped(data, dims, op, keywords, of_one, coords)

    def scan(self, op: str, dim: Hashable, *, by: Any = None, **keywords: Any) -> Any:
        """`fx.scan` along a dimension; `by` is a coordinate's name or a DataArray along that."""
        dims, data = self._dims("scan", (dim,)), self._aligned("scan", keywords)
        labels = self._by("scan", by, dims)

        def of_one(x: Any, named: dict[str, Any]) -> tuple[Any, Dims]:
            return scan(x.data, op, axis=x.get_axis_num(dim), by=labels, **named), x.dims

        return _mapped(data, dims, op, keywords, of_one, data.coords)

    def _dims(self, who: str, dim: Any) -> Dims:
        if dim is None or dim is ...:
            return tuple(self._data.dims)
        dims = tuple(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else (dim,)
        for each in dims:
            if each not in self._data.dims:
                raise ValueError(
                    f"{who}: there is no dimension {each!r}, only {tuple(self._data.dims)}"
                )
        return dims

    def _aligned(self, who: str, keywords: dict[str, Any], join: Any = "inner") -> Any:
        """The data, aligned with the DataArrays among the keywords, which are replaced too."""
        for name in ("axis", "out", "keepdims"):
            if name in keywords:
                raise TypeError(f"{who}: the accessor goes by names, and takes no {name}")
        names = [
            name
            for name in _NAMED
            if np.ndim(keywords.get(name, 0)) or isinstance(keywords.get(name), xr.DataArray)
        ]
        for name in names:
            if not isinstance(keywords[name], xr.DataArray):
                raise TypeError(
                    f"{who}: {name} must be a DataArray, so that its dimensions have names"
                )
        data, *others = xr.align(self._data, *map(keywords.get, names), join=join, copy=False)
        keywords.update(zip(names, others, strict=True))
        return data

    def _labelling(self, who: str, name: str, given: Any) -> Any:
        """A DataArray over some of the dimensions, from itself or its name."""
        found = (
            given
            if isinstance(given, xr.DataArray)
            else self._data[given]
            if isinstance(given, str)
            else None
        )
        if found is None or not found.ndim:
            raise TypeError(
                f"{who}: {name} must be a DataArray with dimensions, or the name of one"
            )
        self._dims(who, found.dims)
        return xr.align(self._data, found, join="exact", copy=False)[1]

    def _line(self, who: str, name: str, given: Any, dims: Dims) -> Any:
        found = self._labelling(who, name, given)
        if found.dims != dims:
            raise ValueError(
                f"{who}: {name} has the dimensions {found.dims}, but must have just one of {dims}"
            )
        return found.data

    def _by(self, who: str, by: Any, dims: Dims) -> Labels | None:
        return None if by is None else factorize(self._line(who, "by", by, dims))


def _coords_without(data: Any, dims: Dims) -> Any:
    return data.coords.to_dataset().drop_dims(dims, errors="ignore").coords


def _mapped(
    data: Any,
    dims: Dims,
    op: Ops,
    keywords: dict[str, Any],
    of_one: Callable[[Any, dict[str, Any]], tuple[Any, Dims]],
    coords: Any,
    arranged: Callable[[Dims], Dims] = tuple,
) -> Any:
    """Call `of_one(variable, keywords)` on each variable, for its results and their dimensions."""
    several, q = isinstance(op, tuple | list), keywords.get("q")
    ops = tuple(op) if several else (str(op),)
    others = {
        name: x.variable
        for name, x in keywords.items()
        if name in _NAMED and isinstance(x, xr.DataArray)
    }
    sizes = {d: n for x in (*others.values(), data) for d, n in x.sizes.items()}

    def results(x: Any) -> list[Any]:
        if isinstance(data, xr.Dataset) and not set(dims) & set(x.dims):
            return [x] * len(ops)
        order = arranged(
            tuple(dict.fromkeys(d for each in (x, *others.values()) for d in each.dims))
        )
        named = keywords | {name: each.set_dims(order).data for name, each in others.items()}
        found, own = of_one(x.set_dims({d: sizes[d] for d in order}), named)
        return [
            xr.Variable(("quantile", *own) if np.ndim(y) > len(own) else own, y, x.attrs)
            for y in (found if several else (found,))
        ]

    def coords_for(name: str) -> Any:
        return coords.assign(quantile=np.asarray(q, float)) if name.endswith("quantile") else coords

    if isinstance(data, xr.Dataset):
        each = {
            name: results(x.variable) for name, x in data.data_vars.items() if name not in coords
        }
        made = [
            xr.Dataset({name: own[k] for name, own in each.items()}, coords_for(ops[k]), data.attrs)
            for k in range(len(ops))
        ]
    else:
        pairs = zip(results(data.variable), ops, strict=True)
        made = [
            xr.DataArray(x, coords_for(name), name=data.name, attrs=data.attrs) for x, name in pairs
        ]
    return tuple(made) if several else made[0]
