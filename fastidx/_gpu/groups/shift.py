"""The places that a shift within groups reads."""

from ..._model.dtypes import INT64
from ..._model.specs import Array
from ..buffers import Buffer
from ..memory import full_of
from ..schedule import Schedule, blocks_for, kernel, scheduled


@scheduled
def _shift_places(
    schedule: Schedule, places: Buffer, offsets: Buffer, order: Buffer, n: int
) -> None:
    chosen, groups = kernel("groups/shift.cu", "shift_places", "i64"), offsets.size - 1
    schedule.launch(
        chosen, blocks_for(order.size, 1), places, offsets, groups, order, order.size, n
    )


def shifted_places(offsets: Array, order: Array, length: int, n: int) -> Array:
    places = full_of(0xFF, (length,), INT64)
    _shift_places(places, offsets, order, n)
    return places  # type: ignore[no-any-return]
