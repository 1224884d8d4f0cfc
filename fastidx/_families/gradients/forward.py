"""Forward mode, from the gradient rules.

A backward pass is linear in the cotangent, and its transpose maps the operands' tangents to the
result's. A framework finds that transpose as the gradient of the pass.
"""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

from ..._engine.namespace import ArrayNamespace
from ..._model.any_array import AnyArray


def tangent_of(
    xp: ArrayNamespace,
    vjp: Callable[..., Any],
    gradients: Callable[..., list[Any]],
    kept: Sequence[object],
    result: object,
    zeros: AnyArray,
    tangents: Sequence[AnyArray | None],
) -> Any:
    """The tangent of a call's result, which is like `zeros`, given one or None for each leaf.

    `vjp` is that of JAX or PyTorch. `gradients`, `kept` and `result` are as in `Tape.gradients`.
    """
    asked, xp = [t is not None for t in tangents], copy(xp)
    xp.is_transposed = True

    def backward(g: AnyArray) -> dict[int, AnyArray]:
        found = gradients(xp, kept, result, g, asked)
        # `g` is among the results, since PyTorch refuses a function that has none.
        return {k: d for k, d in enumerate(found) if d is not None and asked[k]} | {-1: g}

    found, transposed = vjp(backward, zeros)
    return transposed({k: zeros if k < 0 else tangents[k] for k in found})[0]
