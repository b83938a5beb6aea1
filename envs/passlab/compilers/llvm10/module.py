"""An LLVM module in a context of its own."""

import ctypes

from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.llvm10.checksum import checksum
from passlab.compilers.llvm10.feature_counter import count_features
from passlab.compilers.llvm10.fingerprint import fingerprint
from passlab.compilers.modules import InvalidModuleError, Level
from passlab.errors import PasslabError
from passlab.system.memory_files import memory_file

# (optimisation level, size level, inlining threshold), as CompilerGym sets its baselines.
_LEVELS = {"Oz": (2, 2, 5), "O3": (3, 0, 250)}
_RETURN_STATUS = 2  # LLVMVerifierFailureAction


class LlvmModule:
    """Implements `modules.Module`."""

    def __init__(self, data: bytes, names: bool = True) -> None:
        """Parses IR text or bitcode. Passes run faster on a module without the `names` of local values."""
        self._context = llvm.context_create()
        llvm.discard_value_names(self._context, not names)
        module, message = ctypes.c_void_p(), ctypes.c_void_p()
        if llvm.parse(self._context, llvm.buffer_create(data, len(data), b""), module, message):
            raise InvalidModuleError(llvm.take_message(message.value))
        self._module = module.value or 0
        self._library_info = llvm.library_info(llvm.module_triple(self._module))
        self._objects, self._fingerprint = len(data) // 8, 0
        self._checksum: int | None = None
        """What it was when the fingerprint was taken, unless a pass has claimed a change since."""

    def normalise(self) -> None:
        """Removes what CompilerGym removes from a benchmark."""
        llvm.set_source_name(self._module, b"-", 1)
        llvm.strip_debug_info(self._module)
        while metadata := llvm.first_named_metadata(self._module):
            llvm.erase_named_metadata(self._module, metadata)

    @property
    def triple(self) -> str:
        return llvm.module_triple(self._module).decode()

    def defines(self, name: str) -> bool:
        function = llvm.named_function(self._module, name.encode())
        return bool(function) and not llvm.is_declaration(function)

    def run(self, action: int) -> None:
        if llvm.run_pass(self._module, self._library_info, action):
            self._checksum = None

    def run_baseline(self, level: Level) -> None:
        # CompilerGym optimises a clone, whose uses are in another order, and runs the module passes first.
        original, self._module = self._module, llvm.module_clone(self._module)
        llvm.module_dispose(original)
        builder, manager = llvm.builder_create(), llvm.manager_create()
        functions = llvm.function_manager_create(self._module)
        speed, size, threshold = _LEVELS[level]
        llvm.builder_level(builder, speed)
        llvm.builder_size_level(builder, size)
        llvm.builder_inliner(builder, threshold)
        llvm.builder_populate_functions(builder, functions)
        llvm.builder_populate_module(builder, manager)
        llvm.manager_run(manager, self._module)
        llvm.function_manager_initialize(functions)
        function = llvm.first_function(self._module)
        while function:
            llvm.function_manager_run(functions, function)
            function = llvm.next_function(function)
        llvm.function_manager_finalize(functions)
        llvm.manager_dispose(functions)
        llvm.manager_dispose(manager)
        llvm.builder_dispose(builder)

    def baseline(self, level: Level) -> int:
        self.run_baseline(level)
        return int(self.features()[INSTRUCTIONS])

    def features(self) -> Features:
        return count_features(self._module)

    def fingerprint(self) -> int:
        if (current := checksum(self._module)) != self._checksum:
            self._fingerprint, self._objects = fingerprint(self._module, self._objects)
            self._checksum = current
        return self._fingerprint

    def verify(self) -> None:
        message = ctypes.c_void_p()
        broken = llvm.verify(self._module, _RETURN_STATUS, message)
        text = llvm.take_message(message.value)
        if broken:
            raise InvalidModuleError(text)

    def text(self) -> str:
        return llvm.take_message(llvm.module_text(self._module))

    def bitcode(self, use_order: bool = False) -> bytes:
        with memory_file() as file:
            llvm.write_bitcode(self._module, file.fileno(), use_order)
            file.seek(0)
            return file.read()

    def snapshot(self) -> "tuple[bytes, LlvmModule] | None":
        # Bitcode keeps the order of most uses but no dead constants, so the copy has to be checked.
        data = self.bitcode(use_order=True)
        copy = LlvmModule(data, names=False)
        return (data, copy) if copy.fingerprint() == self.fingerprint() else None

    def observe(self, name: str) -> object:
        raise PasslabError(f"the {name} observation needs sandbox=compilergym")

    def __del__(self) -> None:
        llvm.context_dispose(self._context)  # which owns the module
