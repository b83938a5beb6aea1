"""The agent `macros`: mines a library of macros, and then the best fixed order of them.

The library grows by one macro in each iteration: the candidate that most shrinks a panel of programs, on top of the
macros before it. A program that a macro would grow goes without it, so a macro that suits only some programs is found
too. The fixed order is then built a step at a time, with no such exception. It is this agent's answer for any program,
and so the control that a policy over the same macros has to beat.
"""

import random
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from passlab.agents.agent import Agent, Arrays, Inheritance, Splits
from passlab.agents.macros.episode import RISKY, Library, harm_weight, run_macro
from passlab.agents.search.breeder import Breeder
from passlab.agents.search.island import EXPLORATION, GREED
from passlab.agents.search.knowledge import Knowledge, pack, unpack
from passlab.agents.selection import varied
from passlab.compilers.actions import ActionSequence
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Job
from passlab.compilers.passes import ACTIONS, RISKY_PASSES, SAFE_PASSES, actions_of, names_of
from passlab.compilers.toolchains import find_toolchain
from passlab.errors import PasslabError
from passlab.measure.replay import Proposal
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program
from passlab.settings import Settings

_SHORT_CLEAN_UP = actions_of(["-instcombine", "-early-cse-memssa", "-simplifycfg"])
_SAFE_SHARE = 0.5
"""The share of the macros that hold none of the risky passes."""
_SECOND_SCREENING = 0.8
"""Every pass gets a try, however seldom the search uses it: after the first macro, and again after this share of the
macros, since some passes only pay once others have run."""
_PASS_PRICE = 5e-6
"""What a pass must add to a macro's mean gain to be worth its time."""
_LIBRARY_HARM_WEIGHT = 0.2
_LIBRARY_LIMITS = (0.01, 0.05)
"""The most harm and the most gain that one program counts for, so that no unusual program decides."""
_ORDER_LIMITS = (0.03, 0.15)


class MacrosConfig(Settings):
    macros: int = Field(20, ge=2, le=len(ACTIONS))
    length: int = Field(12, ge=4)
    """The most passes in a macro. The first, which is a general clean-up, may have twice as many."""
    steps: int = Field(24, ge=2)
    """How many macros an episode takes, for the fixed order and for every policy over these macros."""
    panel: PositiveInt = 150
    """How many programs the candidates are tried on."""
    candidates: int = Field(30, ge=3)
    """How many candidates each macro is chosen from."""
    instructions: tuple[int, int] = (250, 1500)
    """The sizes of program to learn from."""


class _Trial(NamedTuple):
    """What each of several macros did to one program."""

    before: int
    after: list[int]
    lowest: list[int]
    sequences: list[ActionSequence]


def _try_macros(sequence: ActionSequence, macros: Sequence[ActionSequence], graph: Graph[Any]) -> _Trial:
    state = graph.walk(sequence)
    ends, bests = zip(*(run_macro(graph, state, macro) for macro in macros), strict=True)
    sequences = [end.sequence for end in ends]
    return _Trial(graph.cost(state), list(map(graph.cost, ends)), list(map(graph.cost, bests)), sequences)


def _follow(macros: Sequence[ActionSequence], graph: Graph[Any]) -> ActionSequence:
    state = graph.start
    best = state
    for macro in macros:
        state, best_of_macro = run_macro(graph, state, macro)
        best = min(best, best_of_macro, key=graph.cost)
    return best.sequence


def _logs(costs: Any) -> Any:
    return np.log(np.maximum(costs, 1))


class MacroMiner(Agent[MacrosConfig]):
    Config = MacrosConfig
    learns = True
    ends = True
    toolchains = (DEFAULT_TOOLCHAIN,)

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        self._panel = varied(splits["train"], self.config.instructions)[: self.config.panel]
        self._knowledge = Knowledge.shipped(find_toolchain())
        self._macros: list[ActionSequence] = []
        self._order: list[int] = []
        self._scores: dict[ActionSequence, float] = {}
        """Each candidate's score when it was last tried. Scores fall as the library grows, so this is a bound."""
        self._restart_panel()

    def _restart_panel(self) -> None:
        self._sequences: list[ActionSequence] = [()] * len(self._panel)
        self._lowest = np.full(len(self._panel), np.inf)

    @property
    def finished(self) -> bool:
        return len(self._order) == self.config.steps

    @property
    def _library(self) -> Library:
        return Library(tuple(self._macros), self.config.steps, tuple(self._order))

    def _try(self, macros: Sequence[ActionSequence]) -> dict[int, _Trial]:
        """The trials by the program's place in the panel, without the programs that failed."""
        pairs = zip(self._sequences, self._panel, strict=True)
        outcomes = self.pool.run([Job(partial(_try_macros, sequence, macros), program) for sequence, program in pairs])
        trials = {place: outcome.value for place, outcome in enumerate(outcomes) if outcome.value}
        if not trials:
            raise PasslabError(f"no program could be evaluated: {outcomes[0].error}")
        return trials

    @property
    def _may_be_risky(self) -> bool:
        return len(self._macros) >= max(self.config.macros * _SAFE_SHARE, 2)

    def _tamed(self, candidate: ActionSequence) -> ActionSequence:
        """The first macros hold no risky pass, and a later one holds one kind, so that a policy can take each alone."""
        config = self.config
        kept = next((action for action in candidate if action in RISKY), None) if self._may_be_risky else None
        length = config.length if self._macros else 2 * config.length
        return tuple(action for action in candidate if action == kept or action not in RISKY)[:length]

    def _candidates(self, rng: random.Random) -> list[ActionSequence]:
        """A third each: the best of the earlier candidates, their children, and new cuts of the search's sequences."""
        config = self.config
        portfolio = self._knowledge.portfolio
        count = config.candidates // 3
        if not self._macros:
            return list(portfolio[:count])
        if len(self._macros) in (1, round(config.macros * _SECOND_SCREENING)):
            self._scores.clear()
            return [(action, *_SHORT_CLEAN_UP) for action in actions_of(SAFE_PASSES)]
        breeder = Breeder(self._knowledge.transitions(EXPLORATION, ACTIONS), rng)
        leaders = sorted(self._scores, key=self._scores.__getitem__, reverse=True)[:count]

        def cut() -> ActionSequence:
            sequence = rng.choice(portfolio)
            start = rng.randrange(max(len(sequence) - len(_SHORT_CLEAN_UP), 1))
            return sequence[start : start + rng.randint(len(_SHORT_CLEAN_UP), config.length)]

        def child() -> ActionSequence:
            parent = leaders[int(len(leaders) * rng.random() ** GREED)]
            other = rng.choice([cut(), rng.choice(leaders)])
            joined = parent[: rng.randint(1, len(parent))] + other
            return rng.choice([joined, breeder.breed(parent, leaders)])

        gambles = [(action, *cut()) for action in actions_of(RISKY_PASSES)] if self._may_be_risky else []
        return [*leaders, *(child() for _ in range(count)), *gambles, *(cut() for _ in range(count - len(gambles)))]

    def _add_macro(self) -> Mapping[str, float]:
        rng = random.Random(f"{self.seed} {len(self._macros)}")
        tamed = dict.fromkeys(map(self._tamed, self._candidates(rng)))
        candidates = [each for each in tamed if each and each not in self._macros]
        trials = self._try(candidates)
        gains = np.array([_logs(trial.before) - _logs(trial.after) for trial in trials.values()])
        if self._macros:
            most_harm, most_gain = _LIBRARY_LIMITS
            worth = gains.clip(0, most_gain) + _LIBRARY_HARM_WEIGHT * gains.clip(-most_harm, 0)
            scores = worth.mean(0) - _PASS_PRICE * np.array([len(each) for each in candidates])
            self._scores |= dict(zip(candidates, scores.tolist(), strict=True))
        else:
            scores = gains.mean(0)
        choice = int(scores.argmax())
        self._macros.append(candidates[choice])
        self._scores.pop(candidates[choice], None)
        for place, trial in trials.items():
            if trial.after[choice] <= trial.before:
                self._sequences[place] = trial.sequences[choice]
        if len(self._macros) == self.config.macros:
            self._restart_panel()
        return {"gain": gains[:, choice].clip(0).mean()}

    def _extend_order(self) -> Mapping[str, float]:
        """Harm counts for less with each step, since there is less left to lose. So the gambles come last."""
        trials = self._try(self._macros)
        most_harm, most_gain = _ORDER_LIMITS
        before = _logs([trial.before for trial in trials.values()])[:, None]
        after = _logs([trial.after for trial in trials.values()])
        lowest_before = np.minimum(self._lowest[list(trials), None], before)
        lowest = np.minimum(lowest_before, _logs([trial.lowest for trial in trials.values()]))
        gains = lowest_before - lowest
        harms = (after - lowest).clip(max=most_harm) - (before - lowest_before).clip(max=most_harm)
        progress = (len(self._order) + 1) / self.config.steps
        scores = (gains.clip(max=most_gain) - harm_weight(progress) * harms).mean(0)
        scores[self._library.held_back(len(self._order))] = -np.inf
        choice = int(scores.argmax()) if self._order else 0
        self._order.append(choice)
        self._lowest[list(trials)] = lowest[:, choice]
        for place, trial in trials.items():
            self._sequences[place] = trial.sequences[choice]
        return {"gain": gains[:, choice].mean()}

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        return self._add_macro() if len(self._macros) < self.config.macros else self._extend_order()

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        """The best prefix of the fixed order. Until that is begun, the macros are taken as they were found."""
        return self.propose(partial(_follow, [self._macros[n] for n in self._order] or self._macros), programs)

    def weights(self) -> Arrays:
        return self._library.to_weights()

    def load_weights(self, weights: Arrays) -> None:
        library = Library.from_weights(weights)
        self._macros = list(library.macros)
        self._order = list(library.order)

    def training_state(self) -> Arrays:
        return {
            "sequences": pack(self._sequences),
            "lowest": self._lowest,
            "candidates": pack(list(self._scores)),
            "scores": np.array(list(self._scores.values())),
        }

    def load_training_state(self, state: Arrays) -> None:
        self._sequences = list(unpack(state["sequences"]))
        self._lowest = state["lowest"].copy()
        self._scores = dict(zip(unpack(state["candidates"]), state["scores"].tolist(), strict=True))

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        lines = [f"{number}: {' '.join(names_of(macro))}" for number, macro in enumerate(self._macros)]
        order = " ".join(map(str, self._order))
        (folder / "macros.txt").write_text("\n".join(chain(lines, [f"order: {order}", ""])))
