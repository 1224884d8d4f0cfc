"""The GPU backend, for CuPy arrays; _engine/backends.py describes these functions.

Each family has a folder. There a module schedules the kernels of the .cu files beside it, for the
current device and stream. The machinery for that, and the headers that all kernels share, lie here.
schedule.py says how a repeated call reuses its work.
"""

import cupy as xp

from .._cpu import state_size, stored_state_size
from .flags import is_capturing, stop_if_set
from .gather.gather import gather
from .gather.masks import list_nonzero, move_masked
from .gather.move import copy
from .groups.factorize import factorize
from .groups.offsets import checked_offsets, segment_labels
from .groups.shift import shifted_places
from .groups.softmax import softmax, softmax_groups
from .groups.sort import sort_labels
from .indices.labels import find_bad_index, resolve_index
from .memory import empty, reserve, restride
from .order.order import order_axes, order_groups, order_ranges, order_windows
from .order.sorted import sort_lines
from .products.rows import multiply_rows
from .ranges.ranges import reduce_ranges, roll_groups
from .ranges.windows import count_windows, measure_windows
from .reduce.axes import reduce
from .reduce.states import finish_states, merge_states
from .scan.scan import scan
from .scatter.assign import assign
from .scatter.atomic import scatter_atomic
from .scatter.strategies import scatter
from .schedule import swap_threshold, threshold
from .segments.by_offsets import reduce_segments
from .segments.links import sum_links
from .windows.fold import fold
from .windows.rolling import roll

rank = top_places = sort_lines

__all__ = [
    "assign",
    "checked_offsets",
    "copy",
    "count_windows",
    "empty",
    "factorize",
    "find_bad_index",
    "finish_states",
    "fold",
    "gather",
    "is_capturing",
    "list_nonzero",
    "measure_windows",
    "merge_states",
    "move_masked",
    "multiply_rows",
    "order_axes",
    "order_groups",
    "order_ranges",
    "order_windows",
    "rank",
    "reduce",
    "reduce_ranges",
    "reduce_segments",
    "reserve",
    "resolve_index",
    "restride",
    "roll",
    "roll_groups",
    "scan",
    "scatter",
    "scatter_atomic",
    "segment_labels",
    "shifted_places",
    "softmax",
    "softmax_groups",
    "sort_labels",
    "state_size",
    "stop_if_set",
    "stored_state_size",
    "sum_links",
    "swap_threshold",
    "threshold",
    "top_places",
    "xp",
]
