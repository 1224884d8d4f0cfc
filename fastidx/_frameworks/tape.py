"""What a framework keeps of a call for its backward pass, and the way into the gradient rules."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

from .._engine.namespace import ArrayNamespace
from .._families.gradients.backward import Backward
from .._families.gradients.needs import RESULT, needs
from .._families.gradients.rules import gradients
from .._model.calls import Call
from .._model.operands import Operands, View
from .._model.specs import INDEX, ShapeDtype
from .._model.structure import Structure, data_roles, unflatten


@lru_cache
def _roles(structure: Structure, read: frozenset[int]) -> tuple[Any, Any]:
    """`data_roles`, and the place and role of each leaf whose values a gradient does not read."""
    roles = tuple(data_roles(structure))
    unread = (
        (k, role) for k, role in enumerate(roles) if role in range(INDEX) and role not in read
    )
    return roles, tuple(unread)


class Tape:
    """What the backward pass of one call needs, other than arrays: the framework keeps those."""

    def __init__(self, call: Call[object], structure: Structure, operands: Operands) -> None:
        self.call, self.structure, self.needs = call, structure, needs(call.work, operands)
        self.roles, unread = _roles(tuple([entry[:2] for entry in structure]), self.needs)
        self.needs_result = RESULT in self.needs
        # What is not kept may be changed in place or freed, as with a framework's own operators.
        self.outlines: dict[int, ShapeDtype] = {}
        for place, role in unread:
            x = operands[role].array if type(operands[role]) is View else operands[role]
            self.outlines[place] = tuple.__new__(ShapeDtype, (tuple(x.shape), x.dtype))

    def kept(self, leaves: Sequence[object]) -> list[Any]:
        kept = list(leaves)
        for place in self.outlines:
            kept[place] = None
        return kept

    def gradients(
        self,
        xp: ArrayNamespace,
        kept: Sequence[object],
        result: object,
        g: Any,
        asked: Sequence[bool],
        prepare: Callable[[Any], object] | None = None,
    ) -> list[Any]:
        """A gradient or None for each leaf. `asked` flags the leaves that need one.

        The data and the weights go through `prepare` first.
        """
        # The rules get a ShapeDtype in the place of each leaf that was not kept.
        operands = unflatten(map(self.outlines.get, range(len(kept)), kept), self.structure)
        if prepare is not None:
            out, data, weights, index, where = operands
            weights = None if weights is None else prepare(weights)
            operands = out, prepare(data), weights, index, where
        wanted: set[Any] = {*compress(self.roles, asked)} - {None}
        found = gradients(Backward(xp, self.call, operands, result, g, wanted))
        return [found.get(role) if role in wanted else None for role in self.roles]
