"""The libraries of one run, and the arrays that they share."""

import importlib
import importlib.util
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

Call = Callable[[], Any]


def _installed(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


class Libraries:
    """`xp` is CuPy, or NumPy in a rehearsal. A framework that cannot use its memory is None."""

    def __init__(self, xp: Any, frameworks: bool = True) -> None:
        self.xp = xp
        torch, jax = (_installed(name) if frameworks else None for name in ("torch", "jax"))
        self.torch = torch if torch and (xp is np or torch.cuda.is_available()) else None
        self.jax = jax if jax and (xp is np or jax.default_backend() == "gpu") else None
        if self.jax:
            self.jax.config.update("jax_enable_x64", True)

    def scipy(self, name: str) -> Any:
        """CuPy's `sparse` calls cuSPARSE."""
        return importlib.import_module(("scipy." if self.xp is np else "cupyx.scipy.") + name)

    def tensor(self, array: Any) -> Any:
        return self.torch and self.torch.from_dlpack(array)

    def shared(self, host: Any) -> tuple[Any, Any]:
        """An array of `xp`, and a tensor of the same memory."""
        array = self.xp.asarray(host)
        return array, self.tensor(array)

    def jitted(self, function: Callable[..., Any], *arrays: Any) -> Call:
        """`function` takes the module `jax`, and then the arrays."""

        @cache
        def prepared() -> tuple[Any, list[Any]]:
            compiled = self.jax.jit(lambda *own: function(self.jax, *own))
            return compiled, [self.jax.dlpack.from_dlpack(a) for a in arrays]

        return lambda: prepared()[0](*prepared()[1]).block_until_ready()
