"""What the functions share: their wrapper, and the checks of their arguments."""

import inspect
import linecache
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, cast

from torch import Tensor

from .._api.parameters import Documented, documented


@cache
def _for_torchscript(function: Callable[..., Any]) -> object:
    """A function of this signature that only raises, with a source that TorchScript can read.

    TorchScript compiles every branch of a model, also those that the model never takes.
    """
    name, signature = function.__name__, str(inspect.signature(function)).replace("torch.", "")
    message = "TorchScript cannot run fastidx; use torch.compile or torch.export"
    lines = [f"def {name}{signature}:\n", f"    raise TypeError({message!r})\n"]
    path, scope = f"<fastidx {name}>", {"__name__": function.__module__, "Tensor": Tensor}
    linecache.cache[path] = 0, None, lines, path
    exec(compile("".join(lines), path, "exec"), scope)
    return scope[name]


def public(function: Documented) -> Documented:
    """Write out its docstring, and word the error of a bad index in torch_scatter's terms."""

    @wraps(documented(function))
    def call(*args: object, **keywords: object) -> Any:
        try:
            return function(*args, **keywords)
        except IndexError as error:
            if 'bounds="drop"' not in str(error):
                raise
            entry = str(error).partition(": ")[2].partition(", but")[0]
            raise IndexError(
                f"{function.__name__}: {entry}, but must be at least 0 and less than the number "
                "of groups. Leave such entries out first"
            ) from None

    cast(Any, call).__prepare_scriptable__ = partial(_for_torchscript, function)
    return cast(Documented, call)


def require_op(reduce: str, *names: str) -> None:
    if reduce not in names:
        raise ValueError(f"reduce is {reduce!r}, but must be one of: {', '.join(names)}")


def require_floats(who: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{who}: src has type {src.dtype}, but must hold floats")
