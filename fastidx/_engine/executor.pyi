from collections.abc import Sequence
from typing import Any

from .._model.calls import Call
from .._model.operands import Operands
from .backends import Backend
from .tracing import Blueprint

class Template:
    def __init__(
        self,
        call: Call[Any],
        lengths: list[int] | None,
        program: Sequence[tuple[int, int, int]] = (),
        blueprint: Blueprint | None = None,
    ) -> None: ...

class Executor:
    def __init__(self, primitive: Any) -> None: ...
    def check(self, operands: Operands, options: tuple[Any, ...]) -> Call[Any]: ...
    def execute(
        self,
        given: Operands,
        options: tuple[Any, ...],
        backend: Backend | None = None,
        into: Any = None,
        /,
    ) -> Any: ...
