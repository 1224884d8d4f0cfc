"""Options: the arguments that are no operands, such as `axis` and `fill`."""

from typing import Any

import numpy as np

from .._inputs.conversion import as_array
from .._inputs.kinds import PYTHON_SCALARS, is_cupy
from .._inputs.zones import refuse_zone, zone_of_time
from . import adapters


def plain_option(who: str, name: str, value: Any) -> Any:
    """An argument that is no operand, with any array in it turned into numbers."""
    if value is None or type(value) in PYTHON_SCALARS or isinstance(value, str | type | np.generic):
        return value
    if type(value) in (tuple, list):
        return type(value)(plain_option(who, name, item) for item in value)
    if isinstance(value, tuple | range):
        return plain_option(who, name, tuple(value))
    if (adapter := adapters.adapter_of(value)) is not None:
        array = adapter.as_option(who, name, value)
    elif is_cupy(value):
        raise TypeError(f"{who}: {name} is on a GPU; pass a Python or NumPy scalar")
    elif hasattr(value, "__array__"):
        array = as_array(who, name, value)
    else:
        refuse_zone(who, name, zone_of_time(value))
        return value
    return array.tolist() if array.ndim else array[()]
