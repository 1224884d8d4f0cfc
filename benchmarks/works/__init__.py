"""Each kind of work, on about n elements: the call of fastidx, and the same work in its peers."""

from .common import MODULES, Call, Work
from .indexing import along, gather, lookup, masked, points, scatter
from .keys import factorize, histogram, histogram_2d, regional_means, resample, statistics, summary
from .reductions import count, groups, reduce, reduce_stack, segments, softmax, vecdot
from .views import bags, messages, sparse_product, subset_product
from .windows import filter_images, fold, rolling

__all__ = [
    "MODULES",
    "Call",
    "Work",
    "along",
    "bags",
    "count",
    "factorize",
    "filter_images",
    "fold",
    "gather",
    "groups",
    "histogram",
    "histogram_2d",
    "lookup",
    "masked",
    "messages",
    "points",
    "reduce",
    "reduce_stack",
    "regional_means",
    "resample",
    "rolling",
    "scatter",
    "segments",
    "softmax",
    "sparse_product",
    "statistics",
    "subset_product",
    "summary",
    "vecdot",
]
