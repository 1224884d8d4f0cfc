"""The table by which bins.cuh finds the bin of a value."""

import numpy as np

from .._model.dtypes import FLOAT32, FLOAT64, INT64, REAL, numeric_kind
from .._model.specs import Array, DType

_MOST_GUESSED = 1 << 23  # bins, which every type of a guess counts exactly


def guess_type(dtype: DType) -> DType:
    """`float32` if that holds the values."""
    return FLOAT32 if dtype.itemsize <= (4 if numeric_kind(dtype) is REAL else 2) else FLOAT64


def search_table(thresholds: Array, dtype: DType) -> Array:
    """The bytes of the struct Table and of the thresholds, for values of this type.

    A guess never falls as the value rises, so its greatest error is that at some threshold.
    """
    count, guessed = len(thresholds) - 1, guess_type(dtype)
    with np.errstate(all="ignore"):
        ends = thresholds.astype(guessed)
        low, scale = ends[0], guessed.type(count) / (ends[-1] - ends[0])
        error = np.abs((ends - low) * scale - np.arange(count + 1)).max()
    if not (error < count <= _MOST_GUESSED and scale > 0):
        low, scale, error = 0, 0, count
    guess = np.array([low, scale, 0.5 - error - 2**-20, count], guessed)
    parts = guess, np.array([count, int(error) + 1], INT64), thresholds
    return np.frombuffer(b"".join(part.tobytes() for part in parts), np.uint8)
