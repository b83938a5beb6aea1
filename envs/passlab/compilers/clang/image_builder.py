"""Builds an LTO image with a set of choices for clang: options, passes after the link's, and inlining across files."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from passlab.builds import ir
from passlab.builds.choices import Choices, of_kind
from passlab.compilers.clang.builder import ABOUT_ONE_FUNCTION
from passlab.compilers.options.builder import failing_as_pass
from passlab.compilers.options.image_builder import ImageBuilder, LtoBuild


class _Sources(NamedTuple):
    """What the unoptimised IR of all the files says."""

    calls: ir.Calls
    decided: set[str]
    """The functions whose inlining the source has decided. A caller in another file cannot see that."""
    names: dict[Path, set[str]]
    """The functions that each file calls or defines."""


def _link_pipeline(build: LtoBuild) -> str:
    """The choice that names the linker's own pipeline, or an empty string if passes cannot be added to that."""
    jobs = [each.job for each in build.files.values()]
    is_thin = {"-flto=thin" in job for job in jobs}
    # A pipeline that is given as text gets no summary of the whole program, which devirtualisation needs.
    needs_summary = any("-fwhole-program-vtables" in job for job in jobs)
    if "lld" not in Path(build.link.plan.linker[0]).name or len(is_thin) > 1 or needs_summary:
        return ""
    return "pass:thinlto<O2>" if True in is_thin else "pass:lto<O2>"


class ClangImageBuilder(ImageBuilder):
    def __init__(self, build: LtoBuild, menu: Choices) -> None:
        self._pipeline = _link_pipeline(build)
        super().__init__(build, tuple(choice for choice in menu if self._pipeline or not choice.startswith("pass:")))
        self._can_decide_functions = all(each.usable(("inline:f",)) for each in build.files.values())

    @cached_property
    def _sources(self) -> _Sources:
        with failing_as_pass():
            texts = {path: each.front_end().decode("latin-1") for path, each in self.build.files.items()}
        decided = {name for text in texts.values() for name, marks in ir.decided_in_source(text).items() if marks}
        names = {path: ir.names_called_or_defined(text) for path, text in texts.items()}
        return _Sources(ir.calls_in("\n".join(texts.values())), decided, names)

    def offers(self, choice: str) -> bool:
        if not choice.startswith(ABOUT_ONE_FUNCTION):
            return super().offers(choice)
        callee = choice.partition(":")[2].partition("@")[0]
        return self._can_decide_functions and callee not in self._sources.decided

    def file_choices(self, path: Path, choices: Choices) -> Choices:
        def concerns_file(choice: str) -> bool:
            functions = choice.partition(":")[2].split("@")
            return not choice.startswith(ABOUT_ONE_FUNCTION) or self._sources.names[path].issuperset(functions)

        return tuple(filter(concerns_file, super().file_choices(path, choices)))

    def link_choices(self, choices: Choices) -> Choices:
        shared = super().link_choices(choices)
        return (self._pipeline, *shared) if of_kind(shared, "pass") else shared

    def calls(self, choices: Choices) -> tuple[ir.Calls, ir.Calls] | None:
        """The calls that are left are read from the image's relocations."""
        if not self._can_decide_functions:
            return None
        image = self.image(choices)
        last: ir.Calls = {name: Counter() for name in self._sources.calls if name in image.functions}
        for _, caller, callee in image.references:
            if caller and caller.name in last and callee.name in last and caller != callee:
                last[callee.name][caller.name] += 1
        return self._sources.calls, last
