"""Checks that an object or image keeps what the user's flags and attributes promise.

The promises are read from what the user's own command built, so they hold whether a flag, an attribute or a pragma
made them. Each check errs towards refusing, since a refusal costs only bytes.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from passlab.builds.elf import AARCH64, ARM, I386, RISCV, X86_64, Image, Section, Symbol

# The sections that a compiler or a linker chooses by itself. Any other was named by the user.
_USUAL_CODE = re.compile(r"\.(text(\.(unlikely|startup|hot|exit|split|unknown))?\.?|init|fini|i?plt(\.\w+)?)")
USUAL_DATA = re.compile(r"\.(s?rodata|data\.rel\.ro|[stl]?data|[stl]?bss|gcc_except_table|got|ARM\.ex\w+)(\..*)?")
# What hardened or instrumented code calls.
_GUARD = re.compile(
    r"__\w+_chk(_warn)?|__stack_chk_fail\w*|__(open|openat)(64)?_2|__chk_fail|__x86_\w+_thunk\w*|__llvm_\w*(retpoline"
    r"|lvi|slsblr)\w*|_{0,2}(gnu_)?mcount\w*|__fentry__|__cyg_profile_func_\w+|__morestack|__safestack_\w+"
)
# Calls that the linker's --wrap has diverted. Inlining decides which calls it gets to see.
_WRAPPER = "__wrap_"
# What stands at every entry or return, and so would be missing from code that the outliner moves.
_AT_EVERY_FUNCTION = re.compile(r"__x86_\w+_thunk\w*|__llvm_\w*(retpoline|lvi)\w*")
_OUTLINED = "OUTLINED_FUNCTION_"
_ENDBR = rb"\xf3\x0f\x1e[\xfa\xfb]"
_LANDING_PADS = {
    X86_64: _ENDBR,
    I386: _ENDBR,
    AARCH64: rb"[\x5f\xdf]\x24\x03\xd5|[\x3f\x7f]\x23\x03\xd5",  # bti c, bti jc, paciasp, pacibsp
    ARM: rb"\xaf\xf3[\x0d\x0f]\x80",  # pacbti, bti
    RISCV: rb"\x17[\x00\x10\x20\x30\x40\x50\x60\x70\x80\x90\xa0\xb0\xc0\xd0\xe0\xf0]",  # lpad
}
_INTERRUPT_RETURNS = {
    X86_64: rb"\x48\xcf",  # iretq
    RISCV: rb"\x73\x00\x20[\x10\x30]",  # sret, mret
    # subs pc, lr; ldm sp!, {..., pc}^; Thumb's subs pc, lr
    ARM: rb"[\x00\x04\x08]\xf0\x5e\xe2|[\x80-\xff]\xfd\xe8|\xde\xf3[\x00\x04\x08]\x8f",
}
# Tables with an entry for each function.
_TABLES = {
    ".eh_frame": "unwind tables",
    ".ARM.exidx": "unwind tables",
    "__patchable_function_entries": "patchable entry",
}
_NOTES = ".note.gnu.property"


def _source_name(name: str) -> str:
    """A function's name without the suffix that a compiler gives its copies and parts, such as `.constprop.0`."""
    return name.partition(".")[0] or name


def _x86_branch_targets(code: bytes) -> Iterator[int]:
    """The offsets that anything like a direct call or jump in this code leads to. Some are not really branches."""
    for found in re.finditer(rb"(?=(?:[\xe8\xe9]|\x0f[\x80-\x8f])(....)|[\xeb\x70-\x7f](.))", code, re.DOTALL):
        group = found.lastindex or 0
        if distance := int.from_bytes(found[group], "little", signed=True):  # A relocation's field is zero.
            yield found.end(group) + distance


class _Facts:
    """What the checks need to know about one file."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self.functions = image.function_symbols
        self.has_outlined_code = any(name.startswith(_OUTLINED) for name in self.functions)

    @cached_property
    def _main_code(self) -> Section | None:
        """The section of an image that has most of its code, whatever the linker script calls it."""
        code = [section for section in self.image.sections if section.is_code and self.image.is_linked]
        return max(code, key=lambda section: section.size, default=None)

    def placement(self, symbol: Symbol) -> str:
        """The name of the symbol's section if the user chose it, and otherwise an empty string."""
        section = self.image.section_of(symbol)
        name = section.name
        if not section.is_allocated or USUAL_DATA.fullmatch(name) or section == self._main_code:
            return ""
        if name.startswith(".text."):
            # -ffunction-sections appends the name of the function, or of another that shares its code.
            tail = re.sub(r"\.text(\.(unlikely|startup|hot|exit|split))?\.", "", name)
            if tail in self.functions or _source_name(tail) == _source_name(symbol.name) or tail.startswith("_Z"):
                return ""
        return "" if _USUAL_CODE.fullmatch(name) else name

    @cached_property
    def placed(self) -> dict[str, str]:
        """The section of each function and variable that the user placed."""
        named = (symbol for symbol in self.image.symbols if symbol.is_function or symbol.is_variable)
        return {_source_name(symbol.name): place for symbol in named if (place := self.placement(symbol))}

    @cached_property
    def wrappers(self) -> set[str]:
        return {name for name in self.functions if name.startswith(_WRAPPER) and self.image.is_linked}

    @cached_property
    def handlers(self) -> set[str]:
        """The functions that return from an interrupt."""
        pattern = _INTERRUPT_RETURNS.get(self.image.machine)
        if not pattern or not re.search(pattern, self.image.data):
            return set()
        return {name for name, symbol in self.functions.items() if self._has_instruction(symbol, pattern)}

    def _has_instruction(self, function: Symbol, pattern: bytes) -> bool:
        code = self.image.code(function)
        if self.image.machine == X86_64:
            # An instruction can start at any byte, so a match counts only after a pop or a move of the stack pointer.
            return bool(re.search(rb"(?:[\x58-\x5f]|\x48\x83\xc4.)" + pattern, code, re.DOTALL))
        ends = (found.end() for found in re.finditer(pattern, code))
        return any(end % 4 == 0 or (end % 2 == 0 and code[end - 1] != 0xE8) for end in ends)

    def starts_with_landing_pad(self, name: str) -> bool:
        pattern = _LANDING_PADS.get(self.image.machine)
        return bool(pattern and re.match(pattern, self.image.code(self.functions[name])))

    def _describe(self, target: Symbol) -> str:
        """Code and undefined symbols go by name, and data by the kind of its section."""
        if target.is_function or not target.section:
            return _source_name(target.name)
        name = self.image.section_of(target).name
        usual = USUAL_DATA.fullmatch(name)
        return f"section .{usual[1]}" if usual else f"section {name}"

    @cached_property
    def targets(self) -> dict[str, set[str]]:
        """What each function refers to."""
        targets = defaultdict(set)
        for _, function, target in self.image.references:
            if function and target != function:
                targets[function.name].add(self._describe(target))
        return targets

    @cached_property
    def outside_targets(self) -> dict[str, set[str]]:
        """What the code in each named section refers to beyond that section."""
        targets = defaultdict(set)
        for section, function, target in self.image.references:
            place = self.placement(function) if function else ""
            if place and target.section != section and self.placement(target) != place:
                targets[place].add(self._describe(target))
        return targets

    @cached_property
    def _callers(self) -> dict[str, set[str]]:
        callers = defaultdict(set)
        for name, targets in self.targets.items():
            for target in targets:
                callers[target].add(name)
        for name, symbol in self.functions.items() if self.image.machine in (X86_64, I386) else ():
            for place in _x86_branch_targets(self.image.code(symbol)):
                for callee in self._by_place.get((symbol.section, symbol.value + place), ()):
                    callers[_source_name(callee)].add(name)
        return callers

    @cached_property
    def _by_place(self) -> dict[tuple[int, int | None], set[str]]:
        """The names of the functions at each section and offset, and with None for the offset, in each section."""
        names: dict[tuple[int, int | None], set[str]] = defaultdict(set)
        for name, symbol in self.functions.items():
            names[symbol.section, symbol.value].add(name)
            names[symbol.section, None].add(name)
        return names

    def reaching(self, goal: str) -> set[str]:
        """The functions that may refer to the goal, themselves or through other functions of the file."""
        found: set[str] = set()
        frontier = set(self._callers.get(goal, ()))
        while frontier := frontier - found:
            found |= frontier
            symbols = [self.functions[name] for name in frontier]
            # An assembler may resolve a call to a local function of the same section, and leave no relocation. Such
            # calls are only decoded for x86, so elsewhere any neighbour may be the caller.
            is_decoded = self.image.machine in (X86_64, I386)
            places = {(each.section, None if each.is_local and not is_decoded else each.value) for each in symbols}
            frontier = {name for place in places for name in self._by_place[place]}
            frontier |= {name for symbol in symbols for name in self._callers.get(_source_name(symbol.name), ())}
        return found

    def functions_without_entry(self, table: str) -> int | None:
        """How many functions the table leaves out, or None if there is no such table."""
        sections = [section for section in self.image.sections if section.name.startswith(table)]
        if not sections:
            return None
        starts = {(symbol.section, symbol.value) for name, symbol in self.functions.items() if ".cold" not in name}
        return len(starts) - sum(self._count_entries(section) for section in sections)

    def _count_entries(self, section: Section) -> int:
        if section.name != ".eh_frame":
            has_narrow_entries = self.image.data[4] == 1 and not section.name.startswith(".ARM")
            return section.size // (4 if has_narrow_entries else 8)
        content = self.image.content(section)
        count = 0
        offset = 0
        while offset + 8 <= len(content):
            length, parent = struct.unpack_from(self.image.byte_order + "II", content, offset)
            count += bool(parent)
            offset += length + 4
        return count

    @property
    def notes(self) -> list[bytes]:
        return [self.image.content(section) for section in self.image.sections if section.name == _NOTES]


class Promises:
    """The promises of one object or image that the user's own command built."""

    def __init__(self, own: Image) -> None:
        self.own = own
        self._own = _Facts(own)

    def broken_by(self, image: Image) -> str:
        """The first promise that another build of the same code breaks, or an empty string."""
        new = _Facts(image)
        checks = (self._symbols, self._sections, self._entries, self._handlers, self._guards, self._tables)
        return next((fault for check in checks for fault in check(new)), "")

    def _symbols(self, new: _Facts) -> Iterator[str]:
        # A linker drops or hides whatever nothing uses, so an image's symbols promise nothing.
        for symbol in () if self.own.is_linked else self.own.symbols:
            if symbol.is_strong and symbol.name not in new.image.exported:
                yield f"{symbol.name} is no longer defined"

    def _sections(self, new: _Facts) -> Iterator[str]:
        if not self._own.placed:
            return
        for name, place in self._own.placed.items():
            # A linker script places whole objects, whose local functions may be inlined into their neighbours.
            is_gone = self.own.is_linked and name not in new.functions and name not in new.placed
            if new.placed.get(name) != place and not is_gone:
                yield f"{name} leaves the section {place}"
        for place, targets in new.outside_targets.items():
            for target in sorted(targets - self._own.outside_targets.get(place, set())):
                yield f"code in the section {place} gains a reference to {target}"

    @cached_property
    def _with_landing_pads(self) -> list[str]:
        return [name for name in self._own.functions if self._own.starts_with_landing_pad(name)]

    def _entries(self, new: _Facts) -> Iterator[str]:
        for name in self._with_landing_pads:
            if name in new.functions and not new.starts_with_landing_pad(name):
                yield f"{name} loses its landing pad"
        if new.notes != self._own.notes:
            yield "the control-flow protection that it is marked with changes"
        if new.has_outlined_code and not self._own.has_outlined_code and self._marks_every_function:
            yield "outlined code lacks the protection of the functions that it came from"

    @cached_property
    def _marks_every_function(self) -> bool:
        has_x86_pads = self.own.machine in (X86_64, I386) and bool(self._with_landing_pads)
        has_thunks = any(_AT_EVERY_FUNCTION.fullmatch(symbol.name) for symbol in self.own.symbols)
        return has_x86_pads or has_thunks

    def _handlers(self, new: _Facts) -> Iterator[str]:
        for name in sorted(self._own.handlers & new.functions.keys()):
            if name not in new.handlers:
                yield f"the interrupt handler {name} no longer returns from the interrupt itself"
            for target in sorted(new.targets[name] - self._own.targets[name]):
                if not target.startswith("section "):
                    yield f"the interrupt handler {name} gains a reference to {target}"

    @cached_property
    def _guarded(self) -> dict[str, set[str]]:
        """For each guard, each wrapper and each function in a named section, the functions that call it."""
        goals = {symbol.name for symbol in self.own.symbols if _GUARD.fullmatch(symbol.name)}
        goals |= self._own.wrappers
        goals |= self._own.placed.keys() & self._own.functions.keys()
        if not goals:
            return {}
        callers = defaultdict(set)
        for name, targets in self._own.targets.items():
            for goal in targets & goals:
                if goal not in self._own.placed or self._own.placed[goal] != self._own.placed.get(_source_name(name)):
                    callers[goal].add(name)
        return callers

    def _guards(self, new: _Facts) -> Iterator[str]:
        for goal, callers in sorted(self._guarded.items()):
            reaching = new.reaching(goal)
            if not reaching:
                yield f"nothing calls {goal} any more"
            for name in sorted(callers & new.functions.keys() - reaching):
                yield f"{name} no longer calls {goal}"
        for wrapper in sorted(new.wrappers):
            callers = {name for name, targets in new.targets.items() if wrapper in targets}
            if callers and not self._own.reaching(wrapper):
                yield f"{min(callers)} gains a call of {wrapper}"
            for name in sorted(callers & self._own.functions.keys() - self._own.reaching(wrapper)):
                yield f"{name} gains a call of {wrapper}"

    def _tables(self, new: _Facts) -> Iterator[str]:
        # A linker merges entries, and libraries bring functions without any.
        for table, meaning in () if self.own.is_linked else _TABLES.items():
            before = self._own.functions_without_entry(table)
            if before is None:
                continue
            after = new.functions_without_entry(table)
            if (after is None and new.functions) or (before <= 0 < (after or 0)):
                yield f"a function has no {meaning}"
