"""Makes the linked image the measure: finds what the linker drops, searches LTO and the link, and checks the result."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from passlab.agents.descent.pruning import Pruned
from passlab.apps.shrink.bisection import passing_subset
from passlab.apps.shrink.earnings import earned_field, read_earned
from passlab.apps.shrink.file_search import SearchSettings
from passlab.apps.shrink.files import File, Variant
from passlab.apps.shrink.lto_search import LtoSearch
from passlab.apps.shrink.outputs import OutputFolder
from passlab.apps.shrink.placements import find_placements
from passlab.apps.shrink.results import ShrunkImage
from passlab.builds.acceptance import relink_fault
from passlab.builds.choices import LTO, Choices, of_kind
from passlab.builds.elf import Image, read_image
from passlab.builds.frames import stack_growth
from passlab.builds.linking import LINK_CHOICES, Examined, Link
from passlab.builds.plans import link_options
from passlab.builds.promises import Promises
from passlab.builds.recipes import OWN, Entry
from passlab.builds.tools import CompileError
from passlab.compilers.modules import PassError
from passlab.errors import InputError, PasslabError
from passlab.sandbox.local_pool import LocalPool
from passlab.system.clock import cpu_seconds
from passlab.system.cores import core_count


class LinkedImage:
    def __init__(self, link: Link, files: Sequence[File], output: OutputFolder) -> None:
        """Links the user's own objects. Raises PasslabError unless that gives the user's own image."""
        began = cpu_seconds()
        self._link = link
        self._output = output
        by_path = {path: file for file in files for path in (Path(file.unit.source).resolve(), file.output)}
        self.files = {by_path[path]: path for path in link.inputs_among(by_path)}
        """The files that are in the image, each with the path by which the link knows it."""
        if not self.files:
            raise InputError(
                "the link command takes none of the objects that the database builds: "
                "check its paths, and build the project first if it names libraries or has a wildcard"
            )
        entries = [entry for entry in output.earlier.for_image(str(link.output)) if link.plan.family in entry]
        self._has_entry = bool(entries)
        choices = output.earlier.choices_of(entries[0]) if entries else ()
        self._earlier = Pruned(choices, read_earned(entries[0], choices) if entries else {})
        self.choices: Choices = ()
        """The image's own choices: those for LTO, and the linker's options."""
        self.earned: dict[str, int] = {}
        self.notes: list[str] = []
        self._lto_stack_growth: dict[str, int] = {}

        own_objects = self._objects()
        try:
            self.own = link.run(own_objects)
            self._examined = self._examine_own(own_objects)
            content = self.own.stored_content
            self._examining_is_exact = self._examined.image.stored_content == content
            reproduces = self._examining_is_exact or link.run(own_objects).stored_content == content
        except CompileError as error:
            raise PasslabError(
                f"the link command fails; build the project first, or correct it: {error.summary}"
            ) from None
        if not reproduces:
            raise PasslabError(
                f"{link.output.name} does not reproduce: two links of the same objects differ.\n"
                "Leave out whatever puts the time or a random number into it."
            )
        self._compare_with_users_image()
        self._promises = Promises(self._examined.image)
        self.final = self.own
        lto_paths = {path for file, path in self.files.items() if file.compile.lto}
        placements = find_placements(link, own_objects, lto_paths, self._examined.image)
        for file, path in self.files.items():
            file.placement = placements[path]
        self._cpu_seconds = cpu_seconds() - began

    def _examine_own(self, objects: Mapping[Path, bytes]) -> Examined:
        """With LTO, this link and the later ones also report stack frames, unless the linker refuses to."""
        if any(file.compile.lto for file in self.files):
            reporting = replace(self._link, reports_frames=True)
            try:
                examined = reporting.examine(objects)
            except CompileError as error:
                self.notes.append(f"its stack frames could not be measured: {error.summary}")
            else:
                self._link = reporting
                return examined
        return self._link.examine(objects)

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

    def _objects(self, variants: Mapping[File, Variant] | None = None) -> dict[Path, bytes]:
        """Each file's chosen object, unless `variants` has another."""
        return {path: (variants or {}).get(file, file.chosen).built.object for file, path in self.files.items()}

    def _run(self, choices: Choices) -> Image:
        return self._link.run(self._objects(), link_options(self._link.plan.family, choices))

    def _fault(self, objects: Mapping[Path, bytes], options: Sequence[str] = ()) -> str:
        """Why the image of these objects cannot be used, or an empty string."""
        try:
            return self._promises.broken_by(self._link.examine(objects, options).image)
        except CompileError as error:
            return error.summary

    def _revert_what_breaks_the_link(self) -> None:
        """An object can be sound by itself and still need a missing routine, or be placed by the linker script."""
        changed = [file for file in self.files if not file.chosen.is_own]
        faults: dict[File, str] = {}

        def links(chosen: list[File]) -> bool:
            fault = self._fault(self._objects({file: file.own for file in set(changed) - set(chosen)}))
            if fault:
                faults.update(dict.fromkeys(chosen, fault))
            return not fault

        for file in set(changed) - set(passing_subset(changed, links)):
            file.keep_own()
            file.result.status = "reverted"
            file.result.note = f"it spoils the image: {faults[file]}"

    def _search_lto(self, settings: SearchSettings, pool: LocalPool) -> Image | None:
        """Returns the image of the choices that it takes, with its relocations."""
        files = {path: file for file, path in self.files.items() if file.compile.lto and file.sized}
        is_searched = all(file.is_unchanged for file in files.values())
        if not files or (is_searched and LTO not in self._earlier.choices):
            return None
        try:
            search = LtoSearch(self._link, files, self._objects(), self._examined.image, self._earlier)
            found = search.run(settings, pool)
        except PassError as error:
            self.notes.append(f"no choices for LTO could be used: {error}")
            return None
        for file in files.values():
            file.seconds_searched = 0.0 if settings.stop.is_set() else max(settings.budget, file.seconds_searched)
        has_own_objects = all(file.chosen.is_own for file in self.files)
        before = self._examined if has_own_objects else self._link.examine(self._objects())
        if found.examined.image.size >= before.image.size:
            return None
        self.choices = (LTO, *found.link_choices)
        self.earned = found.earned
        self._lto_stack_growth = stack_growth(self._examined.frames, found.examined.frames)
        for path, file in files.items():
            file.chosen = found.variants[path]
        return found.examined.image

    def _search_link_options(self, reference: Image) -> None:
        """`reference` is the image with none of them."""
        self.final = reference
        is_known = self._has_entry and any(file.is_unchanged for file in self.files)
        for choice in of_kind(self._earlier.choices, "link") if is_known else LINK_CHOICES:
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
            image = self._link.examine(dict(zip(self.files.values(), built, strict=True)), ["-flto", level]).image
            if image.size < self.own.size:
                change = f"{image.size} bytes, {1 - image.size / self.own.size:.1%} less than yours"
                fault = self._promises.broken_by(image)
                advice = f"but then {fault}" if fault else "and shrink can search that build too"
                self.notes.append(f"{level} -flto alone would give {change}, {advice}")

    def search(self, settings: SearchSettings, pool: LocalPool) -> None:
        """Call it once the files that are compiled one by one have their variants."""
        began = cpu_seconds()
        self._revert_what_breaks_the_link()
        examined = self._search_lto(settings, pool)
        self._search_link_options(examined if examined and self._examining_is_exact else self._run(self.choices))
        if not self._has_entry and not settings.stop.is_set() and not any(file.compile.lto for file in self.files):
            self._estimate_lto()
        self._keep_own_unless_smaller()
        self._cpu_seconds += cpu_seconds() - began

    def _keep_own_unless_smaller(self) -> None:
        if self.final.size >= self.own.size:
            self.choices = ()
            self.final = self.own
            for file in self.files:
                file.keep_own()

    def measure_again(self) -> None:
        """For after a check has taken choices back."""
        self.final = self._run(self.choices)
        self._keep_own_unless_smaller()

    def entry(self) -> Entry:
        return {
            "image": self._link.output.name,
            self._link.plan.family: self._link.plan.version,
            "choices": " ".join(self.choices or [OWN]),
            **earned_field(self.choices, self.earned),
        }

    def link_with(self, objects: Mapping[File, bytes], options: Sequence[str]) -> Image:
        """The image with these objects in place of the user's own. Raises CompileError if it breaks a promise."""
        contents = {path: objects.get(file, file.own.built.object) for file, path in self.files.items()}
        if fault := self._fault(contents, options):
            raise CompileError(fault)
        return self._link.run(contents, options)

    def result(self) -> ShrunkImage:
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
            stack_growth=self._lto_stack_growth if LTO in self.choices else {},
        )
