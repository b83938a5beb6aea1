"""Marks a sweep's best trials in MLflow: by aliases in the model registry, and on the sweep's own run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from passlab.agents import registry
from passlab.agents.agent import Step
from passlab.experiments.trials.exercises import SUCCESS
from passlab.experiments.trials.summaries import TrialSummary, measure_of, objective
from passlab.tracking import models
from passlab.tracking.runs import Run

BEST = "best"


def best_of(trials: Iterable[TrialSummary], metric: str) -> TrialSummary:
    """The trial that Tune would choose, which is never by the test programs."""
    return max(trials, key=lambda trial: (objective(trial.config, metric, trial.latest), trial.key))


def is_policy(trial: TrialSummary) -> bool:
    """Whether the trial has ended with trained weights that choose passes, and so can be a registered model."""
    agent = registry.find(trial.config.last_agent.name)
    chooses_passes = not issubclass(agent, Step) and not trial.config.stages[-1].environment
    return trial.status in ("finished", "stopped") and agent.learns and agent.keeps_weights() and chooses_passes


def measure_on(split: str, trial: TrialSummary, metric: str = "R") -> str:
    """The name of the metric that judges a trial on a split, with a minus sign in front if lower is better."""
    if trial.config.stages[-1].environment:
        return SUCCESS
    measure = measure_of(trial.config, metric)
    return f"-{split}/{measure[1:]}" if measure.startswith("-") else f"{split}/{measure}"


def _describe(trial: TrialSummary, *measures: str) -> str:
    names = dict.fromkeys(measure.lstrip("-") for measure in measures)
    scores = ", with ".join(f"{name} {trial.latest[name]:.4f}" for name in names if name in trial.latest)
    return f"{scores}: {trial.label[:200]} seed={trial.config.seed}"


def _why_best(trial: TrialSummary, metric: str) -> str:
    chosen_on = measure_on("validation" if trial.config.validation else "train", trial, metric)
    return f"chosen on {_describe(trial, chosen_on, measure_on(trial.split, trial))}"


def register(run: Run, model: str, trial: TrialSummary) -> str:
    """Makes the trial a version of the sweep's model, and gives the version's number."""
    measure = measure_on(trial.split, trial)
    tags = {"agent": trial.config.last_agent.name, "seed": str(trial.config.seed), "scored_by": measure}
    if trial.score is not None:
        tags["score"] = f"{trial.score:.4f}"
    return models.register(run, model, tags, _describe(trial, measure))


def record(parent: Run, model: str, trials: Sequence[TrialSummary], runs: Mapping[str, Run], metric: str) -> None:
    """`trials` are those of the sweep's last step, and `runs` has their runs by key."""
    candidates = defaultdict(list)
    for trial in filter(is_policy, trials):
        alias = re.sub(r"[^\w-]", "-", trial.config.last_agent.name, flags=re.ASCII)[-200:]
        if alias == BEST or models.is_reserved_alias(alias):
            alias += "-agent"
        candidates[alias].append(trial)
        candidates[BEST].append(trial)
    for alias, members in candidates.items():
        best = best_of(members, metric)
        parent.client.set_registered_model_alias(model, alias, register(runs[best.key], model, best))
        if alias == BEST:
            parent.client.update_registered_model(model, f"`@{BEST}` was {_why_best(best, metric)}")

    # MLflow's table shows a sweep folded up, so its own row says how it did.
    if scored := [trial for trial in trials if trial.score is not None and trial.status != "failed"]:
        best = best_of(scored, metric)
        sign = -1 if measure_on(best.split, best).startswith("-") else 1
        leader = max(scored, key=lambda trial: (sign * (trial.score or 0), trial is best))
        parent.log([(0, {"best/score": best.score or 0, "leader/score": leader.score or 0})])
        parent.client.set_tag(parent.id, BEST, _why_best(best, metric))
        parent.client.set_tag(parent.id, "leader", _describe(leader, measure_on(leader.split, leader)))
