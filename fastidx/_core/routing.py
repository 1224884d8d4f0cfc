"""The door of every public function: finding where a call's arrays live, and running it there."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from .backend import backend, is_cupy
from .work import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Arguments of these types cannot lead away from the CPU.
_PLAIN = {np.ndarray, int, str, type(None), float, bool, list}


class Resident:
    """An object that holds arrays, and belongs where they do: an indexed view or a plan."""

    @property
    def _home(self) -> Array:
        raise NotImplementedError


def _parts(value: Any) -> Iterator[Any]:
    for part in value if isinstance(value, tuple) else (value,):
        yield part._home if isinstance(part, Resident) else part


def _place(value: Any) -> str:
    return f"GPU {value.device.id}" if is_cupy(value) else "the host"


def _device_array(who: str, data: dict[str, Any], indices: dict[str, Any]) -> Any:
    """One of the call's arrays if they are on a GPU, which must be the same for all; or None."""
    given = [(name, part) for name, value in (data | indices).items() for part in _parts(value)]
    first, home = next(((name, part) for name, part in given if is_cupy(part)), (None, None))
    for name, part in given if first else ():
        value = (data | indices)[name]
        if is_cupy(part):
            fits = part.device.id == home.device.id  # type: ignore[union-attr]
        elif isinstance(value, Resident) or (name == "out" and isinstance(part, np.ndarray)):
            fits = False
        else:  # an index or a scalar goes with data of any kind
            fits = name in indices or not (isinstance(value, list | tuple) or np.ndim(value))
        if not fits:
            raise TypeError(
                f"{who}: {first} is on {_place(home)}, but {name} is on {_place(part)}; "
                "fastidx moves no data between devices"
            )
    return home


def routed(data: str, indices: str = "", who: str | None = None) -> Callable[[Function], Function]:
    """Run a function on the device of its arrays.

    `data` and `indices` name its array parameters; new arrays go where the first of `data` is.
    Errors name `who`: by default the function, or its argument `op` if `who` is "op".
    """

    def decorate(function: Function) -> Function:
        positions = function.__code__.co_varnames[: function.__code__.co_argcount]
        data_names, index_names = data.split(), indices.split()
        lead = data_names[0] if data_names else ""

        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if _PLAIN.issuperset(map(type, (*args, *keywords.values()))):
                return function(*args, **keywords)
            given = dict(zip(positions, args, strict=False)) | keywords
            name = given["op"] if who == "op" else who or function.__name__
            home = _device_array(
                name, *({n: given[n] for n in ns if n in given} for ns in (data_names, index_names))
            )
            if home is None:
                return function(*args, **keywords)
            with home.device:
                if lead in given and not any(map(is_cupy, _parts(given[lead]))):
                    if lead in ("out", "target"):
                        raise TypeError(f"{name}: the array to update is not on {_place(home)}")
                    scalar = np.asarray(given[lead])
                    given[lead] = backend(home).empty((), scalar.dtype)
                    backend(home).copy(given[lead], scalar)
                    return function(**given)
                return function(*args, **keywords)

        return cast(Function, call)

    return decorate


def at_home(method: Function) -> Function:
    """Run a method of a Resident on its device."""

    @wraps(method)
    def call(self: Resident, *args: Any, **keywords: Any) -> Any:
        home: Any = self._home
        if isinstance(home, np.ndarray):
            return method(self, *args, **keywords)
        with home.device:
            return method(self, *args, **keywords)

    return cast(Function, call)
