"""Turns a file into a program of a current clang. This runs inside sandboxes."""

from collections.abc import Sequence
from pathlib import Path

from passlab.builds import ir
from passlab.builds.clang import ONE_COMMAND
from passlab.builds.commands import without
from passlab.builds.tools import CompileError, Runner
from passlab.compilers.clang.installation import Compiler, path_of
from passlab.errors import InputError

_WRITING = r"-o.+|-M.*|--?save-temps.*|-ftime-trace.*"
_WRITING_WITH_VALUE = r"-o|-M[FTQJ]"
_FOR_THE_SOURCE = r"-[DUIFOx].*|-i(nclude|macros|dirafter|quote|system).*|--?std=.*|-W(?!a,).*|-c"
_FOR_THE_SOURCE_WITH_VALUE = r"-[DUIFx]|-i(nclude|macros|dirafter|quote|system)|--std"


def for_flags(compiler: Compiler, flags: Sequence[str]) -> Compiler:
    """With those of the flags that still matter once the file is IR. They are part of the program's digest."""
    arguments = without(without(flags, _WRITING, _WRITING_WITH_VALUE), _FOR_THE_SOURCE, _FOR_THE_SOURCE_WITH_VALUE)
    kept = tuple(word for word in arguments if not ONE_COMMAND.match(word))
    return compiler._replace(arguments=kept, stageable=not any(map(ONE_COMMAND.match, flags)))


def read_ir(path: Path, clang: str, flags: Sequence[str]) -> tuple[bytes, int]:
    """What -Oz would start from, and its instruction count."""
    folder = f"{path.parent}/"
    command = [path_of(clang), *without(flags, _WRITING, _WRITING_WITH_VALUE), "-Oz", str(path)]
    options = [f"-ffile-prefix-map={folder}=", "-g0", "-w", "-Qunused-arguments", "-fno-crash-diagnostics"]
    try:
        done = Runner().run([*command, *options, "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-o", "-"])
    except CompileError as error:
        raise InputError(error.summary.replace(folder, "")) from None
    text = ir.without_file_name(done.stdout.decode("latin-1"))
    if path.suffix in (".ll", ".bc"):
        text = ir.marked_for_size(text)
    if not (instructions := ir.count_instructions(text)):
        raise InputError("the module is empty; give one that defines a function (clang drops unused static ones)")
    return text.encode("latin-1"), instructions
