"""Decides whether what a recipe builds may take the place of what the user's own command built."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from typing import Protocol

from passlab.builds.choices import Choices
from passlab.builds.compiles import Built
from passlab.builds.elf import Image, read_image
from passlab.builds.promises import USUAL_DATA, Promises
from passlab.builds.tools import CompileError

# Only the choice `machine:save-restore` brings calls of these, and it is only offered where the link has them.
_REGISTER_SAVERS = re.compile(r"__riscv_(save|restore)_\d+")


class Buildable(Protocol):
    """A `Compile`, or something that recalls what one has built."""

    def build(self, choices: Choices) -> Built: ...


def symbol_fault(plain: Image, image: Image, may_drop: Set[str] = frozenset()) -> str:
    """Names a symbol that could make an object link differently from `plain`, or is an empty string."""
    dropped = plain.exported - image.exported - may_drop
    if dropped:
        return f"the choices remove the symbol {min(dropped)}, which the plain object defines"
    needed = [name for name in image.needed - plain.needed if not _REGISTER_SAVERS.fullmatch(name)]
    if needed:
        return f"the choices bring in the symbol {min(needed)}, which the plain object does not need"
    return ""


def build_checked(sized: Buildable, choices: Choices, own: Image) -> Built:
    """Builds with the choices. Raises CompileError, with the reason, unless the object can stand in for `own`."""
    built = sized.build(choices)
    image = read_image(built.object)
    fault = Promises(own).broken_by(image)
    # Another level inlines other functions, so the symbols may follow those of the plain size level instead.
    if choices and not fault and symbol_fault(own, image):
        fault = symbol_fault(read_image(sized.build(()).object), image)
    if fault:
        raise CompileError(fault)
    return built


def _sections_of_globals(image: Image) -> dict[str, str]:
    placed = (symbol for symbol in image.symbols if symbol.is_function or symbol.is_variable)
    return {symbol.name: image.section_of(symbol).name for symbol in placed if not symbol.is_local}


def _section_openers(image: Image) -> set[str]:
    """The symbols at the start of a section of code. Boot code and vector tables are often found by that place."""
    named = (symbol for symbol in image.symbols if symbol.is_variable or (symbol.section and not symbol.is_local))
    sections = ((symbol, image.section_of(symbol)) for symbol in named)
    return {symbol.name for symbol, section in sections if section.is_code and symbol.value == section.address}


def _tables(image: Image) -> dict[str, list[str]]:
    """The variables in each data section that the user named, in order. A program may walk through them."""
    tables = defaultdict(list)
    for symbol in sorted(image.symbols, key=lambda symbol: (symbol.value, symbol.name)):
        section = image.section_of(symbol)
        if symbol.is_variable and not section.is_code and not USUAL_DATA.fullmatch(section.name):
            tables[section.name].append(symbol.name)
    return tables


def _layout_changes(own: Image, image: Image) -> Iterator[str]:
    before = _sections_of_globals(own)
    for name, section in _sections_of_globals(image).items():
        if before.get(name, section) != section:
            yield f"{name} moves from the section {before[name]} to {section}"
    if not own.is_dynamic:
        remaining = {symbol.name for symbol in image.symbols if symbol.section}
        for name in sorted((_section_openers(own) & remaining) - _section_openers(image)):
            yield f"{name} no longer starts its section"
    tables = _tables(image)
    for section, names in _tables(own).items():
        if tables[section] != names and sorted(tables[section]) == sorted(names):
            yield f"the variables in the section {section} change their order"


def relink_fault(own: Image, image: Image) -> str:
    """Why an image that was linked with other options cannot stand in for `own`, or an empty string."""
    return next(_layout_changes(own, image), "")
