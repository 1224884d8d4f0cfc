"""The argument `method`: which ops each one takes, and what "exact" makes of a Reduction."""

from .arguments import check_choice
from .dtypes import COMPLEX128, INT64
from .ops import Exact, Op, Reduction, Use, ops_for
from .specs import DType, Specs

METHODS = ("deterministic", "atomic", "exact")
WITHOUT_ATOMICS = ("deterministic", "exact")  # where no index says which results there are
_USES = {"atomic": Use.ATOMIC, "exact": Use.EXACT}


def check_method(who: str, op: Op, method: object, choices: tuple[str, ...] = METHODS) -> None:
    check_choice(who, "method", method, choices)
    if method in _USES:
        check_choice(who, f'with method="{method}", op', op.name, ops_for(_USES[method]))


def made_exact(who: str, reduction: Reduction, x: Specs, result: DType) -> Reduction:
    """The same sum or mean, rounded once to `result`. A sum in integers is exact already."""
    if reduction.domain == INT64:
        return reduction
    is_complex, values = result.kind == "c", x.data.dtype
    exact = Exact(narrow=result.itemsize < (16 if is_complex else 8))
    if x.weights is not None or values.kind not in "iu" or values.itemsize < 8:
        return reduction._replace(exact=exact)
    if is_complex:
        raise TypeError(f'{who}: with method="exact", values of type {values} need a real result')
    return reduction._replace(domain=COMPLEX128, skips_nan=False, exact=exact._replace(splits=True))
