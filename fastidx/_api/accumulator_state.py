"""What an Accumulator holds, and how a batch or a merge changes it."""

from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from .._engine import host
from .._engine.backends import backend_of, device_of
from .._engine.exact import fixed_point_states, merged_states, run_passes
from .._engine.request import Request
from .._families.reduce.batches import Patch, entries_of, patch_for, take_in
from .._inputs.axes import Origin, require_same_axes
from .._model.calls import Call
from .._model.dtypes import INT64
from .._model.ops import POSITIONAL
from .._model.specs import Array, DType, Shape

WHO = "Accumulator"


class Settings(NamedTuple):
    """The arguments that the accumulator was made with."""

    op: str | tuple[str, ...]
    size: Shape | None
    axis: int
    ddof: float
    fill: Any
    dtype: DType | None
    method: str


class BatchForm(NamedTuple):
    """What all batches must have in common."""

    before: Shape  # the lengths of the axes before those that are reduced
    after: Shape
    dtype: DType
    weights: DType | None  # the type in which the weights and the values are multiplied
    gaps: bool = False  # the values are integers with gaps, which some op takes as floats
    other: DType | None = None  # the type of the second array

    def __str__(self) -> str:
        shape = ", ".join(map(str, (*self.before, "n", *self.after)))
        weights = "no weights" if self.weights is None else f"weights that make it {self.weights}"
        weights = weights if self.other is None else f"other of type {self.other}"
        return f"shape ({shape}), type {self.dtype}{' with gaps' * self.gaps} and {weights}"


class Progress(NamedTuple):
    """All that the batches so far have left.

    An update replaces it in one assignment, so that no error or interrupt leaves half of one.
    """

    form: BatchForm
    entries: int
    states: list[Array]  # for each op
    patch: Patch | None = None  # new rows that may not have been written to the states yet
    spare: list[Array] | None = None  # room for the next states
    framework: str | None = None  # whose kind of array the results are
    origin: Origin = Origin()  # the axes that are not reduced, and what the groups stand for


def _advanced(now: Progress, calls: list[Call[Any]], requests: list[Request]) -> Progress:
    after = now._replace(entries=now.entries + entries_of(calls[0].work))
    if (patch := patch_for(calls, requests, now.states, now.entries)) is not None:
        return after._replace(patch=patch)
    new = now.spare or [backend_of(x).empty(x.shape, INT64) for x in now.states]
    take_in(calls, requests, now.states, new, now.entries)
    return after._replace(states=new, spare=now.states)


def _in_fixed_point(now: Progress, calls: list[Call[Any]]) -> Progress:
    """The same progress, with the states that the slow pass of an exact sum starts from."""
    pairs = zip(now.states, calls, strict=True)
    states = [fixed_point_states(x, call.work.reduction) for x, call in pairs]
    return now._replace(states=states, spare=None)


def after_batch(now: Progress, calls: list[Call[Any]], requests: list[Request]) -> Progress:
    """The progress after a batch, given each op's call on it. The states of `now` do not change."""
    return run_passes(
        lambda: _advanced(now, calls, requests),
        lambda: _advanced(_in_fixed_point(now, calls), calls, requests),
    )


def merged(now: Progress, later: Progress, calls: list[Call[Any]]) -> Progress:
    """The progress after the batches of both. It overwrites their states."""
    now = now._replace(origin=joined_origin(now.origin, later.origin, "the other"))
    now = on_device_of(now, later.states[0]) if host.gpu_name(later.states[0]) else now
    later = on_device_of(later, now.states[0])
    states = []
    with device_of(now.states[0]):
        for call, first, second in zip(calls, now.states, later.states, strict=True):
            reduction = call.work.reduction
            if reduction.state in POSITIONAL:
                positions = second[..., -1]
                backend_of(second).copy(positions, positions + now.entries, positions >= 0)
            states.append(merged_states(first, second, reduction))
    return now._replace(entries=now.entries + later.entries, states=states)


def on_device_of(progress: Progress, array: Any) -> Progress:
    """The progress, with its states on the device of this array; None stands for the host.

    States only ever move from the host, where unpickling leaves them.
    """
    here, there = host.gpu_name(progress.states[0]), None if array is None else host.gpu_name(array)
    if here == there:
        return progress
    if here is not None:
        raise TypeError(
            f"{WHO}: its states are on {here}, but the new data is on {there or 'the host'}; "
            "fastidx moves no data between devices"
        )
    with device_of(array):
        return progress._replace(
            states=list(map(backend_of(array).xp.asarray, progress.states)), spare=None
        )


def require_alike(form: BatchForm, wanted: BatchForm, has: str, had: str) -> None:
    """`has` and `had` are the words that introduce the two forms in the error."""
    # NumPy finds the type float64 equal to None, so `!=` alone would miss absent weights.
    if form != wanted or (form.weights is None) != (wanted.weights is None):
        error = ValueError if form[:2] != wanted[:2] else TypeError
        advice = ". Integers with gaps are taken as floats, so convert every batch to floats"
        raise error(f"{WHO}: {has} {form}, but {had} {wanted}{advice * (form.gaps != wanted.gaps)}")


def _are_equal(first: Any, second: object) -> bool:
    """For two arrays of keys or edges, each of NumPy or of a library of tables."""
    if first is second:
        return True
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        if first.dtype.kind == second.dtype.kind:
            return np.array_equal(first, second)
        # NumPy would round large integers to floats, and take durations for their counts.
        are_times = first.dtype.kind in "mM" or second.dtype.kind in "mM"
        return not are_times and first.tolist() == second.tolist()
    types = [(type(x), getattr(x, "dtype", getattr(x, "type", None))) for x in (first, second)]
    return types[0][0] is types[1][0] and types[0] == types[1] and bool(first.equals(second))


def joined_origin(own: Origin, new: Origin, name: str) -> Origin:
    """The axes and the groups that either origin knows. Where both know one, they must agree."""
    require_same_axes(WHO, [("what came before", own.axes, 0), (name, new.axes, 0)])
    groups = []
    for before, now in zip_longest(own.groups, new.groups):
        is_same = not (before and now) or (
            (before[0], len(before[1])) == (now[0], len(now[1]))
            and all(map(_are_equal, before[1], now[1]))
        )
        if not is_same:
            raise ValueError(
                f"{WHO}: the labels of {name} have other {now[0]} than those before, so their "
                "groups are not the same. Give fx.factorize the same categories= for each batch, "
                "or use fx.bins with fixed edges"
            )
        groups.append(before or now)
    return Origin(own.axes or new.axes, tuple(groups))
