"""Groups a sweep's runs by config, and ranks the groups by their mean score."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from passlab.experiments.scoring.statistics import margin_of
from passlab.experiments.trials.exercises import SUCCESS
from passlab.tracking.runs import SPLITS

MEASURE_TAG = "passlab.measure"
"""The metric that scores a trial's run, with a minus sign in front if lower is better."""
BASELINE_TAG = "passlab.baseline"
STEP_TAG = "passlab.step"

_GIVEN_NAME = re.compile(r"(?:#\d+ )?(.+) seed=\d+", re.DOTALL)
_UNITS = {"size": "bytes", "runtime": "microseconds"}


def format_score(score: float) -> str:
    """Four decimals, or four significant digits for a small score such as an error."""
    return f"{score:#.4g}" if 0 < abs(score) < 0.1 else f"{score:.4f}"


def run_name(number: int, label: str, seed: int) -> str:
    """A trial's name in MLflow. Its number comes first, since the UI cuts names short."""
    return f"#{number} {label[:200]} seed={seed}"


def label_of(runs: Iterable[Any]) -> str:
    """What runs of one config are called: the name that a user has given one of them, or else their common label."""
    label = ""
    for run in runs:
        if not (given := _GIVEN_NAME.fullmatch(run.info.run_name)):
            return str(run.info.run_name)
        label = given[1]
    return label


def measure_of_run(run: Any) -> str:
    """The run's MEASURE_TAG, or nothing if it has no score. An earlier passlab set no such tag."""
    usual = [f"{split}/{name}" for name in ("R", "top1") for split in reversed(SPLITS)]
    candidates = [run.data.tags.get(MEASURE_TAG, ""), *usual, SUCCESS]
    return next((measure for measure in candidates if measure.lstrip("-") in run.data.metrics), "")


@dataclass(eq=False)
class Group:
    """The runs of trials that differ only in their seed."""

    runs: list[Any]
    metric: str
    """The metric that scores them, such as test/R."""

    @property
    def label(self) -> str:
        return label_of(self.runs)

    def values(self, metric: str) -> list[float]:
        return [run.data.metrics[metric] for run in self.runs if metric in run.data.metrics]

    def mean(self, metric: str) -> float | None:
        values = self.values(metric)
        return fmean(values) if values else None

    @cached_property
    def score(self) -> float:
        return fmean(self.values(self.metric))

    @property
    def margin(self) -> float | None:
        """Half of the 95% interval for the mean score."""
        return margin_of(self.values(self.metric))


@dataclass(eq=False)
class Ranking:
    """Groups whose scores can be compared, best first: those of one pipeline step, measure and reward."""

    step: int
    metric: str
    lower_is_better: bool
    reward: str
    groups: list[Group]

    @property
    def split(self) -> str:
        return self.metric.partition("/")[0]

    @property
    def unit(self) -> str:
        return _UNITS.get(self.reward, self.reward)

    @property
    def baseline(self) -> str:
        """What has an R of 1, such as -Oz."""
        return str(self.groups[0].runs[0].data.tags.get(BASELINE_TAG, "-Oz"))

    @cached_property
    def places(self) -> list[str]:
        """Each group's place. Groups whose scores are equal as printed share one, which is marked as in `2=`."""
        scores = [format_score(group.score) for group in self.groups]
        counts = Counter(scores)
        first: dict[str, int] = {}
        for place, score in enumerate(scores, 1):
            first.setdefault(score, place)
        return [f"{first[score]}=" if counts[score] > 1 else str(first[score]) for score in scores]


def rank(runs: Iterable[Any]) -> list[Ranking]:
    """The rankings of the runs that have finished with a score, the last pipeline step's first."""
    comparable: defaultdict[tuple[int, str, str], defaultdict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.info.status == "FINISHED" and (measure := measure_of_run(run)):
            step = int(run.data.tags.get(STEP_TAG, 0))
            config = json.dumps({**run.data.params, "seed": ""}, sort_keys=True)
            comparable[step, measure, run.data.params.get("reward", "")][config].append(run)
    rankings = []
    for (step, measure, reward), alike in comparable.items():
        metric = measure.lstrip("-")
        lower_is_better = measure != metric
        groups = [Group(seeds, metric) for seeds in alike.values()]
        groups.sort(key=lambda group: float(format_score(group.score)), reverse=not lower_is_better)
        rankings.append(Ranking(step, metric, lower_is_better, reward, groups))
    return sorted(rankings, key=lambda ranking: (-ranking.step, ranking.metric, ranking.reward))
