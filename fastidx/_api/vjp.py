"""Gradients, for NumPy and CuPy arrays."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.arrays import as_array, converted, is_writeable, overlap
from .._core.backend import backend, device_of, is_cupy
from .._core.dtypes import COMPLEX, REAL, rank
from .._core.frameworks import framework_of
from .._core.routing import ENTRIES, Given, parts
from .view import IndexedView

_FUNCTIONS = (
    "gather gather_along scatter scatter_along vecdot group_reduce segment_reduce group_softmax "
    "segment_softmax windows fold rolling matmul gather_matmul"
)


def _entry(function: Any, given: Given) -> tuple[str, Given]:
    name = function.__name__
    if name in _FUNCTIONS.split():
        return name, given
    return "reduce", {"op": name, "initial": None, "weights": None, "ddof": 0} | given


def vjp(
    function: Callable[..., Any], /, *args: Any, **keywords: Any
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """Call a function of fastidx, and return its result with a function for its gradients.

    `pullback(cotangent)` gives one gradient for each positional argument, or None where that is not
    real float data, and then that of `weights=`. A view's has the shape of the array under it. No
    argument is changed: a scatter updates a copy. The pullback reads the arguments and the result,
    so do not change those before its last use.

    >>> result, pullback = fx.vjp(fx.scatter, np.zeros(2), [1, 1], [3.0, 4.0])
    >>> result, pullback([1.0, 1.0])
    (array([0., 4.]), (array([1., 0.]), None, array([0., 1.])))
    """
    from .._adapters import calls, gradients, kit

    module = getattr(function, "__module__", "")
    if module != "fastidx._api.reduce" and not (
        module.startswith("fastidx.") and function.__name__ in _FUNCTIONS.split()
    ):
        raise TypeError(f"vjp: {function!r} is not a function of fastidx that has a gradient")
    bound = inspect.signature(function).bind(*args, **keywords)
    names: list[str] = list(bound.arguments)[: len(args)]
    names += ["weights"] * (keywords.get("weights") is not None)
    bound.apply_defaults()
    key, given = _entry(function, dict(bound.arguments))
    entry = ENTRIES[key]
    if not entry.updates and given.get("out") is not None:
        raise TypeError("vjp: it changes no argument, so it takes no out")
    for name, value in given.items():
        if kind := next(filter(None, map(framework_of, parts(value))), None):
            raise TypeError(f"vjp: {name} is a {kind} array; it takes only NumPy's and CuPy's")
    if entry.updates:
        given["out"] = as_array(key, "out", given["out"])
    plain = {name: calls.plain(value) for name, value in given.items()}
    with device_of(next(filter(is_cupy, calls.leaves(plain)), None)):
        given = calls.enriched(calls.with_host_arrays(key, plain, lambda a: a.dtype))
    result = calls.evaluate(key, given)
    xp = backend(result).xp
    wanted = {name for name in entry.data if name in names and _is_float(given[name])}

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        g = as_array("vjp", "the cotangent", cotangent)
        if g.shape != result.shape:
            raise ValueError(
                f"vjp: the cotangent has shape {g.shape}, but the result has shape {result.shape}"
            )
        if is_cupy(g) != is_cupy(result) and (g.ndim or is_cupy(g)):
            raise TypeError("vjp: the cotangent is not on the result's device")
        if rank(result.dtype) not in (REAL, COMPLEX):
            return (None,) * len(names)
        own = kit.Kit(xp)
        with device_of(result), np.errstate(all="ignore"):
            g = own.cast(g[()], result.dtype)
            found = gradients.gradients(own, key, given, result, g, wanted)
            # A rule may hand back the cotangent itself, or a broadcast array.
            return tuple(_fresh(found[name], g) if name in found else None for name in names)

    return (result if is_cupy(result) else result[()]), pullback


def _is_float(value: Any) -> bool:
    array = value if isinstance(value, IndexedView) or is_cupy(value) else np.asarray(value)
    return value is not None and rank(array.dtype) in (REAL, COMPLEX)


def _fresh(gradient: Any, cotangent: Any) -> Any:
    gradient = as_array("vjp", "a gradient", gradient)
    if gradient.flags.c_contiguous and is_writeable(gradient) and not overlap(gradient, cotangent):
        return gradient
    return converted(gradient, gradient.dtype)
