"""Finds the agent that a user's word means: a name, a file of weights, an MLflow run or a registered model."""

import logging
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from passlab.agents import registry, storage
from passlab.agents.agent import Agent, Arrays, Step
from passlab.agents.registry import AgentSpec
from passlab.compilers.setups import SetupConfig
from passlab.errors import InputError
from passlab.programs.program import toolchain_name
from passlab.sandbox.metered_pool import MeteredPool
from passlab.tracking.models import RUN_REFERENCE, download_from_model, download_from_run

logger = logging.getLogger(__name__)


class Policy(NamedTuple):
    """An agent that is ready to solve programs."""

    spec: AgentSpec
    weights: Arrays
    toolchain: str | None = None
    """The one that it was trained on, if it was trained."""
    reward: str | None = None
    """The one that it was trained to lower, if its weights say."""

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


def read_policy(path: Path) -> Policy:
    weights, facts = storage.load(path)
    return Policy(AgentSpec.parse(facts.get("agent")), weights, facts["toolchain"], facts.get("reward"))


def find_weights(name: str) -> Policy:
    if name in registry.AGENTS.names:
        if not registry.find(name).learns:
            return Policy(AgentSpec.parse(name), {})
        if not storage.shipped(name).exists():
            raise InputError(
                f"passlab ships no trained {name} agent: train one with `passlab run`, and give its run's id"
            )
        return read_policy(storage.shipped(name))
    if os.path.isfile(name):  # noqa: PTH113
        return read_policy(Path(name))
    with tempfile.TemporaryDirectory() as folder:
        if name.startswith("models:/"):
            return read_policy(download_from_model(name.removeprefix("models:/"), storage.WEIGHTS, Path(folder)))
        if match := RUN_REFERENCE.fullmatch(name):
            return read_policy(download_from_run(match[1], storage.WEIGHTS, Path(folder)))
    choices = f"{', '.join(registry.AGENTS.names)}, a run's id, models:/NAME@ALIAS or a file of weights"
    raise InputError(f"unknown agent '{name}': give {choices}")


def find_policy(name: str, setup: SetupConfig | None = None) -> Policy:
    """Raises InputError unless it chooses passes, and does so for the setup's toolchain."""
    policy, setup = find_weights(name), setup or SetupConfig()
    if issubclass(registry.find(policy.spec.name), Step):
        raise InputError(f"{policy.spec.name} is a step of a pipeline, and chooses no passes: give an agent that does")
    if policy.toolchain not in (None, wanted := toolchain_name(setup.compiler)):
        raise InputError(
            f"{name} is a policy for {policy.toolchain}, and cannot be used with {wanted}: "
            "choose its toolchain in `passlab evaluate`, or train one for this toolchain"
        )
    if policy.reward not in (None, setup.reward):
        logger.warning("%s was trained for --reward %s, and is used for %s", name, policy.reward, setup.reward)
    return policy._replace(spec=policy.spec.on(setup.toolchain))
