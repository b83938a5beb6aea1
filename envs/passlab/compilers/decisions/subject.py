"""One file whose decisions are to be made: its builds, and its labels, which are kept on disk."""

import hashlib
import json
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np

from passlab import paths
from passlab.builds.choices import Choices
from passlab.builds.elf import Image, read_image
from passlab.builds.footprint import footprint
from passlab.builds.policy.decisions import VERSION, Decision, find_decisions
from passlab.builds.policy.outline import Outline
from passlab.builds.policy.starts import start_for
from passlab.builds.policy.survey import PolicyCompile, Survey
from passlab.compilers.decisions.labels import label_functions
from passlab.compilers.features import Features
from passlab.files import write_whole
from passlab.programs.program import Program

# An option takes a build of its own to label, which costs too much for a large file.
_MOST_BYTES_FOR_OPTIONS = 12_000
# A linker keeps one copy of an inline function however many files define it, so its bytes count for less in a label.
# This is the mean share of one copy in six C++ packages of the training set.
_SHARED_WEIGHT = 0.7


class Subject:
    """Its methods raise CompileError if a tool fails."""

    def __init__(self, program: Program, compile: PolicyCompile, on_run: Callable[[], None] = lambda: None) -> None:
        """`on_run` is called whenever the compiler runs."""
        self._program = program
        self._compile = compile
        self._on_run = on_run
        self.start = start_for(compile.target)

    def _stored(self, name: str, make: Callable[[], Any]) -> Any:
        """The result of `make`, through JSON. It is made once on each machine, and then shared by every trial."""
        key = hashlib.sha256(repr((self._program.digest, self._compile.version, self.start)).encode()).hexdigest()
        path = paths.cache() / f"decisions-{VERSION}" / name / key[:32]
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, zlib.compress(json.dumps(make()).encode()))
        return json.loads(zlib.decompress(path.read_bytes()))

    @cached_property
    def survey(self) -> Survey:
        self._on_run()
        return self._compile.survey(self._program.ir)

    def forget(self) -> None:
        """Frees the survey, which is far larger than the rest."""
        vars(self).pop("survey", None)

    def build(self, switched: Choices, *options: str) -> Image:
        """The object with these decisions switched, unchecked."""
        survey = self.survey
        self._on_run()
        return read_image(self._compile.rebuild(survey, self._compile.usable(self.start.after(switched)), *options))

    def checked(self, switched: Choices) -> Image:
        """The object with these decisions switched, or the plain one if the launcher's checks would refuse that."""
        image = self.build(switched)
        return self.survey.image if self.survey.fault(image) else image

    @cached_property
    def _facts(self) -> dict[str, Any]:
        def measure() -> dict[str, Any]:
            from passlab.compilers.llvm22.module import Llvm22Module

            return {
                "plain": footprint(self.survey.image),
                "start": footprint(self.build(())),
                "unoptimised": footprint(read_image(self._compile.generate(self._program.ir, ()))),
                "features": Llvm22Module(self._program.ir, names=False).features().tolist(),
            }

        facts: dict[str, Any] = self._stored("sizes", measure)
        return facts

    def size(self, which: Literal["plain", "start", "unoptimised"]) -> int:
        """The footprint of the object at plain -Oz, with the start options, or with no optimisation."""
        return int(self._facts[which])

    @cached_property
    def features(self) -> Features:
        return np.array(self._facts["features"], np.int32)

    @cached_property
    def decisions(self) -> list[Decision]:
        def find() -> list[Any]:
            found = find_decisions(self.survey, self.start)
            return [(each.choice, list(each.features.items()), sorted(each.touches)) for each in found]

        rows = self._stored("decisions", find)
        return [Decision(choice, dict(features), frozenset(touches)) for choice, features, touches in rows]

    def _option_labels(self) -> dict[str, int]:
        def measure() -> dict[str, int]:
            start = self.size("start")
            return {choice: footprint(self.build((choice,))) - start for choice in self.start.switches}

        return self._stored("options", measure) if self.size("plain") <= _MOST_BYTES_FOR_OPTIONS else {}

    def _function_labels(self, kind: str) -> dict[str, int]:
        def measure() -> dict[str, Any]:
            decisions = [decision for decision in self.decisions if decision.choice.startswith(f"{kind}:")]
            labels = label_functions(decisions, Outline(self.survey.source), self.build) if decisions else {}
            return {"labels": labels, "shared": sorted(self.survey.discardable)}

        stored = self._stored(kind, measure)
        weights = dict.fromkeys(stored["shared"], _SHARED_WEIGHT)
        return {
            choice: round(sum(weights.get(name, 1) * change for name, change in label.items()))
            for choice, label in stored["labels"].items()
        }

    @cached_property
    def labels(self) -> dict[str, int]:
        """The bytes that a decision adds if it alone is switched. A large file has decisions without a label."""
        return self._option_labels() | self._function_labels("inline") | self._function_labels("frame")
