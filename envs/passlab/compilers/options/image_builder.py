"""Builds a whole image with many sets of choices, for a build in which the linker generates the code."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

from passlab.builds.choices import Choices
from passlab.builds.compiles import Compile
from passlab.builds.elf import Image
from passlab.builds.linking import KEEP_RELOCATIONS, Link
from passlab.builds.promises import Promises
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import Builder, failing_as_pass
from passlab.system.cores import core_count

_SETS_OF_OBJECTS_KEPT = 4


class ImageBuilder(Builder):
    """One set of choices goes to every LTO file and to the link. A choice that only the link reads compiles nothing."""

    def __init__(
        self, link: Link, files: Mapping[Path, Compile], others: Mapping[Path, bytes], own: Image, menu: Choices
    ) -> None:
        """`others` are the objects that stay as they are, and `own` is the user's image with its relocations."""
        self._link = link
        self._files = files
        self._others = others
        self._promises = Promises(own)
        self.compile = next(iter(files.values()))
        for each in files.values():
            menu = each.usable(menu)
        self.menu = menu
        self._compile_all = lru_cache(_SETS_OF_OBJECTS_KEPT)(self._compile)
        self._costs: dict[Choices, int | str] = {}

    def _compile(self, choices: Choices) -> dict[Path, bytes]:
        with ThreadPoolExecutor(core_count()) as threads:
            objects = threads.map(lambda each: each.build(choices).object, self._files.values())
            return dict(zip(self._files, objects, strict=True))

    def objects(self, choices: Choices) -> dict[Path, bytes]:
        """The objects of the LTO files."""
        with failing_as_pass():
            return self._compile_all(self.compile.before_link(choices))

    def image(self, choices: Choices) -> Image:
        options = [*self.compile.link_flags(choices), KEEP_RELOCATIONS]
        with failing_as_pass():
            return self._link.run({**self._others, **self.objects(choices)}, options)

    def cost(self, choices: Choices) -> int:
        if choices not in self._costs:
            image = self.image(choices)
            self._costs[choices] = self._promises.broken_by(image) or image.size
        if isinstance(verdict := self._costs[choices], str):
            raise PassError(verdict)
        return verdict
