"""Taking a call's operands apart into a list of arrays and a Structure, and together again."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

from .operands import Operands, SortedLabels, View
from .specs import INDEX

# For each operand: its kind, how many leaves it has, and its other fields. All are plain values.
Structure: TypeAlias = tuple[tuple[Any, ...], ...]
_NONE, _ARRAY, _TUPLE, _VIEW, _PLAN = "none", "array", "tuple", "view", "plan"


def _plan_entry(plan: SortedLabels) -> tuple[object, ...]:
    return _PLAN, 4, plan.sizes, plan.bounds, plan.in_order, *(() if plan.checked else (False,))


def flatten(operands: Operands) -> tuple[list[object], Structure]:
    """The call's arrays in one list, for a framework to hold, and the Structure of the rest.

    Unlike `leaves_of`, it also lists the arrays of a view's plan.
    """
    leaves: list[Any] = []
    structure: list[tuple[Any, ...]] = []
    for role, operand in enumerate(operands):
        kind = type(operand)
        if operand is None:
            structure.append((_NONE, 0))
        elif kind is View:
            array, places, axis, axes, drops, _, plan, sparse_grad = operand
            leaves += (array, places) if plan is None else (array, places, *plan[:4])
            extras = (plan and _plan_entry(plan), sparse_grad) if plan or sparse_grad else ()
            structure.append((_VIEW, 2 if plan is None else 6, axis, axes, drops, *extras))
        elif kind is SortedLabels:
            leaves += operand[:4]
            structure.append(_plan_entry(operand))
        elif kind is tuple and role == INDEX:
            leaves += operand
            structure.append((_TUPLE, len(operand)))
        else:
            leaves.append(operand)
            structure.append((_ARRAY, 1))
    return leaves, tuple(structure)


def _rebuilt(stream: Iterator[Any], entry: tuple[Any, ...]) -> object:
    kind = entry[0]
    if kind == _ARRAY:
        return next(stream)
    if kind == _TUPLE:
        return tuple(islice(stream, entry[1]))
    if kind == _PLAN:
        return SortedLabels(*islice(stream, 4), *entry[2:])
    if len(entry) == 5:
        return View(next(stream), next(stream), *entry[2:])
    view = View(next(stream), next(stream), *entry[2:5])
    return view._replace(plan=entry[5] and _rebuilt(stream, entry[5]), sparse_grad=entry[6])


def unflatten(leaves: Iterable[object], structure: Structure) -> Operands:
    stream = iter(leaves)
    return tuple([None if entry[0] == _NONE else _rebuilt(stream, entry) for entry in structure])


def data_roles(structure: Structure) -> list[int | None]:
    """For each leaf, the role of the operand whose values it holds; None if it is an index."""
    roles: list[int | None] = []
    for role, entry in enumerate(structure):
        if entry[1]:
            roles += [None if role == INDEX else role] + [None] * (entry[1] - 1)
    return roles


def plan_leaves(structure: Structure) -> list[bool]:
    """For each leaf, whether it is a plan's."""
    return [
        entry[0] == _PLAN or (entry[0] == _VIEW and k >= 2)
        for entry in structure
        for k in range(entry[1])
    ]
