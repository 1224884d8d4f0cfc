from collections.abc import Callable
from typing import Any

class Borrower:
    def __init__(
        self, exchange: Any, plain: tuple[type, type], is_grad_enabled: Callable[[], bool]
    ) -> None: ...
    def arrays(self, operands: tuple[Any, ...], /) -> tuple[Any, ...] | None: ...
