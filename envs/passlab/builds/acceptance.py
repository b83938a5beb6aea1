"""Decides whether what a recipe builds may take the place of what the user's own command built."""

from passlab.builds.choices import Choices
from passlab.builds.compiles import Built, Compile
from passlab.builds.elf import Image, read_image
from passlab.builds.promises import Promises
from passlab.builds.tools import CompileError

OTHER_SYMBOLS = "the object drops a symbol of the baseline's, or needs one that it does not"


def build_checked(sized: Compile, choices: Choices, own: Image) -> Built:
    """Builds with the choices. Raises CompileError, with the reason, unless the object can stand in for `own`."""
    built = sized.build(choices)
    image = read_image(built.object)
    if fault := Promises(own).broken_by(image):
        raise CompileError(fault)
    # Another level inlines other functions, so the symbols may follow those of the plain size level instead.
    if choices and not image.links_like(own) and not image.links_like(read_image(sized.build(()).object)):
        raise CompileError(OTHER_SYMBOLS)
    return built


def relink_fault(own: Image, image: Image) -> str:
    """Why an image that was linked with other options cannot stand in for `own`, or an empty string."""

    def layout(each: Image) -> dict[str, str]:
        placed = (symbol for symbol in each.symbols if symbol.is_function or symbol.is_variable)
        return {symbol.name: each.section_of(symbol).name for symbol in placed if not symbol.is_local}

    def openers(each: Image) -> dict[str, str]:
        """The symbol at the start of each section. Boot code and vector tables are often found by that place."""
        sized = (symbol for symbol in each.symbols if symbol.section and (symbol.size or not symbol.is_local))
        first = (symbol for symbol in sized if symbol.value == each.section_of(symbol).address)
        return {symbol.name: each.section_of(symbol).name for symbol in first if each.section_of(symbol).is_code}

    before = layout(own)
    for name, section in layout(image).items():
        if before.get(name, section) != section:
            return f"{name} moves from the section {before[name]} to {section}"
    if not own.is_dynamic:
        for name in sorted(openers(own).keys() & image.exported - openers(image).keys()):
            return f"{name} no longer starts its section"
    return ""
