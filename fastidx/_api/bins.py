"""`bins`: labels from the bins that values fall in. `histogram` shares `make_bins`."""

from typing import Any

from .._engine import adapters, host
from .._engine.dispatch import invoke
from .._families.labels.bins import BIN, EDGES, BinOptions, binned, finite_range, narrow_codes
from .._inputs.axes import axes_of
from .._inputs.contents import EXACT_INTEGERS, POSITIONS
from .._inputs.conversion import as_zoned, is_python
from .._inputs.disk import Stored
from .._inputs.kinds import PYTHON_SCALARS, is_cupy, is_on_disk, kind_of
from .._inputs.wrappers import refuse_lost_meaning
from .._inputs.zones import Zone, in_utc, require_same_zone, with_zone, zone_of_time
from .._model.arguments import is_several
from .._model.bins import bin_count, edges_of, thresholds_of
from .._model.dtypes import FLOAT64
from .._model.lengths import NotConcrete
from .._model.operands import Binned, HoldsArrays
from .labels import Labels
from .parameters import documented

_BIN, _EDGES = ({"bins": x, "histogram": x.named("histogram")} for x in (BIN, EDGES))


@documented
def bins(x: object, bins: object = 10, range: object = None) -> Labels:
    """Label each value by the bin that it falls in, as `np.histogram` would count it.

    The bin of each value is stored, so later changes to `x` do not affect the result. To count the
    values in each bin, `fx.histogram` needs no such memory.

    Parameters
    ----------
    x : array_like
        Numbers, dates or durations. NaN, nulls and values outside the bins get no label.
    $bins $range

    Returns
    -------
    Labels
        Its `codes` hold the bin of each value, and its `edges` the edges of the bins.

    Examples
    --------
    >>> by = fx.bins([0.5, 2.0, 7.0, 1.0], 2, (0, 2))
    >>> by.edges, by.codes
    (array([0., 1., 2.]), array([ 0,  1, -1,  1]))
    """
    index, size, edges = make_bins("bins", x, bins, range)
    codes = narrow_codes(index) if type(index) is Binned else index
    return Labels(codes, size, edges=edges, axes=axes_of(x))


def _range_of(who: str, x: object) -> tuple[Any, Any]:
    values = host.unbatched(who, "x", x)
    if values is None:
        raise NotConcrete(f"{who}: x is lazy or traced, so range or the edges must be given")
    return finite_range(who, values)


def _without_zone(who: str, name: str, value: object, zone: Zone | None) -> Any:
    """Edges or a range as NumPy's array, or as a list. They must have the time zone of x."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, list | tuple):
        if zone is None and PYTHON_SCALARS.issuperset(map(type, value)):
            return value
        for item in value:
            require_same_zone(who, name, zone_of_time(item), "x", zone)
            if kind_of(item) not in ("python", "numpy"):
                refuse_lost_meaning(who, name, item, kind_of(item))
        return value if zone is None else [in_utc(item) for item in value]
    value = host.on_host(who, name, value)
    if is_python(value):
        return value
    array, own = as_zoned(who, name, value)
    if array.ndim:  # or else it is a number of bins
        require_same_zone(who, name, own, "x", zone)
    return array


def _listed(who: str, name: str, value: object) -> Any:
    """Edges or a range as a tuple, to be an option of a primitive. Its numbers keep their type."""
    if isinstance(value, list | tuple):
        return tuple(value)
    if not is_several(value):
        return value
    return adapters.untraced(_items, value)(who, name, value)


def _items(who: str, name: str, value: object) -> tuple[Any, ...]:
    return tuple(_without_zone(who, name, value, None))


def _bins_on_host(
    who: str, x: object, bins: object, span: object, several: bool
) -> tuple[Any, int, Any]:
    x, zone = (Stored(who, "x", x), None) if is_on_disk(x) else as_zoned(who, "x", x)
    bins, span = _without_zone(who, "bins", bins, zone), _without_zone(who, "range", span, zone)
    size = bin_count(who, bins)
    span = finite_range(who, x) if span is None and not is_several(bins) else span
    edges = edges_of(who, x.dtype, bins, span, several)
    thresholds = thresholds_of(who, edges, x.dtype)
    if type(x) is Stored and x.dtype.kind in "iu" and thresholds.dtype.kind != "f":
        # A gap would turn the file's integers into floats, which need thresholds of floats. Where
        # those would be rounded, a gap is refused instead.
        if max(-int(edges[0]), int(edges[-1])) < EXACT_INTEGERS:
            thresholds = edges.astype(FLOAT64)
        else:
            x = x.read_as(POSITIONS)
    return binned(x, thresholds), size, with_zone(edges, zone)


def make_bins(
    who: str, x: Any, bins: object, span: object, several: bool = False
) -> tuple[Any, int, Any]:
    """The index that bins `x`, the number of bins, and their edges.

    The index is a Binned, unless `x` is a framework's. With `several`, even edges are those of
    `np.histogramdd`.
    """
    x = x._as_array(who) if isinstance(x, HoldsArrays) else x
    if adapters.framework_of(x) is None and not is_cupy(x):
        return _bins_on_host(who, x, bins, span, several)
    bins, span = _listed(who, "bins", bins), _listed(who, "range", span)
    size = bin_count(who, bins)
    if span is None and not is_several(bins):
        span = adapters.untraced(_range_of, x)(who, x)
    options = BinOptions(bins, span, several)
    edges = invoke(_EDGES[who], options, data=x)
    if is_cupy(x):
        thresholds = thresholds_of(who, edges_of(who, x.dtype, *options), x.dtype)
        return binned(x, thresholds), size, edges
    return invoke(_BIN[who], options, data=x), size, edges
