"""Turn LLVM IR into machine code for this host."""

import ctypes
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from canopy.base import disk_cache

SCALAR_CODE = "; scalar code"  # a line by which a module asks to be tidied

_ARGUMENTS = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64
_LOCK = threading.Lock()  # LLVM's context is shared


class NativeCode:
    """Machine code that has been loaded into this process, from the cache on disk if it is there.

    `run(frame, first_chunk, end_chunk)` calls the module's `kernel` without the GIL.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        with _LOCK:
            llvm, machine = _llvm(), _target_machine()
            code = disk_cache.cached(
                toolchain() + text, lambda: machine.emit_object(_optimized(text, machine))
            )
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("kernel")
        self.run = ctypes.CFUNCTYPE(None, *_ARGUMENTS)(self.address)

    def bound(self, frame: int, first_chunk: int, end_chunk: int) -> Callable[[], None]:
        """`run` with these arguments. Converting them takes longer than the call itself."""
        arguments = zip(_ARGUMENTS, (frame, first_chunk, end_chunk), strict=True)
        function = ctypes.CFUNCTYPE(None)(self.address)
        return functools.partial(function, *(kind.from_param(x) for kind, x in arguments))

    def assembly(self) -> str:
        with _LOCK:
            machine = _target_machine()
            return str(machine.emit_assembly(_optimized(self._text, machine)))


@functools.lru_cache(maxsize=256)
def compile_ir(text: str) -> NativeCode:
    """Offsets and extents are no part of LLVM's text, so many traces share one piece of code."""
    return NativeCode(text)


def provide(name: str, address: int) -> None:
    """Let code that is loaded from now on refer to something in this process by `name`."""
    with _LOCK:
        _llvm().add_symbol(name, address)


@functools.cache
def has_fma() -> bool:
    return not _llvm().get_process_triple().startswith("x86") or has_feature("fma")


@functools.cache
def has_feature(name: str) -> bool:
    """Whether the host has what LLVM calls so, such as "avx2"."""
    return bool(_llvm().get_host_cpu_features().get(name))


@functools.cache
def vector_registers() -> int:
    is_x86 = _llvm().get_process_triple().startswith("x86")
    return 16 if is_x86 and not has_feature("avx512f") else 32


@functools.cache
def processor() -> str:
    """LLVM's name for the host's, such as "znver4"."""
    return str(_llvm().get_host_cpu_name())


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def toolchain() -> str:
    """All but the text that decides the code: this file's settings, LLVM and the processor."""
    llvm = _llvm()
    host = llvm.get_process_triple(), processor(), llvm.get_host_cpu_features()
    return repr((Path(__file__).read_bytes(), llvm.llvm_version_info, host))


def _target_machine() -> Any:
    llvm = _llvm()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=processor(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=2,
        jit=True,
    )


def _optimized(text: str, machine: Any) -> Any:
    """The graph is folded and vectorised already; LLVM's own passes pay only in scalar code."""
    llvm = _llvm()
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    if SCALAR_CODE in text:
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module
