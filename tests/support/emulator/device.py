"""The emulated device: its memory, its compiler and its launches."""

import atexit
import ctypes
import hashlib
import random
import re
import subprocess
import tempfile
import weakref
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from fastidx._model.layout import laid_out_as

HERE = Path(__file__).parent
CAPACITY = 1 << 31
SHARED_BYTES = 48 << 10  # that a kernel gets without asking
INTEGER, STRUCT, POINTER = range(3)  # the kinds of parameter, as cuda.h numbers them
COMMON = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-Wall", "-Wextra", "-Werror"]
KERNEL_FLAGS = [
    "-Og",
    "-nostdlib",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-exceptions",
    "-fno-gnu-unique",
    "-fvisibility-inlines-hidden",
    "-fsanitize=thread,alignment",
    "--param=tsan-distinguish-volatile=1",
    "--param=tsan-instrument-func-entry-exit=0",
    "-Wno-unknown-pragmas",
    "-Wno-psabi",
    "-Wno-maybe-uninitialized",
    "-Wno-unused-but-set-parameter",
    "-Wno-unused-but-set-variable",
    "-Wno-unused-parameter",
]


class Fault(AssertionError):
    """A kernel or a launch did what a real device would crash on or get wrong."""


def compile_library(source, flags):
    """The bytes of a shared library."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")
        command = [*COMMON, *flags, "-x", "c++", "-", "-o", str(library)]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        if done.returncode:
            raise Fault(done.stderr[:6000])
        return library.read_bytes()


def load_library(code, mode=ctypes.DEFAULT_MODE):
    """Calls into it keep the GIL."""
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(code)
        file.flush()
        return ctypes.PyDLL(file.name, mode)


def _pieces(source):
    """The stretches of a source that each come from one file."""
    return [piece.strip() for piece in re.split(r"^(?=#line )", source, flags=re.MULTILINE)]


@cache
def _precompiled(text):
    """The path of a header with this text, which has its compiled form beside it."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    (header := Path(folder.name, "common.h")).write_text(text)
    subprocess.run([*COMMON, *KERNEL_FLAGS, "-c", "-x", "c++-header", header], check=True)
    return header


def compile_kernel(source, kernel):
    """Most kernels include the same headers, and to read those takes a good part of their time."""
    from fastidx._gpu import sources

    prelude = (HERE / "cuda.h").read_text().replace("#pragma once", "")
    pieces = _pieces(source)
    common = _pieces(sources.text("source.cuh").removesuffix("using namespace fx;\n"))[1:]
    if not set(common) <= set(pieces):
        return compile_library(f"{prelude}{source}\nEXPORT_KERNEL({kernel})\n", KERNEL_FLAGS)
    axes = re.search("#define FX_INNER_AXES .*", source)[0]
    header = _precompiled("\n".join([prelude, axes, *common]))
    rest = "\n".join(piece for piece in pieces if piece not in common)
    flags = [*KERNEL_FLAGS, "-Winvalid-pch", "-include", header]
    return compile_library(f"{rest}\nEXPORT_KERNEL({kernel})\n", flags)


class Memory:
    """One allocation, which starts as noise. Kernels may touch nothing else."""

    def __init__(self, size):
        if size > CAPACITY:
            raise MemoryError(f"Out of memory allocating {size} bytes")
        machine.before_allocation()
        machine.allocated += size
        if machine.graph is not None:
            machine.graph.memory.append(self)
        room = np.empty(size + 260, np.uint8)
        skipped = -room.ctypes.data % 256
        self.bytes = room[skipped : skipped + size]
        self.bytes[:] = machine.random.choice([0x55, 0xA7, 0xFF, 0x01])
        self.device = machine.current
        self.ptr = room.ctypes.data + skipped if size else 0
        if size:
            machine.runtime.emulator_allocated(*map(ctypes.c_size_t, (self.ptr, size)))
            machine.owners[self.ptr] = self.device
            weakref.finalize(self, machine.owners.pop, self.ptr, None)
            freed = machine.runtime.emulator_freed
            weakref.finalize(self, freed, *map(ctypes.c_size_t, (self.ptr, size)))


def pinned(size):
    """Memory of the host that the kernels of every device may touch."""
    host = np.full(size, 0xA7, np.uint8)
    machine.refuse_in_capture("allocating pinned memory")
    machine.runtime.emulator_allocated(*map(ctypes.c_size_t, (host.ctypes.data, size)))
    return host


class CPointer:
    """The address of a kernel's argument."""

    def __init__(self, p=0):
        self._address = p


class Kernel:
    """Is called as CuPy's Function is, but checks the arguments against the kernel's parameters."""

    def __init__(self, code):
        assert machine.runtime
        self.library, self.device = load_library(code), machine.current
        self.shared_bytes, self.ptr = SHARED_BYTES, self
        codes = (ctypes.c_int * 32)()
        self.parameters = [
            divmod(code, 4) for code in codes[: self.library.kernel_parameters(codes)]
        ]

    @staticmethod
    def _read(value):
        """The kind of an argument, its bytes, and for a pointer the size of its dense items."""
        if isinstance(value, CPointer):
            start, stop, kind, to = value.argument
            data = ctypes.string_at(value._address, 8 * (stop - start))
            if to is None:
                return {int: INTEGER, tuple: STRUCT, float: None}.get(kind, POINTER), data, None
            dense = laid_out_as(to.shape, to.strides, to.dtype.itemsize, 1).flags.c_contiguous
            return POINTER, data, to.dtype.itemsize * dense
        if type(value) is np.int64 or (type(value) is np.ndarray and value.size == 1):
            return INTEGER if type(value) is np.int64 else STRUCT, value.tobytes(), None
        return POINTER, np.uintp(value.ptr).tobytes(), 1  # a MemoryPointer

    def _packed(self, number, value, size, kind):
        given, data, itemsize = self._read(value)
        if given == kind == POINTER:
            address = int(np.frombuffer(data, np.uintp)[0])
            if machine.owners.get(address, machine.current) != machine.current:
                raise Fault(f"argument {number} is on another device")
            fits = size == 0 or itemsize in (None, size)
        else:
            fits = (given, len(data)) == (kind, size)
        if fits:
            return np.frombuffer(data, np.uint8).copy()
        wanted = ["an int64", f"a struct of {size} bytes", f"a dense array of {size}-byte items"]
        found = getattr(value, "argument", value)
        raise Fault(
            f"argument {number} must be {[*wanted, 'of another type'][kind]}, not {found!r}"
        )

    def __call__(self, grid, block, args, shared_mem=0):
        (blocks,), (threads,) = grid, block
        if self.device != machine.current:
            raise Fault("the kernel was loaded on another device")
        if len(args) != len(self.parameters):
            raise Fault(f"{len(args)} arguments for {len(self.parameters)} parameters")
        if not 0 < blocks < 2**31 or sum(size for size, _ in self.parameters) > 4096:
            raise Fault(f"a grid of {blocks} blocks, or more than 4096 bytes of arguments")
        if shared_mem > self.shared_bytes:
            raise Fault(f"{shared_mem} bytes of shared memory, of {self.shared_bytes} allowed")
        pairs = enumerate(zip(args, self.parameters, strict=True))
        held = [self._packed(k, value, *parameter) for k, (value, parameter) in pairs]
        machine.launches += 1
        machine.blocks += blocks
        machine.enqueue(partial(self._run, held, blocks, threads, shared_mem))

    def _run(self, held, blocks, threads, shared_mem):
        pointers = (ctypes.c_void_p * len(held))(*(x.ctypes.data for x in held))
        fault = machine.runtime.emulator_launch(
            self.library.kernel_run,
            pointers,
            *(blocks, threads, ctypes.c_size_t(shared_mem), machine.random.randrange(1, 2**31)),
        )
        if fault:
            raise Fault(fault.decode())


class Machine:
    """Two devices, of which one is current."""

    def __init__(self):
        self.current = 0
        self.random = random.Random(0)  # which every launch draws its order of threads from
        self.owners = {}  # the device of each allocation, by its address
        self.waits = 0  # times that the host has waited for the device
        self.launches = self.blocks = self.allocated = 0  # kernels, their blocks, and bytes, so far
        self.allocations_left = None
        self._lent = {}
        self.graph = None  # while one is captured: its steps, and the memory that it has taken

    def enqueue(self, step):
        if self.graph is None:
            step()
        else:
            self.graph.steps.append(step)

    def lend(self, holder, ptr, size):
        """Let kernels touch memory of the host while `holder` lives. Returns it as bytes."""
        if size:
            self._lent[id(holder)] = span = tuple(map(ctypes.c_size_t, (ptr, size)))
            self.runtime.emulator_allocated(*span)
            weakref.finalize(holder, self._take_back, id(holder))
        return np.frombuffer((ctypes.c_uint8 * size).from_address(ptr) if size else b"", np.uint8)

    def _take_back(self, key):
        self.runtime.emulator_freed(*self._lent.pop(key))
        for span in list(self._lent.values()):  # which may overlap it
            self.runtime.emulator_allocated(*span)

    def refuse_in_capture(self, what):
        if self.graph is not None:
            raise RuntimeError(f"the current stream is capturing, so {what} is disallowed")

    def before_allocation(self):
        if self.allocations_left is not None:
            self.allocations_left -= 1
            if self.allocations_left < 0:
                raise MemoryError("Out of memory")

    @cached_property
    def version(self):
        """Changes with all that goes into a compiled kernel besides its source."""
        return hashlib.sha256(
            repr((KERNEL_FLAGS, (HERE / "cuda.h").read_text())).encode()
        ).hexdigest()

    @cached_property
    def runtime(self):
        code = compile_library((HERE / "runtime.cpp").read_text(), ["-O2"])
        library = load_library(code, ctypes.RTLD_GLOBAL)
        library.emulator_launch.restype = ctypes.c_char_p
        return library


machine = Machine()
