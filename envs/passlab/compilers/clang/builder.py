"""Builds one program with a set of choices for clang: options, and per-function inlining or -Os decisions."""

from functools import cached_property

from passlab.builds import ir
from passlab.builds.choices import Choices
from passlab.builds.clang import ClangCompile
from passlab.builds.policy.decisions import find_decisions
from passlab.builds.policy.network import read_policy
from passlab.builds.policy.starts import EAGER_INLINER, start_for
from passlab.builds.policy.survey import OLDEST, PolicyCompile
from passlab.compilers.clang.choices import NO_OUTLINING
from passlab.compilers.features import Features
from passlab.compilers.options.builder import Advice, ObjectBuilder, failing_as_pass

ABOUT_ONE_FUNCTION = ("inline:", "noinline:", "optsize:", "frame:")
# A choice for the code generator runs one stage again, and these kinds run more.
_EFFORTS = {"pass": 1.4, "opt": 2.0, "machine": 2.0}


class ClangBuilder(ObjectBuilder):
    compile: ClangCompile
    remedies = (NO_OUTLINING, "opt:inline-threshold=60")

    def offers(self, choice: str) -> bool:
        return bool(self.compile.usable((choice,))) if choice.startswith(ABOUT_ONE_FUNCTION) else choice in self.menu

    def effort(self, choice: str) -> float:
        return _EFFORTS.get(choice.partition(":")[0], 1.0)

    def optimised_text(self, choices: Choices) -> str:
        bitcode = self.compile.optimised(self.text, choices, self.recall)
        return self.recall(self.compile.disassemble, bitcode, ()).decode("latin-1")

    def features(self, choices: Choices) -> Features:
        """LLVM 22 reads the bitcode of every older clang. It is only loaded when an agent asks for features."""
        from passlab.compilers.llvm22.module import Llvm22Module

        return Llvm22Module(self.compile.optimised(self.text, choices, self.recall), names=False).features()

    def unoptimised_object(self) -> bytes:
        return self.recall(self.compile.generate, self.text, ())

    def advice(self) -> Advice:
        """A search has to keep every symbol, so the advice leaves out the inlining that would discard one."""
        if not self.compile.in_stages or self.compile.major_version < OLDEST:
            return Advice()
        self.on_run()
        with failing_as_pass():
            survey = PolicyCompile.of(self.compile).survey(self.text)
        start = start_for(self.compile.target)
        policy = read_policy()
        barred = {f"inline:{name}" for name in survey.discardable}
        decisions = find_decisions(survey, start)
        scores = {each.choice: policy.score(each.features) for each in decisions if each.choice not in barred}
        switched = [option for option in start.switches if scores.pop(option) > 0]
        options = start.after(option for option in switched if option != EAGER_INLINER)
        runaway = survey.runaway_inlining(tuple(choice for choice, score in scores.items() if score > 0))
        offered = {choice: score for choice, score in scores.items() if self.offers(choice) and choice not in runaway}
        return Advice(tuple(filter(self.offers, options)), offered)

    @cached_property
    def _first_calls(self) -> ir.Calls:
        return ir.calls_in(self.text.decode("latin-1"))

    def calls(self, choices: Choices) -> tuple[ir.Calls, ir.Calls] | None:
        return (self._first_calls, ir.calls_in(self.optimised_text(choices))) if self.compile.in_stages else None
