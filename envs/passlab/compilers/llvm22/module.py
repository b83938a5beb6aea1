"""An LLVM 22 module in a context of its own."""

import ctypes
import hashlib
import os
import re
from collections.abc import Callable, Iterator

from passlab.compilers.bindings import members_of
from passlab.compilers.c_api_module import CApiModule
from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.llvm22 import installation, pipelines, preconditions, targets
from passlab.compilers.llvm22 import library as llvm
from passlab.compilers.llvm22.feature_counter import count_features
from passlab.compilers.llvm22.targets import Target
from passlab.compilers.modules import InvalidModuleError, Level, PassError
from passlab.compilers.tools import run_tool

_OBJECT_FILE = 1  # LLVMCodeGenFileType
_ERROR = 0  # LLVMDiagnosticSeverity
_FUNCTION_INDEX = -1  # LLVMAttributeFunctionIndex
_MINSIZE, _OPTSIZE, _OPTNONE, _MUSTPROGRESS = (
    llvm.attribute_kind(name, len(name)) for name in (b"minsize", b"optsize", b"optnone", b"mustprogress")
)
_ANNOTATES_DECLARATIONS = re.compile("inferattrs|default<")
_PASS_OPTIONS = llvm.options_create()

_errors: list[str] = []
"""What LLVM has reported since it was last asked."""


def _record_error(diagnostic: int, _: int) -> None:
    """Without a handler, LLVM ends the process on an error, such as bad inline assembly."""
    if llvm.diagnostic_severity(diagnostic) == _ERROR:
        _errors.append(llvm.take_message(llvm.diagnostic_text(diagnostic)))


_ERROR_HANDLER = llvm.DiagnosticHandler(_record_error)


def _raise_recorded_error() -> None:
    if _errors:
        first_line = _errors[0].strip().partition("\n")[0]
        _errors.clear()
        raise PassError(first_line)


def _read_string(getter: Callable[[int, ctypes.c_uint], int | None], owner: int) -> str:
    """Calls a function of the C API that returns a string's start and writes its length."""
    length = ctypes.c_uint()
    start = getter(owner, length)
    return ctypes.string_at(start, length.value).decode(errors="replace") if start else ""


def _string_attribute(function: int | None, name: bytes) -> str:
    attribute = function and llvm.string_attribute_get(function, _FUNCTION_INDEX, name, len(name))
    return _read_string(llvm.string_attribute_value, attribute) if attribute else ""


class Llvm22Module(CApiModule):
    llvm = llvm
    actions = pipelines.ACTIONS

    def __init__(self, data: bytes, names: bool = True) -> None:
        """Parses IR text or bitcode. Passes run faster without the `names` of local values, which text needs."""
        self._context = llvm.context_create()
        llvm.discard_value_names(self._context, not names)
        llvm.set_diagnostic_handler(self._context, _ERROR_HANDLER, None)
        # Bitcode lists the context's kinds of metadata. LLVM would add this one at some point, and change the bitcode.
        llvm.metadata_kind(self._context, b"heapallocsite", len(b"heapallocsite"))
        self._names = names
        module = ctypes.c_void_p()
        message = ctypes.c_void_p()
        buffer = llvm.buffer_create(data, len(data), b"")
        failed = llvm.parse(self._context, buffer, module, message)
        llvm.buffer_dispose(buffer)
        if failed:
            raise InvalidModuleError(llvm.take_message(message.value))
        self.address = module.value or 0
        self._bitcode: bytes | None = None
        self.triple: str = llvm.module_triple(self.address).decode(errors="replace")

    def run(self, action: int) -> None:
        self.run_pipeline(pipelines.pipeline_of(pipelines.ACTIONS.name(action)))

    def run_pipeline(self, pipeline: str) -> None:
        """Does what `opt -passes=PIPELINE` does. Raises PassError if LLVM cannot parse the pipeline."""
        self._bitcode = None
        machine = targets.machine(Target(self.triple)) if self.triple else None
        if error := llvm.run_passes(self.address, pipeline.encode(), machine, _PASS_OPTIONS):
            raise PassError(llvm.take_error(error))
        _raise_recorded_error()
        if not self._names and _ANNOTATES_DECLARATIONS.search(pipeline):
            self._reset_intrinsics()

    def _reset_intrinsics(self) -> None:
        """Removes a redundant attribute that reading bitcode would remove, so that a snapshot equals its module."""
        for function in filter(llvm.intrinsic_id, self._functions()):
            llvm.attribute_remove(function, _FUNCTION_INDEX, _MUSTPROGRESS)

    def optimized(self, level: Level, to_ship: bool = False) -> Llvm22Module:
        """What clang itself makes of the module. Its -Oz differs from `opt`'s, which has no SLP vectoriser."""
        self.mark_for_size(level == "Oz")
        options = [f"-{level}", f"--target={self.triple or targets.HOST}", "-w", "-fno-crash-diagnostics"]
        if abi := self.target().abi:
            options.append(f"-mabi={abi}")
        command = [str(installation.tool("clang")), *options, "-Xclang", "-emit-llvm-uselists", "-c", "-emit-llvm"]
        result = Llvm22Module(run_tool([*command, "-x", "ir", "-", "-o", "-"], self.bitcode()))
        # Clang respells some triples, such as iOS's on x86. The code generator would then emit other unwind tables.
        result.triple = self.triple
        llvm.set_triple(result.address, self.triple.encode())
        return result

    @property
    def instructions(self) -> int:
        return self.features().item(INSTRUCTIONS)

    def features(self) -> Features:
        return count_features(self.address)

    def idle_actions(self, features: Features) -> int:
        return 0 if self._names else preconditions.idle_actions(self.address, features)

    def fingerprint(self) -> int:
        """A hash of the bitcode, which holds the order of each value's uses as well as all that the text shows."""
        return int.from_bytes(hashlib.sha256(self.bitcode()).digest()[:8], signed=True)

    def snapshot(self) -> tuple[bytes, Llvm22Module] | None:
        copy = Llvm22Module(self.bitcode(), names=False)
        return (self.bitcode(), copy) if copy.bitcode() == self.bitcode() else None

    def bitcode(self) -> bytes:
        if self._bitcode is None:
            self._bitcode = llvm.take_buffer(llvm.write_bitcode(self.address))
        return self._bitcode

    def target(self) -> Target:
        """What to generate the module's code for. Clang's code generator works at level 2 for -Oz, and 3 for -O3."""
        first = next(self.optimisable_functions(), None)
        level = 2 if first and llvm.attribute_get(first, _FUNCTION_INDEX, _OPTSIZE) else 3
        cpu = _string_attribute(first, b"target-cpu")
        features = _string_attribute(first, b"target-features")
        abi = ""
        if flag := self._flag(b"target-abi"):
            abi = _read_string(llvm.metadata_string, llvm.metadata_as_value(self._context, flag))
        declared = Target(self.triple, cpu, features, abi, level)
        return targets.as_clang_would(declared, asks_for_pic=bool(self._flag(b"PIC Level")))

    def _flag(self, name: bytes) -> int | None:
        flag: int | None = llvm.module_flag(self.address, name, len(name))
        return flag

    def generate_code(self) -> bytes:
        """An object file. The code generator changes the module, which is of no use afterwards."""
        machine = targets.machine(self.target())
        buffer = ctypes.c_void_p()
        message = ctypes.c_void_p()
        if llvm.emit(machine, self.address, _OBJECT_FILE, message, buffer):
            raise PassError(llvm.take_message(message.value))
        code = llvm.take_buffer(buffer.value)
        _raise_recorded_error()
        return code

    @property
    def has_data_layout(self) -> bool:
        return bool(llvm.module_layout(self.address))

    def defines(self, name: str) -> bool:
        function = llvm.named_function(self.address, name.encode())
        return bool(function) and not llvm.is_declaration(function)

    def _functions(self) -> Iterator[int]:
        return members_of(llvm.LIBRARY, "Function", self.address)

    def optimisable_functions(self) -> Iterator[int]:
        """The functions that have a body and are not marked `optnone`."""
        for function in self._functions():
            if not llvm.is_declaration(function) and not llvm.attribute_get(function, _FUNCTION_INDEX, _OPTNONE):
                yield function

    def set_source_name(self, name: str) -> None:
        self._bitcode = None
        encoded = os.fsencode(name)
        llvm.set_source_name(self.address, encoded, len(encoded))

    def mark_for_size(self, wanted: bool) -> None:
        """Adds or removes each function's `minsize` and `optsize`, by which clang's front end tells LLVM of -Oz."""
        self._bitcode = None
        for function in self.optimisable_functions():
            for kind in (_MINSIZE, _OPTSIZE):
                if wanted:
                    llvm.attribute_add(function, _FUNCTION_INDEX, llvm.attribute_create(self._context, kind, 0))
                else:
                    llvm.attribute_remove(function, _FUNCTION_INDEX, kind)

    def __del__(self) -> None:
        llvm.context_dispose(self._context)  # The context owns the module.
