"""Making a call on each variable of a DataArray or a Dataset, and labelling the results."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..._api.reduce import reduce
from ..._model.dtypes import numeric_kind
from ..._model.ops import INTEGRAL, Op, ResultKind
from .arguments import Dims
from .encoding import encoded, is_arithmetic, is_text

_ERRORS = (TypeError, ValueError, OverflowError)
# For text, the ops that take these are left out.
_ARITHMETIC_KEYWORDS = frozenset(
    {"q", "interpolation", "method", "ddof", "correction", "dtype", "weights", "other", "mean"}
)


class Job(NamedTuple):
    """One call of the accessor."""

    who: str
    ops: tuple[Op, ...]
    dims: Dims  # that it works along
    keywords: dict[str, Any]
    operands: dict[str, Any]  # the keywords that are Variables
    # From a Variable, ops and the keywords with arrays, it makes a Variable for each op.
    along: Callable[[Any, tuple[Op, ...], dict[str, Any]], list[Any]]
    # For a reduction: the lengths of the dimensions that replace `dims`. None for other calls.
    replaced_by: dict[Hashable, int] | None = None
    # The order in which `along` needs a variable's dimensions.
    arranged: Callable[[Dims], Dims] = tuple
    # It gets each result, with the DataArray that it came from, and gives the final one.
    finished: Callable[[Any, Any], Any] = lambda y, x: y


def as_variables(found: Any, dims: Dims) -> list[object]:
    """Results over these dimensions, and in front those of several quantiles."""
    return [xr.Variable(("quantile", *dims) if np.ndim(y) > len(dims) else dims, y) for y in found]


def _computed(job: Job, x: Any, ops: tuple[Op, ...], sizes: Any) -> list[object]:
    takes_values = job.keywords.get("fill") is not None or job.keywords.get("initial") is not None
    x, decode = (x, None) if takes_values or job.replaced_by is None else encoded(x, ops)
    order = job.arranged(
        tuple(dict.fromkeys(d for y in (x, *job.operands.values()) for d in y.dims))
    )
    named = job.keywords | {name: y.set_dims(order).data for name, y in job.operands.items()}
    found = job.along(
        x if x.dims == order else x.set_dims({d: sizes[d] for d in order}), ops, named
    )
    pairs = zip(found, ops, strict=True)
    return [y if decode is None or op.result_kind in INTEGRAL else decode(y) for y, op in pairs]


def _of_single_values(job: Job, x: Any, op: Op) -> object:
    """The reduction of a variable that has none of the dimensions, as if each had length 1."""
    if op.result_kind is ResultKind.COUNT and numeric_kind(x.dtype) is None:
        x = (x.notnull() if op.skips_nan else xr.ones_like(x, bool)).astype(int)
    elif numeric_kind(x.dtype) is not None and op.result_kind in (*INTEGRAL, ResultKind.SPREAD):
        names = ("ddof", "correction", "dtype") if op.result_kind is ResultKind.SPREAD else ()
        named = {name: job.keywords[name] for name in names if name in job.keywords}
        name = op.name.removeprefix("nan") if op.result_kind is ResultKind.POSITION else op.name
        x = xr.Variable(x.dims, reduce(x.data[..., None], name, -1, **named))
    return x.set_dims({**job.replaced_by, **x.sizes}).copy() if job.replaced_by else x


def _of_dataset_variable(job: Job, x: Any, sizes: object) -> list[object]:
    """A result for each op, or None where xarray leaves the variable out."""
    own = {d for y in (x, *job.operands.values()) for d in y.dims}
    is_static = own.isdisjoint(job.dims) or (
        set(x.dims).isdisjoint(job.dims) and numeric_kind(x.dtype) is None
    )
    if is_static:
        return [x if job.replaced_by is None else _of_single_values(job, x, op) for op in job.ops]
    wanted = ops = job.ops
    if any(map(is_arithmetic, ops)) and is_text(x):
        ops = tuple(op for op in ops if not is_arithmetic(op))
        others = {k: v for k, v in job.keywords.items() if k not in _ARITHMETIC_KEYWORDS}
        job = job._replace(
            keywords=others, operands={k: y for k, y in job.operands.items() if k == "where"}
        )
    found = dict(zip(ops, _computed(job, x, ops, sizes) if ops else (), strict=True))
    return [found.get(op) for op in wanted]


def _with_attributes(y: Any, attrs: Any) -> object:
    y = y.copy(deep=False)
    y.attrs = dict(attrs)
    return y


def _coords_for(job: Job, op: Op, data: Any, coords: Any) -> object:
    if not op.name.endswith("quantile") or job.keywords.get("q") is None:
        return coords
    gone = () if job.replaced_by is None else job.dims
    names = {*data.dims, *getattr(data, "data_vars", ())}.difference(gone) | {*coords.dims}
    if "quantile" in names:
        raise ValueError(
            f"{job.who}: the result gets the coordinate 'quantile', but the data has a dimension "
            "or variable of that name; rename it first"
        )
    return coords.assign(quantile=np.asarray(job.keywords["q"], float))


def results_of(job: Job, data: Any, coords: Any, keep_attrs: bool | None) -> list[object]:
    """A DataArray or a Dataset for each op, with these coordinates."""
    keeps = xr.get_options()["keep_attrs"] is not False if keep_attrs is None else keep_attrs
    labels = [_coords_for(job, op, data, coords) for op in job.ops]
    attrs = data.attrs if keeps else {}
    if isinstance(data, xr.DataArray):
        found = _computed(job, data.variable, job.ops, data.sizes)
        return [
            xr.DataArray(job.finished(y, data), own, name=data.name, attrs=attrs)
            for y, own in zip(found, labels, strict=True)
        ]
    made: list[dict[Hashable, Any]] = [{} for _ in job.ops]
    for name, x in data.data_vars.items():
        if name in coords:
            continue
        try:
            found = _of_dataset_variable(job, x.variable, data.sizes)
        except _ERRORS as error:
            kind = next(kind for kind in _ERRORS if isinstance(error, kind))
            raise kind(
                f"{error}\nThis was in the variable {name!r}, which .drop_vars() can leave out."
            ) from error
        for variables, y in zip(made, found, strict=True):
            if y is not None:
                variables[name] = _with_attributes(job.finished(y, x), x.attrs if keeps else {})
    return [xr.Dataset(own, labels[k], attrs) for k, own in enumerate(made)]
