"""Reductions of data that arrives in batches."""

import threading
from typing import Any

import numpy as np

from .._engine import adapters, host
from .._engine.alignment import require_aligned
from .._engine.backends import CPU, backend_of, device_of
from .._engine.dispatch import unwrapped
from .._engine.exact import finish_states
from .._engine.first_last import as_words, from_words
from .._engine.memory import allocate, dense_copy, to_host
from .._engine.options import plain_option
from .._engine.readings import as_arrays
from .._engine.request import Request
from .._engine.states import empty_states
from .._engine.unfilled import refuse
from .._families.reduce.batches import (
    BATCH_AXIS,
    BATCH_AXIS_TWO,
    BATCH_GROUPS,
    BATCH_GROUPS_TWO,
)
from .._inputs.axes import Origin, axes_of
from .._inputs.contents import Contents, require_exact_total
from .._inputs.conversion import read
from .._inputs.kinds import PYTHON_SCALARS, is_cupy, kind_of
from .._inputs.zones import refuse_zone
from .._model.arguments import as_integer, as_size, require_real
from .._model.calls import Call, OutMode, Reduce
from .._model.dtypes import FLOAT64, INT64, INTEGER, fill_value, native
from .._model.fills import no_values
from .._model.methods import WITHOUT_ATOMICS, check_method
from .._model.operands import View, map_leaves
from .._model.ops import ORDER_OPS, ResultKind, State, picks_non_numeric, require_other
from .._model.reduce_options import GroupOptions, as_ops, require_ddof_used
from .._model.reducing import weighted_type
from .._model.specs import DATA, Array, DType
from .accumulator_format import (
    pickled,
    require_known_format,
    unpickled_progress,
    unpickled_settings,
)
from .accumulator_state import (
    WHO,
    BatchForm,
    Progress,
    Settings,
    after_batch,
    joined_origin,
    merged,
    on_device_of,
    require_alike,
)
from .labels import as_groups, has_labels, origin_of
from .parameters import documented


@documented
class Accumulator:
    """Reduce data that arrives in batches, as if the batches were joined along `axis`.

    Between batches it keeps only each op's running state, as wide as within one call. It can be
    pickled, and shared by threads.

    Parameters
    ----------
    op : str or tuple of str
        Any op of `fx.reduce` except the medians, quantiles, "mode" and "nunique", which need all
        their values at once. A tuple of ops gives a tuple of results.
    size : int or tuple of ints, optional
        The number of groups. With it, each batch comes with labels, as in `fx.group_reduce`.
        Without it, the whole axis is reduced.
    axis : int, default 0
        The axis along which the batches follow each other.
    $ddof $empty_fill $dtype $sum_method

    Examples
    --------
    >>> acc = fx.Accumulator(("count", "mean"), size=2)
    >>> acc.update([1.0, 2.0], [0, 1])
    >>> acc.update([4.0], [1])
    >>> acc.result()
    (array([1, 2]), array([1., 3.]))
    """

    def __init__(
        self,
        op: Any,
        size: object = None,
        *,
        axis: int = 0,
        ddof: float = 0,
        fill: object = None,
        dtype: Any = None,
        method: str = "deterministic",
    ) -> None:
        self._ops = as_ops(WHO, op)
        for each in self._ops:
            if each.name in ORDER_OPS:
                raise ValueError(
                    f'{WHO}: "{each.name}" needs all its values at once, and has no state'
                )
            check_method(WHO, each, method, WITHOUT_ATOMICS)
        ddof = plain_option(WHO, "ddof", ddof)
        require_real(WHO, "ddof", ddof)
        require_ddof_used(WHO, self._ops, ddof)
        self._settings = Settings(
            op if isinstance(op, str) else tuple(op),
            None if size is None else as_size(WHO, plain_option(WHO, "size", size)),
            as_integer(WHO, "axis", axis),
            float(ddof),
            plain_option(WHO, "fill", fill),
            None if dtype is None else np.dtype(dtype),
            method,
        )
        self._takes_other = any(each.state is State.COMOMENTS for each in self._ops)
        of_axis, of_groups = (
            (BATCH_AXIS_TWO, BATCH_GROUPS_TWO) if self._takes_other else (BATCH_AXIS, BATCH_GROUPS)
        )
        self._primitive = of_axis if size is None else of_groups
        self._progress: Progress | None = None
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        op, size, axis, *_ = self._settings
        entries = self._progress.entries if self._progress else 0
        return f"Accumulator({op!r}, size={size}, axis={axis}) of {entries} entries"

    def _checked(
        self, values: Any, weights: object, index: object, bounds: Any, axis: int
    ) -> tuple[list[Call[Any]], list[Request]]:
        """Each op's call and request for a batch: an array, a View, or a wrapper's Contents."""
        is_weak = type(weights) in PYTHON_SCALARS and not self._takes_other
        own = {"bounds": bounds, "axis": axis, "weak": is_weak}
        options = GroupOptions(**self._settings._asdict() | own, second_is_other=self._takes_other)
        whole = Request(self._primitive, (None, values, weights, index, None), options)
        requests = [
            as_words(request) if picks_non_numeric(op, _type_of(values)) else request
            for op, request in zip(self._ops, as_arrays(whole.for_each_op())[0], strict=True)
        ]
        return [request.check() for request in requests], requests

    def _calls_for(self, form: BatchForm) -> list[Call[Any]]:
        """Each op's call on an empty batch of this form, which describes its states and result."""
        values = Contents(np.empty((*form.before, 0, *form.after), form.dtype))
        values = _as_if_gaps(values) if form.gaps else values
        second = form.other if self._takes_other else form.weights
        weights = None if second is None else np.empty((), second)
        index = self._settings.size and (np.empty(0, INT64),) * len(self._settings.size)
        return self._checked(values, weights, index, "raise", len(form.before))[0]

    def _form_of(self, work: Any, dtype: DType, requests: list[Request]) -> BatchForm:
        """The form of a batch, given the first op's work and the type of the values."""
        if isinstance(work, Reduce):
            shape, reduced = work.shape, range(work.axes[0], work.axes[0] + 1)
        else:
            shape, reduced = work.indexing.shape, work.indexing.entry_axes
        if picks_non_numeric(self._ops[0], dtype):
            shape = shape[:-1]  # without the axis of the words
        product = other = None
        for request in requests:
            _, own, weights, *_ = request.operands
            if weights is not None and self._takes_other:
                other = native(weights.dtype)
            elif weights is not None:
                product = weighted_type(WHO, own.dtype, weights.dtype, request.options.weak)
        gaps = dtype.kind in "biu" and any(x.operands[DATA].dtype.kind == "f" for x in requests)
        before, after = shape[: reduced.start], shape[reduced.stop :]
        return BatchForm(before, after, native(dtype), product, gaps, other)

    def _contents(self, values: object) -> Contents | Array:
        """A batch as an array, or as Contents if it has gaps or ordered categories.

        Gaps turn integers into floats, and all batches need one type. So a masked first batch
        counts as having gaps, and so does every batch after a first one that had them.
        """
        now = self._progress
        if type(values) is np.ndarray and not (now and now.form.gaps):
            return values
        found = read(WHO, "values", values)
        refuse_zone(WHO, "values", found.zone)
        has_gaps = now.form.gaps if now else kind_of(values) == "masked"
        if has_gaps and not is_cupy(found.values):
            return _as_if_gaps(found)
        return found.values if found.gaps is None and not found.own_order else found

    def _settled(self) -> Progress | None:
        """The progress, with any pending patch written to its states. The lock must be held."""
        progress = self._progress
        if progress is not None and progress.patch is not None:
            progress.patch.apply(progress.states)
            self._progress = progress._replace(patch=None)
        return self._progress

    @documented
    def update(
        self,
        values: object,
        index: object = None,
        *,
        weights: object = None,
        other: object = None,
        bounds: str = "raise",
    ) -> None:
        """Take in a batch. If this raises, the accumulator is as it was before.

        Parameters
        ----------
        values : array_like or IndexedView
            The batch. All batches must have one type, and one shape apart from the reduced axes.
        index : array_like of ints, tuple of them, Labels or Plan, optional
            The group of each row. Pass it if, and only if, the accumulator has a `size`.
            All `Labels` must have the same keys or edges.
        weights : array_like, optional
            As in `fx.group_reduce`. Either all batches have weights, or none has.
        $other
        $label_bounds

        Examples
        --------
        >>> acc = fx.Accumulator("argmax")
        >>> acc.update([1, 2])
        >>> acc.update([7, 0])
        >>> acc.result()  # positions count on through the batches
        np.int64(2)
        """
        if other is not None and not self._takes_other:
            require_other(WHO, self._ops[0], True, False)
        if weights is not None and self._takes_other:
            raise ValueError(f"{WHO}: an op of two arrays takes other, and no weights")
        adapters.untraced(self._update, values)(
            values, index, other if self._takes_other else weights, bounds
        )

    def _update(self, values: object, index: object, weights: object, bounds: object) -> None:
        if (index is None) != (self._settings.size is None):
            raise ValueError(
                f"{WHO}: an update has an index if and only if the accumulator has a size"
            )
        require_aligned(
            self._primitive, (None, values, weights, index, None), axis=self._settings.axis
        )
        axes, groups = axes_of(values), () if index is None else _groups_of(index)
        if has_labels(index):
            index, _, bounds = as_groups(WHO, index, self._settings.size, bounds)
        given = [
            unwrapped(self._primitive, role, x)
            for role, x in enumerate((None, values, weights, index))
        ]
        framework = adapters.framework_of(values)
        _, values, weights, index = (map_leaves(_concrete, role, x) for role, x in enumerate(given))
        values = values if type(values) is View else self._contents(values)
        calls, requests = self._checked(values, weights, index, bounds, self._settings.axis)
        form = self._form_of(calls[0].work, _type_of(values), requests)
        kept_axes = axes[: len(form.before)] + axes[len(axes) - len(form.after) :] if axes else ()
        device_likes = [host.gpu_array(self._primitive, request.operands) for request in requests]
        backend = CPU if device_likes[0] is None else backend_of(device_likes[0])
        with self._lock, device_of(device_likes[0]):
            now = self._settled()
            if now is None:
                states = [
                    empty_states(WHO, x.result.shape, x.work.reduction, backend) for x in calls
                ]
                now = Progress(form, 0, states, framework=framework)
            require_alike(form, now.form, "this batch has", "those before had")
            if kept_axes or groups:
                origin = joined_origin(now.origin, Origin(kept_axes, groups), "this batch")
                now = now._replace(origin=origin)
            self._progress = after_batch(on_device_of(now, device_likes[0]), calls, requests)

    def _snapshot(self) -> Progress | None:
        """The progress, with copies of its states."""
        with self._lock:
            now = self._settled()
            return now and now._replace(states=list(map(dense_copy, now.states)), spare=None)

    def merge(self, other: "Accumulator") -> None:
        """Take in all the batches of another accumulator, as if they came after this one's.

        Parameters
        ----------
        other : Accumulator
            One that was made with the same arguments, and whose `Labels` had the same keys or
            edges. It does not change.

        Examples
        --------
        >>> first, second = fx.Accumulator("mean"), fx.Accumulator("mean")
        >>> first.update([1.0, 2.0])
        >>> second.update([6.0])
        >>> first.merge(second)
        >>> first.result()
        np.float64(3.0)
        """
        self._untraced(self._merge)(other)

    def _untraced(self, method: object) -> Any:
        framework = self._progress and self._progress.framework
        return getattr(adapters, framework).untraced(method) if framework else method

    def _merge(self, other: "Accumulator") -> None:
        if not isinstance(other, Accumulator):
            raise TypeError(
                f"{WHO}: it can only merge another Accumulator, not {type(other).__name__}"
            )
        for name, own, theirs in zip(
            Settings._fields, self._settings, other._settings, strict=True
        ):
            # By `==`, NaN would differ from itself, and the type float64 would equal None.
            if repr(own) != repr(theirs) and not (name == "fill" and own == theirs):
                raise ValueError(
                    f"{WHO}: this one has {name}={own!r}, but the other has {theirs!r}"
                )
        later = other._snapshot()
        with self._lock:
            now = self._snapshot()
            if now is None or later is None:
                self._progress = now or later
                return
            require_alike(later.form, now.form, "the other's batches had", "this one's had")
            self._progress = merged(now, later, self._calls_for(now.form))

    def _finished(self, op: Any, call: Call[Any], states: Array, now: Progress) -> object:
        backend, fill = backend_of(states), self._settings.fill
        with device_of(states):
            out = allocate(WHO, *call.result, backend)
            finish_states(out, states, call.work.reduction, OutMode.OVERWRITTEN)
        if now.form.gaps and op.result_kind is ResultKind.TOTAL and out.dtype == FLOAT64:
            # Each batch was checked alone, but together they may have passed what floats hold.
            totals = abs(to_host(out)[to_host(states)[..., -1] >= 0])
            largest = float(np.fmax.reduce(totals, initial=1))
            require_exact_total(WHO, "values", largest, op.state is State.PROD)
        if picks_non_numeric(op, now.form.dtype):
            out = from_words(out, now.form.dtype)
            empty = states[..., 0, -1] < 0
            if fill is not None:
                out[empty] = fill_value(WHO, fill, out.dtype).array()
            elif empty.any():
                refuse(no_values(WHO, op, out.dtype), empty)
        if now.framework is not None:
            return getattr(adapters, now.framework).from_host(out, WHO)
        return out[()] if backend is CPU else out

    def result(self) -> Any:
        """The result of the batches so far. It changes nothing, so more batches may follow.

        Returns
        -------
        array, scalar or tuple of them
            What `fx.reduce` or `fx.group_reduce` would give for the joined batches. Where there
            have been no values, it holds `fill`.

        Examples
        --------
        >>> acc = fx.Accumulator("max", size=2, fill=-1)
        >>> acc.update([5, 8], [0, 0])
        >>> acc.result()
        array([ 8, -1])
        """
        return self._untraced(self._result)()

    def _likely_type(self) -> DType:
        """A guess at the type of the batches, for a result before there has been one."""
        dtype, fill = self._settings.dtype, self._settings.fill
        if dtype is None and isinstance(fill, np.datetime64 | np.timedelta64):
            return fill.dtype
        needs_integers = any(op.takes is INTEGER for op in self._ops)
        return dtype if dtype is not None else INT64 if needs_integers else FLOAT64

    def _result(self) -> Any:
        with self._lock:
            now = self._settled()
            likely = self._likely_type()
            form = BatchForm((), (), likely, None, other=likely) if now is None else now.form
            calls = self._calls_for(form)
            now = now or Progress(
                form, 0, [empty_states(WHO, x.result.shape, x.work.reduction) for x in calls]
            )
            results = [
                self._finished(*each, now)
                for each in zip(self._ops, calls, now.states, strict=True)
            ]
        return results[0] if isinstance(self._settings.op, str) else tuple(results)

    def __getstate__(self) -> dict[str, Any]:
        return pickled(self._settings, self._snapshot())

    def __setstate__(self, state: dict[str, object]) -> None:
        require_known_format(state)
        try:
            made = Accumulator(**unpickled_settings(state))
            made._progress = unpickled_progress(state, made._calls_for)
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise ValueError("this pickled accumulator is damaged") from error
        self.__dict__ = made.__dict__


# Pickles name the class by its public path, which stays the same from release to release.
Accumulator.__module__ = "fastidx"


def _type_of(values: View | Contents | Array) -> DType:
    return (values.values if isinstance(values, Contents) else values).dtype


def _as_if_gaps(contents: Contents) -> Contents:
    """The contents, marked so that integers get the type that they would with a gap."""
    if contents.gaps is not None or contents.values.dtype.kind not in "biu":
        return contents
    return contents._replace(gaps=np.broadcast_to(False, contents.values.shape))


def _groups_of(index: object) -> tuple[Any, ...]:
    """The keys or edges of each array of an index, on the host, where they can be compared."""
    if type(index) is np.ndarray:
        return ()
    return tuple(
        group and (group[0], tuple(host.on_host(WHO, group[0], line) for line in group[1]))
        for group in origin_of(WHO, index).groups
    )


def _concrete(array: Any) -> Any:
    """A framework's array as a NumPy or CuPy array."""
    if adapters.framework_of(array) is None:
        return array
    needs_gradient = getattr(array, "requires_grad", False)
    values = None if needs_gradient else host.unbatched(WHO, "a batch", array)
    if values is None:
        raise TypeError(
            f"{WHO}: it keeps values, so a batch cannot be lazy or traced, or require a "
            "gradient. Compute or detach it first"
        )
    return values
