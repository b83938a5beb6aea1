"""Measures the object files that LLVM 22 generates, in any format."""

import ctypes

from passlab.builds.elf import MAGIC, read_image
from passlab.compilers.llvm22 import library as llvm
from passlab.compilers.modules import PassError

# The sections of Mach-O and COFF that take no room in an image: zeroed memory, debug information and linker input.
_UNCOUNTED = (
    *(b"__bss", b"__common", b"__thread_bss", b"__debug", b"__apple", b"__llvm"),
    *(b".bss", b".debug", b".drectve", b".llvm"),
)


def object_size(code: bytes) -> int:
    """The bytes that an object adds to an image: its code, data and unwind tables."""
    if code.startswith(MAGIC):
        return read_image(code).size
    buffer = llvm.buffer_create(code, len(code), b"")
    message = ctypes.c_void_p()
    binary = llvm.binary_create(buffer, None, message)
    if not binary:
        raise PassError(f"its object cannot be read: {llvm.take_message(message.value)}")
    size = 0
    sections = llvm.sections_create(binary)
    while sections and not llvm.sections_ended(binary, sections):
        if not llvm.section_name(sections).startswith(_UNCOUNTED):
            size += llvm.section_size(sections)
        llvm.next_section(sections)
    llvm.sections_dispose(sections)
    llvm.binary_dispose(binary)
    llvm.buffer_dispose(buffer)
    return size
