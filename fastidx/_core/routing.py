"""The door of every public function: finding where a call's arrays live, and running it there."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from .backend import backend, device_of, is_cupy
from .frameworks import adapter, framework_of, is_lazy

Function = TypeVar("Function", bound=Callable[..., Any])
Given = dict[str, Any]  # a call's arguments by name, with the defaults

# Arguments of these types cannot lead away from the CPU.
_PLAIN = {np.ndarray, int, str, type(None), float, bool, list, slice, type(...)}


class Resident:
    """An object that holds arrays, and belongs where they do: an indexed view or a plan."""

    @property
    def _home(self) -> Any:
        """One of its arrays, or None while it is being made."""
        raise NotImplementedError


class Entry(NamedTuple):
    """A routed function, as the adapters see it."""

    function: Callable[..., Any]
    data: tuple[str, ...]  # its array parameters; new arrays go where the first one is
    indices: tuple[str, ...]
    public: str  # its name in errors, or "op" for the value of that argument

    def who(self, given: Given) -> str:
        return str(given["op"]) if self.public == "op" else self.public

    @property
    def updates(self) -> bool:
        """Whether it changes its first argument in place."""
        return self.data[:1] in (("out",), ("target",))


ENTRIES: dict[str, Entry] = {}


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value._home if isinstance(value, Resident) else value) in _PLAIN


def parts(value: Any) -> Iterator[Any]:
    """The arrays, or other things, that an argument is made of."""
    for part in value if isinstance(value, tuple) else (value,):
        yield part._home if isinstance(part, Resident) else part


def _place(value: Any) -> str:
    return f"GPU {value.device.id}" if is_cupy(value) else "the host"


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, Resident | list | tuple) and not getattr(value, "ndim", 0)


def _framework(entry: Entry, given: Given) -> str | None:
    """The framework whose adapter takes this call, if any."""
    found = [
        (name, part, framework_of(part))
        for name, value in given.items()
        if not (name in entry.indices and isinstance(value, Resident))  # a plan goes with any
        for part in parts(value)
        if framework_of(part) is not None
    ]
    if not found:
        return None
    first, _, kind = found[0]
    for name, _, other in found:
        if other != kind:
            raise TypeError(
                f"{entry.who(given)}: {first} is a {kind} array, but {name} is a {other} array"
            )
    lazy = [name for name, part, _ in found if is_lazy(part)]
    written = entry.data[0] if entry.updates else "out"
    target = next(parts(given.get(written)))
    if target is not None and framework_of(target) is None:
        # The others are read as plain arrays, if that loses nothing.
        if lazy:
            raise TypeError(
                f"{entry.who(given)}: {lazy[0]} is a {kind} array whose values are not at hand, "
                "so the array to write must be one too"
            )
        return None
    indexed = any(name in entry.indices for name, _, _ in found)
    scalars = all(_is_scalar(given[name]) for name in entry.data)
    data = any(name in entry.data for name, _, _ in found)
    return kind if data or lazy or (indexed and scalars) else None


def _gpu_array(entry: Entry, given: Given) -> Any:
    """One of the call's arrays if they are on a GPU, which must be the same for all; or None."""
    arrays = [(name, part) for name in entry.data + entry.indices for part in parts(given[name])]
    first, home = next(((name, part) for name, part in arrays if is_cupy(part)), ("", None))
    if home is None:
        return None
    for name, part in arrays:
        if is_cupy(part):
            fits = part.device.id == home.device.id
        elif name in ("out", "target"):
            fits = not isinstance(part, np.ndarray)
        else:  # an index or a scalar goes with data of any kind
            index = name in entry.indices and not isinstance(given[name], Resident)
            fits = index or _is_scalar(given[name])
        if not fits:
            raise TypeError(
                f"{entry.who(given)}: {first} is on {_place(home)}, but {name} is on "
                f"{_place(part)}; fastidx moves no data between devices"
            )
    return home


def run_on_device(entry: Entry, given: Given) -> Any:
    """Make a call whose arrays are NumPy's or CuPy's."""
    home = _gpu_array(entry, given)
    if home is None:
        return entry.function(**given)
    with home.device:
        lead = entry.data[0] if entry.data else ""
        if lead and not entry.updates and not is_cupy(next(parts(given[lead]))):
            scalar = np.asarray(given[lead])
            given = given | {lead: backend(home).empty((), scalar.dtype)}
            backend(home).copy(given[lead], scalar)
        return entry.function(**given)


def routed(
    data: str, indices: str = "", who: str | None = None, adapted: bool = True
) -> Callable[[Function], Function]:
    """Run a function on the device of its arrays, or hand it to their framework's adapter.

    `data` and `indices` name its array parameters. Errors name `who`, by default the function.
    """

    def decorate(function: Function) -> Function:
        key, code = function.__name__.strip("_"), function.__code__
        entry = Entry(function, tuple(data.split()), tuple(indices.split()), who or key)
        positions = code.co_varnames[: code.co_argcount]
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = dict(zip(positions[::-1], (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        if adapted:
            ENTRIES[key] = entry

        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            values = (*args, *keywords.values())
            if _PLAIN.issuperset(map(type, values)) or all(map(_is_plain, values)):
                return function(*args, **keywords)
            given = dict(zip(positions, args, strict=False)) | keywords
            if len(given) < len(values) or (defaults | given).keys() != set(names):
                return function(*args, **keywords)  # for Python's own error
            given = {name: given[name] if name in given else defaults[name] for name in names}
            kind = _framework(entry, given) if adapted else None
            return run_on_device(entry, given) if kind is None else adapter(kind).call(key, given)

        return cast(Function, call)

    return decorate


def at_home(method: Function) -> Function:
    """Run a method of a Resident on its device."""

    @wraps(method)
    def call(self: Resident, *args: Any, **keywords: Any) -> Any:
        with device_of(self._home):
            return method(self, *args, **keywords)

    return cast(Function, call)
