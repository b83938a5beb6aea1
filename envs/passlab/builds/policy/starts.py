"""The options that a policy starts from for each target, and those that it may switch for a file.

`benchmarks/policy.py mine` found the sets on `files-train`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from passlab.builds.choices import Choices, combined

_X86 = """
    codegen:apply-ext-tsp-for-size codegen:disable-lsr codegen:disable-machine-licm
    codegen:disable-postra-machine-sink codegen:disable-x86-lea-opt codegen:enable-machine-outliner
    codegen:enable-shrink-wrap=false codegen:join-globalcopies=false codegen:lsr-insns-cost=false
    codegen:min-jump-table-entries=1000 codegen:outliner-benefit-threshold=8 codegen:terminal-rule=false
    opt:opt-disable=indvars opt:opt-disable=licm opt:opt-disable=reassociate opt:simplifycfg-branch-fold-threshold=0
"""
_THUMB = """
    codegen:apply-ext-tsp-for-size codegen:disable-lsr codegen:disable-machine-licm codegen:enable-misched=false
    codegen:enable-shrink-wrap=false codegen:optsize-jump-table-density=70
    opt:disable-lftr opt:enable-load-pre=false opt:opt-disable=gvn opt:opt-disable=licm opt:replexitval=never
    opt:simplifycfg-branch-fold-threshold=0 opt:simplifycfg-max-small-block-size=0 opt:slp-threshold=1000
    opt:two-entry-phi-node-folding-threshold=0
"""
EAGER_INLINER = "opt:inline-threshold=15"
"""Mining chose this for both targets too. It helps C++ far more than C, so it is left to the policy."""
OPTIONS = (
    EAGER_INLINER,
    "codegen:disable-lsr",
    "opt:opt-disable=licm",
    "opt:opt-disable=gvn",
    "opt:simplifycfg-branch-fold-threshold=0",
    "codegen:enable-machine-outliner",
)
"""Their effect differs most from one file to the next."""


class Start(NamedTuple):
    choices: Choices
    switches: Choices

    def after(self, switched: Iterable[str]) -> Choices:
        """The choices once each of these has been added or, if it is one of the start's, removed."""
        return combined(set(self.choices).symmetric_difference(switched))


def start_for(target: str) -> Start:
    """Any target but x86-64 gets Thumb's options, which every target has, and keeps its own setting of the outliner."""
    if target.startswith("x86_64"):
        return Start(tuple(_X86.split()), OPTIONS)
    # On Thumb, a policy that could switch the other options too did worse on packages that it had not seen.
    return Start(tuple(_THUMB.split()), (EAGER_INLINER,))
