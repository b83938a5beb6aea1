"""Finds agents by name. Another package adds one through the entry point."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from passlab.agents.agent import Agent
from passlab.compilers.clang.installation import CURRENT
from passlab.compilers.episodes import Actions
from passlab.compilers.setups import DEFAULT_TOOLCHAIN
from passlab.errors import InputError
from passlab.plugins import Plugins
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import Settings

_BUILT_IN = {
    "actor-critic": "passlab.agents.rl.agents:ActorCritic",
    "choice-miner": "passlab.agents.descent.miner:ChoiceMiner",
    "greedy": "passlab.agents.search.greedy:GreedySearch",
    "lm-ma-es": "passlab.agents.evolution.agent:Evolution",
    "miner": "passlab.agents.search.miner:Miner",
    "o4": "passlab.agents.o4.policy:O4",
    "o4-cost": "passlab.agents.o4.cost:CostModel",
    "o4-samples": "passlab.agents.o4.collector:Collector",
    "o4-tokenizer": "passlab.agents.o4.vocabulary:Vocabulary",
    "ppo": "passlab.agents.rl.agents:Ppo",
    "pq-bert": "passlab.agents.embeddings.predictor:Predictor",
    "probes": "passlab.agents.embeddings.prober:Prober",
    "reinforce": "passlab.agents.rl.agents:Reinforce",
    "search": "passlab.agents.search.agent:Search",
    "spectra": "passlab.agents.embeddings.labeller:Labeller",
    "random": "passlab.agents.search.random:RandomSearch",
}


AGENTS = Plugins("agent", _BUILT_IN)


@functools.cache
def find(name: str) -> type[Agent[Any]]:
    agent = AGENTS.load(name)
    if not (isinstance(agent, type) and issubclass(agent, Agent)) or inspect.isabstract(agent):
        raise InputError(f"the agent '{name}' must be a subclass of passlab.agents.agent.Agent that defines `solve`")
    return agent


class AgentSpec(NamedTuple):
    """An agent's name with its checked config."""

    name: str
    config: Settings

    @classmethod
    def parse(cls, data: object) -> "AgentSpec":
        """From a name, or from a mapping of `name` and options."""
        options = {"name": data} if isinstance(data, str) else data
        if not isinstance(options, Mapping) or not isinstance(options.get("name"), str):
            raise InputError(f"give an agent's name, or a mapping with `name` in it: {', '.join(AGENTS.names)}")
        name = options["name"]
        return cls(name, find(name).Config.parse({key: value for key, value in options.items() if key != "name"}))

    def on(self, toolchain: str) -> "AgentSpec":
        """With the defaults that suit the toolchain. Raises InputError if the agent cannot work on it."""
        kind = DEFAULT_TOOLCHAIN if toolchain == DEFAULT_TOOLCHAIN else CURRENT
        if kind not in find(self.name).toolchains:
            raise InputError(f"{self.name} needs toolchain={find(self.name).toolchains[0]}")
        return self._replace(config=self.config.on(toolchain)) if isinstance(self.config, Actions) else self

    def dump(self) -> dict[str, Any]:
        return {"name": self.name} | self.config.model_dump(mode="json")

    def build(self, pool: MeteredPool, seed: int) -> Agent[Any]:
        return find(self.name)(self.config, pool, seed)
