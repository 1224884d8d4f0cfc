"""The Arrow C data interface, through which a column is read in place, without pyarrow."""

import ctypes
import sys
import weakref
from contextlib import ExitStack
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from .._model.specs import Array

_ORDERED = 1  # the flag of a dictionary whose order has meaning


class _Schema(ctypes.Structure):
    pass


class _Array(ctypes.Structure):
    pass


_RELEASE = CFUNCTYPE(None, c_void_p)
_Schema._fields_ = [
    *((name, c_char_p) for name in ("format", "name")),
    ("metadata", c_void_p),
    *((name, c_int64) for name in ("flags", "n_children")),
    ("children", POINTER(POINTER(_Schema))),
    ("dictionary", POINTER(_Schema)),
    ("release", _RELEASE),
    ("private_data", c_void_p),
]
_Array._fields_ = [
    *((name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", POINTER(c_void_p)),
    ("children", POINTER(POINTER(_Array))),
    ("dictionary", POINTER(_Array)),
    ("release", _RELEASE),
    ("private_data", c_void_p),
]


class _Stream(ctypes.Structure):
    _fields_ = (
        ("get_schema", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_next", CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_last_error", CFUNCTYPE(c_char_p, c_void_p)),
        ("release", _RELEASE),
        ("private_data", c_void_p),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Field(NamedTuple):
    """The type of a column."""

    format: str
    extension: str  # the name of a type that gives the stored values another meaning, or ""
    ordered: bool
    dictionary: "Field | None"
    children: "list[Field]"


class Piece(NamedTuple):
    """One of the arrays of a column."""

    own: _Array
    owner: Any  # the memory is valid for as long as this lives

    @property
    def span(self) -> slice:
        """Where its items lie in its buffers."""
        return slice(self.own.offset, self.own.offset + self.own.length)

    @property
    def identity(self) -> tuple[int, ...]:
        """A key that is equal for arrays without children that read the same memory."""
        return (self.own.offset, self.own.length, *self.own.buffers[: self.own.n_buffers])

    @property
    def dictionary(self) -> "Piece":
        return Piece(self.own.dictionary.contents, self.owner)

    def child(self, number: int) -> "Piece":
        return Piece(self.own.children[number].contents, self.owner)

    def buffer(self, number: int, dtype: Any, count: int) -> Array:
        """The first items of a buffer, as a read-only array that keeps the memory alive."""
        size = count * np.dtype(dtype).itemsize
        if size == 0:
            return np.empty(0, dtype)
        memory = _Memory()
        memory.owner = self.owner
        layout = {"shape": (size,), "typestr": "|u1", "version": 3}
        memory.__array_interface__ = layout | {"data": (self.own.buffers[number], True)}
        items: Array = np.asarray(memory).view(dtype)
        return items

    def validity(self) -> Array | None:
        """A bit for each item of its buffers, or None if none is null."""
        has_nulls = self.own.null_count and self.own.n_buffers and self.own.buffers[0]
        return self.buffer(0, "u1", (self.span.stop + 7) // 8) if has_nulls else None


class _Memory:
    owner: Any
    __array_interface__: dict[str, Any]


def _extension(address: int | None) -> str:
    """The name of the extension type in a schema's metadata, or "".

    The metadata is a count of pairs, and then each key and each value after its length.
    """
    if not address:
        return ""

    def number(at: int) -> int:
        return int.from_bytes(ctypes.string_at(at, 4), sys.byteorder)

    texts, at = [], address + 4
    for _ in range(2 * number(address)):
        texts.append(ctypes.string_at(at + 4, number(at)))
        at += 4 + len(texts[-1])
    pairs = dict(zip(texts[::2], texts[1::2], strict=True))
    return pairs.get(b"ARROW:extension:name", b"").decode(errors="replace")


def _field(schema: _Schema) -> Field:
    return Field(
        schema.format.decode(),
        _extension(schema.metadata),
        bool(schema.flags & _ORDERED),
        _field(schema.dictionary.contents) if schema.dictionary else None,
        [_field(schema.children[k].contents) for k in range(schema.n_children)],
    )


def _read_stream(who: str, name: str, capsule: Any) -> tuple[Field, list[Piece]]:
    address = _capsule_pointer(capsule, b"arrow_array_stream")
    owner, cleanup = _Memory(), ExitStack()
    weakref.finalize(owner, cleanup.close).atexit = False
    stream = _Stream.from_address(address)

    def take(function: Any, into: Any) -> Any:
        if function(address, byref(into)):
            reason = (stream.get_last_error(address) or b"").decode(errors="replace")
            raise OSError(f"{who}: the Arrow stream of {name} failed: {reason}")
        if into.release:
            cleanup.callback(into.release, byref(into))
        return into

    field, pieces = _field(take(stream.get_schema, _Schema())), []
    while (array := take(stream.get_next, _Array())).release:
        pieces.append(Piece(array, owner))
    return field, pieces


def imported(who: str, name: str, source: Any) -> tuple[Field, list[Piece]]:
    """The type of a column or a table, and those of its arrays that are not empty."""
    if hasattr(source, "__arrow_c_array__"):
        capsules = source.__arrow_c_array__()  # which release what they hold when they go
        field = _field(_Schema.from_address(_capsule_pointer(capsules[0], b"arrow_schema")))
        array = _Array.from_address(_capsule_pointer(capsules[1], b"arrow_array"))
        pieces = [Piece(array, capsules)]
    else:
        field, pieces = _read_stream(who, name, source.__arrow_c_stream__())
    return field, [piece for piece in pieces if piece.own.length]
