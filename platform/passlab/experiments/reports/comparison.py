"""Reads a sweep back from MLflow: its rankings, and the details of its leading trials."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from passlab.errors import InputError
from passlab.experiments.reports.ranking import Group, rank
from passlab.redaction import mask_settings
from passlab.tracking.runs import PARENT, Run, search
from passlab.tracking.store import connect

COSTS = {"passes": "passes run", "cpu_seconds": "CPU seconds"}
"""The metrics that say what a trial has spent, with their titles."""
CAUTION_TAG = "passlab.caution"
_LEADERS = 8
_SEEDS_OF_A_LEADER = 10
_SHORTEST_ID = 8


class Effect(NamedTuple):
    """How the score goes with one parameter."""

    parameter: str
    points: list[tuple[str, float]]
    """Each trial's value of the parameter, and its score."""

    @property
    def numbers(self) -> list[float] | None:
        """The values, if they are all numbers."""
        try:
            return [float(value) for value, _ in self.points]
        except ValueError:
            return None


@dataclass
class ProgramCosts:
    """What the leading groups reached on one program."""

    unoptimized: int
    oz: int
    reached: dict[Group, float] = field(default_factory=dict)
    """The mean over each group's seeds, in which a failure counts as -Oz's cost."""
    failed: set[Group] = field(default_factory=set)

    @property
    def winners(self) -> list[Group]:
        """The groups with the lowest cost, if that is below -Oz's."""
        lowest = min(self.reached.values())
        return [group for group, cost in self.reached.items() if cost == lowest < self.oz]


def find_sweep(reference: str | None) -> Run:
    """The sweep with this name, or whose run's id starts so. Without a reference, the latest sweep."""
    client = connect()
    names = []
    for run in search(client, "params.`tune.samples` != ''", page_size=200):
        by_id = reference and len(reference) >= _SHORTEST_ID and run.info.run_id.startswith(reference)
        if PARENT in run.data.tags:
            continue
        if by_id or reference in (None, run.info.run_name):
            return Run(client, run.info.run_id)
        names.append(run.info.run_name)
    if reference and (close := get_close_matches(reference, names, n=1)):
        raise InputError(f"there is no sweep {reference!r} in MLflow: did you mean {close[0]!r}?")
    what = f"sweep {reference!r}" if reference else "sweep"
    raise InputError(f"there is no {what} in MLflow: see `passlab ui`")


def parameters_of(run: Any) -> dict[str, Any]:
    """A run's parameters as the values that they were, without any secret that an earlier passlab recorded."""
    parameters = {}
    for key, text in run.data.params.items():
        try:
            parameters[key] = mask_settings(json.loads(text))
        except ValueError:
            parameters[key] = mask_settings(text)
    return parameters


class Comparison:
    """The details are of the leaders, which are the first groups of the first ranking."""

    def __init__(self, parent: Run) -> None:
        self.parent = parent
        self.sweep = parent.client.get_run(parent.id)
        self.caution: str = self.sweep.data.tags.get(CAUTION_TAG, "")
        self.runs = sorted(parent.children(), key=lambda run: run.info.start_time)
        self.rankings = rank(self.runs)
        self.leaders = self.rankings[0].groups[:_LEADERS] if self.rankings else []
        ranked = {run.info.run_id for ranking in self.rankings for group in ranking.groups for run in group.runs}
        self.unranked = [run for run in self.runs if run.info.run_id not in ranked]

    def _read_leaders[T](self, read: Callable[[Run], T]) -> dict[Group, list[T]]:
        """What `read` gives for each seed of each leader."""
        seeds = {
            group: [Run(self.parent.client, run.info.run_id) for run in group.runs[:_SEEDS_OF_A_LEADER]]
            for group in self.leaders
        }
        with ThreadPoolExecutor(4) as threads:
            return {group: list(threads.map(read, runs)) for group, runs in seeds.items()}

    @cached_property
    def curves(self) -> dict[Group, list[list[dict[str, float]]]]:
        """For each seed of each leader, its score and its costs at each evaluation."""

        def read(run: Run) -> list[dict[str, float]]:
            metric = self.rankings[0].metric
            return [metrics for _, metrics in run.history([metric, *COSTS]) if metric in metrics]

        return self._read_leaders(read)

    def _read_results(self, run: Run) -> list[dict[str, Any]]:
        name = f"{self.rankings[0].split}.json"
        if name not in {info.path for info in run.client.list_artifacts(run.id)}:
            return []
        with tempfile.TemporaryDirectory() as folder:
            return list(json.loads(Path(run.client.download_artifacts(run.id, name, folder)).read_bytes()))

    @cached_property
    def programs(self) -> dict[str, ProgramCosts]:
        programs: dict[str, ProgramCosts] = {}
        for group, seeds in self._read_leaders(self._read_results).items():
            costs = defaultdict(list)
            for result in (result for results in seeds for result in results):
                program = programs.setdefault(result["program"], ProgramCosts(result["unoptimized"], result["oz"]))
                if result["checked"] == "failed":
                    program.failed.add(group)
                costs[result["program"]].append(program.oz if result["checked"] == "failed" else result["cost"])
            for name, each in costs.items():
                programs[name].reached[group] = fmean(each)
        return programs

    @cached_property
    def p_values(self) -> dict[tuple[Group, Group], float]:
        """For each pair of leaders that share two or more programs, the paired test's p-value."""
        found = {}
        for first, second in combinations(self.leaders, 2):
            differences = [
                (program.reached[first] - program.reached[second]) / max(program.oz, 1)
                for program in self.programs.values()
                if first in program.reached and second in program.reached
            ]
            if len(differences) >= 2:
                found[first, second] = found[second, first] = paired_p_value(differences)
        return found

    @cached_property
    def effects(self) -> list[Effect]:
        """The effect of the agent, and of each parameter that varies among the trials of one agent."""
        groups = self.rankings[0].groups if self.rankings else []
        by_agent = defaultdict(list)
        for group in groups:
            for run in group.runs:
                by_agent[run.data.params["agent.name"]].append((run.data.params, run.data.metrics[group.metric]))
        effects = [Effect("agent", [(agent, score) for agent, trials in by_agent.items() for _, score in trials])]
        ignored = {"seed", *self.caution.split()[:1]}  # a caution starts with the parameter that has no effect
        for agent, trials in sorted(by_agent.items()):
            for key in sorted({key for params, _ in trials for key in params} - ignored):
                title = key if len(by_agent) == 1 else f"{agent}: {key}"
                effects.append(Effect(title, [(params[key], score) for params, score in trials if key in params]))
        return [effect for effect in effects if len({value for value, _ in effect.points}) > 1]

    @cached_property
    def usage(self) -> list[tuple[int, dict[str, float]]]:
        """The pool's size and how busy it was, by the second."""
        history = self.parent.history(["pool/sandboxes", "pool/busy", "pool/sandbox_seconds"])
        # An earlier passlab could record a share above 1.
        return [(second, metrics | {"pool/busy": min(metrics["pool/busy"], 1)}) for second, metrics in history]


def paired_p_value(differences: list[float]) -> float:
    """Wilcoxon's two-sided signed-rank test of whether paired differences are centred on zero."""
    from scipy.stats import wilcoxon

    unequal = [difference for difference in differences if difference]
    return float(wilcoxon(unequal).pvalue) if len(unequal) > 1 else 1.0
