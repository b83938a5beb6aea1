"""The descent, on a builder whose sizes are known, and as an agent on real compilers."""

import math
import random
from collections import Counter

import pytest

from builds import ONE_TRY, SOURCES, write_database, write_start
from passlab.agents.descent.functions import Inlining
from passlab.agents.descent.pruning import Evidence, Pruned, prune
from passlab.agents.descent.walk import Walk, descend
from passlab.agents.search.priors import Priors, shipped_priors
from passlab.api import shrink
from passlab.builds.choices import RETIRED
from passlab.compilers.clang.installation import CURRENT
from passlab.compilers.modules import PassError
from passlab.compilers.options.builder import Builder
from passlab.compilers.toolchains import find_toolchain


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
    walk = descend(Priors((("opt:bad", "opt:good", "opt:idle"),)), Walk(random.Random(0)), math.inf, Landscape())
    assert (walk.best, walk.size, walk.finished) == (("opt:good", "opt:left", "opt:right"), 70, True)


def test_it_tries_the_most_promising_choice_first():
    for favourite in ("opt:good", "opt:right"):
        builder = Landscape()
        descend(Priors(gains={favourite: 0.1}), Walk(random.Random(0)), math.inf, builder)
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
    walk = descend(priors, Walk(), math.inf, builder, goes_on=lambda: next(moves, False))
    assert (walk.best, walk.size) == (("skip:a@f", "skip:b@g"), 90)
    assert len(builder.built - {(), start}) == 3


def test_moves_that_are_built_side_by_side_all_count():
    builder = Landscape()
    builder.width = 4
    assert descend(Priors(), Walk(random.Random(0)), math.inf, builder).size == 70


@pytest.mark.parametrize("seconds", [0, math.inf])
def test_pruning_leaves_the_choices_that_earn_their_bytes_however_short_the_time(seconds):
    priors = Priors((("opt:idle", "opt:good"),), {"opt:idle": 0, "opt:good": 0})
    choices = ("opt:bad", "opt:good", "opt:idle", "opt:left", "opt:right")
    pruned = prune(choices, Landscape(), priors, Evidence(), seconds)
    assert pruned.choices == ("opt:good", "opt:left", "opt:right")
    assert pruned.earned == {"opt:good": 10, "opt:left": 23, "opt:right": 23}


def test_a_choice_that_earns_in_another_file_is_tested_only_if_there_is_time():
    choices = ("opt:bad", "opt:good", "opt:idle")
    evidence = Evidence().after(choices, Pruned(("opt:idle",), {"opt:idle": 4}))
    assert evidence == ({"opt:idle"}, {"opt:bad", "opt:good"})
    assert prune(choices, Landscape(), Priors(), evidence, 0) == (("opt:good", "opt:idle"), {"opt:good": 10})
    assert prune(choices, Landscape(), Priors(), evidence, math.inf) == (("opt:good",), {"opt:good": 10})


def test_one_build_tests_a_choice_for_each_function():
    builder = TwoFunctions()
    pruned = prune(("skip:a@f", "skip:b@g"), builder, Priors(), Evidence(), 0)
    assert pruned.earned == {"skip:a@f": 6, "skip:b@g": 4}
    assert len(builder.built) == 2
    assert prune(("skip:a@f", "skip:a@g"), builder, Priors(), Evidence(), 0) == (("skip:a@f",), {"skip:a@f": 6})


def test_taking_back_a_decision_touches_the_functions_that_hold_its_callers():
    first = {"leaf": Counter(middle=1, other=1), "middle": Counter(top=1), "top": Counter(), "other": Counter()}
    last = {"leaf": Counter(top=1, other=1), "top": Counter(), "other": Counter()}
    inlining = Inlining(first, last)
    assert inlining.touched_by("noinline:leaf") == {"leaf", "top", "other"}
    assert inlining.touched_by("noinline:leaf@middle") == {"leaf", "top"}
    assert inlining.touched_by("frame:leaf") == {"leaf"}
    assert not inlining.touched_by("opt:leaf")


@pytest.mark.parametrize("toolchain", [CURRENT, "gcc"])
@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "thumbv7m-none-eabi", "riscv32-unknown-elf"])
def test_each_shipped_start_has_only_choices_on_offer(toolchain, target):
    start = set(shipped_priors(toolchain, target).portfolio[0])
    assert start
    assert start <= set(find_toolchain(toolchain).actions.names) - RETIRED.keys()


def test_a_trained_miner_and_any_other_agent_can_drive_shrink(here):
    database = write_database(f"CLANG -Oz -c {SOURCES}/rec.c")
    agent = write_start("mined.safetensors", CURRENT, "codegen:disable-lsr opt:enable-gvn-hoist")
    [mined] = shrink(database, "mined", ONE_TRY, agent=agent)
    assert mined.choices == ("codegen:disable-lsr",)
    [searched] = shrink(database, "searched", ONE_TRY, agent="search")
    assert searched.status == "smaller"
