"""Runs tests that are written for NumPy arrays on a GPU, real or emulated.

`on_gpu` stands in for the module `fastidx`. It copies each call's arrays to the device, with their
strides, alignment and overlaps, and copies back what the call has changed. It also makes the call
on the CPU: the errors must be the same, and so must the bits of every exact result.
"""

import copy
import ctypes
import inspect
import re
import sys

import machine
import numpy as np
from machine import bits, choices

import fastidx as fx
from fastidx._engine.memory import to_host
from fastidx._families.indexing.gather import copy_view
from fastidx._model import specs
from fastidx._model.dtypes import from_python, native, numeric_kind
from fastidx._model.operands import HoldsArrays, map_leaves

DATA = {"a", "b", "x", "values", "weights", "other", "mean", "where", "windows", "keys", "out"}
INDICES = {"index", "offsets", "stops", "by", "on", "key"}
EXACT = (
    "get",
    "gather",
    "gather_along",
    "set",
    "min",
    "max",
    "first",
    "last",
    "median",
    "quantile",
    "mode",
    "rank",
    "top_k",
    "shift",
)


def cupy():
    return sys.modules["cupy"]


def last_device():
    """Not the current one where there are several, so that the choice of the device is tested."""
    return cupy().cuda.Device(cupy().cuda.runtime.getDeviceCount() - 1)


def to_device(a):
    return Copies([np.asarray(a)], on_device=True).arrays[0]


def placed(a):
    """On the device that is being tested."""
    return a if machine.device == "cpu" else to_device(a)


class Copies:
    """Arrays in new memory, laid out as they were."""

    def __init__(self, arrays, on_device):
        spans = []
        for low, high in sorted(np.lib.array_utils.byte_bounds(a) for a in arrays if a.nbytes):
            if spans and low < spans[-1][1]:
                spans[-1][1] = max(high, spans[-1][1])
            else:
                spans.append([low, high])
        self.on_device = on_device
        self.blocks = [self._block(low, high) for low, high in spans]
        self.arrays = [self._array(a) for a in arrays]

    def _place(self, host):
        if not self.on_device:
            return host
        with last_device():
            return cupy().asarray(host)

    def _block(self, low, high):
        original = np.frombuffer((ctypes.c_char * (high - low)).from_address(low), np.uint8)
        return low, original, self._place(np.concatenate([np.zeros(low % 16, np.uint8), original]))

    def _array(self, a):
        start = a.ctypes.data
        offset, block, strides = 0, self._place(np.zeros(0, np.uint8)), None
        for low, original, own in self.blocks if a.nbytes else ():
            if low <= start < low + len(original):
                offset, block, strides = start - low + low % 16, own, a.strides
        if self.on_device:
            return cupy().ndarray(a.shape, a.dtype, block.data + offset, strides)
        return np.ndarray(a.shape, a.dtype, block, offset, strides)

    def changed(self):
        pairs = ((original, download(own)[low % 16 :]) for low, original, own in self.blocks)
        return [(original, now) for original, now in pairs if not np.array_equal(original, now)]


def download(a):
    if not hasattr(a, "__cuda_array_interface__"):
        return a
    with a.device:
        return to_host(a)


def mapped(function, value):
    """`value`, with the function applied to each array in it."""
    if isinstance(value, tuple):
        return tuple(mapped(function, part) for part in value)
    if isinstance(value, fx.Labels):
        twin = copy.copy(value)
        twin._index, twin._codes = mapped(function, value._index), None
        return twin
    if isinstance(value, HoldsArrays):
        twin = object.__new__(type(value))
        twin._operand = map_leaves(function, specs.DATA, value._operand)
        twin._of_labels = value._of_labels
        if plan := getattr(twin._operand, "plan", None):
            twin._operand = twin._operand._replace(plan=map_leaves(function, specs.INDEX, plan))
        return twin
    return function(value) if isinstance(value, np.ndarray) else value


def _run(function, given, moved, on_device):
    """The result or the error of a call on copies; the copies; and the arguments made of them."""
    arrays = []
    for name in moved:
        mapped(lambda a: arrays.append(a) or a.view(), given[name])
    copies = Copies(arrays, on_device)
    stream = iter(copies.arrays)
    own = given | {name: mapped(lambda a: next(stream), given[name]) for name in moved}
    try:
        return function(**own), copies, own
    except (ValueError, TypeError, IndexError, OverflowError, MemoryError) as error:
        return error, copies, own


def _parts(value):
    return value if type(value) is tuple else (value,)


def _makes_host_labels(function, given):
    """Strings, dates, objects and columns are only ever on the host."""
    keys = _parts(given.get("keys", given.get("x")))
    is_plain = all(type(x) is np.ndarray and numeric_kind(x.dtype) is not None for x in keys)
    return function in (fx.factorize, fx.bins, fx.histogram) and not (keys and is_plain)


def _has_no_gpu_form(given, target):
    """Columns and read-only, masked or object arrays do not exist there, nor does casting dates."""
    arrays = [x for name, x in given.items() if name in DATA | INDICES and hasattr(x, "dtype")]
    odd = {x.dtype for x in arrays if numeric_kind(x.dtype) is None}
    types = {given[name].dtype for name in DATA if hasattr(given.get(name), "dtype")}
    if given.get("dtype") is not None:
        odd |= (
            {np.dtype(given["dtype"])} if numeric_kind(np.dtype(given["dtype"])) is None else set()
        )
        types.add(np.dtype(given["dtype"]))
    targets = [x._operand.array if isinstance(x, fx.IndexedView) else x for x in _parts(target)]
    return (
        any(
            isinstance(x, np.ma.MaskedArray) or hasattr(x, "iloc") or x.dtype.hasobject
            for x in arrays
        )
        or (odd and len(types) > 1)
        or not all(x is None or (isinstance(x, np.ndarray) and x.flags.writeable) for x in targets)
    )


def _stacks_arrays(function, given):
    """Whether a tuple of arrays is taken for one array, which only NumPy does."""
    index = given.get("index", given.get("offsets", given.get("key")))
    single = re.search("along|segment|matmul", function.__name__)
    return isinstance(index, tuple) and (single or any(isinstance(x, tuple) for x in index))


def _contents(result):
    if isinstance(result, fx.Plan):
        parts = (result.unique, result.offsets, result.order, result.inverse)
        return np.concatenate([download(part).ravel() for part in parts])
    return download(copy_view(result._operand) if isinstance(result, fx.IndexedView) else result)


def _compared(result, expected, op, is_product, is_exact, arguments):
    """A result on the host, after holding it to the CPU's."""
    if type(result) is tuple:  # of edges or keys
        pairs = zip(result, expected, strict=True)
        return tuple(_compared(*pair, op, False, True, arguments) for pair in pairs)
    if isinstance(result, fx.Labels):
        assert result.size == expected.size
        named = [x.edges if x._keys is None else x.keys for x in (result, expected)]
        return _compared(
            (result.codes, named[0]), (expected.codes, named[1]), op, False, True, arguments
        )
    got, wanted = (np.asarray(np.asarray(_contents(x))[()]) for x in (result, expected))
    assert (got.shape, native(got.dtype)) == (wanted.shape, native(wanted.dtype)), arguments
    if not is_product and (got.dtype.kind in "iub" or is_exact or op.removeprefix("nan") in EXACT):
        assert bits(got.astype(wanted.dtype)) == bits(wanted), (
            f"the CPU has other bits for {arguments}"
        )
    return got[()]


def _call(function, given, updates=None):
    """`updates` names the argument that is updated in place, if any."""
    target = given.get(updates or "out")
    lead = next(name for name in given if name in DATA | {"index"})
    for name, value in given.items():
        listed = isinstance(value, list) or (name == lead and np.isscalar(value))
        if name == "values" and updates and isinstance(value, list | tuple):
            if isinstance(target, np.ndarray):
                given[name] = from_python("", name, value, target.dtype)
        elif listed and name not in (updates or "out", "keys") and name in DATA | {lead}:
            given[name] = np.asarray(value)
    is_for_host = _stacks_arrays(function, given) or _makes_host_labels(function, given)
    if is_for_host or _has_no_gpu_form(given, target):
        return function(**given)
    stays = choices.random() < 0.2 and lead != "index"  # an index may be on the host
    moved = [
        name
        for name, value in given.items()
        if name in DATA
        or (name in INDICES and (not stays or isinstance(value, fx.Plan | fx.Labels)))
    ]
    expected, _, _ = _run(function, given, moved, on_device=False)
    result, copies, own = _run(function, given, moved, on_device=True)
    if isinstance(expected, Exception) or isinstance(result, Exception):
        if not isinstance(expected, Exception):
            raise AssertionError("only the GPU raised") from result
        if "at most 64 axes" in str(expected):  # a limit of the CPU's kernels alone
            raise expected
        if isinstance(expected, MemoryError):
            assert isinstance(result, MemoryError)
        elif not re.match(r"\w+: ", str(expected)):  # NumPy's own words, and so CuPy's here
            assert type(result) is type(expected), f"{result!r} is not {expected!r}"
        else:
            assert repr(result) == repr(expected), f"{result!r} is not {expected!r}"
        assert not copies.changed()
        raise result

    ops = given.get("op", function.__name__)
    ops = ops if isinstance(ops, tuple | list) else [ops] * len(_parts(result))
    found = [
        _compared(*each, function is fx.matmul, given.get("method") == "exact", own)
        for each in zip(_parts(result), _parts(expected), ops, strict=True)
    ]
    for original, now in copies.changed():
        assert target is not None, "an input was changed"
        original[:] = now
    if isinstance(result, fx.Plan | fx.IndexedView | fx.Labels) and target is None:
        return function(**given)
    if target is not None:
        outs = zip(_parts(target), _parts(own[updates or "out"]), _parts(result), strict=True)
        for k, (on_host, on_device, returned) in enumerate(outs):
            assert on_host is None or returned is on_device
            found[k] = found[k] if on_host is None else on_host
    return tuple(found) if type(result) is tuple else found[0]


def _at(a, key, bounds, method, op, **last):
    return getattr(fx.at(a, bounds=bounds, method=method)[key], op)(*last.values())


class _Location:
    def __init__(self, **given):
        self._given = given

    def __getitem__(self, key):
        return _Location(**self._given, key=key)

    def get(self, fill=None):
        return _call(_at, self._given | {"op": "get", "fill": fill})

    def __getattr__(self, op):
        return lambda values: _call(_at, self._given | {"op": op, "values": values}, "a")


class _OnGPU:
    def at(self, a, *, bounds="raise", method="deterministic"):
        return _Location(a=a, bounds=bounds, method=method)

    def __getattr__(self, name):
        function = getattr(fx, name)
        # What these return shares memory with their argument; test_gpu.py has them.
        if not inspect.isfunction(function) or name in ("windows", "as_strided", "num_threads"):
            return function

        def call(*args, **keywords):
            bound = inspect.signature(function).bind(*args, **keywords)
            bound.apply_defaults()
            return _call(function, dict(bound.arguments), "out" if "scatter" in name else None)

        return call


on_gpu = _OnGPU()
