"""Runs the user's link command on other objects, without touching the user's folders.

The link runs in a shadow of the file system, made of symbolic links, in which only the replaced files are real. So
every path keeps its spelling, which matters to a linker script that places code by the name of its object.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from glob import escape, glob
from pathlib import Path

from passlab.builds.archives import Member, read_members, write_archive
from passlab.builds.choices import RETIRED, Choices, values
from passlab.builds.commands import Words, value_of, with_options, without
from passlab.builds.elf import Image, read_image
from passlab.builds.frames import Frames, frames_in_folder, frames_in_image
from passlab.builds.plans import FAMILIES, Plan, plan
from passlab.builds.tools import CompileError

LTO = "lto"
"""Among an image's choices, this word says that the others also go to the code generator inside the linker."""
LINK_CHOICES = ("link:--icf=safe", "link:-O2", "link:--relax", "link:--sort-section=alignment", "link:--sort-common")
"""Options that keep a program's meaning. `--icf=all` and `--gc-sections` do not, so they are the user's to give."""

KEEP_RELOCATIONS = "-Wl,--emit-relocs"
"""With this option an image still shows what refers to what, which `Promises` needs."""

_WRITES_FILE = r"--?(Map|dependency-file|out-implib|reproduce|why-extract|thinlto-cache-dir|print-archive-stats)"
# Symbols take no flash, and they show what the linker kept and where it put it.
_STRIPS = "-s|-Wl,(-s|-x|--strip-all|--discard-all)"
_NOT_A_LINK = "it does not link: give the command with which your compiler links the image"
_SEPARATORS = ("&&", ";", "||", "|", "\n")


def link_options(family: str, choices: Choices) -> list[str]:
    """The driver's options for an image's choices."""
    choices = tuple(choice for choice in choices if choice not in RETIRED)
    generated = FAMILIES[family].link_flags(choices) if LTO in choices else []
    return [*generated, *(f"-Wl,{option}" for option in values(choices, "link"))]


def _simple_commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line.replace("\\\n", " "), posix=True, punctuation_chars="&;|")
    lexer.whitespace_split = True
    lexer.commenters = ""
    words: list[str] = []
    for word in [*lexer, ";"]:
        if word not in _SEPARATORS:
            words.append(word)
        elif words:
            yield words
            words = []


def _separate_linker_words(command: Sequence[str]) -> Words:
    """Spells `-Wl,a,b` and `-Xlinker a` as `-Wl,a -Wl,b`, so that each path can be seen. Side files are left out."""
    words: list[str] = []
    rest = iter(command)
    for word in rest:
        if word.startswith("-Wl,"):
            words += [f"-Wl,{part}" for part in word.split(",")[1:]]
        elif word == "-Xlinker":
            value = next(rest, "")
            words += [word, value] if "," in value else [f"-Wl,{value}"]
        elif word in ("-L", "-l"):
            words.append(word + next(rest, ""))
        else:
            words.append(word)
    return without(words, f"-Wl,{_WRITES_FILE}=.*|--?save-temps.*|{_STRIPS}", f"-Wl,{_WRITES_FILE}")


def _mirror(shadow: Path, folders: Iterable[Path], absent: set[Path]) -> None:
    """Makes these folders and their parents below `shadow`, with a link to each of their entries but the absent."""
    real = {parent for folder in folders for parent in (folder, *folder.parents)}
    for folder in sorted(real):
        (copy := shadow / folder.relative_to("/")).mkdir(exist_ok=True)
        with suppress(PermissionError, FileNotFoundError):
            for entry in folder.iterdir():
                if entry not in real and entry not in absent:
                    (copy / entry.name).symlink_to(entry)


@dataclass(frozen=True)
class Link:
    """One link command. It runs through the compiler's driver."""

    plan: Plan
    folder: Path

    @classmethod
    def parse(cls, line: str, folder: Path) -> "Link":
        """Finds the link in a line for the shell, such as `cc *.o -o app && strip app`. Raises CompileError."""
        try:
            commands = list(_simple_commands(line))
        except ValueError as error:
            raise CompileError(str(error)) from None
        for words in commands:
            if words[0] == "cd" and len(words) == 2:
                folder = folder / words[1]
            elif any(re.search(r"(cc|clang|\+\+)(-[\d.]+)?$", word) for word in words):
                matches = (sorted(glob(word, root_dir=folder)) if "*" in word else [] for word in words)  # noqa: PTH207
                expanded = [name for word, names in zip(words, matches, strict=True) for name in names or [word]]
                return cls.of(expanded, folder)
        raise CompileError(_NOT_A_LINK)

    @classmethod
    def of(cls, words: Sequence[str], folder: Path) -> "Link":
        # The driver refuses to plan with a missing input, and an object is missing until the project has been built.
        objects = {word for word in words if word.endswith((".o", ".obj")) and not (folder / word).exists()}
        objects -= {value_of(words, "-o")}
        asked = plan([f"-Wl,{word}" if word in objects else word for word in words], str(folder))
        if not asked.linker:
            raise CompileError(_NOT_A_LINK)
        return cls(asked, folder.resolve())

    @cached_property
    def _words(self) -> Words:
        return _separate_linker_words(self.plan.command)

    def _resolve(self, word: str) -> Path:
        return Path(os.path.realpath(self.folder / word.removeprefix("-Wl,")))

    @property
    def output(self) -> Path:
        return self.folder / (value_of(self.plan.linker, "-o") or "a.out")

    @cached_property
    def _library_folders(self) -> list[Path]:
        return [self._resolve(found[2]) for word in self._words if (found := re.fullmatch("(-Wl,)?-L(.+)", word))]

    @cached_property
    def _archives(self) -> dict[Path, list[Member]]:
        paths = [self._resolve(word) for word in self._words if word.endswith(".a") and not word.startswith("-l")]
        for found in filter(None, (re.fullmatch("(?:-Wl,)?-l(:?)(.+)", word) for word in self._words)):
            name = found[2] if found[1] else f"lib{found[2]}.a"
            paths += [folder / name for folder in self._library_folders if (folder / name).is_file()][:1]
        return {path: read_members(path) for path in paths if path.is_file()}

    def sets(self, option: str) -> bool:
        """Whether the user's command has already given the linker this option, with any value."""
        name = option.partition("=")[0].rstrip("0123456789").lstrip("-")
        return any(re.fullmatch(rf"--?(no-)?{name}(\d*|=.*)", word) for word in self.plan.linker)

    def inputs_among(self, objects: Iterable[Path]) -> dict[Path, list[tuple[Path, int]]]:
        """Those of these objects and sources that the link takes, each with its places in archives."""
        named = {self._resolve(word) for word in self._words}
        by_name: dict[str, list[Path]] = {}
        inputs: dict[Path, list[tuple[Path, int]]] = {}
        for path in objects:
            by_name.setdefault(path.name, []).append(path)
            if path in named:
                inputs[path] = []
        for archive, members in self._archives.items():
            for index, (name, content) in enumerate(members):
                namesakes = by_name.get(name, [])
                same = [path for path in namesakes if path.is_file() and path.read_bytes() == content]
                # A build may remove its objects once they are in the archive.
                removed = namesakes if len(namesakes) == 1 and not namesakes[0].exists() else []
                for path in (same or removed)[:1]:
                    inputs.setdefault(path, []).append((archive, index))
        return inputs

    @cached_property
    def _archiver(self) -> list[str]:
        def ask(question: str) -> str:
            return os.fsdecode(self.plan.runner.run([self.plan.command[0], question]).stdout).strip()

        # GNU ar needs the plugin to index LTO objects, and clang's driver names none.
        plugin = ask("-print-file-name=liblto_plugin.so")
        program = ask("-print-prog-name=ar")
        return [program, "--plugin", plugin] if "/" in plugin and "collect2" in self.plan.linker[0] else [program]

    def run(self, objects: Mapping[Path, bytes], options: Sequence[str] = ()) -> Image:
        """The image, with these contents for the objects and sources at these paths. Raises CompileError."""
        with self._linked(objects, options) as path:
            return read_image(path.read_bytes())

    def lto_frames(self, objects: Mapping[Path, bytes], options: Sequence[str]) -> Frames:
        """The stack frames of the code that the link generates. Raises CompileError."""
        with self._linked(objects, [*options, FAMILIES[self.plan.family].REPORT_LTO_FRAMES]) as path:
            return frames_in_folder(path.parent) | frames_in_image(read_image(path.read_bytes()))

    @contextmanager
    def _linked(self, objects: Mapping[Path, bytes], options: Sequence[str]) -> Iterator[Path]:
        """Links in a shadow, and gives the image's path there."""
        inputs = self.inputs_among(objects)
        archives = {archive: list(self._archives[archive]) for places in inputs.values() for archive, _ in places}
        for path, places in inputs.items():
            for archive, index in places:
                archives[archive][index] = Member(path.name, objects[path])
        sources = {self._resolve(each.source) for each in self.plan.compiles}
        output = self._resolve(str(self.output))
        replaced = {*inputs, *archives, output}

        with tempfile.TemporaryDirectory(prefix="passlab-") as name:
            shadow = Path(name, "root")

            def in_shadow(path: Path) -> Path:
                return shadow / path.relative_to("/")

            def redirected(word: str) -> str:
                prefix, path = re.fullmatch("((?:-Wl,)?(?:-L)?)(.*)", word, re.DOTALL).groups()  # type: ignore[union-attr]
                real = self._resolve(path)
                if real in sources and real in inputs:
                    return f"-Wl,{in_shadow(real)}"
                stays_in_shadow = not path.startswith("/") and real == Path(os.path.normpath(self.folder / path))
                # A word that leads to the output is a name, as after -soname, and would end up in the image.
                is_shadowed = real in replaced - {output} or (prefix.endswith("-L") and real.is_dir())
                return f"{prefix}{in_shadow(real)}" if is_shadowed and not stays_in_shadow else word

            # The link writes its side files beside the image, and a link to an old one would be written through.
            side_files = set(output.parent.glob(f"{escape(output.name)}.ltrans*"))
            _mirror(shadow, [self.folder, *(path.parent for path in replaced)], replaced | side_files)
            for path in inputs:
                in_shadow(path).write_bytes(objects[path])
            for number, (path, members) in enumerate(archives.items()):
                write_archive(in_shadow(path), members, self._archiver, Path(name, str(number)))
            arguments = without(self._words[1:], r"-o.+|--output=.*|-M(M?D|P)", "-o|--output|-M[FTQ]")
            command = [self._words[0], *map(redirected, arguments)]
            runner = replace(self.plan.runner, folder=str(in_shadow(self.folder)))
            try:
                runner.run(with_options(command, *options, "-o", str(in_shadow(output))))
            except CompileError as error:
                raise CompileError(str(error).replace(str(shadow), "")) from None
            yield in_shadow(output)
