"""Matrix products, where each factor and the result may be an indexed view."""

from typing import NamedTuple

from ..._engine.dispatch import invoke
from ..._engine.overflow import Terms
from ..._engine.primitive import Primitive
from ..._model.arguments import check_choice
from ..._model.calls import Call, Matmul
from ..._model.dtypes import FLOAT64, require_castable, require_number
from ..._model.lengths import differ, known_true
from ..._model.operands import Data, View
from ..._model.ops import State
from ..._model.overflow import product_overflow, product_type
from ..._model.specs import DATA, OUT, WEIGHTS, Array, ArraySpec, ShapeDtype, Specs
from ..indexing.views import update_view
from .tiles import multiply


def require_matrix(who: str, name: str, x: ArraySpec) -> None:
    if len(x.shape) != 2:
        raise ValueError(f"{who}: {name} has shape {x.shape}, but must have two axes")
    require_number(who, name, x.dtype)


class MatmulOptions(NamedTuple):
    op: str = "set"


def _check(who: str, x: Specs, options: MatmulOptions) -> Call[Matmul]:
    op = options.op
    assert x.weights is not None
    a, b, out = x.data, x.weights, x.out
    check_choice(who, "op", op, ("set", "sum"))
    if out is None and op == "sum":
        raise ValueError(f'{who}: op="sum" needs an out to add to')
    require_matrix(who, "a", a)
    require_matrix(who, "b", b)
    if known_true(a.shape[1] != b.shape[0]):
        raise ValueError(
            f"{who}: a, of shape {a.shape}, has not as many columns as b, of shape {b.shape}, "
            "has rows"
        )
    shape, product = (a.shape[0], b.shape[1]), product_type(a.dtype, b.dtype)
    if out is not None:
        if differ(out.shape, shape):
            raise ValueError(f"{who}: out has shape {out.shape}, but the product has shape {shape}")
        require_castable(who, "the product", product, out.dtype)
    result = ShapeDtype(shape, product if out is None else out.dtype)
    overflow = None if out else product_overflow(who, a.dtype, b.dtype, a.shape[1])
    work = Matmul(product, op == "sum", overflow)
    return Call(who, result, work, widened=out is None)


def _matmul(work: Matmul, out: Array, a: Data, b: object, *unused: None) -> None:
    multiply(a, b, out, work.product, work.adds)
    if work.overflow is not None:
        terms = Terms(work.overflow, State.SUM, a.shape[1], a, b)
        if not terms.surely_fit():
            terms.require_fit(out, lambda into, x, y: multiply(x, y, into, FLOAT64, False))


def multiply_then_write(work: Matmul, out: View, a: Data, b: object) -> None:
    """A product into a view as two calls, a product and a scatter, each of which has a gradient."""
    product = invoke(MATMUL, MatmulOptions(), data=a, weights=b)
    update_view(out, product, "sum" if work.adds else "set")


MATMUL = Primitive(
    "matmul",
    "out? a b - -",
    MatmulOptions,
    _check,
    lambda *_: _matmul,
    views=(OUT, DATA, WEIGHTS),
    is_product=True,
)
