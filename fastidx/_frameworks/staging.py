"""A call apart from its arrays, which is how PyTorch and JAX trace, store and differentiate one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .._engine.adapters import framework_of
from .._engine.host import concrete
from .._engine.memory import count_selected
from .._engine.primitive import PRIMITIVES, Primitive, specs_of

# A stored program finds its primitive by key. The gradient rules import all but these.
from .._families.labels import bins  # noqa: F401
from .._families.neighbours import rank  # noqa: F401
from .._families.products import vecdot  # noqa: F401
from .._model.calls import Call
from .._model.dtypes import native
from .._model.indexing import Bounds, IndexKind
from .._model.lengths import UNKNOWN, SymbolicLength
from .._model.operands import Operands
from .._model.structure import Structure, flatten, plan_leaves, unflatten
from .tape import Tape

# A saved program holds the JSON. So the primitives' keys, the names of their options and the fields
# of a Structure are a stored format, and any change to them needs the next number and a migration.
# A new option with a default needs neither.
_FORMAT = 5
_ENUMERATIONS: dict[str, Any] = {"Form": IndexKind, "Bounds": Bounds}
_TAGS = {enumeration: tag for tag, enumeration in _ENUMERATIONS.items()}


def _selected(mask: Any) -> int:
    """How many entries a mask selects; UNKNOWN if it is traced, or holds a batch of masks."""
    values = concrete("", "", mask)
    known = values is not None and values.shape == tuple(mask.shape)
    return count_selected(values) if known else UNKNOWN  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)  # not a tuple, which the frameworks would take apart
class Staged:
    """A call without its arrays. Its methods take those as `leaves`, in the order of `flatten`."""

    primitive: Primitive[Any]
    structure: Structure
    options: tuple[Any, ...]

    def operands(self, leaves: Any) -> Operands:
        return unflatten(leaves, self.structure)

    def check(self, leaves: object, numpy_type: Any) -> Call[Any]:
        """For leaves that may have no values, and symbolic lengths."""
        selected = _selected if self.primitive.masks else None
        specs = specs_of(self.operands(leaves), selected, numpy_type)
        return self.primitive.check(specs, self.options)

    def tape(self, call: Call[Any], leaves: object) -> Tape:
        return Tape(call, self.structure, self.operands(leaves))

    def encode(self) -> tuple[list[int], str]:
        """The symbolic lengths among the options, and all else as JSON."""
        lengths: list[int] = []

        def encode(value: object) -> Any:
            if type(value) in (IndexKind, Bounds):
                return tagged(value)
            if isinstance(value, np.generic):
                return {"scalar": [encode(value.dtype), value.tobytes().hex()]}
            if value is None or isinstance(value, int | float | str):
                return value
            if isinstance(value, tuple | list):
                return list(map(encode, value))
            if isinstance(value, complex):
                return {"complex": [value.real, value.imag]}
            if isinstance(value, np.dtype | type):
                return {"dtype": native(np.dtype(value)).name}
            if isinstance(value, SymbolicLength):
                lengths.append(value)  # type: ignore[arg-type]
                return {"length": len(lengths) - 1}
            raise TypeError(f"{self.primitive.who}: an argument cannot be {value!r}")

        primitive = self.primitive
        named = {name: encode(x) for name, x in zip(primitive.options, self.options, strict=False)}
        return lengths, json.dumps([_FORMAT, primitive.key, primitive.who, self.structure, named])


def snapshots(operands: Operands, copy: Any, share: Any) -> list[Any]:
    """The leaves, made safe to keep until the backward pass.

    Each NumPy or CuPy array goes through `copy`, since its owner might change it. The arrays of a
    plan never change, so they go through `share` instead.
    """
    leaves, structure = flatten(operands)
    return [
        x if framework_of(x) else share(x) if is_plan else copy(x)
        for x, is_plan in zip(leaves, plan_leaves(structure), strict=True)
    ]


def tagged(option: Any) -> object:
    """An enumeration by its name, since JSON and torch.compile both keep only its number."""
    return {_TAGS[type(option)]: option.name} if type(option) in (IndexKind, Bounds) else option


def untagged(option: object) -> Any:
    if not isinstance(option, dict) or len(option) != 1 or not option.keys() & _ENUMERATIONS.keys():
        return option
    ((kind, name),) = option.items()
    return _ENUMERATIONS[kind][name]


_parsed = lru_cache(maxsize=1024)(json.loads)


def decode(lengths: Sequence[int], text: str) -> Staged:
    def decoded(value: object) -> Any:
        match value:
            case list():
                return tuple(map(decoded, value))
            case {"length": place}:
                return lengths[place]
            case {"dtype": name}:
                return np.dtype(name)
            case {"scalar": [dtype, data]}:
                return np.frombuffer(bytes.fromhex(data), decoded(dtype))[0]
            case {"complex": parts}:
                return complex(*parts)
        return untagged(value)

    version, *fields = _parsed(text)
    if version in (3, 4):
        from .format_3 import migrated

        key, structure, options = decoded(fields)
        key, who, named = migrated(key, structure, options)
    elif version == _FORMAT:
        key, who, structure = decoded(fields[:3])
        named = {name: decoded(value) for name, value in fields[3].items()}
    else:
        advice = "upgrade fastidx to run it" if version > _FORMAT else "export it again"
        raise ValueError(f"this program was exported in format {version}; {advice}")
    primitive = PRIMITIVES[key].named(who)
    return Staged(primitive, structure, tuple(primitive.options_type(**named)))
