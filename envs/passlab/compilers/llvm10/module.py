"""An LLVM module in a context of its own."""

import ctypes
from typing import Self

from passlab.compilers.c_api_module import CApiModule
from passlab.compilers.features import Features
from passlab.compilers.llvm10 import endless_loops, newgvn, preconditions
from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.llvm10.checksum import checksum
from passlab.compilers.llvm10.feature_counter import count_features
from passlab.compilers.llvm10.fingerprint import dead_constants, fingerprint
from passlab.compilers.modules import InvalidModuleError, Level
from passlab.compilers.passes import ACTIONS, action_of, actions_of
from passlab.system.memory_files import memory_file

# (optimisation level, size level, inlining threshold), as CompilerGym sets its baselines.
_LEVELS = {"Oz": (2, 2, 5), "O3": (3, 0, 250)}
_FUNCTION_ATTRIBUTES = action_of("-functionattrs")
_HOLDER = "passlab holds a dead constant "
JUDGED_PASSES = (newgvn.NEWGVN, _FUNCTION_ATTRIBUTES)
"""The passes that are known to miscompile, and that `run_and_judge` therefore checks."""
# These remove the stores that -Oz would remove before it looks at whether a function writes memory.
_EXPOSE_LOOPS = actions_of(["-globalopt", "-ipsccp", "-sroa", "-instcombine", "-simplifycfg"])


class LlvmModule(CApiModule):
    llvm = llvm
    actions = ACTIONS

    def __init__(self, data: bytes, names: bool = True) -> None:
        """Parses IR text or bitcode.

        Without the `names` of local values, it is a module for exploring: passes run faster on it, and pass over the
        functions that they cannot change.
        """
        self._skips_functions = not names
        self._context = llvm.context_create()
        llvm.discard_value_names(self._context, not names)
        module = ctypes.c_void_p()
        message = ctypes.c_void_p()
        if llvm.parse(self._context, llvm.buffer_create(data, len(data), b""), module, message):
            raise InvalidModuleError(llvm.take_message(message.value))
        self.address = module.value or 0
        self._release_dead_constants()
        self._objects = len(data) // 8
        self._fingerprint = 0
        self._checksum: int | None = None
        """What it was when the fingerprint was taken, unless a pass has claimed a change since."""
        self._survey: preconditions.Survey | None = None
        """It is kept only while the module is known not to have changed."""

    def normalise(self) -> None:
        """Removes what CompilerGym removes from a benchmark."""
        llvm.set_source_name(self.address, b"-", 1)
        llvm.strip_debug_info(self.address)
        while metadata := llvm.first_named_metadata(self.address):
            llvm.erase_named_metadata(self.address, metadata)

    @property
    def triple(self) -> str:
        return llvm.module_triple(self.address).decode()

    def defines(self, name: str) -> bool:
        function = llvm.named_function(self.address, name.encode())
        return bool(function) and not llvm.is_declaration(function)

    def _surveyed(self) -> preconditions.Survey:
        if self._survey is None:
            self._survey = preconditions.survey(self.address)
        return self._survey

    def run(self, action: int) -> None:
        if self._skips_functions and (needs := preconditions.FUNCTION_NEEDS.get(action)):
            claimed = llvm.run_function_pass(self.address, action, self._surveyed().functions_with(needs))
        else:
            claimed = llvm.run_pass(self.address, action)
        self._survey = None
        if claimed:
            self._checksum = None

    def idle_actions(self, features: Features) -> int:
        return preconditions.idle_actions(self._surveyed().traits) if self._skips_functions else 0

    def run_and_judge(self, action: int, strict: bool) -> str:
        if action == newgvn.NEWGVN:
            may_loop = set(self._surveyed().functions_with(preconditions.Trait.loop))
            self._checksum = None
            self._survey = None
            return newgvn.run_with_second_opinion(self.address, strict, may_loop)
        if action not in JUDGED_PASSES:
            self.run(action)
            return ""
        for name in self._mark_functions(strict):
            return f"-functionattrs marks {name}, which can loop for ever, as safe to delete"
        return ""

    def _mark_functions(self, strict: bool) -> list[str]:
        """Runs -functionattrs, and gives the endless functions that it has marked as removable."""
        before = endless_loops.removable_functions(self.address)
        self.run(_FUNCTION_ATTRIBUTES)
        marked = endless_loops.removable_functions(self.address) - before
        return sorted(llvm.name_of(function) for function in marked if endless_loops.is_endless(function, strict))

    def _protect_endless_loops(self) -> None:
        trial = LlvmModule(self.bitcode(), names=False)
        for action in _EXPOSE_LOOPS:
            trial.run(action)
        endless_loops.protect(self.address, trial._mark_functions(strict=True))

    def optimized(self, level: Level, to_ship: bool = False) -> Self:
        if to_ship:
            self._protect_endless_loops()
        # CompilerGym optimises a clone, whose uses are in another order, and runs the module passes first.
        original = self.address
        self.address = llvm.module_clone(self.address)
        self._survey = None
        llvm.module_dispose(original)
        builder = llvm.builder_create()
        manager = llvm.manager_create()
        functions = llvm.function_manager_create(self.address)
        speed, size, threshold = _LEVELS[level]
        llvm.builder_level(builder, speed)
        llvm.builder_size_level(builder, size)
        llvm.builder_inliner(builder, threshold)
        llvm.builder_populate_functions(builder, functions)
        llvm.builder_populate_module(builder, manager)
        llvm.manager_run(manager, self.address)
        llvm.run_on_functions(functions, llvm.members("Function", self.address))
        llvm.manager_dispose(manager)
        llvm.builder_dispose(builder)
        return self

    def features(self) -> Features:
        return count_features(self.address)

    def fingerprint(self) -> int:
        if (current := checksum(self.address)) != self._checksum:
            self._fingerprint, self._objects = fingerprint(self.address, self._objects)
            self._checksum = current
        return self._fingerprint

    def bitcode(self, use_order: bool = False) -> bytes:
        with memory_file() as file:
            llvm.write_bitcode(self.address, file.fileno(), use_order)
            file.seek(0)
            return file.read()

    def snapshot(self) -> tuple[bytes, LlvmModule] | None:
        # Bitcode keeps only the constants that are used, so each dead one is written as a variable's first value.
        for number, constant in enumerate(dead_constants(self.address, self._objects)):
            holder = llvm.add_global(self.address, llvm.type_of(constant), f"{_HOLDER}{number}".encode())
            llvm.set_initializer(holder, constant)
        data = self.bitcode(use_order=True)
        self._release_dead_constants()
        # Bitcode loses the order of a few uses, so the copy has to be checked.
        copy = LlvmModule(data, names=False)
        return (data, copy) if copy.fingerprint() == self.fingerprint() else None

    def _release_dead_constants(self) -> None:
        """Deletes the variables that `snapshot` adds, which leaves their constants unused but alive."""
        while (holder := llvm.last_global(self.address)) and llvm.name_of(holder).startswith(_HOLDER):
            llvm.delete_global(holder)

    def __del__(self) -> None:
        llvm.context_dispose(self._context)  # which owns the module
