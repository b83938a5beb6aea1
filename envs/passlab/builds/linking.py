"""Runs the user's link command on other objects, without touching the user's folders.

The link runs in a shadow of the file system, made of symbolic links, in which only the replaced files are real. So
every path keeps its spelling, which matters to a linker script that places code by the name of its object.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from glob import glob
from pathlib import Path
from typing import NamedTuple

from passlab.builds.archives import Member, read_members, write_archive
from passlab.builds.commands import Words, expand, value_of, with_options, without
from passlab.builds.elf import Image, read_image
from passlab.builds.frames import Frames, frames_in_folder, frames_in_image
from passlab.builds.plans import FAMILIES, Plan, plan
from passlab.builds.tools import CompileError

LINK_CHOICES = ("link:--icf=safe", "link:-O2", "link:--relax", "link:--sort-section=alignment", "link:--sort-common")
"""Options that keep a program's meaning. `--icf=all` and `--gc-sections` do not, so they are the user's to give."""

# With this option an image still shows what refers to what, which `Promises` needs.
_KEEP_RELOCATIONS = "-Wl,--emit-relocs"
# The linker's options that name a file to write, and those that write files beside the image.
_WRITES_FILE = (
    r"--?(Map|dependency-file|out-implib|reproduce|why-extract|thinlto-cache-dir|print-archive-stats|lto-obj-path"
    r"|time-trace-file|opt-remarks-filename|plugin-opt=(cache-dir|obj-path))"
)
_WRITES_BESIDE = r"(-Wl,)?--?(plugin-opt=)?save-temps.*|-Wl,--time-trace(=.*)?|-flto-incremental=.*"
# What follows the image's name in the names of the files that a compiler writes beside it.
_SIDE_FILE = r"\.(ltrans|wpa).*|_dwo|[-.](.*\.)?(su|ci|gcno|dwo|yaml)"
# Symbols take no flash, and they show what the linker kept and where it put it.
_STRIPS = "-s|-Wl,(-s|-x|--?strip-all|--?discard-all)"
_NOT_A_LINK = "it does not link: give the command with which your compiler links the image"
_COMPILER = re.compile(r"(?<!\.)(cc|clang|\+\+)(-[\d.]+)?$")
_SEPARATORS = ("&&", ";", "||", "|")
_REDIRECTION = re.compile(r"\s(\d|&)?>>?&?\s*[\w./-]+(?=\s|;|$)")


class Examined(NamedTuple):
    """A link that was run for the checks."""

    image: Image
    """It still has its relocations."""
    frames: Frames
    """The stack frames of the code that the link generated, if it was asked to report them."""


def simple_commands(line: str) -> Iterator[list[str]]:
    """The words of each command in a text for the shell. Raises ValueError if a quotation is not closed."""
    text = _REDIRECTION.sub("", line.replace("\\\n", " ")).replace("\n", " ; ")
    lexer = shlex.shlex(text, posix=True, punctuation_chars="&;|")
    lexer.whitespace_split = True
    lexer.commenters = ""
    words: list[str] = []
    for word in [*lexer, ";"]:
        if word not in _SEPARATORS:
            words.append(word)
        elif words:
            yield words
            words = []


def _separate_linker_words(command: Sequence[str], folder: Path) -> Words:
    """Spells `-Wl,a,b` and `-Xlinker a` as `-Wl,a -Wl,b`, so that each path can be seen. Side files are left out."""
    words: list[str] = []
    rest = iter(command)
    for word in rest:
        if word.startswith("-Wl,") or word == "-Xlinker":
            parts = [next(rest, "")] if word == "-Xlinker" else word.split(",")[1:]
            for part in expand(parts, str(folder)):
                words += ["-Xlinker", part] if "," in part else [f"-Wl,{part}"]
        elif word in ("-L", "-l"):
            words.append(word + next(rest, ""))
        else:
            words.append(word)
    return without(words, f"-Wl,{_WRITES_FILE}=.*|{_WRITES_BESIDE}|{_STRIPS}", f"-Wl,{_WRITES_FILE}")


def _in_shadow(shadow: Path, path: Path) -> Path:
    return shadow / path.relative_to("/")


def _mirror(shadow: Path, folders: Iterable[Path], absent: set[Path]) -> None:
    """Makes these folders and their parents below `shadow`, with a link to each of their entries but the absent."""
    real = {parent for folder in folders for parent in (folder, *folder.parents)}
    for folder in sorted(real):
        copy = _in_shadow(shadow, folder)
        copy.mkdir(exist_ok=True)
        with suppress(PermissionError, FileNotFoundError):
            for entry in folder.iterdir():
                if entry not in real and entry not in absent:
                    (copy / entry.name).symlink_to(entry)


@dataclass(frozen=True)
class Link:
    """One link command. It runs through the compiler's driver."""

    plan: Plan
    folder: Path
    reports_frames: bool = False
    """Whether `examine` asks for the stack frames of LTO code."""

    @classmethod
    def parse(cls, line: str, folder: Path) -> "Link":
        """Finds the link in a line for the shell, such as `cc *.o -o app && strip app`. Raises CompileError."""
        try:
            commands = list(simple_commands(line))
        except ValueError as error:
            raise CompileError(str(error)) from None
        for words in commands:
            if words[0] == "cd" and len(words) == 2:
                folder = folder / words[1]
            elif any(map(_COMPILER.search, words)) and "-c" not in words:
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
        return _separate_linker_words(self.plan.command, self.folder)

    def _resolve(self, word: str) -> Path:
        return Path(os.path.realpath(self.folder / word.removeprefix("-Wl,")))

    @property
    def output(self) -> Path:
        return self.folder / self.plan.image

    @cached_property
    def named_paths(self) -> list[Path]:
        """Each word of the command taken as a path, in order. Among them are the objects that are not in archives."""
        return [self._resolve(word) for word in self._words]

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
        named = set(self.named_paths)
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

    def examine(self, objects: Mapping[Path, bytes], options: Sequence[str] = ()) -> Examined:
        """As `run`, with what the checks need to see. Raises CompileError."""
        report = [FAMILIES[self.plan.family].REPORT_LTO_FRAMES] if self.reports_frames else []
        with self._linked(objects, [*options, _KEEP_RELOCATIONS, *report]) as path:
            image = read_image(path.read_bytes())
            return Examined(image, frames_in_folder(path.parent) | frames_in_image(image))

    def _word_in(self, shadow: Path, word: str, replaced: Collection[Path]) -> str:
        """The word as the link in the shadow needs it. A relative path leads there by itself, and stays as it is."""
        path = word.removeprefix("-Wl,").removeprefix("-L")
        prefix = word.removesuffix(path)
        real = self._resolve(path)
        if real in replaced and real in self._sources:
            return f"-Wl,{_in_shadow(shadow, real)}"  # The source's path now holds its object.
        stays_in_shadow = not path.startswith("/") and real == Path(os.path.normpath(self.folder / path))
        is_shadowed = real in replaced or (prefix.endswith("-L") and real.is_dir())
        return f"{prefix}{_in_shadow(shadow, real)}" if is_shadowed and not stays_in_shadow else word

    @cached_property
    def _sources(self) -> set[Path]:
        """The files that the command also compiles."""
        return {self._resolve(each.source) for each in self.plan.compiles}

    def _lay_out(self, shadow: Path, objects: Mapping[Path, bytes], output: Path) -> set[Path]:
        """Makes the shadow, and returns the paths of the objects and archives that are replaced in it."""
        inputs = self.inputs_among(objects)
        archives = {archive: list(self._archives[archive]) for places in inputs.values() for archive, _ in places}
        for path, places in inputs.items():
            for archive, index in places:
                archives[archive][index] = Member(path.name, objects[path])
        replaced = {*inputs, *archives}
        # A link to an old image, or to an old file beside it, would be written through.
        side_file = re.compile(f"{re.escape(output.name)}({_SIDE_FILE})")
        written = {output, *(path for path in output.parent.glob("*") if side_file.fullmatch(path.name))}
        _mirror(shadow, [self.folder, output.parent, *(path.parent for path in replaced)], replaced | written)
        for path in inputs:
            _in_shadow(shadow, path).write_bytes(objects[path])
        for number, (path, members) in enumerate(archives.items()):
            write_archive(_in_shadow(shadow, path), members, self._archiver, shadow.with_name(str(number)))
        return replaced

    @contextmanager
    def _linked(self, objects: Mapping[Path, bytes], options: Sequence[str]) -> Iterator[Path]:
        """Links in a shadow, and gives the image's path there."""
        output = self._resolve(str(self.output))
        with tempfile.TemporaryDirectory(prefix="passlab-") as scratch:
            shadow = Path(scratch, "root")
            replaced = self._lay_out(shadow, objects, output)
            arguments = without(self._words[1:], r"-o.+|--output=.*|-M(M?D|P)", "-o|--output|-M[FTQ]")
            command = [self._words[0], *(self._word_in(shadow, word, replaced) for word in arguments)]
            runner = replace(self.plan.runner, folder=str(_in_shadow(shadow, self.folder)))
            try:
                runner.run(with_options(command, *options, "-o", str(_in_shadow(shadow, output))))
            except CompileError as error:
                raise CompileError(str(error).replace(str(shadow), "")) from None
            yield _in_shadow(shadow, output)
