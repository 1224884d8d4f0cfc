"""The GPU backend, for CuPy arrays; _core/backend.py describes these functions.

Each module launches the kernels of the .cu file of the same name, on the current device and stream.
"""

import cupy as xp

from .assign import assign
from .atomic import scatter_atomic
from .fold import fold
from .gather import copy, gather, softmax
from .indices import find_bad_index, list_nonzero, resolve_index, segment_labels
from .memory import empty, restride
from .reduce import reduce, reduce_segments
from .rolling import roll
from .scatter import scatter
from .sort import sort_labels

tile_scale = 32  # a launch costs as much as streaming tens of megabytes

__all__ = [
    "assign",
    "copy",
    "empty",
    "find_bad_index",
    "fold",
    "gather",
    "list_nonzero",
    "reduce",
    "reduce_segments",
    "resolve_index",
    "restride",
    "roll",
    "scatter",
    "scatter_atomic",
    "segment_labels",
    "softmax",
    "sort_labels",
    "tile_scale",
    "xp",
]
