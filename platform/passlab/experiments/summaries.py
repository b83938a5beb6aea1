"""What is known about a trial, for the display and the plots."""

from dataclasses import dataclass, field

from passlab.experiments.config import TrialConfig
from passlab.experiments.exercises import SUCCESS, Metrics
from passlab.experiments.training import History

STAGE_COLUMNS = ("trial", ">seed", "stage", ">episodes", ">success", "of the last policy")


@dataclass
class TrialSummary:
    run_id: str
    label: str
    """The agent's name and the values that the sweep chose for it. Trials that differ only in seed share it."""
    config: TrialConfig
    status: str = "running"
    """Then: finished, stopped (by the scheduler), failed or interrupted."""
    error: str = ""
    history: History = field(default_factory=list)

    @property
    def latest(self) -> Metrics:
        return self.history[-1][1] if self.history else {}

    @property
    def split(self) -> str:
        """The most held-out split that the trial has."""
        return "test" if self.config.test else "validation" if self.config.validation else "train"

    @property
    def score(self) -> float | None:
        return self.latest.get(f"{self.split}/R", self.latest.get(SUCCESS))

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

    def series(self, metric: str, against: str = "iteration") -> tuple[list[float], list[float]]:
        points = [(metrics[against], metrics[metric]) for _, metrics in self.history if metric in metrics]
        return [x for x, _ in points], [y for _, y in points]
