"""Decorators that tell type checkers what a public function returns for NumPy arrays.

They change nothing at run time. results.pyi has their types.
"""


def _unchanged(function):
    return function


array = same_type = counts_and_edges = array_per_op = _unchanged
values_and_positions = over_axes = over_axes_by_argument = _unchanged
