"""The GPU backend, for CuPy arrays; _core/backends.py describes these functions.

A module schedules the kernels of the .cu file of the same name, for the current device and stream.
Those of reduce.cu and short.cu serve several families, and reduction_tree.py schedules them.
schedule.py says how a repeated call reuses that work.
"""

import cupy as xp

from .._cpu import state_size, stored_state_size
from .assign import assign
from .atomic import scatter_atomic
from .fold import fold
from .gather import copy, gather
from .indices import find_bad_index, resolve_index
from .masks import list_nonzero
from .memory import empty, reserve, restride
from .order import rank_axes, rank_groups, rank_ranges
from .ranges import reduce_ranges, scan
from .reduce import reduce, reduce_segments
from .rolling import roll
from .scatter import scatter
from .schedule import swap_threshold, threshold
from .segments import checked_offsets, segment_labels
from .softmax import softmax, softmax_groups
from .sort import sort_labels
from .states import finish_states, merge_states
from .window_ranges import count_windows, measure_windows

__all__ = [
    "assign",
    "checked_offsets",
    "copy",
    "count_windows",
    "empty",
    "find_bad_index",
    "finish_states",
    "fold",
    "gather",
    "list_nonzero",
    "measure_windows",
    "merge_states",
    "rank_axes",
    "rank_groups",
    "rank_ranges",
    "reduce",
    "reduce_ranges",
    "reduce_segments",
    "reserve",
    "resolve_index",
    "restride",
    "roll",
    "scan",
    "scatter",
    "scatter_atomic",
    "segment_labels",
    "softmax",
    "softmax_groups",
    "sort_labels",
    "state_size",
    "stored_state_size",
    "swap_threshold",
    "threshold",
    "xp",
]
