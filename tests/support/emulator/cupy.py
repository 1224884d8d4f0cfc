"""A stand-in for CuPy, with only what fastidx uses, each part as CuPy 14.2's source has it.

Anything else is an AttributeError, so a new use of CuPy has to be added here, and checked, first.
test_cuda.py holds these names and parameters against the real CuPy.
"""

import math
import operator
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from .device import CPointer, Fault, Kernel, Memory, compile_kernel, machine, pinned

__version__ = "emulated"


class Device:
    compute_capability = "90"

    @property
    def attributes(self):
        """An H100's, but for its size. The first device has the least shared memory of any."""
        return {
            "MultiProcessorCount": 3,
            "MaxThreadsPerMultiProcessor": 2048 if self.id else 1024,
            "MaxSharedMemoryPerBlockOptin": (227 if self.id else 64) << 10,
        }

    def __init__(self, device=None):
        self.id = machine.current if device is None else device
        self._outer = []

    def __enter__(self):
        self._outer.append(machine.current)
        machine.current = self.id
        return self

    def __exit__(self, *args):
        machine.current = self._outer.pop()


class UnownedMemory:
    """Kernels may touch it for as long as any such object covers it."""

    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self.owner, self.device = ptr, size, owner, device_id
        self.bytes = machine.lend(self, ptr, size)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset

    def __add__(self, offset):
        assert type(offset) is int and (self.ptr or not offset)
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def memset_async(self, value, size):
        ndarray((size,), np.uint8, self)[...] = value


class Graph:
    """It keeps the memory that its capture took, as the pool that is set aside for it must."""

    def __init__(self):
        self.steps, self.memory = [], []

    def launch(self, stream=None):
        for step in self.steps:
            step()


class Stream:
    """All work runs at once and in order, so the streams are all one."""

    def __init__(self, non_blocking=False):
        self.ptr = 0

    @classmethod
    def from_external(cls, obj):
        assert obj.__cuda_stream__()[0] == 0
        return cls()

    def __enter__(self):
        self._outer = machine.graph
        return self

    def __exit__(self, *args):
        machine.graph = machine.graph and self._outer

    def record(self, event=None):
        return None

    def wait_event(self, event):
        pass

    def begin_capture(self):
        machine.graph = Graph()

    def end_capture(self):
        graph, machine.graph = machine.graph, None
        return graph

    def is_capturing(self):
        return machine.graph is not None

    def synchronize(self):
        machine.refuse_in_capture("waiting")
        machine.waits += 1


_allocators = []


@contextmanager
def _using_allocator(allocator=None):
    _allocators.append(allocator)
    try:
        yield
    finally:
        _allocators.pop()


def _from_pool(size):
    return MemoryPointer(Memory(size), 0)


def alloc(size):
    return (_allocators[-1] if _allocators else _from_pool)(size)


def _host(a, computes=False):
    """The NumPy array that stands for device memory. CuPy's own kernels are choosier than ours."""
    if not isinstance(a, ndarray):
        if computes and isinstance(a, np.ndarray):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        return a
    if not a.nbytes:
        return np.empty(a.shape, a.dtype)
    memory = a.data.mem
    host = np.ndarray(a.shape, a.dtype, memory.bytes, a.data.ptr - memory.ptr, a.strides)
    if computes and memory.device != machine.current:
        raise Fault("CuPy was given an array that is not on the current device")
    if computes and not (host.flags.aligned and a.dtype.isnative and a.dtype.kind in "biufc"):
        raise Fault(f"CuPy would misread an array of type {a.dtype} or of this alignment")
    return host


def _uploaded(host):
    host = np.asarray(host)
    array = ndarray(host.shape, host.dtype, alloc(host.nbytes))
    _host(array)[...] = host
    return array


def _computed(function):
    def compute(*args, out=None, **keywords):
        def result():
            with np.errstate(all="ignore"):
                return function(*(_host(x, computes=True) for x in args), **keywords)

        if out is not None:
            machine.enqueue(lambda: np.copyto(_host(out, computes=True), result()))
            return out
        made = _uploaded(result())
        if machine.graph is not None:
            machine.enqueue(lambda: np.copyto(_host(made), result()))
        return made

    return compute


def _viewed(function):
    def view(a, *args):
        whole = _host(a)
        part = function(whole, *args)
        offset = part.ctypes.data - whole.ctypes.data if part.nbytes else 0
        return ndarray(part.shape, part.dtype, a.data + offset, part.strides)

    return view


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        self.shape, self.dtype, self.data = tuple(map(int, shape)), np.dtype(dtype), memptr
        self.ndim, self.size = len(shape), math.prod(self.shape)
        if self.ndim > 64:
            raise ValueError("maximum supported dimension for an ndarray is 64")
        self.itemsize, self.nbytes = self.dtype.itemsize, self.size * self.dtype.itemsize
        dense = (self.itemsize * math.prod(self.shape[d + 1 :]) for d in range(self.ndim))
        self.strides = tuple(map(int, dense if strides is None else strides))
        self.device = Device(memptr.mem.device)

    @property
    def flags(self):
        flags = _host(self).flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, forc=flags.forc)

    @property
    def __cuda_array_interface__(self):
        return {"shape": self.shape, "strides": self.strides, "data": (self.data.ptr, False)}

    def __dlpack__(self, **keywords):
        return _host(self).__dlpack__()

    def __dlpack_device__(self):
        return 1, 0  # the host, where the tensors are that pose as CUDA's

    def view(self, dtype=None):
        return _viewed(np.ndarray.view)(self, self.dtype if dtype is None else dtype)

    def reshape(self, *shape):
        return (_viewed if self.flags.c_contiguous else _computed)(np.ndarray.reshape)(self, *shape)

    @property
    def T(self):
        return _viewed(np.transpose)(self)

    def get(self):
        machine.refuse_in_capture("a copy to the host")
        machine.waits += 1
        return _host(self, computes=not self.flags.c_contiguous).copy()

    astype = _computed(np.ndarray.astype)

    def copy(self):
        with self.device:
            return _computed(np.ndarray.copy)(self)

    def ravel(self):
        return self.reshape(-1)

    def nonzero(self):
        machine.refuse_in_capture("a copy to the host")
        return tuple(map(_uploaded, _host(self, computes=True).nonzero()))

    any, all, min, sum, clip = map(_computed, (np.any, np.all, np.min, np.sum, np.clip))

    def __getitem__(self, key):
        if isinstance(key, ndarray):
            assert key.dtype.kind in "biu" and (_host(key) >= 0).all()
            return _computed(operator.getitem)(self, key)
        key = key if isinstance(key, tuple) else (key,)
        assert all(x is None or x is ... or isinstance(x, slice | int | np.integer) for x in key)
        bounds = [n for x in key if type(x) is slice for n in (x.start, x.stop, x.step)]
        if not all(n is None or -(2**63) <= n < 2**63 for n in bounds):
            raise OverflowError("Python int too large to convert to C ssize_t")
        if self.ndim + sum((x is None) - isinstance(x, int | np.integer) for x in key) > 64:
            raise ValueError("maximum supported dimension for an ndarray is 64")
        return _viewed(operator.getitem)(self, key if ... in key else (*key, ...))

    def __setitem__(self, key, value):
        arrays = [_host(x, computes=True) for x in (self, key, value)]
        machine.enqueue(lambda: operator.setitem(*arrays))

    def __len__(self):
        return len(_host(self))

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())

    def __reduce__(self):
        return asarray, (self.get(),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_function__(self, func, types, args, kwargs):
        return globals()[func.__name__](*args, **kwargs)

    def __array_ufunc__(self, ufunc, method, *inputs, out=(None,)):
        assert method == "__call__"
        return _computed(ufunc)(*inputs, out=out[0])

    def __iadd__(self, other):
        return _computed(np.add)(self, other, out=self)

    def __imul__(self, other):
        return _computed(np.multiply)(self, other, out=self)

    def __repr__(self):
        return f"a device array of shape {self.shape} and type {self.dtype}"

    __hash__ = None


for _name in "add sub mul truediv floordiv mod pow neg abs invert or and lt le gt ge eq ne".split():  # noqa: SIM905
    setattr(ndarray, f"__{_name}__", _computed(getattr(operator, f"__{_name}__")))
ndarray.__radd__, ndarray.__rmul__ = ndarray.__add__, ndarray.__mul__
ndarray.__rfloordiv__ = _computed(lambda a, b: b // a)
ndarray.__rsub__ = _computed(lambda a, b: b - a)


def asarray(a):
    assert isinstance(a, np.ndarray) and a.dtype.isnative and a.dtype.kind in "biufc"
    machine.refuse_in_capture("a copy from the host")
    return _uploaded(a)


def ndim(a):
    return a.ndim


broadcast_to, moveaxis = map(_viewed, (np.broadcast_to, np.moveaxis))
arange, full, diff, where = map(_computed, (np.arange, np.full, np.diff, np.where))
cumsum, maximum, exp = map(_computed, (np.cumsum, np.maximum, np.exp))
sort, count_nonzero = map(_computed, (np.sort, np.count_nonzero))


def concatenate(tup, axis=0):
    return _computed(lambda *parts: np.concatenate(parts, axis))(*tup)


def unique(ar, return_counts=False):
    assert return_counts
    return tuple(map(_uploaded, np.unique(_host(ar, computes=True), return_counts=True)))


def matmul(x1, x2, out=None):
    machine.refuse_in_capture("cuBLAS")
    return _computed(np.matmul)(x1, x2, out=out)


class Module:
    def load(self, cubin):
        assert type(cubin) is bytes
        self._code = cubin

    def get_function(self, name):
        assert name == "kernel_run"
        return Kernel(self._code)


def _allow_shared_memory(f, attribute, value):
    assert attribute == cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    if value > Device().attributes["MaxSharedMemoryPerBlockOptin"]:
        raise Fault("the device has less shared memory than that")
    f.shared_bytes = value


class _NVRTC:
    """A program is a list: its source, then its kernel's name, then a shared library."""

    NVRTCError = RuntimeError

    def createProgram(self, src, name, headers, include_names):
        return [src]

    def addNameExpression(self, prog, name):
        prog.append(name)

    def compileProgram(self, prog, options):
        prog.append(compile_kernel(*prog))

    def getCUBIN(self, prog):
        assert prog[2][-1] == 0
        return prog[2][:-1]

    def getPTX(self, prog):
        return b""

    def getLoweredName(self, prog, name):
        return "kernel_run"

    def getProgramLog(self, prog):
        return ""

    def destroyProgram(self, prog):
        prog.clear()

    def getSupportedArchs(self):
        return (90,)

    def getVersion(self):
        return (13, 0, machine.version)


cuda = SimpleNamespace(
    Device=Device,
    MemoryPool=lambda: SimpleNamespace(malloc=_from_pool),
    MemoryPointer=MemoryPointer,
    Module=Module,
    Stream=Stream,
    UnownedMemory=UnownedMemory,
    alloc=alloc,
    alloc_pinned_memory=pinned,
    driver=SimpleNamespace(
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=8, funcSetAttribute=_allow_shared_memory
    ),
    get_current_stream=Stream,
    function=SimpleNamespace(CPointer=CPointer),
    nvrtc=_NVRTC(),
    using_allocator=_using_allocator,
    runtime=SimpleNamespace(
        getDevice=lambda: machine.current,
        getDeviceCount=lambda: 2,
        getDeviceProperties=lambda device: {"name": b"emulator", "major": 9, "minor": 0},
    ),
)
