"""A call that has not been checked yet."""

from typing import Any, NamedTuple

from .._model.calls import Call
from .._model.operands import Operands
from .._model.reduce_options import for_each_op, refuse_outs
from .primitive import Primitive


class Request(NamedTuple):
    """The arguments of `dispatch`."""

    primitive: Primitive[Any]
    operands: Operands
    options: Any  # the primitive's NamedTuple

    def with_operand(self, role: int, operand: object) -> "Request":
        return self._replace(operands=(*self.operands[:role], operand, *self.operands[role + 1 :]))

    def with_options(self, **changed: object) -> "Request":
        return self._replace(options=self.options._replace(**changed))

    def check(self) -> Call[Any]:
        """For operands that are NumPy, CuPy or stored arrays."""
        return self.primitive.executor.check(self.operands, self.options)

    def for_each_op(self) -> list["Request"]:
        """The request itself, unless it has a tuple of ops."""
        primitive, (outs, data, weights, index, where), options = self
        if not primitive.has_several_ops(options):
            return [self]
        each = for_each_op(primitive.who, options, weights is not None)
        outs = (None,) * len(each) if outs is None else outs
        if not isinstance(outs, tuple | list) or len(outs) != len(each):
            refuse_outs(primitive.who, len(each))
        return [
            Request(primitive, (out, data, weights if takes else None, index, where), own)
            for out, (own, takes) in zip(outs, each, strict=True)
        ]
