"""Finds the agent that a user's word means: a name, a file of weights, an MLflow run or a registered model."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from passlab.agents import registry, storage
from passlab.agents.agent import Agent, Arrays, Step
from passlab.agents.registry import AgentSpec
from passlab.compilers.jobs import MeteredPool
from passlab.errors import InputError
from passlab.tracking.models import RUN_REFERENCE, download_from_model, download_from_run


class Policy(NamedTuple):
    """An agent that is ready to solve programs."""

    spec: AgentSpec
    weights: Arrays

    @property
    def takes_budget(self) -> bool:
        return "budget" in type(self.spec.config).model_fields

    def with_options(self, options: Mapping[str, Any]) -> "Policy":
        return self._replace(spec=AgentSpec.parse(self.spec.dump() | dict(options)))

    def build(self, pool: MeteredPool, seed: int) -> Agent[Any]:
        agent = self.spec.build(pool, seed)
        if self.weights:
            agent.load_weights(self.weights)
        return agent


def _read(path: Path) -> tuple[AgentSpec, Arrays]:
    weights, facts = storage.load(path)
    return AgentSpec.parse(facts.get("agent")), weights


def find_weights(name: str) -> tuple[AgentSpec, Arrays]:
    if name in registry.names():
        if not registry.find(name).learns:
            return AgentSpec.parse(name), {}
        if not storage.shipped(name).exists():
            raise InputError(
                f"passlab ships no trained {name} agent: train one with `passlab run`, and give its run's id"
            )
        return _read(storage.shipped(name))
    if os.path.isfile(name):  # noqa: PTH113
        return _read(Path(name))
    with tempfile.TemporaryDirectory() as folder:
        if name.startswith("models:/"):
            return _read(download_from_model(name.removeprefix("models:/"), storage.WEIGHTS, Path(folder)))
        if match := RUN_REFERENCE.fullmatch(name):
            return _read(download_from_run(match[1], storage.WEIGHTS, Path(folder)))
    choices = f"{', '.join(registry.names())}, a run's id, models:/NAME@ALIAS or a file of weights"
    raise InputError(f"unknown agent '{name}': give {choices}")


def find_policy(name: str) -> Policy:
    spec, weights = find_weights(name)
    if issubclass(registry.find(spec.name), Step):
        raise InputError(f"{spec.name} is a step of a pipeline, and chooses no passes: give an agent that does")
    return Policy(spec, weights)


def read_policy(path: Path) -> Policy:
    return find_policy(str(path.absolute()))
