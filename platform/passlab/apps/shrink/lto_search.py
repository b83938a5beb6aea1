"""Searches the files whose code the linker generates. Every candidate is a link of the whole image."""

import logging
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from passlab import progress
from passlab.agents.descent.pruning import Evidence, Pruned, prune
from passlab.agents.descent.walk import Walk, descend
from passlab.agents.search.priors import MINER, Priors, shipped_priors
from passlab.apps.shrink.cluster_links import ClusterLinks
from passlab.apps.shrink.file_search import (
    LIMITS,
    PRUNING_SHARE,
    SearchSettings,
    policy_for,
    seconds_for,
    toolchain_of,
)
from passlab.apps.shrink.files import File, Variant
from passlab.builds.acceptance import relink_fault
from passlab.builds.choices import Choices, combined
from passlab.builds.compiles import Built
from passlab.builds.elf import Image
from passlab.builds.linking import Examined, Link
from passlab.cluster.pools import widest_pool
from passlab.compilers.modules import PassError
from passlab.compilers.options.image_builder import LtoBuild
from passlab.compilers.options.toolchain import option_toolchain
from passlab.sandbox.local_pool import LocalPool
from passlab.system.clock import cpu_seconds

# Links that run side by side waste some builds, so a search takes another core only for each this many seconds.
_SECONDS_PER_CORE = 60

logger = logging.getLogger(__name__)


class FoundForLto(NamedTuple):
    examined: Examined
    link_choices: Choices
    earned: dict[str, int]
    """The bytes that the link's choices save. Each variant has those of the choices that are its file's alone."""
    variants: dict[Path, Variant]


class LtoSearch:
    def __init__(
        self, link: Link, files: Mapping[Path, File], objects: Mapping[Path, bytes], own: Image, earlier: Pruned
    ) -> None:
        """`files` are those to search, `objects` are all of the image's, and `earlier` is the image's old entry."""
        self._files = files
        self._sized = {path: file.sized for path, file in files.items() if file.sized}
        built = {}
        for path, file in files.items():
            if stored := self._sized[path].stored(file.earlier_choices):
                built[path, file.earlier_choices] = stored.object
        compiles = {path: sized.compile for path, sized in self._sized.items()}

        first_path, first = next(iter(files.items()))
        self._toolchain = toolchain_of(first)
        toolchain = option_toolchain(self._toolchain)
        menu = first.placement.allowed(toolchain.menu(compiles[first_path]))
        builder = toolchain.image_builder(LtoBuild(link, compiles, objects, own, built), menu)
        builder.earlier = builder.from_recipe(earlier.choices, {path: f.earlier_choices for path, f in files.items()})
        self._builder = builder
        self._earlier_earned = dict(earlier.earned)
        for path, file in files.items():
            self._earlier_earned |= {builder.for_file(choice, path): n for choice, n in file.earlier_earned.items()}

    def _priors(self, agent: str) -> Priors:
        policy = policy_for(agent, self._toolchain)
        if policy.spec.name == MINER:
            priors = Priors.of(policy.weights)
        else:
            priors = shipped_priors(self._toolchain, self._builder.compile.target)
        return replace(priors, portfolio=tuple(combined(self._builder.opening, start) for start in priors.portfolio))

    @contextmanager
    def _spread(self, seconds: float, local: LocalPool) -> Iterator[None]:
        """Has the builder use as many cores as the search is worth, on the cluster if this machine has too few."""
        wanted = int(1 + seconds // _SECONDS_PER_CORE)
        self._builder.widen(min(wanted, local.size))
        with widest_pool(local, None, seconds, LIMITS) if wanted > local.size else nullcontext(local) as pool:
            if pool.size > local.size:
                links = ClusterLinks(self._builder, self._toolchain, pool)
                if links([()]):
                    self._builder.widen(min(wanted, pool.size), links)
                else:
                    logger.warning("the cluster does not see this build's files and tools, so the links run here")
            yield

    def _search(self, changed: list[File], settings: SearchSettings, local: LocalPool) -> Pruned:
        builder = self._builder
        priors = self._priors(settings.agent)
        seconds = seconds_for(changed, list(self._files.values()), settings.budget)
        began = cpu_seconds()
        end = began + seconds

        def goes_on() -> bool:
            progress.report("Searching the link", min(int(100 * (cpu_seconds() - began) / seconds), 99), 100)
            return not settings.stop.is_set()

        walk = Walk(random.Random(settings.seed))
        with self._spread(seconds, local):
            if builder.earlier and len(changed) < len(self._files):
                # The earlier search has tried the starts, and each of them would compile every file again.
                walk.attempt(builder.earlier, builder)
                walk.starts_tried = len(priors.portfolio) if walk.size else 0
                end -= cpu_seconds() - began  # The last check of the result takes as long again.
            descend(priors, walk, end - cpu_seconds() - seconds * PRUNING_SHARE, builder, goes_on)
        pruned = Pruned(walk.best, {})
        if not settings.stop.is_set():
            evidence = Evidence(frozenset(self._earlier_earned))
            pruned = prune(walk.best, builder, priors, evidence, end - cpu_seconds(), goes_on)
        progress.report("Searching the link", 100, 100)
        return self._as_launcher_builds(Pruned(pruned.choices, self._earlier_earned | pruned.earned))

    def _as_launcher_builds(self, found: Pruned) -> Pruned:
        """The launcher keeps a plain link of the same objects if that is smaller or if the other moves a symbol."""
        builder = self._builder
        by_file = {path: builder.file_choices(path, found.choices) for path in self._files}
        files_only = builder.from_recipe((), by_file)
        with suppress(PassError):
            is_smaller = builder.cost(files_only) < builder.cost(found.choices)
            if is_smaller or relink_fault(builder.image(files_only), builder.image(found.choices)):
                # The bytes of a choice that several files share are put down to one of them.
                holders = {choice: path for path, choices in by_file.items() for choice in choices}
                moved = {builder.for_file(c, holders[c]): n for c, n in found.earned.items() if c in holders}
                return Pruned(files_only, found.earned | moved)
        return found

    def run(self, settings: SearchSettings, local: LocalPool) -> FoundForLto:
        """Starts from what the recipe has. Raises PassError if no set of choices can be used."""
        builder = self._builder
        changed = [file for file in self._files.values() if not file.is_unchanged]
        choices, earned = Pruned(builder.earlier, self._earlier_earned)
        if changed:
            choices, earned = self._search(changed, settings, local)
        builder.cost(choices)  # Choices from the recipe may break a promise that is new.
        variants = {}
        for path, content in builder.objects(choices).items():
            file_choices = builder.file_choices(path, choices)
            own = (choice for choice in file_choices if builder.for_file(choice, path) in choices)
            own_earned = {choice: earned.get(builder.for_file(choice, path), 0) for choice in own}
            variants[path] = Variant(file_choices, Built(content, {}), own_earned)
            self._sized[path].store(file_choices, variants[path].built)
        link_choices = builder.link_choices(choices)
        link_earned = {choice: earned[choice] for choice in link_choices if choice in earned}
        return FoundForLto(builder.examined(choices), link_choices, link_earned, variants)
