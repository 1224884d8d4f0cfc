"""Fast, repeatable and copy-free scatter, gather, reductions and sliding windows."""

import typing as _typing
from functools import partial as _partial
from importlib import import_module as _import_module

from ._engine import adapters as _adapters
from ._engine import runtime as _runtime
from ._version import __version__ as __version__

# A module is imported when one of its names is first used, which keeps `import fastidx` quick.
# Type checkers and the reference cannot follow that, so they read the imports instead.
if _typing.TYPE_CHECKING:
    from ._api.accumulator import Accumulator as Accumulator
    from ._api.at import at as at
    from ._api.bins import bins as bins
    from ._api.extremes import argmax as argmax
    from ._api.extremes import argmin as argmin
    from ._api.extremes import max as max
    from ._api.extremes import min as min
    from ._api.extremes import nanargmax as nanargmax
    from ._api.extremes import nanargmin as nanargmin
    from ._api.extremes import nanmax as nanmax
    from ._api.extremes import nanmin as nanmin
    from ._api.factorize import factorize as factorize
    from ._api.gather import gather as gather
    from ._api.gather import gather_along as gather_along
    from ._api.groups import group_reduce as group_reduce
    from ._api.groups import group_softmax as group_softmax
    from ._api.groups import segment_reduce as segment_reduce
    from ._api.groups import segment_softmax as segment_softmax
    from ._api.histogram import histogram as histogram
    from ._api.labels import Labels as Labels
    from ._api.neighbours import rank as rank
    from ._api.neighbours import shift as shift
    from ._api.neighbours import top_k as top_k
    from ._api.order import median as median
    from ._api.order import nanmedian as nanmedian
    from ._api.order import nanquantile as nanquantile
    from ._api.order import quantile as quantile
    from ._api.plan import Plan as Plan
    from ._api.plan import plan as plan
    from ._api.products import gather_matmul as gather_matmul
    from ._api.products import matmul as matmul
    from ._api.products import vecdot as vecdot
    from ._api.reduce import reduce as reduce
    from ._api.runtime import get_num_threads as get_num_threads
    from ._api.runtime import num_threads as num_threads
    from ._api.runtime import set_num_threads as set_num_threads
    from ._api.runtime import show_config as show_config
    from ._api.scan import scan as scan
    from ._api.scatter import scatter as scatter
    from ._api.scatter import scatter_along as scatter_along
    from ._api.sums import all as all
    from ._api.sums import any as any
    from ._api.sums import count_nonzero as count_nonzero
    from ._api.sums import logsumexp as logsumexp
    from ._api.sums import mean as mean
    from ._api.sums import nanmean as nanmean
    from ._api.sums import nanprod as nanprod
    from ._api.sums import nansum as nansum
    from ._api.sums import prod as prod
    from ._api.sums import sum as sum
    from ._api.variances import nanstd as nanstd
    from ._api.variances import nanvar as nanvar
    from ._api.variances import std as std
    from ._api.variances import var as var
    from ._api.view import IndexedView as IndexedView
    from ._api.view import view as view
    from ._api.vjp import vjp as vjp
    from ._api.windows import as_strided as as_strided
    from ._api.windows import fold as fold
    from ._api.windows import rolling as rolling
    from ._api.windows import windows as windows
else:
    _NAMES = {
        "_api.accumulator": "Accumulator",
        "_api.at": "at",
        "_api.bins": "bins",
        "_api.extremes": "argmax argmin max min nanargmax nanargmin nanmax nanmin",
        "_api.factorize": "factorize",
        "_api.gather": "gather gather_along",
        "_api.groups": "group_reduce group_softmax segment_reduce segment_softmax",
        "_api.histogram": "histogram",
        "_api.labels": "Labels",
        "_api.neighbours": "rank shift top_k",
        "_api.order": "median nanmedian nanquantile quantile",
        "_api.plan": "Plan plan",
        "_api.products": "gather_matmul matmul vecdot",
        "_api.reduce": "reduce",
        "_api.runtime": "get_num_threads num_threads set_num_threads show_config",
        "_api.scan": "scan",
        "_api.scatter": "scatter scatter_along",
        "_api.variances": "nanstd nanvar std var",
        "_api.sums": "all any count_nonzero logsumexp mean nanmean nanprod nansum prod sum",
        "_api.view": "IndexedView view",
        "_api.windows": "as_strided fold rolling windows",
        "_api.vjp": "vjp",
    }
    _MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'fastidx' has no attribute {name!r}")
        found = getattr(_import_module(f"fastidx.{_MODULE_OF[name]}"), name)
        if name.islower():
            found.__prepare_scriptable__ = _adapters.refuse_torchscript
            found.__module__ = __name__  # which a pickle names, and so must stay the same
        globals()[name] = found
        return found

    def __dir__():
        return sorted({*globals(), *__all__})


_adapters.LOADERS |= {
    name: _partial(_import_module, f"fastidx._frameworks.{name}")
    for name in ("torch", "jax", "dask")
}
_runtime.start()
