"""Reads a sweep back from MLflow, and compares its trials."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from scipy.special import stdtrit

from passlab.errors import InputError
from passlab.experiments.trials.exercises import SUCCESS
from passlab.tracking.runs import PARENT, SPLITS, Run, search
from passlab.tracking.store import connect

COSTS = ("passes", "cpu_seconds")
_DETAILED = 8
_SEEDS_DETAILED = 10


@dataclass
class Group:
    """The trials that differ only in their seed."""

    label: str
    runs: list[Any]
    measure: str
    """The metric that scores it, with its split."""

    def values(self, metric: str) -> list[float]:
        return [run.data.metrics[metric] for run in self.runs if metric in run.data.metrics]

    def mean(self, metric: str) -> float | None:
        return fmean(values) if (values := self.values(metric)) else None

    @property
    def split(self) -> str:
        return self.measure.partition("/")[0]

    @property
    def margin(self) -> float | None:
        """Half of Student's 95% interval for the mean score, which unlike a bootstrap holds for three seeds."""
        if len(values := self.values(self.measure)) < 2:
            return None
        return float(stdtrit(len(values) - 1, 0.975) * stdev(values) / len(values) ** 0.5)


class Effect(NamedTuple):
    parameter: str
    points: list[tuple[str, float]]
    """Each trial's value and score."""

    @property
    def numbers(self) -> list[float] | None:
        """The values, if they are all numbers."""
        try:
            return [float(value) for value, _ in self.points]
        except ValueError:
            return None


def find_sweep(reference: str | None) -> Run:
    """By its name, or its run's id or the start of that. Without one, the latest."""
    client = connect()
    for run in search(client, "params.`tune.samples` != ''", page_size=200):
        by_id = reference and len(reference) >= 8 and run.info.run_id.startswith(reference)
        if PARENT not in run.data.tags and (by_id or reference in (None, run.info.run_name)):
            return Run(client, run.info.run_id)
    raise InputError(f"there is no sweep {f'{reference!r} ' * bool(reference)}in MLflow: see `passlab ui`")


def _measure(run: Any) -> str | None:
    wanted = [f"{split}/{name}" for name in ("R", "top1") for split in reversed(SPLITS)]
    return next((metric for metric in (*wanted, SUCCESS) if metric in run.data.metrics), None)


class Comparison:
    def __init__(self, parent: Run) -> None:
        self.parent, self.sweep = parent, parent.client.get_run(parent.id)
        self.runs = sorted(parent.children(), key=lambda run: run.info.start_time)
        alike = defaultdict(list)
        for run in self.runs:
            if run.info.status == "FINISHED" and (measure := _measure(run)):
                step = run.data.tags.get("passlab.step", "")
                alike[measure, step, json.dumps({**run.data.params, "seed": ""}, sort_keys=True)].append(run)
        groups = [Group(runs[0].info.run_name.rpartition(" seed=")[0], runs, key[0]) for key, runs in alike.items()]
        self.groups = sorted(groups, key=lambda group: (group.measure, -(group.mean(group.measure) or 0)))
        self.leaders = self.groups[:_DETAILED]
        ranked = {run.info.run_id for group in groups for run in group.runs}
        self.unranked = [run for run in self.runs if run.info.run_id not in ranked]

    def _each(self, read: Any) -> list[list[Any]]:
        """What `read` gives for each trial of each leading group."""
        with ThreadPoolExecutor(4) as threads:
            return [list(threads.map(partial(read, group), group.runs[:_SEEDS_DETAILED])) for group in self.leaders]

    def curves(self) -> list[list[list[dict[str, float]]]]:
        def read(group: Group, run: Any) -> list[dict[str, float]]:
            history = Run(self.parent.client, run.info.run_id).history([group.measure, *COSTS])
            return [metrics for _, metrics in history if group.measure in metrics]

        return self._each(read)

    def programs(self) -> dict[str, tuple[int, int, dict[int, float]]]:
        """Each program's first cost, -Oz's, and by the number of each leading group its mean over the seeds."""
        client = self.parent.client

        def read(group: Group, run: Any) -> Sequence[dict[str, Any]]:
            if (name := f"{group.split}.json") not in {info.path for info in client.list_artifacts(run.info.run_id)}:
                return []
            with tempfile.TemporaryDirectory() as folder:
                return json.loads(Path(client.download_artifacts(run.info.run_id, name, folder)).read_bytes())  # type: ignore[no-any-return]

        table: dict[str, tuple[int, int, dict[int, float]]] = {}
        for number, seeds in enumerate(self._each(read)):
            costs = defaultdict(list)
            for row in (row for rows in seeds for row in rows if row["checked"] != "failed"):
                table.setdefault(row["program"], (row["unoptimized"], row["oz"], {}))
                costs[row["program"]].append(row["cost"])
            for program, each in costs.items():
                table[program][2][number] = fmean(each)
        return table

    def effects(self) -> list[Effect]:
        """Of each parameter that varies among the trials of one agent, and of the agent itself."""
        scored = [(run.data.params, run.data.metrics[group.measure]) for group in self.groups for run in group.runs]
        agents = sorted({params["agent.name"] for params, _ in scored})
        effects = [Effect("agent", [(params["agent.name"], score) for params, score in scored])]
        for agent in agents:
            own = [(params, score) for params, score in scored if params["agent.name"] == agent]
            for key in sorted({key for params, _ in own for key in params} - {"seed"}):
                title = key if len(agents) == 1 else f"{agent}: {key}"
                effects.append(Effect(title, [(params[key], score) for params, score in own if key in params]))
        return [effect for effect in effects if len({value for value, _ in effect.points}) > 1]

    def usage(self) -> list[tuple[int, dict[str, float]]]:
        return self.parent.history(["pool/sandboxes", "pool/busy", "pool/sandbox_seconds"])
