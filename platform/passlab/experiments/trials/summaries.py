"""What is known about a trial, for the display and the plots."""

import math
from dataclasses import dataclass, field
from itertools import groupby

from passlab.agents import registry
from passlab.agents.agent import Step
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.trials.exercises import SUCCESS, Metrics
from passlab.experiments.trials.training import History

STAGE_COLUMNS = ("trial", ">seed", "stage", ">episodes", ">success", "of the last policy")
SCHEDULE_COLUMNS = ("trial", ">seed", "stage", ">best fitness", ">R at its end", ">seconds", ">CPU s")
_FITNESS = "fitness/best"
_POINTS_KEPT = 50


def measure_of(config: TrialConfig, metric: str = "R") -> str:
    """What a trial is judged by. It is `metric`, unless the agent is a step with an objective of its own."""
    agent = registry.find(config.last_agent.name)
    return agent.objective if issubclass(agent, Step) else metric


def objective(config: TrialConfig, metric: str, latest: Metrics) -> float:
    """What Tune maximises. It never comes from the test programs."""
    measure = measure_of(config, metric)
    value = latest.get(f"{'validation' if config.validation else 'train'}/{measure.lstrip('-')}", latest.get(SUCCESS))
    return -math.inf if value is None else -value if measure.startswith("-") else value


def headlines(history: History, split: str) -> History:
    """The scores again, with what they cost as the step, so that MLflow's charts compare unlike agents fairly."""
    return [
        (int(scale * metrics[cost]), {f"{axis}/{name}": metrics[f"{split}/{name}"] for name in ("R", "M")})
        for axis, cost, scale in (("by_passes", "passes", 1), ("by_cpu_ms", "cpu_seconds", 1000))
        for _, metrics in history
        if f"{split}/R" in metrics
    ]


@dataclass
class TrialSummary:
    key: str
    """Names the trial within its sweep, the same in every attempt."""
    label: str
    """The agent's name and the values that the sweep chose for it. Trials that differ only in seed share it."""
    config: TrialConfig
    status: str = "running"
    """Then: finished, stopped (by the scheduler), failed or interrupted."""
    error: str = ""
    history: History = field(default_factory=list)
    run_id: str = ""
    """Empty until MLflow has answered."""
    set_aside: dict[str, str] = field(default_factory=dict)

    @property
    def latest(self) -> Metrics:
        return self.history[-1][1] if self.history else {}

    @property
    def split(self) -> str:
        """The most held-out split that the trial has."""
        return "test" if self.config.test else "validation" if self.config.validation else "train"

    @property
    def score(self) -> float | None:
        return self.latest.get(f"{self.split}/{measure_of(self.config).lstrip('-')}", self.latest.get(SUCCESS))

    def thin_out(self) -> None:
        """Keeps what the sweep's figures need, so that a long sweep's memory does not grow with its iterations."""
        stride, stages = 1 + len(self.history) // _POINTS_KEPT, [metrics["stage"] for _, metrics in self.history]
        evaluated = [n for n, (_, metrics) in enumerate(self.history) if "train/R" in metrics or SUCCESS in metrics]
        ends = {stage: n for n, stage in enumerate(stages)}.values()
        by_fitness = sorted(range(len(stages)), key=lambda n: self.history[n][1].get(_FITNESS, -math.inf))
        fittest = {stages[n]: n for n in by_fitness}.values()
        kept = {*range(0, len(stages), stride), *evaluated[:: 1 + len(evaluated) // _POINTS_KEPT], *ends, *fittest}
        self.history = [self.history[n] for n in sorted(kept)]

    def stage_rows(self) -> list[list[str]]:
        """How each synthesis stage ended, under STAGE_COLUMNS."""
        rows = []
        for stage, metrics in {int(m["stage"]): m for _, m in self.history if SUCCESS in m}.items():
            others = {k.removeprefix("synthesis/"): v for k, v in metrics.items() if k.startswith("synthesis/")}
            success = others.pop("success")
            rest = ", ".join(f"{name.replace('_', ' ')} {value:.3g}" for name, value in others.items())
            where = self.label, str(self.config.seed), self.config.stages[stage].title
            rows.append([*where, f"{metrics['episodes']:.0f}", f"{success:.1%}", rest])
        return rows

    def schedule_rows(self) -> list[list[str]]:
        """How each stage went, under SCHEDULE_COLUMNS, if the trial trained on several sets of programs in turn."""
        if len(self.config.schedule) < 2:
            return []
        rows = []
        before = {"seconds": 0.0, "cpu_seconds": 0.0}
        for stage, group in groupby((metrics for _, metrics in self.history), lambda metrics: int(metrics["stage"])):
            points = list(group)
            end = points[-1]
            fitness = max((point[_FITNESS] for point in points if _FITNESS in point), default=None)
            scores = ["" if score is None else f"{score:.4f}" for score in (fitness, end.get("train/R"))]
            costs = [f"{end[name] - before[name]:.0f}" for name in ("seconds", "cpu_seconds")]
            rows.append([self.label, str(self.config.seed), self.config.stages[stage].title, *scores, *costs])
            before = end
        return rows

    @property
    def shown_metrics(self) -> dict[str, float]:
        """What to print of a pipeline's step: the metrics that it chooses, or else its objective."""
        step = registry.find(self.config.last_agent.name)
        if not issubclass(step, Step):
            return {}
        splits = ("validation", "test") if step.shown and self.config.held_out else (self.split,)
        names = [f"{split}/{name}" for split in splits for name in step.shown or [step.objective.lstrip("-")]]
        return {name: self.latest[name] for name in names if name in self.latest}

    def series(self, metric: str, against: str = "iteration") -> tuple[list[float], list[float]]:
        points = [(metrics[against], metrics[metric]) for _, metrics in self.history if metric in metrics]
        return [x for x, _ in points], [y for _, y in points]
