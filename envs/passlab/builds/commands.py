"""Takes a compiler's command line apart. The launcher imports this, so it has to stay quick to import."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

C_SUFFIXES = (".c", ".i", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CC", ".CPP", ".ii")
_RESPONSE_DEPTH = 10
_COMPILER = re.compile(r"(.*[-/])?(clang(\+\+)?|gcc|g\+\+|cc|c\+\+)(-[\d.]+)?")
_OUTPUT = re.compile("^-o(?!bjc)|^--output(=|$)")
_LAUNCHER = re.compile(r"(.*/)?passlab-cc")
_PREPROCESSOR = """-D -U -I -F -include -imacros -idirafter -iprefix -iquote -isystem -isystem-after -iwithprefix
    -iwithprefixbefore -iwithsysroot -cxx-isystem -ivfsoverlay -Xpreprocessor -x --include --include-directory
    --define-macro -include-pch""".split()  # noqa: SIM905
_WRITING = """-o --output -MF -MT -MQ -MJ --serialize-diagnostics -serialize-diagnostics -dependency-file
    -dumpdir""".split()  # noqa: SIM905
_OTHERS = """-target -arch -isysroot --sysroot -Xclang -Xassembler -Xlinker -mllvm -B -L -l -T -u -z -e --param --config
    -resource-dir -working-directory -mthread-model -meabi -G --std -fdebug-compilation-dir""".split()  # noqa: SIM905
_TAKES_A_VALUE = frozenset((*_PREPROCESSOR, *_WRITING, *_OTHERS))
# Options that make the compiler write a file beside the object, or keep a cache.
_WRITES = re.compile(
    r"-o(?!bjc)|--output|-M|-Wp,-M|--?serialize-diag|-dependency-file|-dumpdir|--?save-temps|--?save-stats|-ftime-trace"
    r"|-fmodules-cache-path|-fmodule-output|-fcrash-diagnostics|-fproc-stat-report|-fthin-link-bitcode"
    r"|-foptimization-record-file|-fsave-optimization-record|-Wa,-a|-Wa,-?-MD"
)
# With these, the object has to come from one command: they instrument the code, or write a file that describes it.
_ONE_COMMAND = re.compile(
    r"-fsanitize|-fprofile|-fcs-profile|-fauto-profile|--?coverage|-ftest-coverage|-fxray|-gsplit-dwarf|-fstack-usage"
    r"|-fembed-bitcode|-fpass-plugin|-fplugin|-finstrument|-pg?$|-fsave-optimization-record|-fmemory-profile|-ffat-lto"
)
_NO_OBJECT = frozenset(
    ("-E", "-S", "-M", "-MM", "-fsyntax-only", "-emit-llvm", "-emit-ast", "--precompile", "-###", "-cc1")
)

Option = tuple[str, ...]


def expand(arguments: Sequence[str], folder: str, depth: int = _RESPONSE_DEPTH) -> list[str]:
    """With each @FILE replaced by its words. Raises OSError or ValueError if one cannot be read."""
    words = []
    for argument in arguments:
        if not argument.startswith("@"):
            words.append(argument)
            continue
        if not depth:
            raise ValueError(f"the response file {argument[1:]} includes itself")
        with open(os.path.join(folder, argument[1:]), encoding="utf-8-sig", errors="surrogateescape") as file:  # noqa: PTH118, PTH123
            words += expand(shlex.split(file.read()), folder, depth - 1)
    return words


def split_compiler(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The compiler with any launchers in front of it, and then its arguments."""
    count = 1
    while count < len(words) and (_LAUNCHER.fullmatch(words[count - 1]) or not _COMPILER.fullmatch(words[count - 1])):
        if words[count].startswith(("-", "@")) or words[count].endswith(C_SUFFIXES):
            break
        count += 1
    return list(words[:count]), list(words[count:])


def _options(words: Sequence[str]) -> Iterator[Option]:
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield from ((f"./{name}" if name.startswith("-") else name,) for name in rest)
        elif word not in _TAKES_A_VALUE:
            yield (word,)
        elif (value := next(rest, "")) in _TAKES_A_VALUE and word == "-Xclang":
            yield word, value, next(rest, ""), next(rest, "")
        else:
            yield word, value


def _name(option: Option) -> str:
    return option[1] if option[0] == "-Xclang" else option[0]


def flat(options: Sequence[Option]) -> list[str]:
    return [word for option in options for word in option]


class Command:
    """What follows the compiler's name."""

    def __init__(self, words: Sequence[str]) -> None:
        self.options = list(_options(words))
        self.inputs = [option[0] for option in self.options if not option[0].startswith("-") or option == ("-",)]
        self._names = [_name(option) for option in self.options]

    @property
    def output(self) -> str | None:
        named = [o[1] if len(o) > 1 else _OUTPUT.sub("", o[0]) for o in self.options if _OUTPUT.match(o[0])]
        return named[-1] if named else None

    @property
    def language(self) -> str | None:
        named = [option[1] if len(option) > 1 else option[0][2:] for option in self.options if option[0][:2] == "-x"]
        return named[-1] if named and named[-1] != "none" else None

    def obstacle(self, source: str) -> str:
        """Why the command is not one that makes a machine-code object of a C or C++ file, if it is not."""
        if self.language not in (
            "c",
            "c++",
            "cpp-output",
            "c++-cpp-output",
            None if source.endswith(C_SUFFIXES) else "c",
        ):
            return "it is not C or C++"
        if not _NO_OBJECT.isdisjoint(self._names) or "-emit-pch" in self._names:
            return "its command makes no object"
        lto = [name for name in self._names if re.fullmatch(r"-f(no-)?lto(=.*)?", name)]
        return "with -flto its code is only generated by the linker" if lto and lto[-1] != "-fno-lto" else ""

    @property
    def stageable(self) -> bool:
        return not any(map(_ONE_COMMAND.match, self._names))

    def at_oz(self) -> list[str]:
        """Without a precompiled header, which clang would refuse at another level. CMake names its source as well."""
        return [*flat([option for option in self.options if _name(option) != "-include-pch"]), "-Oz"]

    def pure(self, source: str) -> list[str]:
        """At -Oz, on this source alone, and writing nothing but what a later -o names."""
        kept = [o for o in self.options if not _WRITES.match(_name(o)) and o[0] not in self.inputs]
        return [*Command(flat(kept)).at_oz(), "-fno-crash-diagnostics", "-c", source]

    def for_ir(self) -> list[str]:
        """What still matters once the source is IR."""
        dropped = (*_PREPROCESSOR, "-std=", "--std", "-O", "-Wp,")
        kept = (o for o in self.options if not _WRITES.match(_name(o)) and not _name(o).startswith(dropped))
        kept = (o for o in kept if not _ONE_COMMAND.match(_name(o)))
        return flat([o for o in kept if o[0] not in self.inputs and not re.match(r"-c$|-W(?!a,)", o[0])])

    def signature(self) -> str:
        """Tells a file's builds apart, and stays the same when the project is moved."""
        import zlib

        telling = [" ".join(o) for o in self.options if re.match("-[DUfm]|--?target|-std", o[0])]
        return f"{zlib.crc32(os.fsencode(' '.join(text for text in telling if '/' not in text))):08x}"


def identify(command: Sequence[str]) -> tuple[str, str]:
    """Clang's version and its target, or two blanks for any other program."""
    import subprocess

    try:
        done = subprocess.run([*command, "--version"], capture_output=True, stdin=subprocess.DEVNULL, check=False)
    except OSError:
        return "", ""
    found = re.search(rb"clang version (\d+\.\d+\.\d+).*\nTarget: (\S+)", done.stdout)
    return (found[1].decode(), found[2].decode()) if found else ("", "")


def target_options(command: Command) -> list[str]:
    return flat([option for option in command.options if re.match(r"--?target|-m(32|64|x32)$", option[0])])
