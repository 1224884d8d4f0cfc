"""Importing this adds the accessor `.fx` to xarray's DataArray and Dataset."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ._api.groups import group_reduce
from ._api.labels import Labels, factorize
from ._api.parameters import documented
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
    """The attribute `.fx` of a DataArray or a Dataset: fastidx's functions by named dimensions.

    Results keep the attributes, and the coordinates that still apply. They are lazy if Dask backs
    the data. A Dataset's variables that have none of the named dimensions stay as they are.

    Examples
    --------
    >>> rain = xr.DataArray([[1.0, 3.0], [5.0, 9.0]], dims=("day", "place"))
    >>> rain.fx.reduce("max", "place").dims
    ('day',)
    """

    def __init__(self, data: Any) -> None:
        self._data = data

    def reduce(
        self, op: Ops, dim: Hashable | Iterable[Hashable] | None = None, **keywords: Any
    ) -> Any:
        """Reduce over some dimensions, as `fx.reduce` does over axes.

        Parameters
        ----------
        op : str or tuple of str
            Any op of `fx.reduce`. A tuple of ops gives a tuple of results.
        dim : str or sequence of str, optional
            The dimensions to reduce. By default, all of them.
        **keywords
            Those of `fx.reduce`, except `axis`, `out` and `keepdims`. `weights`, `where` and `mean`
            are DataArrays, and are matched by the names of their dimensions.

        Returns
        -------
        DataArray, Dataset or tuple of them
            Without the reduced dimensions.

        Examples
        --------
        >>> rain = xr.DataArray([[1.0, 3.0], [5.0, 9.0]], dims=("day", "place"))
        >>> rain.fx.reduce("mean", "place", weights=xr.DataArray([3, 1], dims="place")).values
        array([1.5, 6. ])
        """
        dims, data = self._dims("reduce", dim), self._aligned("reduce", keywords)

        def of_one(x: Any, named: dict[str, Any]) -> tuple[Any, Dims]:
            axes = tuple(x.get_axis_num(d) for d in dims if d in x.dims)
            return reduce(x.data, op, axes, **named), tuple(d for d in x.dims if d not in dims)

        return _mapped(data, dims, op, keywords, of_one, _coords_without(data, dims))

    @documented
    def group_reduce(self, group: Any, op: Ops = "sum", **keywords: Any) -> Any:
        """Reduce the values that share a key, as xarray's `groupby` does.

        Parameters
        ----------
        group : str or DataArray
            The keys: a DataArray in memory, over one or more of the dimensions, or the name of one,
            such as "time.month".
        $group_op
        **keywords
            Those of `fx.group_reduce`, except `axis` and `out`. `weights` is a DataArray.

        Returns
        -------
        DataArray, Dataset or tuple of them
            The group's dimensions are replaced by one with its name, whose coordinate is the keys.

        Examples
        --------
        >>> rain = xr.DataArray([1, 2, 4], {"city": ("day", ["Oslo", "Lima", "Oslo"])}, "day")
        >>> totals = rain.fx.group_reduce("city")
        >>> totals.city.values.tolist(), totals.values
        (['Lima', 'Oslo'], array([2, 5]))
        """
        keys = self._labelling("group_reduce", "group", group)
        dims = keys.dims
        name = "group" if keys.name is None else keys.name
        by = factorize(keys.data)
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

    @documented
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
        """Reduce each sliding window, as `fx.rolling` does.

        Parameters
        ----------
        windows : dict
            The size of a window along each dimension: a number of places, or a duration along the
            dimension's coordinate.
        op : str or tuple of str, default "mean"
            Any op of `fx.rolling`. A tuple of ops gives a tuple of results.
        align : {"trailing", "center", "leading", "valid"}, default "trailing"
            Where each place's window lies. With "valid" only whole windows count, and each has the
            coordinates of its last place.
        $step $accessor_by
        on : str or DataArray, optional
            The times or positions that the size is measured along, or their name. For a duration,
            the default is the dimension's coordinate.
        **keywords
            Those of `fx.rolling`, except `axis`, `out` and `pad`.

        Returns
        -------
        DataArray, Dataset or tuple of them
            With the same dimensions.

        Examples
        --------
        >>> xr.DataArray([1, 2, 4], dims="day").fx.rolling({"day": 2}, "sum").values
        array([1, 3, 6])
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

    @documented
    def scan(self, op: str, dim: Hashable, *, by: Any = None, **keywords: Any) -> Any:
        """A running statistic along a dimension, as `fx.scan` gives along an axis.

        Parameters
        ----------
        op : str
            Any op of `fx.scan`.
        dim : str
            The dimension to run along.
        $accessor_by
        **keywords
            Those of `fx.scan`, except `axis` and `out`.

        Returns
        -------
        DataArray or Dataset
            With the same dimensions and coordinates.

        Examples
        --------
        >>> xr.DataArray([1, np.nan, 4], dims="day").fx.scan("nanlast", "day").values
        array([1., 1., 4.])
        """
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
        found = self._data[given] if isinstance(given, str) else given
        if not isinstance(found, xr.DataArray) or not found.ndim:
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
