"""Makes the linked image the measure: finds what the linker drops, searches LTO and the link, and checks the result."""

import os
import random
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from passlab import progress
from passlab.agents.descent.pruning import prune
from passlab.agents.descent.walk import Walk, descend
from passlab.agents.search.priors import MINER, Priors, shipped_priors
from passlab.apps.shrink.bisection import passing_subset
from passlab.apps.shrink.file_search import PRUNING_SHARE, SearchSettings, policy_for, toolchain_of
from passlab.apps.shrink.files import File, Variant
from passlab.apps.shrink.outputs import OutputFolder
from passlab.apps.shrink.results import ShrunkImage
from passlab.builds.acceptance import relink_fault
from passlab.builds.choices import Choices, of_kind
from passlab.builds.compiles import Built
from passlab.builds.elf import Image, read_image
from passlab.builds.linking import KEEP_RELOCATIONS, LINK_CHOICES, LTO, Link, link_options
from passlab.builds.promises import Promises
from passlab.builds.recipes import OWN, Entry
from passlab.builds.tools import CompileError
from passlab.compilers.modules import PassError
from passlab.compilers.options.image_builder import ImageBuilder
from passlab.compilers.options.toolchain import option_toolchain
from passlab.errors import InputError, PasslabError
from passlab.system.clock import cpu_seconds
from passlab.system.cores import core_count

_SLICES = 50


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
        self._note_dropped()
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

    def _note_dropped(self) -> None:
        kept = {symbol.name for symbol in self.own.symbols if symbol.section}
        for file in self.files:
            if not file.compile.lto:
                file.dropped = read_image(file.own.built.object).exported - kept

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
        files = [file for file in self.files if file.compile.lto and file.sized and not file.left_alone]
        sized = {self.files[file]: file.sized for file in files if file.sized}
        if not sized:
            return
        toolchain = toolchain_of(files[0])
        menu = option_toolchain(toolchain).menu(files[0].compile)
        builder = ImageBuilder(self._link, sized, self._objects(), self._with_relocations, menu)
        builder.earlier = tuple(filter(builder.offers, self._earlier_choices))
        policy = policy_for(settings.agent, toolchain)
        is_mined = policy.spec.name == MINER
        priors = Priors.of(policy.weights) if is_mined else shipped_priors(toolchain, builder.compile.target)

        seconds = settings.budget * sum(not file.is_unchanged for file in files)
        choices = builder.earlier
        try:
            if seconds:
                choices = self._descend(builder, priors, seconds, settings)
            elif LTO not in self._earlier_choices:
                return
            objects = builder.objects(choices)
            is_smaller = builder.cost(choices) < self._run((), None, KEEP_RELOCATIONS).size
        except PassError as error:
            self.notes.append(f"no choices for LTO could be used: {error}")
            return
        for file in files:
            file.seconds_searched = 0.0 if settings.stop.is_set() else max(settings.budget, file.seconds_searched)
            if is_smaller:
                file.chosen = Variant(file.compile.before_link(choices), Built(objects[self.files[file]], {}))
        self.choices = (LTO, *choices) if is_smaller else ()

    def _descend(self, builder: ImageBuilder, priors: Priors, seconds: float, settings: SearchSettings) -> Choices:
        walk = Walk(random.Random(settings.seed))
        began = cpu_seconds()
        searching = seconds * (1 - PRUNING_SHARE)
        while not walk.finished and not settings.stop.is_set() and (spent := cpu_seconds() - began) < searching:
            progress.report("Searching the link", int(100 * spent / searching), 100)
            walk = descend(priors, walk, searching / _SLICES, builder)
        progress.report("Searching the link", 100, 100)
        pruning = 0 if settings.stop.is_set() else seconds * PRUNING_SHARE
        choices, self.earned = prune(walk.best, (), pruning, builder)
        return choices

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
        )
