"""Compiling one specialisation of a kernel, and keeping it on disk.

This calls NVRTC itself because CuPy would append -ftz=true, which flushes subnormal floats.
"""

import hashlib
import os
import re
import threading
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy

from . import sources, tuning
from .device import limits_of

# No fused multiply-add, as on the CPU.
OPTIONS = ("--std=c++17", "--ftz=false", "--fmad=false", "--device-as-default-execution-space")
OLDEST_DEVICE = 70  # the compute capability that __grid_constant__ needs
_REGISTERS = 1 << 16  # of a multiprocessor
_MOST_RESIDENT = 1024  # threads that a multiprocessor of every device can be asked to hold
_COMPILING = threading.Lock()  # NVRTC can fail to load itself when two threads are the first


class Specialisation(NamedTuple):
    file: str
    name: str  # with its template arguments
    threads: int = sources.BLOCK  # the most of a block
    resident: int = 0  # blocks that a multiprocessor is to hold; 0 leaves that to the assembler


class Program(NamedTuple):
    code: bytes
    ptx: bytes
    symbol: str  # the kernel's mangled name
    log: str

    @property
    def spilled(self) -> int:
        """Bytes of registers that did not fit."""
        return sum(map(int, re.findall(r"(\d+) bytes spill stores", self.log)))

    @property
    def registers(self) -> int:
        return int(re.findall(r"Used (\d+) registers", self.log)[0])


def _compile(source: str, kernel: str, options: tuple[str, ...]) -> Program:
    nvrtc = cupy.cuda.nvrtc
    program = nvrtc.createProgram(source, "fastidx.cu", (), ())
    try:
        nvrtc.addNameExpression(program, kernel)
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            log = nvrtc.getProgramLog(program)
            raise RuntimeError(f"fastidx could not compile {kernel}:\n{log}") from None
        ptx = nvrtc.getPTX(program)
        code = nvrtc.getCUBIN(program) if "-arch=sm" in options[0] else ptx
        # CuPy takes the last byte of either for a terminator, and leaves it off.
        symbol, log = nvrtc.getLoweredName(program, kernel), nvrtc.getProgramLog(program)
        return Program(code + b"\0", ptx, symbol, log)
    finally:
        nvrtc.destroyProgram(program)


def build(kernel: Specialisation, inner_axes: int, target: str, *options: str) -> Program:
    """Machine code for a target such as "sm_90", or PTX for one such as "compute_90".

    The assembler spills registers to fit more blocks on a multiprocessor. Where it spills many, it
    is asked for fewer blocks, until it need not. A kernel for any type has all the registers from
    the start: it serves small calls, for which a second compilation costs more than it could save.
    """
    options = (f"-arch={target}", *OPTIONS, "--ptxas-options=-v", *options)
    if cupy.cuda.nvrtc.getVersion() >= (12, 9):  # a hit in NVRTC's own cache reports no spills
        options += ("--no-cache",)
    blocks = 1 if "Dynamic" in kernel.name else kernel.resident
    while True:
        bounds = f"{kernel.threads}, {blocks}" if blocks else kernel.threads
        macros = f"#define FX_INNER_AXES {inner_axes}\n#define FX_BOUNDS {bounds}\n"
        program = _compile(macros + sources.text(kernel.file), kernel.name, options)
        if program.spilled <= tuning.spilled_bytes or blocks == 1:
            return program
        fitting = _REGISTERS // (program.registers * kernel.threads)
        blocks = max(min(fitting, blocks or _MOST_RESIDENT // kernel.threads + 1) - 1, 1)


def _target(capability: int) -> str:
    known = cupy.cuda.nvrtc.getSupportedArchs()
    if capability < (oldest := max(OLDEST_DEVICE, min(known))):
        raise RuntimeError(
            f"this GPU has compute capability {capability / 10}, but fastidx needs {oldest / 10} "
            f"or later with CUDA {cupy.cuda.nvrtc.getVersion()[0]}"
        )
    if capability in known:
        return f"sm_{capability}"
    return f"compute_{max(arch for arch in known if arch < capability)}"  # the driver finishes it


def _folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("FASTIDX_CACHE_DIR") or Path(home, "fastidx"))


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _read(path: Path) -> bytes | None:
    """What `_store` wrote, or None if the file is missing or damaged."""
    try:
        checksum, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if checksum == _checksum(content) else None


def _store(path: Path, content: bytes) -> None:
    """Other processes see the whole file or none. If it cannot be written, nothing is kept."""
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(content) + b"\n" + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@cache
def _load(kernel: Specialisation, inner_axes: int, device: int) -> object:
    limits = limits_of(device)
    source, target = sources.text(kernel.file), _target(limits.capability)
    settings = OPTIONS, tuning.spilled_bytes, cupy.cuda.nvrtc.getVersion()
    key = repr((source, kernel, inner_axes, target, settings))
    path = _folder() / (_checksum(key.encode())[:32].decode() + ".kernel")
    if (content := _read(path)) is None:
        with _COMPILING:
            program = build(kernel, inner_axes, target)
        content = program.symbol.encode() + b"\n" + program.code
        _store(path, content)
    symbol, _, code = content.partition(b"\n")
    module = cupy.cuda.Module()
    module.load(code)
    function, driver = module.get_function(symbol.decode()), cupy.cuda.driver
    if kernel.threads > sources.BLOCK:  # such a block may have all of the shared memory
        attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        driver.funcSetAttribute(function.ptr, attribute, limits.shared_bytes)
    return function


def load(kernel: Specialisation, inner_axes: int) -> Any:
    """The function, on the current device, that takes a grid, a block, arguments and bytes."""
    return _load(kernel, inner_axes, cupy.cuda.runtime.getDevice())
