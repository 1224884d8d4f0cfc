"""Each kind of work, on about n elements: the call of fastidx, and the same work in its peers."""

from .common import MODULES, Call, Work
from .indexing import along, gather, lookup, masked, points, scatter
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
    "filter_images",
    "fold",
    "gather",
    "groups",
    "lookup",
    "masked",
    "messages",
    "points",
    "reduce",
    "reduce_stack",
    "rolling",
    "scatter",
    "segments",
    "softmax",
    "sparse_product",
    "subset_product",
    "vecdot",
]
