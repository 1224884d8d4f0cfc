"""Arrow columns, read in place through the Arrow C data interface."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from .._arrays.columns import Chunk, Column, Layout
from .._model.specs import Array


class _Schema(ctypes.Structure):
    pass


class _Array(ctypes.Structure):
    pass


_RELEASE = CFUNCTYPE(None, c_void_p)
_Schema._fields_ = [
    *((name, c_char_p) for name in ("format", "name")),
    ("metadata", c_void_p),
    *((name, c_int64) for name in ("flags", "n_children")),
    ("children", c_void_p),
    ("dictionary", POINTER(_Schema)),
    ("release", _RELEASE),
    ("private_data", c_void_p),
]
_Array._fields_ = [
    *((name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", POINTER(c_void_p)),
    ("children", c_void_p),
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
_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
# By format: the type in memory, and that of the keys.
_NUMBERS = {
    **{letter: (code, code) for letter, code in zip("cCsSiIlLefg", "bBhHiIqQefd", strict=True)},
    **{f"ts{letter}": ("i8", f"M8[{unit}]") for letter, unit in _UNITS.items()},
    **{f"tD{letter}": ("i8", f"m8[{unit}]") for letter, unit in _UNITS.items()},
    "tdD": ("i4", "M8[D]"),
    "tdm": ("i8", "M8[ms]"),
    "b": ("?", "?"),
    "n": ("f8", "f8"),  # nothing but nulls
}
_OFFSETS = {"u": "i4", "z": "i4", "U": "i8", "Z": "i8"}
_VIEWS = ("vu", "vz")


def _buffer(array: _Array, number: int, dtype: Any, count: int) -> Array:
    size = count * np.dtype(dtype).itemsize
    if size == 0:
        return np.empty(0, dtype)
    return np.frombuffer((ctypes.c_char * size).from_address(array.buffers[number]), dtype)


def _chunk(form: str, array: _Array) -> Chunk:
    start, end = array.offset, array.offset + array.length
    has_nulls = form != "n" and array.null_count and array.buffers[0]
    valid = _buffer(array, 0, "u1", (end + 7) // 8) if has_nulls else None
    if form.startswith("w:"):  # bytes of one size, such as UUIDs
        items = _buffer(array, 1, f"V{form[2:]}", end)[start:]
        return Chunk(Layout.PADDED, items, valid, start)
    if form == "n":
        return Chunk(Layout.NUMBERS, np.broadcast_to(np.nan, array.length))
    if form in _OFFSETS:
        offsets = _buffer(array, 1, _OFFSETS[form], end + 1)[start:]
        data = _buffer(array, 2, "u1", max(int(offsets[-1]), 0))
        return Chunk(Layout.OFFSETS, offsets, valid, start, (data,))
    if form in _VIEWS:
        sizes = _buffer(array, array.n_buffers - 1, "i8", array.n_buffers - 3)
        buffers = tuple(_buffer(array, 2 + k, "u1", int(size)) for k, size in enumerate(sizes))
        return Chunk(Layout.VIEWS, _buffer(array, 1, "V16", end)[start:], valid, start, buffers)
    if form == "b":
        items = np.unpackbits(_buffer(array, 1, "u1", (end + 7) // 8), bitorder="little")
    else:
        items = _buffer(array, 1, _NUMBERS[form][0], end)
    return Chunk(Layout.TIMES if form[0] == "t" else Layout.NUMBERS, items[start:end], valid, start)


def _column(who: str, schema: _Schema, arrays: list[_Array]) -> Column:
    form = schema.format.decode()
    form = form[:3] if form.startswith("ts") else form  # without a time zone: the times are in UTC
    if form not in (*_NUMBERS, *_OFFSETS, *_VIEWS) and not re.fullmatch(r"w:[1-9]\d*", form):
        raise TypeError(
            f'{who}: keys has the Arrow format "{form}", but must hold numbers, '
            "dates or strings. Pass the columns of a table as a tuple"
        )
    filled = [array for array in arrays if array.length]
    dtype = np.dtype(_NUMBERS[form][1] if form in _NUMBERS else object)
    chunks, shape = [_chunk(form, x) for x in filled], (sum(x.length for x in filled),)
    column = Column(lambda: chunks, shape, dtype, text=form[-1] in "uU")
    if not schema.dictionary:
        return column
    dictionaries = [array.dictionary.contents for array in filled]
    categories = _column(who, schema.dictionary.contents, dictionaries)
    return column._replace(categories=categories, category_counts=[x.length for x in dictionaries])


def _read_stream(who: str, address: int, cleanup: ExitStack) -> tuple[_Schema, list[_Array]]:
    stream = _Stream.from_address(address)

    def take(function: Any, into: Any) -> Any:
        if function(address, byref(into)):
            reason = (stream.get_last_error(address) or b"").decode(errors="replace")
            raise OSError(f"{who}: the Arrow stream of keys failed: {reason}")
        if into.release:
            cleanup.callback(into.release, byref(into))
        return into

    schema, arrays = take(stream.get_schema, _Schema()), []
    while (array := take(stream.get_next, _Array())).release:
        arrays.append(array)
    return schema, arrays


@contextmanager
def arrow_column(who: str, source: Any) -> Iterator[Column]:
    """A context that gives the Arrow column, whose memory is valid until the context ends."""
    with ExitStack() as cleanup:
        if hasattr(source, "__arrow_c_array__"):
            capsules = source.__arrow_c_array__()  # which release what they hold when they go
            schema = _Schema.from_address(_capsule_pointer(capsules[0], b"arrow_schema"))
            arrays = [_Array.from_address(_capsule_pointer(capsules[1], b"arrow_array"))]
        else:
            capsule = source.__arrow_c_stream__()
            address = _capsule_pointer(capsule, b"arrow_array_stream")
            schema, arrays = _read_stream(who, address, cleanup)
        yield _column(who, schema, arrays)
