"""Fast, repeatable and copy-free scatter, gather, reductions and sliding windows."""

from ._api.accumulator import Accumulator
from ._api.at import at
from ._api.gather import gather, gather_along
from ._api.groups import group_reduce, group_softmax, segment_reduce, segment_softmax
from ._api.histogram import histogram
from ._api.labels import Labels, bins, factorize
from ._api.order import median, nanmedian, nanquantile, quantile
from ._api.plan import Plan, plan
from ._api.products import gather_matmul, matmul, vecdot
from ._api.reduce import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    logsumexp,
    max,
    mean,
    min,
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
    prod,
    reduce,
    std,
    sum,
    var,
)
from ._api.runtime import get_num_threads, num_threads, set_num_threads, show_config
from ._api.scan import scan
from ._api.scatter import scatter, scatter_along
from ._api.view import IndexedView, view
from ._api.windows import as_strided, fold, rolling, windows
from ._autodiff.vjp import vjp
from ._core import adapters as _adapters
from ._core import runtime as _runtime
from ._version import __version__ as __version__

__all__ = [
    "Accumulator",
    "IndexedView",
    "Labels",
    "Plan",
    "all",
    "any",
    "argmax",
    "argmin",
    "as_strided",
    "at",
    "bins",
    "count_nonzero",
    "factorize",
    "fold",
    "gather",
    "gather_along",
    "gather_matmul",
    "get_num_threads",
    "group_reduce",
    "group_softmax",
    "histogram",
    "logsumexp",
    "matmul",
    "max",
    "mean",
    "median",
    "min",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "num_threads",
    "plan",
    "prod",
    "quantile",
    "reduce",
    "rolling",
    "scan",
    "scatter",
    "scatter_along",
    "segment_reduce",
    "segment_softmax",
    "set_num_threads",
    "show_config",
    "std",
    "sum",
    "var",
    "vecdot",
    "view",
    "vjp",
    "windows",
]

_runtime.start()
_adapters.refuse_torchscript(globals()[name] for name in __all__ if name.islower())
