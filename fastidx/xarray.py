"""Importing this adds the accessor `.fx` to xarray's DataArray and Dataset."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ._api.groups import group_reduce
from ._api.neighbours import rank
from ._api.parameters import documented
from ._api.reduce import reduce
from ._families.reduce.windows import ALIGNMENTS
from ._frameworks.xarray.arguments import Dims, as_dims, as_line, as_steps, split_operands
from ._frameworks.xarray.gaps import Keyed, keyed, rolled, scanned, shifted, with_gaps
from ._frameworks.xarray.groups import OCCURRING, as_groups, spread
from ._frameworks.xarray.variables import Job, as_variables, results_of
from ._model.arguments import as_integer, as_integers, check_choice
from ._model.ops import ALL_OPS, Op, Use, as_op
from ._model.reduce_options import as_ops

__all__ = ["Accessor"]

Ops = str | tuple[str, ...]


def _is_duration(size: object) -> bool:
    return isinstance(size, np.timedelta64) or hasattr(size, "total_seconds")


def _names(ops: tuple[Op, ...]) -> tuple[str, ...]:
    return tuple(op.name for op in ops)


def _coords_without(data: Any, dims: Dims) -> Any:
    return data.coords.to_dataset().drop_dims(dims, errors="ignore").coords


@xr.register_dataarray_accessor("fx")
@xr.register_dataset_accessor("fx")
class Accessor:
    """The attribute `.fx` of a DataArray or a Dataset: fastidx's functions by named dimensions.

    Results keep the attributes, and the coordinates that still apply. They are lazy if Dask backs
    the data. An argument that is a DataArray must have the data's own coordinates.

    Examples
    --------
    >>> rain = xr.DataArray([[1.0, 3.0], [5.0, 9.0]], dims=("day", "place"))
    >>> rain.fx.reduce("max", "place").dims
    ('day',)
    """

    def __init__(self, data: Any) -> None:
        self._data = data

    @documented
    def reduce(
        self,
        op: Ops,
        dim: Hashable | Iterable[Hashable] | None = None,
        *,
        keep_attrs: bool | None = None,
        **keywords: Any,
    ) -> Any:
        """Reduce over some dimensions, as `fx.reduce` does over axes.

        Parameters
        ----------
        op : str or tuple of str
            Any op of `fx.reduce`. A tuple of ops gives a tuple of results.
        dim : str or sequence of str, optional
            The dimensions to reduce. By default, all of them.
        $keep_attrs
        **keywords
            Those of `fx.reduce`, except `axis`, `out` and `keepdims`. `weights`, `other`, `where`
            and `mean` are DataArrays, and are matched by the names of their dimensions.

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
        data = self._data
        dims, operands = as_dims("reduce", data, dim), split_operands("reduce", data, keywords)

        def along(x: Any, ops: tuple[Op, ...], named: dict[str, Any]) -> list[Any]:
            axes = tuple(x.get_axis_num(d) for d in dims if d in x.dims)
            found = reduce(x.data, _names(ops), axes, **named)
            return as_variables(found, tuple(d for d in x.dims if d not in dims))

        job = Job("reduce", as_ops("reduce", op), dims, keywords, operands, along, {})
        return self._results(job, op, _coords_without(data, dims), keep_attrs)

    @documented
    def group_reduce(
        self,
        group: Any,
        op: Ops = "sum",
        *,
        broadcast: bool = False,
        keep_attrs: bool | None = None,
        **keywords: object,
    ) -> Any:
        """Reduce the values that share a key, as xarray's `groupby` does.

        Parameters
        ----------
        group : str, DataArray, list or dict
            The keys: a DataArray in memory, over one or more of the dimensions, or the name of one,
            such as "time.month". Places whose key is NaN are left out. A list has several of them,
            and a dict has one of `xarray.groupers` for each name.
        $group_op
        broadcast : bool, default False
            Whether to give each place the result of its group.
        $keep_attrs
        **keywords
            Those of `fx.group_reduce`, except `axis` and `out`. `weights`, `other` and `where` are
            DataArrays.

        Returns
        -------
        DataArray, Dataset or tuple of them
            The groups' dimensions are replaced by one for each group, whose coordinate is its keys.
            With `broadcast`, it has the data's own dimensions and coordinates.

        Examples
        --------
        >>> rain = xr.DataArray([1, 2, 4], {"city": ("day", ["Oslo", "Lima", "Oslo"])}, "day")
        >>> totals = rain.fx.group_reduce("city")
        >>> totals.city.values.tolist(), totals.values
        (['Lima', 'Oslo'], array([2, 5]))
        """
        who, data = "group_reduce", self._data
        groups, operands = as_groups(who, data, group), split_operands(who, data, keywords)
        by, dims = groups.labels, groups.dims
        for name in () if broadcast else groups.coords:
            if name in data.dims and name not in dims:
                raise ValueError(f"{who}: the group is named {name!r}, as another dimension is")

        def arranged(own: Dims) -> Dims:
            """The group's dimensions side by side; where the one is, or else last."""
            return own if len(dims) == 1 else (*(d for d in own if d not in dims), *dims)

        def along(x: Any, ops: tuple[Op, ...], named: dict[str, object]) -> list[Any]:
            axis = x.get_axis_num(dims[0])
            found = group_reduce(x.data, by, _names(ops), axis=axis, **named)
            return as_variables(found, (*x.dims[:axis], OCCURRING, *x.dims[axis + len(dims) :]))

        def finished(y: Any, x: Any) -> Any:
            if not broadcast:
                return spread(y, groups.grid, keywords.get("fill"))
            codes = xr.Variable(dims, by.codes)
            return spread(y, codes, keywords.get("fill")).transpose(..., *x.dims)

        coords = data.coords if broadcast else _coords_without(data, dims).assign(groups.coords)
        sizes: dict[Hashable, int] = {OCCURRING: by.size}
        job = Job(who, as_ops(who, op), dims, keywords, operands, along, sizes, arranged, finished)
        return self._results(job, op, coords, keep_attrs)

    @documented
    def rolling(
        self,
        windows: Mapping[Hashable, Any],
        op: Ops = "mean",
        *,
        align: str = "trailing",
        step: object = 1,
        by: object = None,
        on: object = None,
        min_count: int | None = None,
        fill: object = None,
        keep_attrs: bool | None = None,
        **keywords: object,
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
        min_count : int, optional
            A window with fewer values than this is a gap. By default a window needs all its values,
            as in xarray, or just one if it is measured along `on`.
        $accessor_fill $keep_attrs
        **keywords
            Those of `fx.rolling`, except `size`, `axis`, `out` and `pad`. `other` and `where`
            are DataArrays.

        Returns
        -------
        DataArray, Dataset or tuple of them
            With the same dimensions.

        Examples
        --------
        >>> xr.DataArray([1, 2, 4], dims="day").fx.rolling({"day": 2}, "sum").values
        array([nan,  3.,  6.])
        """
        who, data = "rolling", self._data
        if not isinstance(windows, Mapping) or keywords.keys() & {"size", "pad"}:
            raise TypeError(
                f"{who}: it takes a dict of a size for each dimension, and no size or pad"
            )
        if not windows:
            raise ValueError(f"{who}: windows is empty, but must name a dimension to slide along")
        check_choice(who, "align", align, ALIGNMENTS)
        dims, operands = as_dims(who, data, tuple(windows)), split_operands(who, data, keywords)
        steps = as_steps(who, step, dims)
        on = dims[0] if on is None and any(map(_is_duration, windows.values())) else on
        times = None if on is None else as_line(who, "on", data, on, dims)
        groups = self._by(who, by, dims)
        is_padded = on is not None or (align != "valid" and keywords.get("border") is None)
        least = None if min_count is None else as_integer(who, "min_count", min_count)
        if least is not None and least < 0:
            raise ValueError(f"{who}: min_count is {least}, but cannot be negative")
        keywords |= {} if fill is None else {"fill": fill}

        def along(x: Any, ops: tuple[Op, ...], named: dict[str, object]) -> list[Any]:
            own = [d for d in dims if d in x.dims]
            size = windows[own[0]] if len(own) == 1 else tuple(windows[d] for d in own)
            places = math.prod(as_integers(who, "size", size)) if on is None else 1
            if named.get("footprint") is not None:
                places = int(np.count_nonzero(np.asarray(named["footprint"])))
            needed = places if least is None else least
            named = named | {"size": size, "axis": x.get_axis_num(own), "align": align, "on": times}
            named["step"] = tuple(steps[d] for d in own)
            return rolled(x, ops, groups, needed, not is_padded and needed <= places, named)

        def window_ends(d: Hashable) -> slice:
            is_valid = align == "valid" and on is None
            first = as_integer(who, "size", windows[d]) - 1 if is_valid else 0
            return slice(first, None, max(steps[d], 1))  # `fx.rolling` refuses a smaller step

        picks = {d: window_ends(d) for d in dims}
        coords = data.coords.to_dataset().isel(picks, missing_dims="ignore").coords
        job = Job(who, as_ops(who, op), dims, keywords, operands, along)
        return self._results(job, op, coords, keep_attrs)

    @documented
    def scan(
        self,
        op: str,
        dim: Hashable,
        *,
        by: Any = None,
        on: object = None,
        fill: object = None,
        keep_attrs: bool | None = None,
        **keywords: object,
    ) -> Any:
        """A running statistic along a dimension, as `fx.scan` gives along an axis.

        Parameters
        ----------
        op : str
            Any op of `fx.scan`.
        dim : str
            The dimension to run along.
        $accessor_by
        on : str or DataArray, optional
            The times or positions that a `halflife` is measured along, or their name. For a
            duration, the default is the dimension's coordinate.
        $accessor_fill $keep_attrs
        **keywords
            Those of `fx.scan`, except `axis` and `out`. `other` and `where` are DataArrays.

        Returns
        -------
        DataArray or Dataset
            With the same dimensions and coordinates.

        Examples
        --------
        >>> xr.DataArray([1, np.nan, 4], dims="day").fx.scan("nanlast", "day").values
        array([1., 1., 4.])
        """
        who, data = "scan", self._data
        dims, operands = as_dims(who, data, (dim,)), split_operands(who, data, keywords)
        groups = self._by(who, by, dims)
        keywords |= {} if fill is None else {"fill": fill}
        on = dim if on is None and _is_duration(keywords.get("halflife")) else on
        keywords |= {} if on is None else {"on": as_line(who, "on", data, on, dims)}

        def along(x: object, ops: tuple[Op, ...], named: dict[str, object]) -> list[Any]:
            return [scanned(x, ops[0], dim, groups, named)]

        job = Job(who, (as_op(who, op, Use.SCAN),), dims, keywords, operands, along)
        return self._results(job, op, data.coords, keep_attrs)

    @documented
    def rank(
        self, dim: Hashable, *, by: Any = None, keep_attrs: bool | None = None, **keywords: Any
    ) -> Any:
        """The rank of each value along a dimension, as `fx.rank` gives along an axis.

        Parameters
        ----------
        dim : str
            The dimension to rank along.
        $accessor_by $keep_attrs
        **keywords
            Those of `fx.rank`, except `axis` and `out`.

        Returns
        -------
        DataArray or Dataset
            With the same dimensions and coordinates.

        Examples
        --------
        >>> xr.DataArray([7, np.nan, 4], dims="day").fx.rank("day").values
        array([ 2., nan,  1.])
        """
        split_operands("rank", self._data, dict(keywords))  # for its errors

        def ranked(x: Any, groups: Keyed) -> object:
            found = rank(x.data, axis=x.get_axis_num(dim), by=groups.labels, **keywords)
            return with_gaps(xr.Variable(x.dims, found), groups.has_key, None)

        return self._along("rank", ALL_OPS["rank"], dim, by, ranked, keep_attrs)

    @documented
    def shift(
        self,
        dim: Hashable,
        n: int = 1,
        *,
        by: Any = None,
        fill: object = None,
        keep_attrs: bool | None = None,
    ) -> Any:
        """Give each place the value that is n places earlier, as `fx.shift` does.

        Parameters
        ----------
        dim : str
            The dimension to shift along. Its coordinates stay where they are.
        n : int, default 1
            How many places to look back. A negative number looks ahead.
        $accessor_by $accessor_fill $keep_attrs

        Returns
        -------
        DataArray or Dataset
            With the same dimensions and coordinates.

        Examples
        --------
        >>> xr.DataArray([1, 2, 4], dims="day").fx.shift("day").values
        array([nan,  1.,  2.])
        """

        def moved(x: object, groups: Keyed) -> object:
            return shifted(x, n, dim, groups, fill)

        return self._along("shift", ALL_OPS["last"], dim, by, moved, keep_attrs)

    def _along(
        self,
        who: str,
        like: Op,
        dim: Hashable,
        by: object,
        function: Callable[[Any, Keyed], object],
        keep_attrs: bool | None,
    ) -> object:
        """Apply a function to each variable with the dimension, if the op `like` takes it."""
        dims = as_dims(who, self._data, (dim,))
        groups = self._by(who, by, dims)
        job = Job(who, (like,), dims, {}, {}, lambda x, *_: [function(x, groups)])
        return self._results(job, who, self._data.coords, keep_attrs)

    def _by(self, who: str, by: Any, dims: Dims) -> Keyed:
        return Keyed() if by is None else keyed(as_line(who, "by", self._data, by, dims), dims[0])

    def _results(self, job: Job, op: Ops, coords: object, keep_attrs: bool | None) -> object:
        made = results_of(job, self._data, coords, keep_attrs)
        return made[0] if isinstance(op, str) else tuple(made)
