"""Makes the linked image the measure: finds what the linker drops, searches LTO and the link, and checks the result."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from passlab.apps.shrink.bisection import passing_subset
from passlab.apps.shrink.file_search import SearchSettings
from passlab.apps.shrink.files import File, Variant
from passlab.apps.shrink.lto_search import search_lto
from passlab.apps.shrink.outputs import OutputFolder
from passlab.apps.shrink.results import ShrunkImage
from passlab.builds.acceptance import relink_fault
from passlab.builds.choices import Choices, of_kind
from passlab.builds.elf import RISCV, Image, read_image
from passlab.builds.frames import stack_growth
from passlab.builds.linking import KEEP_RELOCATIONS, LINK_CHOICES, LTO, Link, link_options
from passlab.builds.liveness import Placement
from passlab.builds.promises import Promises
from passlab.builds.recipes import OWN, Entry
from passlab.builds.tools import CompileError
from passlab.compilers.modules import PassError
from passlab.compilers.options.image_builder import LtoBuild
from passlab.errors import InputError, PasslabError
from passlab.system.clock import cpu_seconds
from passlab.system.cores import core_count

_A_REGISTER_SAVER = "__riscv_save_0"
# No file's search sees the bytes of those routines, so they must cost less than this share of the image's code.
_SAVERS_USUAL_GAIN = 0.04


class LinkedImage:
    def __init__(self, link: Link, files: Sequence[File], output: OutputFolder) -> None:
        """Links the user's own objects. Raises PasslabError unless that gives the user's own image."""
        self._link = link
        self._output = output
        began = cpu_seconds()
        by_path = {path: file for file in files for path in (Path(file.unit.source).resolve(), file.output)}
        self.files = {by_path[path]: path for path in link.inputs_among(by_path)}
        """The files that are in the image, each with the path by which the link knows it."""
        if not self.files:
            raise InputError("the link command takes none of the objects that the database builds: check its paths")
        earlier = output.earlier.for_image(str(link.output))
        self._entry = earlier[0] if earlier and link.plan.family in earlier[0] else {}
        self._earlier_choices = output.earlier.choices_of(self._entry) if self._entry else ()
        self.choices: Choices = ()
        """The image's own choices: those for LTO, and the linker's options."""
        self.earned: dict[str, int] = {}
        self.notes: list[str] = []
        own_objects = self._objects({file: file.own for file in self.files})
        try:
            self.own = link.run(own_objects)
            self._with_relocations = link.run(own_objects, [KEEP_RELOCATIONS])
            content = self.own.stored_content
            is_same = self._with_relocations.stored_content == content
            reproduces = is_same or link.run(own_objects).stored_content == content
        except CompileError as error:
            raise PasslabError(
                f"the link command fails; build the project first, or correct it: {error.summary}"
            ) from None
        if not reproduces:
            raise PasslabError(f"{link.output.name} does not reproduce: two links of the same objects differ")
        self._compare_with_users_image()
        self.final = self.own
        self._note_placements()
        self._cpu_seconds = cpu_seconds() - began

    def _compare_with_users_image(self) -> None:
        """Once there is a recipe, or a source has been edited, the image on disk is no longer evidence."""
        path = self._link.output
        if self._output.earlier.files or not path.is_file():
            return
        if any(Path(file.unit.source).stat().st_mtime > path.stat().st_mtime for file in self.files):
            return
        with suppress(CompileError):
            if (size := read_image(path.read_bytes()).size) != self.own.size:
                raise PasslabError(
                    f"{path} does not reproduce: it takes {size} bytes, and these commands give {self.own.size}.\n"
                    "Build it again without passlab-cc, or correct the link command."
                )

    def _section_of_register_savers(self) -> str | None:
        """Where the link puts the routines that RISC-V's -msave-restore calls, if it has them at a fair price."""
        if self.own.machine != RISCV:
            return None
        try:
            image = self._run((), None, f"-Wl,--undefined={_A_REGISTER_SAVER}")
        except CompileError:
            return None
        if image.size - self.own.size > _SAVERS_USUAL_GAIN * self.own.code_size:
            return None
        savers = (symbol for symbol in image.symbols if symbol.name == _A_REGISTER_SAVER and symbol.section)
        return next((image.section_of(symbol).name for symbol in savers), None)

    def _note_placements(self) -> None:
        kept = {symbol.name for symbol in self.own.symbols if symbol.section}
        sections = {name: self.own.section_of(symbol).name for name, symbol in self.own.function_symbols.items()}
        savers = self._section_of_register_savers()
        for file in self.files:
            defined = frozenset() if file.compile.lto else read_image(file.own.built.object).exported
            # Code that the linker script puts elsewhere, as in RAM, must not come to depend on those routines.
            is_beside_savers = savers is not None and all(sections.get(name, savers) == savers for name in defined)
            is_relaxed = "--no-relax" not in self._link.plan.linker
            file.placement = Placement(tuple(sorted(defined - kept)), is_relaxed, is_beside_savers)

    def _objects(self, variants: Mapping[File, Variant] | None = None) -> dict[Path, bytes]:
        """Each file's chosen object, unless `variants` has another."""
        return {path: (variants or {}).get(file, file.chosen).built.object for file, path in self.files.items()}

    def _run(self, choices: Choices, variants: Mapping[File, Variant] | None = None, *options: str) -> Image:
        return self._link.run(self._objects(variants), [*link_options(self._link.plan.family, choices), *options])

    def _revert_what_breaks_the_link(self) -> None:
        """An object can be sound by itself and still need a missing routine, or be placed by the linker script."""
        changed = [file for file in self.files if not file.chosen.is_own]
        promises = Promises(self._with_relocations)
        faults = []

        def links(chosen: list[File]) -> bool:
            try:
                image = self._run((), {file: file.own for file in changed if file not in chosen}, KEEP_RELOCATIONS)
            except CompileError as error:
                faults.append(error.summary)
                return False
            faults.extend(filter(None, [fault := promises.broken_by(image)]))
            return not fault

        sound = passing_subset(changed, links)
        for file in (file for file in changed if file not in sound):
            file.plain = file.chosen = file.own
            file.earlier = None
            file.result.status = "reverted"
            file.result.note = f"it spoils the image: {faults[-1]}"

    def _search_lto(self, settings: SearchSettings) -> None:
        files = {path: file for file, path in self.files.items() if file.compile.lto and not file.left_alone}
        sized = {path: file.sized for path, file in files.items() if file.sized}
        files = {path: files[path] for path in sized}
        is_searched = all(file.is_unchanged for file in files.values())
        if not files or (is_searched and LTO not in self._earlier_choices):
            return
        build = LtoBuild(self._link, sized, self._objects(), self._with_relocations)
        try:
            found = search_lto(build, files, self._earlier_choices, settings)
        except PassError as error:
            self.notes.append(f"no choices for LTO could be used: {error}")
            return
        for file in files.values():
            file.seconds_searched = 0.0 if settings.stop.is_set() else max(settings.budget, file.seconds_searched)
        if found.size < self._run((), None, KEEP_RELOCATIONS).size:
            self.choices = (LTO, *found.link_choices)
            self.earned = found.earned
            for path, file in files.items():
                file.chosen = found.variants[path]

    def _search_link_options(self) -> None:
        reference = self.final = self._run(self.choices)
        is_known = bool(self._entry) and any(file.is_unchanged for file in self.files)
        for choice in of_kind(self._earlier_choices, "link") if is_known else LINK_CHOICES:
            if self._link.sets(choice.partition(":")[2]):
                continue
            with suppress(CompileError):  # Each linker takes only some of them.
                image = self._run((*self.choices, choice))
                if image.size < self.final.size and not relink_fault(reference, image):
                    self.earned[choice] = self.final.size - image.size
                    self.choices = (*self.choices, choice)
                    self.final = image

    def _estimate_lto(self) -> None:
        """LTO can break linker scripts and --wrap, so it is only measured, and never turned on."""
        with suppress(CompileError), ThreadPoolExecutor(core_count()) as threads:
            built = threads.map(lambda file: file.inspected.sized("-flto").build(()).object, self.files)
            level = next(iter(self.files)).compile.SIZE_LEVEL
            size = self._link.run(dict(zip(self.files.values(), built, strict=True)), ["-flto", level]).size
            change = f"{size} bytes, {1 - size / self.own.size:.1%} less than yours"
            if size < self.own.size:
                self.notes.append(f"{level} -flto alone would give {change}, and shrink can search that build too")

    def search(self, settings: SearchSettings) -> None:
        """Call it once the files that are compiled one by one have their variants."""
        began = cpu_seconds()
        self._revert_what_breaks_the_link()
        self._search_lto(settings)
        self._search_link_options()
        if not self._entry and not settings.stop.is_set() and not any(file.compile.lto for file in self.files):
            self._estimate_lto()
        self._keep_own_unless_smaller()
        self._cpu_seconds += cpu_seconds() - began

    def _keep_own_unless_smaller(self) -> None:
        if self.final.size >= self.own.size:
            self.choices = ()
            self.final = self.own
            for file in self.files:
                file.plain = file.chosen = file.own

    def measure_again(self) -> None:
        """For after a check has taken choices back."""
        self.final = self._run(self.choices)
        self._keep_own_unless_smaller()

    def entry(self) -> Entry:
        return {
            "image": self._link.output.name,
            self._link.plan.family: self._link.plan.version,
            "choices": " ".join(self.choices or [OWN]),
        }

    def link_with(self, objects: Mapping[File, bytes], options: Sequence[str]) -> Image:
        """The image with these objects in place of the user's own. Raises CompileError if it breaks a promise."""
        contents = {path: objects.get(file, file.own.built.object) for file, path in self.files.items()}
        if fault := Promises(self._with_relocations).broken_by(self._link.run(contents, [*options, KEEP_RELOCATIONS])):
            raise CompileError(fault)
        return self._link.run(contents, options)

    @cached_property
    def _lto_stack_growth(self) -> dict[str, int]:
        """It takes two links, so it is read only once the choices are final."""
        if LTO not in self.choices:
            return {}
        try:
            before = self._link.lto_frames(self._objects({file: file.own for file in self.files}), [])
            after = self._link.lto_frames(self._objects(), link_options(self._link.plan.family, self.choices))
        except CompileError as error:
            self.notes.append(f"its stack frames could not be measured: {error.summary}")
            return {}
        return stack_growth(before, after)

    def result(self) -> ShrunkImage:
        grown_frames = self._lto_stack_growth
        is_smaller = self.final.size < self.own.size
        notes = self.notes if is_smaller else ["nothing beats your own build, so it is left as it is", *self.notes]
        return ShrunkImage(
            image=os.path.normpath(self._link.output),
            baseline_bytes=self.own.size,
            bytes=self.final.size,
            baseline_code_bytes=self.own.code_size,
            code_bytes=self.final.code_size,
            choices=self.choices,
            status="smaller" if is_smaller else "kept",
            note="; ".join(notes),
            cpu_seconds=self._cpu_seconds,
            stack_growth=grown_frames,
        )
