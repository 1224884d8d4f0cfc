"""Columns of Arrow and polars, as values and as keys.

Their own conversions to NumPy are not used: those round integers beside a null, and drop zones.
"""

import re
import sys
from typing import Any

import numpy as np

from .._model.key_columns import Chunk, Column, Layout
from .._model.specs import Array
from .arrow_c import Field, Piece, imported
from .contents import Contents, of_categories, side_by_side, with_gaps
from .kinds import Kind
from .zones import Zone

_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
# By format: the type in memory, and NumPy's for the values.
_NUMBERS = {
    **{letter: (code, code) for letter, code in zip("cCsSiIlLefg", "bBhHiIqQefd", strict=True)},
    **{f"ts{letter}": ("i8", f"M8[{unit}]") for letter, unit in _UNITS.items()},
    **{f"tD{letter}": ("i8", f"m8[{unit}]") for letter, unit in _UNITS.items()},
    "tdD": ("i4", "M8[D]"),
    "tdm": ("i8", "M8[ms]"),
    "b": ("?", "?"),
    "n": ("f8", "f8"),  # nothing but nulls
}
_TIMES_OF_DAY = {"tts": "i", "ttm": "i", "ttu": "l", "ttn": "l"}  # the formats that store them
_OFFSETS = {"u": "i4", "z": "i4", "U": "i8", "Z": "i8"}
_VIEWS = ("vu", "vz")
_NUMBER_EXTENSIONS = ("", "arrow.bool8")  # those whose stored numbers are their values


def _format(field: Field) -> str:
    """The field's format, without any time zone."""
    return field.format[:3] if field.format.startswith("ts") else field.format


def _zone_name(field: Field) -> str:
    return field.format[4:] if field.format.startswith("ts") else ""


def _bits(bitmap: Array, span: slice) -> Array:
    bits = np.unpackbits(bitmap[span.start // 8 :], bitorder="little")
    return bits[span.start % 8 :][: span.stop - span.start].view(bool)


def _stored(form: str, piece: Piece) -> Array:
    """The items of a format in _NUMBERS."""
    span = piece.span
    if form == "n":
        return np.broadcast_to(np.nan, piece.own.length)
    if form == "b":
        return _bits(piece.buffer(1, "u1", (span.stop + 7) // 8), span)
    return piece.buffer(1, _NUMBERS[form][0], span.stop)[span]


def _holds_values(field: Field) -> bool:
    """Whether NumPy has a type for it. A table, and lists of one length, have one more axis."""
    if field.format == "+s" or field.format == "+r" or field.format.startswith("+w:"):
        return (
            not field.extension and bool(field.children) and all(map(_holds_values, field.children))
        )
    is_number = _format(field) in _NUMBERS and field.extension in _NUMBER_EXTENSIONS
    return is_number and (field.dictionary is None or _holds_values(field.dictionary))


def _joined(parts: list[Contents]) -> Contents:
    if len(parts) == 1:
        return parts[0]
    gaps = None
    if any(part.gaps is not None for part in parts):
        each = [np.zeros(x.values.shape, bool) if x.gaps is None else x.gaps for x in parts]
        gaps = np.concatenate(each)
    values = np.concatenate([part.values for part in parts])
    return Contents(values, gaps, parts[0].zone, any(part.own_order for part in parts))


def _rows(contents: Contents, rows: Any, shape: tuple[int, ...] = (-1,)) -> Contents:
    """Some of the rows, whose axis then takes this shape."""

    def picked(a: Array) -> Array:
        part: Array = a[rows]
        return part if shape == (-1,) else part.reshape(*shape, *a.shape[1:])

    gaps = None if contents.gaps is None else picked(contents.gaps)
    return contents._replace(values=picked(contents.values), gaps=gaps)


def _values(who: str, name: str, field: Field, piece: Piece | None, kind: Kind) -> Contents:
    """The contents of one array of a column. None stands for an empty one."""
    form, span = _format(field), slice(0, 0) if piece is None else piece.span
    children = [
        _values(who, name, child, piece and piece.child(k), kind)
        for k, child in enumerate(field.children)
    ]
    if form == "+s":
        found = side_by_side(who, name, [_rows(child, span) for child in children])
    elif form == "+r":  # the end of each run, and its value
        runs = np.searchsorted(children[0].values, np.arange(span.start, span.stop), "right")
        found = _rows(children[1], runs)
    elif children:
        width = int(form[3:])
        items = slice(span.start * width, span.stop * width)
        found = _rows(children[0], items, (span.stop - span.start, width))
    else:
        dtype = np.dtype(bool if field.extension else _NUMBERS[form][1])
        stored = np.empty(0, dtype) if piece is None else _stored(form, piece)
        is_view = dtype.kind in "mM" and stored.itemsize == 8
        values = stored.view(dtype) if is_view else stored.astype(dtype, copy=False)
        zone = Zone(_zone_name(field), kind) if _zone_name(field) else None
        found = Contents(values, np.ones(len(values), bool) if form == "n" else None, zone)
    gaps = found.gaps
    if piece is not None and (valid := piece.validity()) is not None:
        nulls = ~_bits(valid, span).reshape(-1, *[1] * (found.values.ndim - 1))
        gaps = np.broadcast_to(nulls, found.values.shape) if gaps is None else nulls | gaps
    found = found._replace(gaps=with_gaps(found.values, gaps).gaps)
    if field.dictionary is None:
        return found
    categories = _values(who, name, field.dictionary, piece and piece.dictionary, kind)
    codes = found.values if found.gaps is None else found.values[~found.gaps]
    if codes.size and not 0 <= codes.min() <= codes.max() < len(categories.values):
        raise ValueError(f"{who}: {name} is damaged: an entry names no category")
    return of_categories(found, categories, field.ordered)


def _holds_objects(source: object, kind: Kind) -> bool:
    """Whether polars holds Python objects here, of which it gives Arrow only the addresses."""
    types = source.dtypes if kind == "polars" and hasattr(source, "dtypes") else []
    return kind == "polars" and "Object" in map(str, types or [getattr(source, "dtype", "")])


def as_objects(source: Any) -> Array:
    """A column's items as Python's objects."""
    items = source.to_pylist() if hasattr(source, "to_pylist") else source.to_list()
    return np.fromiter(items, object, len(items))


def arrow_contents(who: str, name: str, source: object, kind: Kind) -> Contents:
    """`kind` is that of the user's column, in which times get their zone back."""
    if _holds_objects(source, kind):
        return Contents(np.asarray(source, object))
    field, pieces = imported(who, name, source)
    if not _holds_values(field):
        leaf = field.dictionary or field
        if leaf.extension or not hasattr(source, "__array__") or leaf.format.startswith("_"):
            raise TypeError(
                f'{who}: {name} has the Arrow type "{leaf.extension or leaf.format}", for which '
                "NumPy has none. Cast it to numbers or dates, or pass it to fx.factorize as keys"
            )
        return Contents(np.asarray(source, object))  # such as strings, which the call may refuse
    found = _joined([_values(who, name, field, x, kind) for x in pieces or [None]])  # type: ignore[list-item]
    if found.zone is not None and kind == "arrow" and "pyarrow" not in sys.modules:
        raise TypeError(
            f"{who}: {name} has a time zone, which only a column of pandas, polars or pyarrow can "
            "give back. Convert it to one of those"
        )
    return found


def _key_format(field: Field) -> str:
    return _TIMES_OF_DAY.get(field.format, _format(field))


def _chunk(form: str, piece: Piece) -> Chunk:
    span, valid = piece.span, piece.validity()
    start, end = span.start, span.stop
    if form.startswith("w:"):  # bytes of one size, such as UUIDs
        return Chunk(Layout.PADDED, piece.buffer(1, f"V{form[2:]}", end)[span], valid, start)
    if form in _OFFSETS:
        offsets = piece.buffer(1, _OFFSETS[form], end + 1)[start:]
        data = piece.buffer(2, "u1", max(int(offsets[-1]), 0))
        return Chunk(Layout.OFFSETS, offsets, valid, start, (data,))
    if form in _VIEWS:
        sizes = piece.buffer(piece.own.n_buffers - 1, "i8", piece.own.n_buffers - 3)
        buffers = tuple(piece.buffer(2 + k, "u1", int(size)) for k, size in enumerate(sizes))
        return Chunk(Layout.VIEWS, piece.buffer(1, "V16", end)[span], valid, start, buffers)
    layout = Layout.TIMES if form[0] == "t" else Layout.NUMBERS
    return Chunk(layout, _stored(form, piece), valid, start)


def _keys(field: Field, pieces: list[Piece]) -> Column:
    form = _key_format(field)
    dtype = np.dtype(_NUMBERS[form][1] if form in _NUMBERS else object)
    chunks, shape = [_chunk(form, x) for x in pieces], (sum(x.own.length for x in pieces),)
    column = Column(lambda: chunks, shape, dtype, text=form[-1] in "uU")
    if field.dictionary is None:
        return column
    spans: dict[object, slice] = {}  # chunks often share a dictionary, which is then read once
    dictionaries, count = [], 0
    for own in (piece.dictionary for piece in pieces):
        if own.identity not in spans:
            spans[own.identity] = slice(count, count := count + own.own.length)
            dictionaries.append(own)
    return column._replace(
        categories=_keys(field.dictionary, [x for x in dictionaries if x.own.length]),
        category_spans=[spans[piece.dictionary.identity] for piece in pieces],
        ordered=field.ordered,
    )


def arrow_keys(who: str, source: object, kind: Kind) -> tuple[Column | Array, bool]:
    """A column of keys, or their objects if only Python can compare them.

    The flag is true if the keys mean more than NumPy's type for them says.
    """
    if _holds_objects(source, kind):
        return as_objects(source), False
    field, pieces = imported(who, "keys", source)
    leaf = field.dictionary or field
    form = _key_format(leaf)
    if form in (*_NUMBERS, *_OFFSETS, *_VIEWS) or re.fullmatch(r"w:[1-9]\d*", form):
        is_plain = not (leaf.extension or _zone_name(leaf) or leaf.format in _TIMES_OF_DAY)
        return _keys(field, pieces), not is_plain
    is_listed = hasattr(source, "to_pylist") or hasattr(source, "to_list")
    if form.startswith(("d:", "_p")) and is_listed and not field.ordered:
        return as_objects(source), False  # decimals, and the 128-bit integers of polars
    raise TypeError(
        f'{who}: keys has the Arrow format "{form}", but must hold numbers, dates or strings. '
        "Cast it to those, or pass the columns of a table as a tuple"
    )
