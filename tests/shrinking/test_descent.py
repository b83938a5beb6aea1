"""The descent, on a builder whose sizes are known, and as an agent on real compilers."""

import random

import pytest

from builds import SOURCES, write_database
from passlab.agents import storage
from passlab.agents.descent.pruning import prune
from passlab.agents.descent.walk import Walk, descend
from passlab.agents.registry import AgentSpec
from passlab.agents.search.priors import Priors, shipped_priors
from passlab.api import shrink
from passlab.builds.choices import RETIRED
from passlab.compilers.clang.installation import CURRENT
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import Builder
from passlab.compilers.toolchains import find_toolchain
from passlab.sandbox.metered_pool import MeteredPool


class Landscape(Builder):
    """`good` saves 10 bytes, `bad` adds 5, and `left` and `right` add 3 each, but save 20 together."""

    menu = ("opt:bad", "opt:broken", "opt:good", "opt:idle", "opt:left", "opt:right")

    def __init__(self):
        self.tried = []

    def image(self, choices):
        raise AssertionError("only decisions about functions need an image")

    def cost(self, choices):
        self.tried.append(choices)
        names = {choice.partition(":")[2] for choice in choices}
        if "broken" in names:
            raise PassError("it breaks a promise")
        changes = {"good": -10, "bad": 5, "left": 3, "right": 3}
        return 100 + sum(changes.get(name, 0) for name in names) - (26 if {"left", "right"} <= names else 0)


def test_it_finds_the_best_set_past_a_bad_start_a_failure_and_a_local_minimum():
    walk = descend(Priors((("opt:bad", "opt:good", "opt:idle"),)), Walk(random.Random(0)), 60, Landscape())
    assert (walk.best, walk.size, walk.finished) == (("opt:good", "opt:left", "opt:right"), 70, True)


def test_it_tries_the_most_promising_choice_first():
    for favourite in ("opt:good", "opt:right"):
        builder = Landscape()
        descend(Priors(gains={favourite: 0.1}), Walk(random.Random(0)), 60, builder)
        assert next(filter(None, builder.tried)) == (favourite,)


def test_with_no_time_it_still_keeps_the_earlier_set():
    builder = Landscape()
    builder.earlier = ("opt:left", "opt:right")
    assert descend(Priors((("opt:good",),)), Walk(), 0, builder).best == builder.earlier


class TwoFunctions(Builder):
    """Each choice adds these bytes to `f` and to `g`, and can be confined to either."""

    effects = (("skip:a", "f", -6), ("skip:a", "g", 8), ("skip:b", "f", 2), ("skip:b", "g", -4))
    menu = ("skip:a", "skip:b")

    def __init__(self):
        self.built = set()

    def image(self, choices):
        raise AssertionError("the sizes of the functions are enough")

    def function_sizes(self, choices):
        self.built.add(choices)
        sizes = {"f": 50, "g": 50}
        for choice, function, added in self.effects:
            sizes[function] += added if {choice, f"{choice}@{function}"} & set(choices) else 0
        return sizes

    def cost(self, choices):
        return sum(self.function_sizes(choices).values())

    def can_confine(self, choice):
        return True

    def parts(self, choice, functions):
        return {name: [name] for name in functions}


@pytest.mark.parametrize("start", [(), ("skip:b",)])
def test_one_build_for_each_choice_confines_it_to_the_functions_that_it_helps(start):
    builder = TwoFunctions()
    moves = iter([True] * 2)
    priors = Priors((start,), {"skip:a": 0.1, "skip:b": 0.1})
    walk = descend(priors, Walk(), 60, builder, goes_on=lambda: next(moves, False))
    assert (walk.best, walk.size) == (("skip:a@f", "skip:b@g"), 90)
    assert len(builder.built - {(), start}) == 3


def test_moves_that_are_built_side_by_side_all_count():
    builder = Landscape()
    builder.width = 4
    assert descend(Priors(), Walk(random.Random(0)), 60, builder).size == 70


def test_pruning_leaves_the_choices_that_earn_their_bytes():
    pruned = prune(("opt:good", "opt:idle", "opt:left", "opt:right"), ("opt:idle", "opt:good"), 60, Landscape())
    assert pruned.choices == ("opt:good", "opt:left", "opt:right")
    assert pruned.earned == {"opt:good": 10, "opt:left": 23, "opt:right": 23}


@pytest.mark.parametrize("toolchain", [CURRENT, "gcc"])
@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "thumbv7m-none-eabi", "riscv32-unknown-elf"])
def test_each_shipped_start_has_only_choices_on_offer(toolchain, target):
    start = set(shipped_priors(toolchain, target).portfolio[0])
    assert start
    assert start <= set(find_toolchain(toolchain).actions.names) - RETIRED.keys()


def test_a_trained_miner_and_any_other_agent_can_drive_shrink(pool, here):
    database = write_database(f"CLANG -Oz -c {SOURCES}/rec.c")
    spec = AgentSpec.parse("choice-miner", CURRENT)
    miner = spec.build(MeteredPool(pool), 0)
    miner.priors = Priors((("codegen:disable-lsr", "opt:enable-gvn-hoist"),))
    storage.save_agent(here / "mined.safetensors", spec, miner)
    [mined] = shrink(database, "mined", 0.01, agent="mined.safetensors")
    assert mined.choices == ("codegen:disable-lsr",)
    [searched] = shrink(database, "searched", 1.5, agent="search")
    assert searched.status == "smaller"
