"""Finds the agent that a user's word means: a name, a file of weights, an MLflow run or a registered model."""

import logging
import os
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from passlab import plugin_files
from passlab.agents import registry, storage
from passlab.agents.agent import Agent, Arrays, Step
from passlab.agents.registry import AgentSpec
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import find_toolchain, toolchain_labelled
from passlab.errors import InputError
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.sandbox.metered_pool import MeteredPool
from passlab.tracking.models import RUN_REFERENCE, download_from_model, download_from_run

logger = logging.getLogger(__name__)


class Policy(NamedTuple):
    """An agent that is ready to solve programs."""

    spec: AgentSpec
    weights: Arrays
    reward: str | None = None
    """The one that it was trained to lower, if its weights say."""

    @property
    def takes_budget(self) -> bool:
        return "budget" in type(self.spec.config).model_fields

    def with_options(self, options: Mapping[str, Any]) -> Policy:
        return self._replace(spec=AgentSpec.parse(self.spec.dump() | dict(options), self.spec.toolchain))

    def build(self, pool: MeteredPool, seed: int) -> Agent[Any]:
        agent: Agent[Any] = self.spec.build(pool, seed)
        if self.weights:
            agent.load_weights(self.weights)
        return agent


def read_policy(path: Path, toolchain: str | None = None, title: str = "") -> Policy:
    """Raises InputError if the weights are for another toolchain than the given one. `title` names them there."""
    weights, facts = storage.load(path)
    plugin_files.search_also(facts.get("folders", ()))
    trained_on = facts["toolchain"]
    toolchain = toolchain or facts.get("toolchain_class") or toolchain_labelled(trained_on).name
    if trained_on != (wanted := find_toolchain(toolchain).label):
        raise InputError(
            f"{title or path} is a policy for {trained_on}, and cannot be used with {wanted}: "
            "choose its toolchain with --toolchain, or train one for this toolchain"
        )
    spec = AgentSpec.parse(facts.get("agent"), toolchain)
    method = registry.find(spec.name)
    if issubclass(method, Agent) and method.learns and not method.keeps_weights():
        raise InputError(f"{spec.name} has kept nothing of its training: define its `weights`, and train it again")
    return Policy(spec, weights, facts.get("reward"))


def find_weights(name: str, toolchain: str = DEFAULT_TOOLCHAIN, reward: str = "") -> Policy:
    read = partial(read_policy, toolchain=toolchain, title=name)
    if name in registry.AGENTS:
        if not registry.find(name).learns:
            return Policy(AgentSpec.parse(name, toolchain), {})
        if not storage.shipped(name, toolchain, reward).exists():
            raise InputError(
                f"passlab ships no trained {name} agent for toolchain={toolchain}: "
                "train one with `passlab run`, and give its run's id"
            )
        return read(storage.shipped(name, toolchain, reward))
    if os.path.isfile(name):  # noqa: PTH113
        return read(Path(name))
    with tempfile.TemporaryDirectory() as folder:
        if name.startswith("models:/"):
            return read(download_from_model(name.removeprefix("models:/"), storage.WEIGHTS, Path(folder)))
        if match := RUN_REFERENCE.fullmatch(name):
            return read(download_from_run(match[1], storage.WEIGHTS, Path(folder)))
    choices = (
        f"{', '.join(registry.AGENTS.names)}, my_file.py:Class, a run's id, models:/NAME@ALIAS or a file of weights"
    )
    raise InputError(f"unknown agent '{name}': give {choices}")


def find_policy(name: str, setup: SetupConfig | None = None) -> Policy:
    """Raises InputError unless it chooses passes, and does so for the setup's toolchain."""
    setup = setup or SetupConfig()
    policy = find_weights(name, setup.toolchain, setup.reward)
    if issubclass(registry.find(policy.spec.name), Step):
        raise InputError(f"{policy.spec.name} is a step of a pipeline, and chooses no passes: give an agent that does")
    if policy.reward not in (None, setup.reward):
        logger.warning("%s was trained for --reward %s, and is used for %s", name, policy.reward, setup.reward)
    return policy
