"""Builds a file or an LTO image with a set of choices for GCC: options, and passes that functions skip."""

import os
import re
from collections.abc import Iterable
from functools import cached_property

from passlab.builds.choices import Choices
from passlab.builds.elf import read_image
from passlab.builds.gcc import ONE_PARTITION, GccCompile
from passlab.compilers.features import Features
from passlab.compilers.gcc.gimple import count_features
from passlab.compilers.options.builder import ObjectBuilder, Parts, failing_as_pass
from passlab.compilers.options.image_builder import ImageBuilder, LtoBuild

_SKIP = "skip:"
# GCC would read a name with other characters as a list or a range.
_FUNCTION = r"[A-Za-z_][\w.$]*"
# An LTO object has a section for the body of each of its functions, static ones too.
_LTO_SECTION = re.compile(r"\.gnu\.lto_([^.]+)")


def is_about_one_function(choice: str) -> bool:
    return bool(re.fullmatch(rf"{_SKIP}[\w-]+@{_FUNCTION}", choice, re.ASCII))


def _without_function(choice: str) -> str:
    return choice.partition("@")[0] if is_about_one_function(choice) else choice


def _each_function(functions: Iterable[str]) -> Parts:
    return {name: [name] for name in functions if re.fullmatch(_FUNCTION, name, re.ASCII)}


class GccBuilder(ObjectBuilder):
    compile: GccCompile

    def offers(self, choice: str) -> bool:
        return super().offers(_without_function(choice))

    def can_confine(self, choice: str) -> bool:
        return choice.startswith(_SKIP)

    def parts(self, choice: str, functions: Iterable[str]) -> Parts:
        return _each_function(functions)

    def _dump(self, text: bytes, choices: Choices) -> bytes:
        return self.compile.translate(text, choices, "-fdump-tree-optimized=stdout", output=os.devnull)

    def optimised_text(self, choices: Choices) -> str:
        return self.recall(self._dump, self.text, choices).decode(errors="replace")

    def features(self, choices: Choices) -> Features:
        return count_features(self.optimised_text(choices))

    def unoptimised_object(self) -> bytes:
        with failing_as_pass():
            return self.compile.assemble(self.compile.translate(self.text, (), "-O0"), ())


class GccImageBuilder(ImageBuilder):
    """GCC records a file's options with each of its functions, so files can differ although the link compiles them."""

    def __init__(self, build: LtoBuild, menu: Choices) -> None:
        if not any(word.startswith("-flto-partition=") for word in build.link.plan.command):
            self.opening = (ONE_PARTITION,)
        super().__init__(build, (*menu, *self.opening))

    def offers(self, choice: str) -> bool:
        return super().offers(_without_function(choice))

    def can_confine(self, choice: str) -> bool:
        is_for_files = choice.startswith(("flag:", "param:")) and choice != ONE_PARTITION
        return choice.startswith(_SKIP) or (is_for_files and len(self.build.files) > 1)

    @cached_property
    def _file_numbers(self) -> dict[str, int]:
        """The file that defines each function, or one of them."""
        numbers: dict[str, int] = {}
        for number, path in enumerate(self.build.files):
            matches = (_LTO_SECTION.match(section.name) for section in read_image(self.build.objects[path]).sections)
            numbers |= {match[1]: number for match in matches if match}
        return numbers

    def parts(self, choice: str, functions: Iterable[str]) -> Parts:
        if choice.startswith(_SKIP):
            return _each_function(functions)
        files: dict[str, list[str]] = {str(number): [] for number in range(len(self.build.files))}
        for name in functions:
            number = self._file_numbers.get(name.partition(".")[0])
            if number is not None:
                files[str(number)].append(name)
        return files
