"""Compiling one specialisation of a kernel, and keeping it on disk.

This calls NVRTC itself because CuPy would append -ftz=true, which flushes subnormal floats.
"""

import hashlib
import os
import re
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy

from . import sources

# No fused multiply-add, as on the CPU.
OPTIONS = ("--std=c++17", "--ftz=false", "--fmad=false", "--device-as-default-execution-space")
_REGISTERS = 1 << 16  # of a multiprocessor
_COMPILING = threading.Lock()  # NVRTC can fail to load itself when two threads are the first


class Program(NamedTuple):
    code: bytes
    ptx: bytes
    symbol: str  # the kernel's mangled name
    log: str

    @property
    def spilled(self) -> int:
        """Bytes of registers that did not fit."""
        return sum(map(int, re.findall(r"(\d+) bytes spill", self.log)))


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


def build(file: str, kernel: str, inner_axes: int, target: str, *options: str) -> Program:
    """Machine code for a target such as "sm_90", or PTX for one such as "compute_90".

    The assembler spills registers to fit more blocks on a multiprocessor. Where it does, it is
    asked for fewer, until it need not.
    """
    options = (f"-arch={target}", *OPTIONS, "--ptxas-options=-v", *options)
    bounds, blocks = "kBlock", 5
    while True:
        macros = f"#define FX_INNER_AXES {inner_axes}\n#define FX_BOUNDS {bounds}\n"
        program = _compile(macros + sources.text(file), kernel, options)
        if not program.spilled or blocks == 1:
            return program
        used = int(re.findall(r"Used (\d+) registers", program.log)[0])
        blocks = max(min(_REGISTERS // (used * sources.BLOCK), blocks) - 1, 1)
        bounds = f"kBlock, {blocks}"


def _target(capability: int) -> str:
    known = cupy.cuda.nvrtc.getSupportedArchs()
    if capability in known:
        return f"sm_{capability}"
    older = [arch for arch in known if arch < capability]
    if not older:
        raise RuntimeError(f"this version of NVRTC cannot compile for a device of sm_{capability}")
    return f"compute_{max(older)}"  # the driver finishes the job


@cache
def _fallback_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fastidx-")


def _folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("FASTIDX_CACHE_DIR") or Path(home, "fastidx"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    return Path(_fallback_folder().name)


def _store(path: Path, content: bytes) -> None:
    """Other processes see the whole file or none."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)


@cache
def _load(file: str, kernel: str, inner_axes: int, device: int) -> Any:
    source, target = sources.text(file), _target(int(cupy.cuda.Device(device).compute_capability))
    key = repr((source, kernel, inner_axes, target, OPTIONS, cupy.cuda.nvrtc.getVersion()))
    code = _folder() / (hashlib.sha256(key.encode()).hexdigest()[:32] + ".code")
    symbol = code.with_suffix(".symbol")
    if not (os.access(code, os.R_OK) and os.access(symbol, os.R_OK)):
        with _COMPILING:
            program = build(file, kernel, inner_axes, target)
        _store(symbol, program.symbol.encode())
        _store(code, program.code)
    return cupy.RawModule(path=str(code)).get_function(symbol.read_text()).kernel


def load(file: str, kernel: str, inner_axes: int) -> Any:
    """The function, on the current device, that takes a grid, a block, arguments and bytes."""
    return _load(file, kernel, inner_axes, cupy.cuda.runtime.getDevice())
