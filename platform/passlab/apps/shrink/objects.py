"""The builds of one file that surround its search. These run inside sandboxes."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from passlab.agents.descent.pruning import Evidence, Pruned, prune
from passlab.agents.search.priors import shipped_priors
from passlab.apps.shrink.build_cache import CachedCompile
from passlab.apps.shrink.database import Unit
from passlab.builds.acceptance import build_checked
from passlab.builds.choices import Choices
from passlab.builds.commands import C_SUFFIXES
from passlab.builds.compiles import Built, Compile
from passlab.builds.elf import read_image
from passlab.builds.plans import Plan, plan
from passlab.builds.promises import Promises
from passlab.builds.recipes import located
from passlab.builds.tools import CompileError
from passlab.compilers.options.choice_graph import ChoiceGraph


class Inspected(NamedTuple):
    """What the user's own command means and builds."""

    plan: Plan
    number: int
    """The place of the file among the plan's compiles."""
    cached: CachedCompile
    built: Built

    @property
    def compile(self) -> Compile:
        return self.cached.compile

    @property
    def driver(self) -> str:
        return shutil.which(self.plan.command[0]) or self.plan.command[0]

    def sized(self, *options: str) -> Compile:
        """The compile at the size level, and with any further options."""
        asked = self.plan.with_options(self.compile.SIZE_LEVEL, *options) if options else self.plan.for_size()
        return asked.compiles[self.number]


class Prepared(NamedTuple):
    sized: CachedCompile
    baseline: Built | None
    """At the size level, with no choices."""
    fault: str
    """The promise that the baseline breaks, if it breaks one."""
    text: bytes
    """What the search starts from, if there is to be one."""


def inspect(unit: Unit) -> Inspected | str:
    """A text says why the entry is skipped. Raises CompileError with the compiler's message."""
    try:
        asked = plan(unit.words, unit.folder)
    except CompileError:
        if unit.source.endswith(C_SUFFIXES):
            raise
        return "it is not C or C++"
    numbers = [
        n for n, each in enumerate(asked.compiles) if located(str(Path(unit.folder, each.source))) == unit.source
    ]
    if not numbers:
        return "its command does not compile it" if unit.source.endswith(C_SUFFIXES) else "it is not C or C++"
    own = asked.compiles[numbers[0]]
    if own.makes_no_object:
        return own.makes_no_object
    if own.is_too_old:
        raise CompileError(own.obstacle)
    cached = CachedCompile.of(own)
    built = cached.build(())
    if not own.lto:
        read_image(built.object)
    return Inspected(asked, numbers[0], cached, built)


def prepare(own: Inspected, wants_baseline: bool, wants_text: bool) -> Prepared:
    sized = own.cached if own.compile.level == own.compile.SIZE_LEVEL else CachedCompile.of(own.sized())
    if own.compile.lto or not wants_baseline:
        return Prepared(sized, None, "", b"")
    baseline = own.built if sized is own.cached else sized.build(())
    image = read_image(baseline.object)
    fault = Promises(read_image(own.built.object)).broken_by(image)
    return Prepared(sized, baseline, fault, sized.compile.front_end() if wants_text and image.functions else b"")


def drop_idle_choices(choices: Choices, to_beat: int, evidence: Evidence, seconds: float, graph: ChoiceGraph) -> Pruned:
    """Choices earn nothing if together they do not beat what the file has without them."""
    priors = shipped_priors(graph.program.toolchain, graph.builder.compile.target)
    pruned = prune(choices, graph.builder, priors, evidence, seconds)
    return pruned if graph.builder.cost(pruned.choices) < to_beat else Pruned((), {})


def build_each(sized: CachedCompile, candidates: Sequence[Choices], own: bytes) -> list[Built | str]:
    """The objects as the launcher will build and check them, or for each the reason why it would refuse."""
    outcomes: list[Built | str] = []
    for choices in candidates:
        try:
            outcomes.append(build_checked(sized, choices, read_image(own)))
        except CompileError as error:
            outcomes.append(error.summary)
    return outcomes
