"""A primitive: one way to call the kernels, with its check and its cache of checked calls."""

import copy
import operator
import sys
from collections.abc import Callable, Iterator
from enum import Flag, auto
from typing import Any, Generic, NoReturn, TypeVar, cast

import numpy as np

from .._model.calls import Call
from .._model.dtypes import require_movable
from .._model.operands import Operands, SortedLabels, View
from .._model.specs import INDEX, OUT, WEIGHTS, ArraySpec, DType, PlanSpec, Specs
from .backends import Backend, Kernel
from .bad_index import raise_bad_index
from .executor import Executor, Template
from .guards import guarded
from .memory import count_selected
from .options import plain_option
from .tracing import CheckTrace, blueprint_of

Options = TypeVar("Options", bound=tuple[Any, ...])  # a NamedTuple
PRIMITIVES: dict[str, "Primitive[Any]"] = {}


class Index(Flag):
    """What the index may be, besides one array of integers."""

    ARRAY = 0
    TUPLE = auto()
    MASK = auto()  # booleans select, and are not the labels 0 and 1
    PLAN = auto()


def specs_of(
    operands: Operands,
    selected: Callable[[Any], int] | None,
    numpy_type: Callable[[Any], DType] = lambda dtype: dtype,
    length: Callable[[int], int] = lambda n: n,
) -> Specs:
    """The shapes and types of operands of any kind.

    `selected` counts the true entries of a mask, and is None if booleans are not masks here. Every
    length passes through `length`, in the order in which the cache reads them.
    """

    def spec(role: int, x: Any) -> Any:
        kind = type(x)
        if x is None or (kind is tuple and role == INDEX):
            return x and tuple(spec(role, part) for part in x)
        if kind is SortedLabels:
            shape = tuple(map(length, x.labels.shape))
            return PlanSpec(shape, tuple(map(length, x.sizes)), x.bounds)
        shape, dtype = tuple(map(length, x.shape)), numpy_type(x.dtype)
        if kind is View:
            return ArraySpec(shape, dtype, True, x.drops)
        if role == INDEX and selected and dtype.kind == "b":
            return ArraySpec(shape, dtype, selected=length(selected(x)))
        return ArraySpec(shape, dtype)

    return Specs(*(spec(role, x) for role, x in enumerate(operands)))


def _with_lengths(option: Any, length: Callable[[int], int]) -> object:
    if type(option) in (tuple, list):
        return type(option)(_with_lengths(item, length) for item in option)
    is_length = type(option) is int or (isinstance(option, np.integer) and option.dtype.kind != "m")
    return length(operator.index(option)) if is_length else option


class Primitive(Generic[Options]):
    """A check, a choice of kernel, and the cache of the calls that have been checked.

    `check(who, specs, options)` gives a Call, and `select(work, backend)` its kernel. `key` is
    unique; up to its first dot it is the function's name in errors. `names` are those of the five
    operands, with "?" after one that may be None, and "-" for one that is not used. `lengths` names
    the options whose integers may change from call to call, as arrays' lengths do.

    A NamedTuple declares the options. To make one takes a good part of a small call's time, so
    a public function passes a plain tuple of its first fields instead.
    """

    def __init__(
        self,
        key: str,
        names: str,
        options: type[Options],
        check: Callable[[str, Specs, Options], Call[Any]],
        select: Callable[[Any, Backend], Kernel],
        *,
        reduces: bool = False,  # its first option is an op, or a tuple of them
        lengths: str = "",
        views: tuple[int, ...] = (),  # the operands that it reads through an indexed view
        index: Index = Index.ARRAY,
        updates: bool = False,  # `out` is also read, and Python's scalars take its type
        allocates: bool = True,  # or else the kernel makes the result, and returns it
        reads_strides: bool = False,  # the result depends on where the data's elements lie
        labels: bool = False,  # the index covers the data's axes from the option `axis` on
        streams: bool = False,  # it reads an array on disk a slab at a time
        replaces: bool = False,  # `out` may be the data itself, without a copy
        compares: bool = False,  # it has no op, but its result depends on the order of the values
        is_product: bool = False,  # PyTorch narrows its factors under autocast, and lends its BLAS
        explain: Callable[[str, Any, Any], NoReturn] = raise_bad_index,
    ) -> None:
        self.key, self.who = key, key.partition(".")[0]
        self.names = tuple(name.rstrip("?") for name in names.split())
        self.required = tuple(
            role for role, name in enumerate(names.split()) if name[-1] not in "?-"
        )
        self.labels, self.reads_strides, self.compares = labels, reads_strides, compares
        self.streams, self.replaces, self.is_product = streams, replaces, is_product
        self._check, self._select, self.explain, self.reduces = check, select, explain, reduces
        self.options_type, self.options = options, cast(Any, options)._fields
        self.variants = {self.who: self}
        self.dtype_at = self.options.index("dtype") if "dtype" in self.options else None
        self.lengths = tuple(name in lengths.split() for name in self.options)
        self.views, self.updates, self.allocates = views, updates, allocates
        self.tuples, self.masks, self.plans = (kind in index for kind in Index)
        self.executor = Executor(self)
        PRIMITIVES[key] = self

    def parse(self, options: tuple[object, ...]) -> Options:
        return self.options_type(*options)  # type: ignore[arg-type]

    def has_several_ops(self, options: tuple[object, ...]) -> bool:
        return self.reduces and isinstance(options[0], tuple | list)

    def check(self, specs: Specs, options: tuple[object, ...]) -> Call[Any]:
        """Raise every error that needs no values. The lengths may be symbolic."""
        if specs.out is not None:
            require_movable(self.who, self.names[OUT], specs.out.dtype)
        return self._check(self.who, specs, self.parse(options))

    def select(self, work: object, backend: Backend) -> Kernel:
        return guarded(self._select(work, backend), work, backend)

    def named(self, who: str) -> "Primitive[Options]":
        """This primitive with a cache of its own, for a function whose name its errors carry."""
        if who not in self.variants:
            variant = copy.copy(self)
            variant.who = who
            variant.executor = Executor(variant)
            self.variants[who] = variant
        return self.variants[who]

    def with_second(self, name: str) -> "Primitive[Options]":
        """This primitive with a key of its own, for calls whose WEIGHTS operand has this name."""
        variant = copy.copy(self)
        variant.key, variant.variants = f"{self.key}.{name}", {self.who: variant}
        variant.names = (*self.names[:WEIGHTS], name, *self.names[WEIGHTS + 1 :])
        variant.executor = Executor(variant)
        PRIMITIVES[variant.key] = variant
        return variant

    def plain_options(self, options: tuple[object, ...]) -> tuple[object, ...]:
        named = zip(self.options, options, strict=False)
        return tuple(plain_option(self.who, name, value) for name, value in named)

    def check_arrays(self, operands: Operands, options: tuple[object, ...]) -> Call[object]:
        """For NumPy or CuPy arrays, without the cache."""
        return self.check(specs_of(operands, count_selected if self.masks else None), options)

    def template(
        self, operands: Operands, options: tuple[object, ...], lengths: list[int], traced: bool
    ) -> Template | None:
        """Check a call for the cache, which has read its `lengths`.

        If `traced`, the template also serves other lengths for which the check takes the same
        course. It is None if its program would need numbers beyond 64 bits.
        """
        trace = CheckTrace(lengths)
        stream: Iterator[Any] = iter(trace.inputs if traced else lengths)
        # The cache's own lengths are used, so a thread that changes an array cannot mislead it.
        selected = (lambda mask: 0) if self.masks else None
        specs = specs_of(operands, selected, length=lambda n: next(stream))
        options = tuple(
            _with_lengths(option, lambda n: next(stream)) if varies else option
            for option, varies in zip(options, self.lengths, strict=False)
        )
        call = self.check(specs, options)
        if not traced:
            return Template(call, lengths)
        if any(abs(word) > sys.maxsize for step in trace.program for word in step):
            return None
        return Template(call, None, list(trace.program), blueprint_of(call))
