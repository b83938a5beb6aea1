"""A choice is one word of a recipe. This module says how choices combine, and which ones are never applied.

`clang` and `gcc` say what each kind of choice means, and `link:OPTION` is an option for the linker.
"""

from collections.abc import Iterable

Choices = tuple[str, ...]

_ONLY_FOR_GPUS = "LLVM runs this pass only for GPUs, and supported versions have miscompiled through it"
_GVN_HOIST = "GVN hoisting is off in LLVM's own pipelines, and has a record of wrong code"
RETIRED = {
    "opt:enable-gvn-hoist": _GVN_HOIST,
    "pass:function(gvn-hoist,instcombine<max-iterations=2;no-verify-fixpoint>)": _GVN_HOIST,
    "pass:function(nary-reassociate)": _ONLY_FOR_GPUS,
    "pass:function(load-store-vectorizer)": _ONLY_FOR_GPUS,
    "pass:function(separate-const-offset-from-gep,early-cse)": _ONLY_FOR_GPUS,
    "pass:function(slsr,dce)": "LLVM runs this pass only for GPUs, and it saved nothing in mining",
    "codegen:arm-promote-constant": "LLVM turned it off over a miscompilation that was never fixed",
    "codegen:machine-outliner-reruns=2": "outlining from outlined code made a Thumb program hang in differential tests",
    "codegen:combiner-global-alias-analysis": "it overrides the target's own decision on alias analysis",
    "opt:enable-merge-functions": "clang ignores it, and real merging can make one interrupt handler call another",
}
"""Names that stored results and old recipes may hold, each with the reason why it is no longer used."""

LTO = "lto"
"""Among an image's choices, this word says that the others also go to the code generator inside the linker."""

SAVE_RESTORE = "machine:save-restore"
"""On RISC-V, functions save their registers by calling the compiler's library, which the link must then have."""

# Options that a command can have several values of at once.
_REPEATABLE = ("pass:", "opt:opt-disable")


def of_kind(choices: Choices, *kinds: str) -> Choices:
    return tuple(choice for choice in choices if choice.partition(":")[0] in kinds)


def values(choices: Choices, *kinds: str) -> list[str]:
    """What follows the colon, for the choices of these kinds."""
    return [choice.partition(":")[2] for choice in of_kind(choices, *kinds)]


def subject(choice: str) -> str:
    """What a choice decides. Two choices with one subject exclude each other."""
    if choice.startswith(_REPEATABLE):
        return choice
    option, at, part = choice.partition("@")
    return option.partition("=")[0].replace("noinline:", "inline:").replace("flag:no-", "flag:") + at + part


def combined(choices: Iterable[str], start: Choices = ()) -> Choices:
    """Adds choices in place of any others with their subjects. Passes keep their order, and the rest are sorted."""
    by_subject: dict[str, str] = {}
    for choice in (*start, *choices):
        by_subject.pop(subject(choice), None)
        by_subject[subject(choice)] = choice
    return tuple(sorted(by_subject.values(), key=lambda word: "pass:" if word.startswith("pass:") else word))


def with_choice(choices: Choices, choice: str) -> Choices:
    return combined([choice], choices)


def toggled(choices: Choices, choice: str) -> Choices:
    """Removes the choice if it is there, and otherwise adds it."""
    return tuple(other for other in choices if other != choice) if choice in choices else with_choice(choices, choice)
