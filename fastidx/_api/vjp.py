"""`vjp`: gradients for NumPy and CuPy arrays."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias, cast

import numpy as np

from .._engine import host
from .._engine.adapters import framework_of
from .._engine.alignment import require_aligned
from .._engine.backends import device_of
from .._engine.dispatch import unwrapped
from .._engine.memory import dense_copy
from .._engine.namespace import namespace_of
from .._engine.primitive import Primitive
from .._engine.readings import without_zone
from .._engine.request import Request
from .._families.gradients.backward import Backward
from .._families.gradients.rules import gradients
from .._inputs.conversion import as_array
from .._inputs.kinds import is_cupy
from .._model.dtypes import COMPLEX, REAL, numeric_kind
from .._model.layout import is_writeable, overlap
from .._model.operands import Operands, View, unwrap
from .._model.specs import INDEX, OUT, Array
from .._model.structure import flatten

Pullback: TypeAlias = Callable[[Any], tuple[Any, ...]]
# The modules whose public functions end in `dispatch`, as `request_of` needs.
_DIFFERENTIABLE = (
    "gather scatter reduce sums variances extremes groups windows products order scan neighbours"
)
_MODULES = {f"fastidx._api.{name}" for name in _DIFFERENTIABLE.split()}


def _is_float(x: Any) -> bool:
    return x is not None and numeric_kind(x.dtype) in (REAL, COMPLEX)


def _fresh(gradient: object, cotangent: Array) -> Array:
    """The gradient as an array of its own. A rule may return the cotangent, or a broadcast."""
    own = as_array("vjp", "a gradient", gradient)
    is_fresh = own.flags.c_contiguous and is_writeable(own) and not overlap(own, cotangent)
    return own if is_fresh else dense_copy(own)


def vjp(function: Callable[..., Any], /, *args: object, **keywords: object) -> tuple[Any, Pullback]:
    """Call a function of fastidx on NumPy or CuPy arrays, and get its gradients too.

    The name stands for vector-Jacobian product, as in JAX. Tensors and JAX arrays do not need it,
    since their own autograd works. No argument is changed: a scatter updates a copy.

    Parameters
    ----------
    function : callable
        A function of fastidx, such as `fx.scatter` or `fx.group_reduce`.
    *args
        Its positional arguments.
    **keywords
        Its keyword arguments.

    Returns
    -------
    result : array or tuple of arrays
        What the function returns.
    pullback : callable
        It takes the gradient of a loss with respect to `result`: a tuple for several ops, and for
        `top_k` that of the values alone. It returns a gradient for each positional argument, None
        for those that are not floats, and then one for `weights=`, `other=` or `mean=` if given.
        Complex numbers are a TypeError. A view's gradient has the shape of the array under it. The
        pullback reads the arguments and the result, so do not change those first.

    Examples
    --------
    >>> result, pullback = fx.vjp(fx.scatter, np.zeros(2), [1, 1], [3.0, 4.0])
    >>> result, pullback([1.0, 1.0])
    (array([0., 4.]), (array([1., 0.]), None, array([0., 1.])))
    """
    refusal = f"vjp: {function!r} is not a function of fastidx that has a gradient"
    function = inspect.unwrap(function)
    if getattr(function, "__globals__", {}).get("__name__") not in _MODULES:
        raise TypeError(refusal)
    bound = inspect.signature(function).bind(*args, **keywords)
    first, names = next(iter(bound.arguments)), list(bound.arguments)[: len(args)]
    names += [name for name in ("weights", "other", "mean") if keywords.get(name) is not None]
    if first != "out" and bound.arguments.get("out") is not None:
        raise TypeError("vjp: it changes no argument, so it takes no out")
    request = request_of(function, *args, **keywords)
    if type(request) is tuple:  # top_k gives the request for its values, and its positions
        values, pullback = _of_one(names, request[0])
        return (values, request[1]), pullback
    if request.primitive.reads_strides:
        raise TypeError(refusal)
    each = [_of_one(names, own) for own in request.for_each_op()]
    return _of_several(each) if request.primitive.has_several_ops(request.options) else each[0]


def request_of(function: Callable[..., Any], /, *args: object, **keywords: object) -> Any:
    """The call that a public function would make.

    Each public function ends in one `dispatch`. This runs a copy of the function, whose `dispatch`
    returns its arguments.
    """

    def recorded(
        primitive: Primitive[Any], operands: Operands, options: tuple[object, ...]
    ) -> Request:
        return Request(primitive, operands, primitive.parse(options))

    copy = FunctionType(function.__code__, function.__globals__ | {"dispatch": recorded})
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return copy(*args, **keywords)


def _of_several(each: list[tuple[object, Pullback]]) -> tuple[object, Pullback]:
    """The results of several ops, and a pullback that adds up their gradients."""

    def pullback(cotangents: object) -> tuple[Any, ...]:
        if not isinstance(cotangents, tuple | list) or len(cotangents) != len(each):
            raise ValueError(f"vjp: the cotangent must be a tuple of {len(each)}, one for each op")
        found = zip(*(own(g) for (_, own), g in zip(each, cotangents, strict=True)), strict=True)
        terms = ([x for x in gradients if x is not None] for gradients in found)
        return tuple(_total(xs) if xs else None for xs in terms)

    return tuple(result for result, _ in each), pullback


def _total(terms: list[Array]) -> Array:
    with device_of(terms[0]):
        for term in terms[1:]:
            terms[0] += term
    return terms[0]


def _of_one(names: list[str], request: Request) -> tuple[object, Pullback]:
    """The result of one op, and a pullback that gives a gradient for each named parameter."""
    primitive, given, options = request
    for name, value in zip(primitive.names, given, strict=True):
        for leaf in flatten((None, None, None, unwrap(value), None))[0]:
            if kind := framework_of(leaf):
                raise TypeError(f"vjp: {name} is a {kind} array; it takes only NumPy's and CuPy's")
    plain = [unwrapped(primitive, role, x) for role, x in enumerate(given)]
    if primitive.updates:
        plain[OUT] = as_array(primitive.who, "out", plain[OUT])
    require_aligned(primitive, given, options)
    operands = host.as_operands(primitive, without_zone(request._replace(operands=tuple(plain))))
    result = host.evaluate(primitive, operands, options)
    roles = {name: role for role, name in enumerate(primitive.names[:INDEX])}
    wanted = {roles[name] for name in names if name in roles and _is_float(operands[roles[name]])}
    with device_of(result):
        call = primitive.executor.check(operands, options)

    def pullback(cotangent: object) -> tuple[Any, ...]:
        g = as_array("vjp", "the cotangent", cotangent)
        if g.shape != result.shape:
            raise ValueError(
                f"vjp: the cotangent has shape {g.shape}, but the result has shape {result.shape}"
            )
        if is_cupy(g) != is_cupy(result) and (g.ndim or is_cupy(g)):
            raise TypeError("vjp: the cotangent is not on the result's device")
        if not _is_float(result):
            return (None,) * len(names)
        xp = namespace_of(result)
        with device_of(result), np.errstate(all="ignore"):
            step = Backward(xp, call, operands, result, xp.cast(g, result.dtype), wanted)
            found = {role: d for role, d in gradients(step).items() if role in wanted}
            for role, d in found.items():
                if type(unwrap(given[role])) is View and type(operands[role]) is not View:
                    viewed = step._replace(
                        operands=tuple(map(unwrap, given))
                    )  # the call took a copy
                    d = viewed.share(role, d.shape, d)[role]
                found[role] = _fresh(d, cast(Array, step.g))
        return tuple(found.get(roles[name]) if name in roles else None for name in names)

    return (result if is_cupy(result) else result[()]), pullback
