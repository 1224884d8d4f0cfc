"""The gradient of each function, for NumPy, CuPy, PyTorch and JAX alike."""

import math
from collections.abc import Callable, Collection
from typing import Any

from .._api import reduce as reductions
from .._api.fold import fold
from .._api.groups import group_reduce
from .._api.matmul import gather_matmul, matmul
from .._api.plan import Plan
from .._api.rolling import rolling_slides
from .._api.view import IndexedView
from .._core.arrays import as_axes, as_axis
from .._core.ops import OPS, keeps_old
from .._core.routing import ENTRIES, Given
from .._core.sliding import sliding
from .._core.work import Shape, Slide
from .derivatives import Derivative, Members, both
from .groupings import Alone, Along, Folded, Grouping, Indexed, Keyed, OverAxes, Rolled, dense
from .kit import Kit
from .primitives import segment_labels
from .results import broadcast, label_shape, reduced_axes

Gradients = dict[str, Any]


def _shape(x: Any) -> Shape:
    return tuple(getattr(x, "shape", ()))


def _fitted(x: Any, shape: Shape) -> Any:
    """Without the leading axes of length 1 that an operand may have beyond those of `shape`."""
    extra = len(_shape(x)) - len(shape)
    return x.reshape(_shape(x)[extra:]) if extra > 0 else x


def is_constant(given: Given) -> bool:
    """Whether the op counts, compares or locates, and so has no gradient."""
    op = given.get("op")
    return op in ("and", "or", "xor") or (
        op in OPS and OPS[op].gives in ("position", "count", "truth")
    )


def needs(key: str, given: Given) -> set[str]:
    """The data, and "result", whose values the gradient needs; of the rest, only the shapes."""
    data, op = ENTRIES[key].data, given.get("op", "")
    if key.endswith("softmax"):
        return {"result"}
    if key in ("vecdot", "matmul", "gather_matmul", "peak_sums"):
        return {*data}
    if op in ("", "set", "first", "last", "sum", "mean"):
        factors = data[ENTRIES[key].updates :] if given.get("weights") is not None else ()
        return {"where", *factors}
    return {*data, "result"} if op.endswith(("min", "max", "std", "logsumexp")) else {*data}


class _Rules:
    """A method for each entry, which returns the gradients that are `wanted`, by name."""

    def __init__(
        self, kit: Kit, given: Given, result: Any, g: Any, wanted: Collection[str]
    ) -> None:
        self.kit, self.given, self.result, self.g, self.wanted = kit, given, result, g, wanted
        self.working = kit.working_type(g.dtype)

    def _wide(self, x: Any) -> Any:
        return self.kit.cast(dense(x), self.working)

    def _share(self, name: str, shape: Shape, g: Any, factor: Any = None) -> Gradients:
        """The gradient of an argument that was broadcast to `shape`, where its own is `g * factor`.

        Either may be an indexed view, and is then read in place.
        """
        if name not in self.wanted:
            return {}
        x, kit = self.given[name], self.kit
        own = _shape(x)
        padded = (1,) * (len(shape) - len(own)) + own[max(len(own) - len(shape), 0) :]
        axes = tuple(d for d, n in enumerate(shape) if padded[d] == 1 and n != 1)
        under = x._a if isinstance(x, IndexedView) else x
        dtype = getattr(under, "dtype", g.dtype)
        if not isinstance(g, IndexedView):
            g = kit.broadcast_to(g, shape) if axes or under is x else g
        if axes or (factor is not None and under is x):
            g, factor = reductions.sum(g, axes, weights=factor, keepdims=True), None
            g = g.reshape(own)
        if under is x:
            return {name: kit.cast(dense(g), dtype).reshape(own)}
        return {name: Indexed.of_view(kit, x).total(g, weights=factor, dtype=dtype)}

    def _present(self, x: Any) -> Any:
        """Which elements a view has not dropped, or None."""
        if not (isinstance(x, IndexedView) and x._drops):
            return None
        after = x.ndim - x._axis - x._index.ndim
        return (x._index >= 0)[(None,) * x._axis + (...,) + (None,) * after]

    def _reduction(
        self,
        name: str,
        grouping: Grouping,
        op: str,
        live: Any = None,
        others: Callable[[Derivative], Members] | None = None,
        g: Any = None,
    ) -> tuple[Gradients, list[Any]]:
        """The gradients of the values `name` and their weights; and those of any other members.

        `others` makes those from the values alone, and `g` stands in for the cotangent.
        """
        kit, data, weights = self.kit, self.given[name], self.given.get("weights")
        base, shape, g = op.removeprefix("nan"), grouping.shape, self.g if g is None else g
        # A sum needs no mask for what is dropped: its gradient is read and written through views.
        plain = op in ("sum", "mean") and live is None and others is None
        if not (plain and op == "sum"):
            live = _fitted(both(live, both(self._present(data), self._present(weights))), shape)
        if plain:
            if op == "mean":
                g = Derivative(kit, [Members(grouping, None, live)], self._wide(g)).per_element()
            spread = grouping.spread_lazily(g)
            found = self._share(name, shape, spread, weights)
            return found | self._share("weights", shape, spread, data), []

        x = None if op in ("set", "first", "last", "sum", "mean") else _fitted(dense(data), shape)
        if base in ("min", "max"):  # which are taken in the result's type
            x = kit.cast(x, self.g.dtype)
        factors = (
            [] if weights is None else [_fitted(self._wide(y), shape) for y in (data, weights)]
        )
        if x is not None:
            x = kit.broadcast_to(factors[0] * factors[1] if factors else self._wide(x), shape)
            live = both(live, x == x) if op != base else live
        if grouping.discards and (x is not None or factors):
            live = both(live, grouping.spread(kit.full(_shape(g), True, bool)))
        derivative = Derivative(
            kit, [Members(grouping, x, live)], self._wide(g), self.given.get("ddof", 0)
        )
        if others is not None:
            derivative.members.append(others(derivative))
        if self.given.get("min_count") is not None:
            derivative.g = kit.where(derivative.count() >= self.given["min_count"], derivative.g, 0)
        result = None if self.result is None else self._wide(self.result).reshape(_shape(g))
        own, *rest = derivative.of(base, result)
        if not factors:
            return self._share(name, shape, own), rest
        values, weights = (x if live is None else kit.where(live, x, 0) for x in factors)
        return self._share(name, shape, own * weights) | self._share(
            "weights", shape, own * values
        ), rest

    def _gather(self, grouping: Grouping) -> Gradients:
        return self._share("a", _shape(self.given["a"]), grouping.total(self.g))

    def _addressing(self, table: Any, kind: Any) -> Any:
        given = self.given
        place = (given["key"],) if kind is Keyed else (given["index"], given["axis"])
        return kind(self.kit, _shape(table), *place, given["bounds"])

    def gather(self) -> Gradients:
        return self._gather(self._addressing(self.given["a"], Indexed))

    def gather_along(self) -> Gradients:
        return self._gather(self._addressing(self.given["a"], Along))

    def at_get(self) -> Gradients:
        return self._gather(self._addressing(self.given["a"], Keyed))

    def view_copy(self) -> Gradients:
        return self._share("a", _shape(self.g), self.g)

    def _set(self, name: str, grouping: Grouping) -> Gradients:
        kit, live = self.kit, _fitted(self._present(self.given["values"]), grouping.shape)
        rows = grouping.per_row() if isinstance(grouping, Indexed) and live is None else grouping
        ranks = rows.numbers() if live is None else kit.where(live, rows.numbers(), -1)
        last = rows.total(ranks, "max")
        found = {name: kit.where(last < 0, self.g, 0)} if name in self.wanted else {}
        if "values" not in self.wanted:
            return found
        wins = both(live, ranks == rows.spread(last))
        return found | self._share(
            "values", grouping.shape, kit.where(wins, grouping.spread(self.g), 0)
        )

    def _scatter(self, name: str, kind: Any) -> Gradients:
        """`name` is the array that is updated."""
        kit, op, g = self.kit, self.given["op"], self.g
        grouping = self._addressing(self.given[name], kind)
        keeps = keeps_old(self.given.get("include_self"))
        if op == "set":
            return self._set(name, grouping)
        if op == "sum" and keeps:
            signed = -g if self.given.get("negate") else g
            return self._reduction("values", grouping, op, g=signed)[0] | {name: g}

        named: list[Any] = []

        def old(values: Derivative) -> Members:
            x = None if op in ("sum", "mean") else self._wide(self.given[name])
            named.append(values.count() > 0)
            live = named[0] if keeps else kit.full((), False, bool)
            return Members(
                Alone(kit, _shape(g)), x, live & (x == x) if op.startswith("nan") else live
            )

        found, (own,) = self._reduction("values", grouping, op, others=old)
        return found | {name: kit.cast(kit.where(named[0], own, self._wide(g)), g.dtype)}

    def scatter(self) -> Gradients:
        return self._scatter("out", Indexed)

    def scatter_along(self) -> Gradients:
        return self._scatter("out", Along)

    def at_update(self) -> Gradients:
        return self._scatter("target", Keyed)

    def reduce(self) -> Gradients:
        given, shape = self.given, _shape(self.given["a"])
        op, axes = given["op"], reduced_axes(given["op"], given["axis"], len(shape))
        g = self.g.reshape(tuple(1 if d in axes else n for d, n in enumerate(shape)))
        where = given["where"]
        live = None if where is True else self.kit.cast(dense(where), bool)
        others = None
        if given["initial"] is not None and not op.endswith("sum"):
            initial = self._wide(self.kit.cast(given["initial"], g.dtype))
            members = Members(Alone(self.kit, ()), initial, None)
            others = lambda values: members  # noqa: E731
        return self._reduction("a", OverAxes(self.kit, shape, axes), op, live, others, g)[0]

    def _groups(self, table: Shape) -> Indexed:
        given = self.given
        if "offsets" in given:
            length = _shape(given["values"])[given["axis"]]
            return Indexed(
                self.kit, table, segment_labels(given["offsets"], length), given["axis"], "drop"
            )
        index = given["index"]
        ndim = len(_shape(given["values"]) or label_shape(index))
        if not isinstance(index, Plan):
            parts = index if isinstance(index, tuple) else (index,)
            index = tuple(x * 1 if self.kit.numpy_type(x.dtype).kind == "b" else x for x in parts)
        return Indexed(self.kit, table, index, given["axis"] % max(ndim, 1), given["bounds"])

    def group_reduce(self) -> Gradients:
        return self._reduction("values", self._groups(_shape(self.g)), self.given["op"])[0]

    segment_reduce = group_reduce

    def _softmax(self, sums: Callable[[Any], Any]) -> Gradients:
        y = self._wide(self.result)
        weighted = y * self._wide(self.g)
        totals = sums(weighted)
        return self._share(
            "values", _shape(y), weighted - y * self._groups(_shape(totals)).spread(totals)
        )

    def group_softmax(self) -> Gradients:
        index, keywords = (
            self.given["index"],
            {k: self.given[k] for k in ("size", "axis", "bounds")},
        )
        return self._softmax(lambda x: group_reduce(x, index, **keywords))

    def segment_softmax(self) -> Gradients:
        table = list(_shape(self.g))
        table[self.given["axis"]] = self.given["offsets"].shape[0] - 1
        return self._softmax(self._groups(tuple(table)).total)

    def vecdot(self) -> Gradients:
        a, b, axis = (self.given[name] for name in ("a", "b", "axis"))
        first, second = (as_axis("vecdot", axis, x.ndim) - x.ndim for x in (a, b))
        if first == second:
            shape, g = (
                broadcast(_shape(a), _shape(b)),
                self.kit.moveaxis(self.g[..., None], -1, first),
            )
            return self._share("a", shape, g, b) | self._share("b", shape, g, a)
        found: Gradients = {}  # each has the axis in another place
        for name, own, other in (("a", a, b), ("b", b, a)):
            x, y = (self.kit.moveaxis(dense(x), axis, -1) for x in (own, other))
            moved = _Rules(self.kit, {name: x}, None, self.g, self.wanted)
            for d in moved._share(
                name, broadcast(_shape(x), _shape(y)), self.g[..., None], y
            ).values():
                found |= self._share(name, _shape(own), self.kit.moveaxis(d, -1, axis))
        return found

    def windows(self) -> Gradients:
        given, shape, g = self.given, _shape(self.given["a"]), self.g
        geometry = (given[name] for name in ("size", "step", "dilation", "axis"))
        slides = sliding("windows", shape, *geometry, repeats=True)  # type: ignore[misc]
        if len({slide.axis for slide in slides}) == len(slides):
            return self._share("a", shape, Folded(self.kit, _shape(g), shape, slides).total(g))
        for s in reversed(slides):  # an axis is named twice
            line = list(g.shape[:-1])
            line[s.axis] += (s.size - 1) * s.dilation
            line[s.axis] = line[s.axis] if s.step == 1 else shape[s.axis]
            g = fold(g, tuple(line), step=s.step, dilation=s.dilation, axis=s.axis)
        return self._share("a", shape, g)

    def _of_a_copy(self, name: str, grouping: Grouping, live: Any = None) -> Gradients:
        """For a function that gathers a view first, so that a dropped entry is a 0 like any."""
        given = self.given | {name: dense(self.given[name])}
        rules = _Rules(self.kit, given, self.result, self.g, self.wanted)
        found = rules._reduction(name, grouping, given["op"], live)[0]
        return self._share(name, grouping.shape, found[name])

    def fold(self) -> Gradients:
        given, line, shape = self.given, _shape(self.g), _shape(self.given["windows"])
        axes = as_axes("fold", given["axis"], len(line))
        geometry = (given["step"], given["dilation"], axes, given["pad"])
        slides = sliding("fold", line, shape[len(line) :], *geometry)
        return self._of_a_copy("windows", Folded(self.kit, shape, line, slides))

    def rolling(self) -> Gradients:
        given, shape = self.given, _shape(self.given["a"])
        slides = rolling_slides(
            shape, *(given[k] for k in ("size", "step", "axis", "align", "pad"))
        )
        live = None if given["min_count"] is None else self.kit.full((), True, bool)
        return self._of_a_copy("a", Rolled(self.kit, shape, shape, slides), live)

    def peak_sums(self) -> Gradients:
        """They are linear in the weights, and constant in the keys but for jumps."""
        keys, shape = self.given["keys"], _shape(self.given["keys"])
        slides = [Slide(*slide) for slide in self.given["slides"]]
        rolled = Rolled(self.kit, shape, shape, slides)
        peak = rolled.total(keys, "max")
        return {
            "weights": rolled.to_ties(keys, self.kit.where(peak == peak, peak, math.inf), self.g)
        }

    def matmul(self) -> Gradients:
        a, b = self.given["a"], self.given["b"]
        found: Gradients = {}
        if "a" in self.wanted:
            found |= self._share("a", _shape(a), matmul(self.g, dense(b).T))
        if "b" in self.wanted:
            found |= self._share("b", _shape(b), matmul(dense(a).T, self.g))
        return found

    def gather_matmul(self) -> Gradients:
        x, weights, index = (self.given[name] for name in ("x", "weights", "index"))
        found: Gradients = {}
        if "x" in self.wanted:
            back = gather_matmul(self.g, self.kit.moveaxis(dense(weights), 1, 2), index)
            found |= self._share("x", _shape(x), back)
        if "weights" in self.wanted:
            chosen = Indexed(self.kit, _shape(weights), index, 0, "raise")
            outer = chosen.total(self.g[:, None, :], weights=dense(x)[:, :, None])
            found |= self._share("weights", _shape(weights), outer)
        return found


def gradients(
    kit: Kit, key: str, given: Given, result: Any, g: Any, wanted: Collection[str]
) -> Gradients:
    """For the cotangent `g`, the gradient of each wanted argument; a view's is that of its array.

    `result` may be None if `needs` does not name it. A name is missing if its gradient is 0.
    """
    who = ENTRIES[key].who(given)
    types = [
        g.dtype,
        *(given[name].dtype for name in ENTRIES[key].data if hasattr(given[name], "dtype")),
    ]
    if any(kit.numpy_type(dtype).kind == "c" for dtype in types):
        raise TypeError(f"{who}: gradients are for real floats, not complex numbers")
    if not wanted or is_constant(given):
        return {}
    found = getattr(_Rules(kit, given, result, g, wanted), key)()
    return {name: found[name] for name in wanted if name in found}
