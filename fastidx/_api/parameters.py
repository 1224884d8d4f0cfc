"""The description of each parameter that several public functions share.

In a docstring, a line such as `$axis $dtype` stands for those entries of `SHARED`. `documented`
writes them out when the function is defined, so `help()` shows the whole text.
"""

from collections.abc import Callable
from typing import Any, TypeVar

SHARED = {
    # Any family
    "dtype": """dtype : dtype, optional
    The type of the result. It never narrows the accumulator, which has 64-bit integers or
    double precision. An integer total wraps in it.""",
    "out": """out : array, optional
    An array of the result's shape, which is then written and returned.""",
    "outs": """out : array or tuple of arrays, optional
    An array of the result's shape, which is then written and returned. For several ops it is a
    tuple, in which None asks for a new array.""",
    "ddof": """ddof : float, default 0
    A variance, a standard deviation or a covariance of n values divides by `n - ddof`. Pass 1 for
    the estimate from a sample, which is the default of pandas and PyTorch. A skew or a kurtosis
    takes 0, for SciPy's, or 1, for pandas'.""",
    "other": """other : array_like, optional
    For "cov", "corr" and "slope": the second array, which broadcasts against the values. "slope"
    is that of the values on `other`.""",
    "kept_where": """where : array_like of bool, default True
    Which values take part. It broadcasts against them. The others keep their places, and count as
    absent.""",
    "order_weights": """weights : array_like, optional
    A weight for each value, which broadcasts against `a`. None may be negative or infinite.""",
    "line_axis": """axis : int, default 0
    The axis to work along.""",
    "by": """by : 1-D array_like of ints, Labels or Plan, optional
    A group for each place of the axis, in any order. Each group is then treated as if it stood
    alone.""",
    "q": """q : float or 1-D array of floats, optional
    For the op "quantile": which one, from 0 to 1. An array adds a first axis to the result.""",
    "interpolation": """interpolation : str, default "linear"
    For the op "quantile": any `method` of `fx.quantile`.""",
    "sum_method": """method : {"deterministic", "exact"}, default "deterministic"
    "deterministic" gives the same bits on any number of threads. "exact", which is for sums and
    means only, gives the true result rounded once, so the order of the values does not matter
    either.""",
    # Reductions
    "a": """a : array_like or IndexedView
    The values.""",
    "axes": """axis : int or tuple of ints, optional
    The axes to reduce. By default, all of them.""",
    "keepdims": """keepdims : bool, default False
    Whether the reduced axes stay in the result, with length 1.""",
    "where": """where : array_like of bool, default True
    Which values take part. It broadcasts against `a`.""",
    "initial": """initial : scalar, optional
    One more value, which takes part in every result.""",
    "initial_extreme": """initial : scalar, optional
    One more value, which takes part in every result. As in NumPy, it is needed with `where`,
    and if a reduced axis is empty.""",
    "weights": """weights : array_like, optional
    A weight for each value. It broadcasts against `a`, and no array of products is built.""",
    "mean": """mean : array_like, optional
    A real centre to measure from, in place of the values' own mean. It broadcasts against `a`,
    and cannot be combined with `weights`.""",
    "correction": """correction : float, optional
    Another name for `ddof`, as in NumPy.""",
    "quantiles": """q : float or 1-D array of floats
    Which quantile, from 0 to 1. An array adds a first axis to the result, and is faster than a
    call for each.""",
    "quantile_method": """method : str, default "linear"
    What to do if the quantile falls between two values: any of the thirteen methods of
    `np.quantile`, such as "linear", "lower", "higher", "nearest" or "midpoint". With weights it
    must be "inverted_cdf" or "averaged_inverted_cdf".""",
    # Scatter and gather
    "table": """a : array_like
    The array to pick from.""",
    "target": """out : array
    The array to update in place. Slots that the index does not name are left alone.""",
    "index_axis": """axis : int or None, default 0
    The axis that the index points into, or the first of them for a tuple or a mask. With None,
    the index holds positions in the flattened array, in C order.""",
    "along_axis": """axis : int or None, default -1
    The axis that the index points into. With None, it points into the flattened array.""",
    "bounds": """bounds : {"raise", "wrap", "clip", "drop"}, default "raise"
    What happens to an index outside `0 .. n-1`. With "raise", `-n .. -1` count from the end
    and the others are an IndexError. "wrap" takes it modulo n, "clip" moves it to 0 or n-1,
    and "drop" skips it, so that -1 can serve as padding.""",
    "dropped_fill": """fill : scalar, optional
    The result where an entry of the index was dropped. By default, zero.""",
    "sparse_grad": """sparse_grad : bool, default False
    Give a PyTorch table a sparse gradient, which holds only the rows that were used. The index
    must then be of the first axis alone.""",
    "scatter_op": """op : str, default "set"
    How the values for one slot combine. With "set" the last one wins. The others are "sum",
    "prod", "mean", "min", "max", their forms that skip NaN (such as "nansum"), "and", "or" and
    "xor".""",
    "include_self": """include_self : bool, optional
    Whether a slot's old value takes part beside the new ones. By default it does, but for the
    means you must say so either way.""",
    "scatter_method": """method : {"deterministic", "exact", "atomic"}, default "deterministic"
    "deterministic" gives the same bits on any number of threads. "exact" gives the true sum or
    mean, rounded once, so the order of the values does not matter either. "atomic" makes each
    update one hardware atomic, in any order and in the array's own precision, so that several
    threads or processes can update one array at once.""",
    "update": """values : array_like
    They broadcast to the shape of `a[key]`.""",
    # Groups and segments
    "values": """values : array_like or IndexedView
    The values.""",
    "labels": """index : array_like of ints, tuple of them, Labels or Plan
    The group of each row, counted from 0. A 2-D index labels two axes at once, as a map of
    regions does for an image. A tuple of label arrays groups by their combinations.""",
    "size": """size : int or tuple of ints, optional
    The number of groups, or one number for each array in a tuple of labels. By default it is the
    largest label plus one. `Labels` and a `Plan` bring their own.""",
    "label_axis": """axis : int, default 0
    The axis of `values` that is labelled, or the first of them if the index has several.""",
    "label_bounds": """bounds : {"raise", "wrap", "clip", "drop"}, default "raise"
    What happens to a label outside `0 .. size-1`. "raise" makes it an IndexError, even if it is
    -1. "drop" skips it, "wrap" takes it modulo `size`, and "clip" moves it to the nearest
    group. The last two need `size`.""",
    "offsets": """offsets : 1-D array_like of ints
    Segment k is `offsets[k]:offsets[k + 1]`, as in a CSR matrix. They must not decrease.""",
    "segment_axis": """axis : int, default 0
    The axis of `values` that is cut into segments.""",
    "group_op": """op : str or tuple of str, default "sum"
    Any op of `fx.reduce`, such as "sum", "count", "mean", "max", "argmax" or "median". A tuple of
    ops gives a tuple of results.""",
    "group_weights": """weights : array_like, optional
    For sums, means, variances, medians and quantiles: a weight for each value. It broadcasts
    against `values`, so a weight for each row of a matrix is `w[:, None]`.""",
    "empty_fill": """fill : scalar, optional
    The result where there are no values. By default it is 0 for a sum or a count, 1 for a product,
    and NaN or NaT for a mean, an extreme or the like. Where the type has neither, as for a
    position, such a result is a ValueError.""",
    "bins": """bins : int or 1-D array_like, default 10
    A number of bins of equal width, or their edges, which must not decrease and may be dates. A
    bin includes its lower edge, and the last bin also its upper edge.""",
    "range": """range : (low, high), optional
    What the bins of equal width span. By default, the least to the greatest finite value.
    It cannot go with edges.""",
    # Windows
    "step": """step : int or tuple of ints, default 1
    The distance from one window to the next. One number serves for all axes.""",
    "dilation": """dilation : int or tuple of ints, default 1
    The distance between the places within a window: 2 takes every other one.""",
    "window_axes": """axis : int or tuple of ints, optional
    The axes to slide along. By default all of them, and `size` then needs a number for each.""",
    # fastidx.xarray
    "accessor_by": """by : str or DataArray, optional
    A key for each place of the dimension, or the name of such a coordinate. Each group is then
    treated as if it stood alone, and a place whose key is NaN is a gap.""",
    "accessor_fill": """fill : scalar, optional
    What a gap in the result holds. By default NaN, for which integers become floats.""",
    "keep_attrs": """keep_attrs : bool, optional
    Whether the result keeps the attributes. By default it does, unless xarray's option of this
    name is False.""",
    # fastidx.torch_scatter
    "src": """src : Tensor
    The values.""",
    "any_index": """index : Tensor
    The group of each value, in any order. It broadcasts against `src`: an index of one axis
    lies along `dim`.""",
    "sorted_index": """index : Tensor
    The group of each value, ascending along its last axis. Its axes are the first of `src`.""",
    "indptr": """indptr : Tensor
    Segment k is `indptr[..., k]:indptr[..., k + 1]`, along axis `indptr.ndim - 1` of `src`.""",
    "dim": """dim : int, default -1
    The axis along which values are grouped.""",
    "out_taking_part": """out : Tensor, optional
    A tensor to update in place. Its old values take part in the result.""",
    "out_overwritten": """out : Tensor, optional
    A tensor to write the result to.""",
    "dim_size": """dim_size : int, optional
    The number of groups. By default, the largest index plus one.""",
    "eps": """eps : float, default 1e-12
    Each group's sum of exponentials gains `eps` times the greatest of them.""",
    "segment_op": """reduce : {"sum", "add", "mean", "min", "max"}, default "sum"
    How a segment's values combine. "add" is another name for "sum".""",
}

Documented = TypeVar("Documented", bound=Callable[..., Any])


def written_out(docstring: str) -> str:
    """The docstring, with each line of `$names` replaced by their entries at its indentation."""
    lines = docstring.split("\n")
    for number, line in enumerate(lines):
        if line.lstrip().startswith("$"):
            indent, *names = line.split("$")
            entries = "\n".join([SHARED[name.strip()] for name in names])
            lines[number] = indent + entries.replace("\n", "\n" + indent)
    return "\n".join(lines)


def documented(function: Documented) -> Documented:
    if function.__doc__:  # `python -OO` drops docstrings
        function.__doc__ = written_out(function.__doc__)
    return function
