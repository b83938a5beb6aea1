"""Searches the files whose code the linker generates. Every candidate is a link of the whole image."""

import random
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from passlab import progress
from passlab.agents.descent.pruning import Pruned, doubted_among, prune
from passlab.agents.descent.walk import Walk, descend
from passlab.agents.search.priors import MINER, Priors, shipped_priors
from passlab.apps.shrink.file_search import PRUNING_SHARE, SearchSettings, policy_for, seconds_for, toolchain_of
from passlab.apps.shrink.files import File, Variant
from passlab.builds.choices import Choices
from passlab.builds.compiles import Built
from passlab.compilers.modules import PassError
from passlab.compilers.options.image_builder import ImageBuilder, LtoBuild, without_file
from passlab.compilers.options.toolchain import option_toolchain
from passlab.system.clock import cpu_seconds
from passlab.system.cores import core_count

# Links that run side by side waste some builds, so a search takes another core only for each this many seconds.
_SECONDS_PER_CORE = 60


class FoundForLto(NamedTuple):
    size: int
    link_choices: Choices
    variants: dict[Path, Variant]
    earned: dict[str, int]


def _search(builder: ImageBuilder, priors: Priors, seconds: float, settings: SearchSettings) -> Pruned:
    began = cpu_seconds()

    def goes_on() -> bool:
        progress.report("Searching the link", min(int(100 * (cpu_seconds() - began) / seconds), 99), 100)
        return not settings.stop.is_set()

    builder.width = core_count(most=1 + seconds // _SECONDS_PER_CORE)
    walk = descend(priors, Walk(random.Random(settings.seed)), seconds * (1 - PRUNING_SHARE), builder, goes_on)
    left = 0 if settings.stop.is_set() else seconds - (cpu_seconds() - began)
    pruned = prune(walk.best, doubted_among(walk.best, priors), left, builder)
    progress.report("Searching the link", 100, 100)
    return pruned


def _better_link(choices: Choices, builder: ImageBuilder) -> Choices:
    """The launcher keeps a plain link of the same objects if that is smaller, so the recipe has to as well."""
    files_only = builder.from_recipe((), {path: builder.file_choices(path, choices) for path in builder.build.files})
    with suppress(PassError):
        if builder.cost(files_only) < builder.cost(choices):
            return files_only
    return choices


def search_lto(
    build: LtoBuild, files: Mapping[Path, File], earlier_link_choices: Choices, settings: SearchSettings
) -> FoundForLto:
    """Starts from what the recipe has. Raises PassError if no set of choices can be used."""
    first = next(iter(files.values()))
    name = toolchain_of(first)
    toolchain = option_toolchain(name)
    menu = first.placement.allowed(toolchain.menu(build.files[next(iter(files))]))
    builder = toolchain.image_builder(build, menu)
    earlier_file_choices = {path: file.earlier_choices for path, file in files.items()}
    builder.earlier = builder.from_recipe(earlier_link_choices, earlier_file_choices)

    changed = [file for file in files.values() if not file.is_unchanged]
    pruned = Pruned(builder.earlier, {})
    if changed:
        policy = policy_for(settings.agent, name)
        is_mined = policy.spec.name == MINER
        priors = Priors.of(policy.weights) if is_mined else shipped_priors(name, builder.compile.target)
        pruned = _search(builder, priors, seconds_for(changed, list(files.values()), settings.budget), settings)

    choices = _better_link(pruned.choices, builder) if changed else pruned.choices
    variants = {
        path: Variant(builder.file_choices(path, choices), Built(content, {}))
        for path, content in builder.objects(choices).items()
    }
    earned = Counter[str]()
    for choice, saved in pruned.earned.items():
        earned[without_file(choice)] += saved
    return FoundForLto(builder.cost(choices), builder.link_choices(choices), variants, dict(earned))
