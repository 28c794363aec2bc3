"""From the text of a step to machine code, kept in the user's cache folder."""

import contextlib
import functools
import hashlib
import os
import tempfile
import threading

import llvmlite
import llvmlite.binding as llvm

from oncourse.caches import cache_folder

# Beyond this many instructions, the time to optimise grows faster than the gain.
OPTIMISED_LINES = 25_000

_lock = threading.Lock()
_engines: dict[str, llvm.ExecutionEngine] = {}  # machine code lives as long as its engine


def address_of(text: str) -> int:
    """The address of the function `step` in this process."""
    with _lock:
        if text not in _engines:
            level = 2 if text.count("\n") <= OPTIMISED_LINES else 0
            machine = _target(level)
            code = _machine_code(text, machine, level)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _engines[text] = engine
        return int(_engines[text].get_function_address("step"))


@functools.cache
def _processor() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target(level: int) -> llvm.TargetMachine:
    triple, cpu, features = _processor()
    target = llvm.Target.from_triple(triple)
    # These are Numba's choices for code that is loaded in place.
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(
        cpu, features, opt=level, reloc=relocation, codemodel="jitdefault", jit=True
    )


def _machine_code(text: str, machine: llvm.TargetMachine, level: int) -> bytes:
    """A cached file begins with the digest of the rest, so that a damaged one is compiled again."""
    key = hashlib.sha256(repr((llvmlite.__version__, _processor(), level, text)).encode()).hexdigest()
    path = cache_folder("solvers") / f"{key}.bin"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    if level:
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=level))
        passes.getModulePassManager().run(module, passes)
    code: bytes = machine.emit_object(module)
    with contextlib.suppress(OSError):  # with no cache, every process compiles for itself
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as scratch:
            scratch.write(hashlib.sha256(code).digest() + code)
        os.replace(scratch.name, path)
    return code
