"""Builds a whole image with many sets of choices, for a build in which the linker generates the code."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from passlab.builds.acceptance import relink_fault
from passlab.builds.choices import Choices, combined
from passlab.builds.compiles import Compile
from passlab.builds.elf import Image
from passlab.builds.linking import Examined, Link
from passlab.builds.promises import Promises
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import Builder, failing_as_pass
from passlab.system.cores import core_count

_OBJECTS_KEPT_PER_FILE = 6
_IMAGES_KEPT = 4
_FOR_ONE_FILE = re.compile(r"@\d+$")


def without_file(choice: str) -> str:
    return _FOR_ONE_FILE.sub("", choice)


class LtoBuild(NamedTuple):
    link: Link
    files: Mapping[Path, Compile]
    """The LTO files to search, by the paths of their objects, each at the size level."""
    objects: Mapping[Path, bytes]
    """Every object of the image as it is so far."""
    own: Image
    """The user's image, with its relocations."""
    built: Mapping[tuple[Path, Choices], bytes]
    """Objects of the LTO files that need not be compiled again, by their paths and choices."""


LinkElsewhere = Callable[[Sequence[Choices]], Mapping[Choices, Examined]]
"""Builds candidates on other machines, and returns those that it could."""


class ImageBuilder(Builder):
    """A choice goes to the link and to every file that it matters to, and `CHOICE@N` only to the file of number N.

    A file is compiled again only when its own choices have changed, so most choices need only a link.
    """

    opening: Choices = ()
    """Choices to add to every start. They act only on an image, so mining on files cannot find them."""

    def __init__(self, build: LtoBuild, menu: Choices) -> None:
        self.build = build
        self.compile = next(iter(build.files.values()))
        for each in build.files.values():
            menu = each.usable(menu)
        self.menu = menu
        self._promises = Promises(build.own)
        self._numbers = {path: number for number, path in enumerate(build.files)}
        self._object = lru_cache(_OBJECTS_KEPT_PER_FILE * len(build.files))(self._compile_file)
        self.examined = lru_cache(_IMAGES_KEPT)(self._link)
        self._link_elsewhere: LinkElsewhere | None = None
        self._received: dict[Choices, Examined] = {}
        self._costs: dict[Choices, int | str] = {}
        self._compile_seconds: list[float] = []
        self._link_seconds: list[float] = []

    def widen(self, width: int, link_elsewhere: LinkElsewhere | None = None) -> None:
        """Has it build this many candidates at once."""
        self.width = width
        self._link_elsewhere = link_elsewhere
        self.examined = lru_cache(_IMAGES_KEPT + width)(self._link)

    def for_file(self, choice: str, path: Path) -> str:
        return f"{choice}@{self._numbers[path]}"

    def offers(self, choice: str) -> bool:
        return without_file(choice) in self.menu

    def file_choices(self, path: Path, choices: Choices) -> Choices:
        """What one file is compiled with, which is its entry in a recipe."""
        suffix = self.for_file("", path)
        shared = tuple(choice for choice in choices if not _FOR_ONE_FILE.search(choice))
        own = (choice.removesuffix(suffix) for choice in choices if choice.endswith(suffix))
        return self.compile.before_link(combined(own, shared))

    def link_choices(self, choices: Choices) -> Choices:
        """What the image is linked with, which is its entry in a recipe."""
        return tuple(choice for choice in choices if not _FOR_ONE_FILE.search(choice))

    def from_recipe(self, link_choices: Choices, file_choices: Mapping[Path, Choices]) -> Choices:
        """The inverse of `link_choices` and `file_choices`."""
        shared = tuple(filter(self.offers, link_choices))
        extras = (
            self.for_file(choice, path)
            for path, choices in file_choices.items()
            for choice in choices
            if choice not in shared and self.offers(choice)
        )
        return combined(extras, shared)

    def _compile_file(self, path: Path, choices: Choices) -> bytes:
        if (path, choices) in self.build.built:
            return self.build.built[path, choices]
        began = time.monotonic()
        built = self.build.files[path].build(choices)
        self._compile_seconds.append(time.monotonic() - began)
        return built.object

    def objects(self, choices: Choices) -> dict[Path, bytes]:
        """The objects of the LTO files."""
        with failing_as_pass(), ThreadPoolExecutor(core_count()) as threads:
            objects = threads.map(lambda path: self._object(path, self.file_choices(path, choices)), self.build.files)
            return dict(zip(self.build.files, objects, strict=True))

    def _link(self, choices: Choices) -> Examined:
        if choices in self._received:
            return self._received.pop(choices)
        objects = {**self.build.objects, **self.objects(choices)}
        began = time.monotonic()
        with failing_as_pass():
            examined = self.build.link.examine(objects, self.compile.link_flags(self.link_choices(choices)))
        self._link_seconds.append(time.monotonic() - began)
        return examined

    def image(self, choices: Choices) -> Image:
        return self.examined(choices).image

    def cost(self, choices: Choices) -> int:
        if choices not in self._costs:
            try:
                image = self.image(choices)
                fault = self._promises.broken_by(image) or relink_fault(self.build.own, image)
                self._costs[choices] = fault or image.size
            except PassError as error:
                self._costs[choices] = str(error)
        verdict = self._costs[choices]
        if isinstance(verdict, str):
            raise PassError(verdict)
        return verdict

    def effort(self, choice: str) -> float:
        if not self._link_seconds or not self.compile.before_link((choice,)):
            return 1.0
        link_seconds = fmean(self._link_seconds[:100])
        return 1 + len(self.build.files) * fmean(self._compile_seconds[:100] or [link_seconds]) / link_seconds

    def build_ahead(self, candidates: Sequence[Choices]) -> None:
        def build(choices: Choices) -> None:
            with suppress(PassError):
                self.cost(choices)

        if self._link_elsewhere:
            self._received = dict(self._link_elsewhere([each for each in candidates if each not in self._costs]))
        with ThreadPoolExecutor(core_count(most=self.width)) as threads:
            list(threads.map(build, candidates))
