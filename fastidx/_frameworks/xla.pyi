from collections.abc import Callable
from typing import Any

def handler(find: Callable[[bytes], Any]) -> Any: ...
