"""Factorizing by a hash table, which starts again with more places whenever it fills up."""

import os

from ..._model.dtypes import INT64, UINT64, native
from ..._model.specs import Array
from .. import layout, tuning
from ..buffers import Buffer
from ..indices.labels import label_type
from ..keys import Keying, Keys, as_numbers, keys_for
from ..layout import axes_struct
from ..memory import empty, full_of
from ..operands import Source, spelling, target_struct
from ..schedule import Schedule, Struct, blocks_for, kernel, scheduled
from ..sources import BATCH
from .sort import sort_pairs

_FILE = "groups/factorize.cu"
_SEED = os.urandom(8)  # so that no keys are slow on every run; it changes no result
_GROWTH = 3  # a full table starts again with 2 ** this times the places
_PROBES = 256  # for one key, after which a table that could fill up counts as full
_CODES = Keys("u64", UINT64, Keying(0, 64, True))  # among which -1 is a gap


def _table_struct(table: Struct, entries: int) -> Struct:
    """The struct KeyTable, from its arrays: the keys, the first entries and the count."""
    keys, firsts, count = table
    most = (keys.size - 1) // 2
    probes = keys.size if entries <= most else _PROBES
    return keys, firsts, most.bit_length(), _SEED, count, most, probes


@scheduled
def _insert(
    schedule: Schedule,
    places: Buffer,
    table: Struct,
    a: Buffer,
    keys: Keys,
    minor: Buffer | None,
    size: int,
) -> None:
    source = Source(a.shape, as_numbers(a))
    types = keys.read_as, source.traits, spelling(places.dtype), minor is not None
    schedule.launch(
        kernel(_FILE, "insert_keys", *types),
        blocks_for(a.size, BATCH if source.typed else 1),
        *(axes_struct(layout.axes(a.shape, **source.strides)), source.struct, keys.keying),
        *(minor, size, _table_struct(table, a.size), places),
    )


@scheduled
def _number(
    schedule: Schedule, codes: Buffer, distinct: Buffer, places: Buffer, table: Struct, keys: Keys
) -> None:
    own, slots, code = _table_struct(table, codes.size), table[0].size, spelling(places.dtype)
    of_places = schedule.empty((slots,), places.dtype)
    if distinct.size:
        by, taken = (schedule.empty(distinct.shape, INT64) for _ in range(2))
        listing = kernel(_FILE, "list_taken", spelling(keys.dtype))
        schedule.launch(listing, blocks_for(slots), own, schedule.filled((), UINT64, 0), by, taken)
        bits = keys.keying.bits if table[1] is None else codes.size.bit_length()
        _, taken = sort_pairs(schedule, by, taken, int(bits))
        schedule.launch(
            kernel(_FILE, "number_keys", keys.read_as, code),
            blocks_for(taken.size, 1),
            *(own, keys.keying, taken, taken.size, of_places, target_struct(distinct)),
        )
    writing, blocks = kernel(_FILE, "write_codes", code), blocks_for(codes.size, 2 * BATCH)
    schedule.launch(writing, blocks, places, of_places, codes.size, codes)


def factorize(
    a: Array, sort: bool, are_codes: bool = False, minor: object = None, size: int = 0
) -> tuple[Array, Array]:
    keys = _CODES if are_codes else keys_for(a.dtype)
    # With this many bits, the table has two places for each key that can occur.
    enough = min(max(2 * a.size - 1, 1).bit_length(), keys.keying.bits + 1)
    bits = min(tuning.first_table_bits, enough)
    while True:
        slots = (1 << bits) + 1
        places, counter = empty(a.shape, label_type(slots)), full_of(0, (), UINT64)
        firsts = None if sort else full_of(0xFF, (slots,), UINT64)
        table = full_of(0xFF, (slots,), keys.dtype), firsts, counter
        _insert(places, table, a, keys, minor, size)
        if (count := int(counter)) <= slots // 2:
            break
        del places, firsts, table
        bits = max(min(bits + _GROWTH, enough), bits + 1)
    codes = empty(a.shape, INT64)
    distinct = empty((count,), INT64 if are_codes else native(a.dtype))
    _number(codes, distinct, places, table, keys)
    return codes, distinct
