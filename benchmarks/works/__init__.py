"""Each kind of work, on about n elements: the call of fastidx, and the same work in its peers."""

from .common import MODULES, Call, Work
from .exact import exact_groups, exact_sum
from .indexing import along, gather, lookup, masked, points, scatter
from .keys import (
    factorize,
    histogram,
    histogram_2d,
    lazy_groups,
    regional_means,
    resample,
    statistics,
    summary,
    trades,
)
from .order import group_median, median, median_filter, quantiles, rolling_median
from .panels import (
    beta_by_key,
    filter_in_disk,
    known_keys,
    rank_by_key,
    rank_rows,
    rolling_correlation,
    rolling_shape,
    shift_by_key,
    top_rows,
    trends,
)
from .questions import QUESTIONS, question
from .reductions import count, groups, reduce, reduce_stack, segments, softmax, vecdot
from .scans import by_key, by_time, forward_fill, scan
from .training import jax_step, torch_step
from .views import bags, messages, sparse_product, subset_product
from .windows import filter_images, fold, rolling

__all__ = [
    "MODULES",
    "QUESTIONS",
    "Call",
    "Work",
    "along",
    "bags",
    "beta_by_key",
    "by_key",
    "by_time",
    "count",
    "exact_groups",
    "exact_sum",
    "factorize",
    "filter_images",
    "filter_in_disk",
    "fold",
    "forward_fill",
    "gather",
    "group_median",
    "groups",
    "histogram",
    "histogram_2d",
    "jax_step",
    "known_keys",
    "lazy_groups",
    "lookup",
    "masked",
    "median",
    "median_filter",
    "messages",
    "points",
    "quantiles",
    "question",
    "rank_by_key",
    "rank_rows",
    "reduce",
    "reduce_stack",
    "regional_means",
    "resample",
    "rolling",
    "rolling_correlation",
    "rolling_median",
    "rolling_shape",
    "scan",
    "scatter",
    "segments",
    "shift_by_key",
    "softmax",
    "sparse_product",
    "statistics",
    "subset_product",
    "summary",
    "top_rows",
    "torch_step",
    "trades",
    "trends",
    "vecdot",
]
