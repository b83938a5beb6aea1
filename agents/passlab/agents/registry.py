"""Finds an agent by its name, or by a reference to the user's own class."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from passlab.agents.agent import Agent, Method, Step
from passlab.compilers.toolchains import find_toolchain
from passlab.errors import InputError
from passlab.plugins import Plugins
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import Settings

_BUILT_IN = {
    "actor-critic": "passlab.agents.rl.agents:ActorCritic",
    "choice-miner": "passlab.agents.descent.miner:ChoiceMiner",
    "descent": "passlab.agents.descent.agent:Descent",
    "es": "passlab.agents.evolution.agent:AnyEvolution",
    "greedy": "passlab.agents.search.greedy:GreedySearch",
    "imitation": "passlab.agents.macros.imitation:Imitation",
    "lm-ma-es": "passlab.agents.evolution.agent:Evolution",
    "macros": "passlab.agents.macros.miner:MacroMiner",
    "miner": "passlab.agents.search.miner:Miner",
    "o4": "passlab.agents.o4.policy:O4",
    "o4-cost": "passlab.agents.o4.cost_model:CostModel",
    "o4-decision-cost": "passlab.agents.decisions.cost_model:DecisionCost",
    "o4-decisions": "passlab.agents.decisions.policy:DecisionPolicy",
    "o4-samples": "passlab.agents.o4.collector:Collector",
    "o4-tokenizer": "passlab.agents.o4.tokenizer_step:TokenizerStep",
    "ppo": "passlab.agents.rl.agents:Ppo",
    "pq-bert": "passlab.agents.embeddings.predictor:Predictor",
    "probes": "passlab.agents.embeddings.probe_search:ProbeSearch",
    "reinforce": "passlab.agents.rl.agents:Reinforce",
    "rllib": "passlab.agents.rl.stock:Stock",
    "search": "passlab.agents.search.agent:Search",
    "spectra": "passlab.agents.embeddings.spectra_step:SpectraStep",
    "teacher": "passlab.agents.macros.teacher:Teacher",
    "random": "passlab.agents.search.random:RandomSearch",
}
AGENTS = Plugins("agent", _BUILT_IN)


def find(name: str) -> type[Method[Any]]:
    agent = AGENTS.load(name)
    if not (isinstance(agent, type) and issubclass(agent, Agent | Step)) or inspect.isabstract(agent):
        raise InputError(f"the agent '{name}' must be a subclass of passlab.agents.agent.Agent that defines `solve`")
    return agent


class AgentSpec(NamedTuple):
    """An agent's name with its checked config."""

    name: str
    config: Settings
    toolchain: str = DEFAULT_TOOLCHAIN

    @classmethod
    def parse(cls, data: object, toolchain: str = DEFAULT_TOOLCHAIN) -> AgentSpec:
        """From a name, or from a mapping of `name` and options. The defaults are those that suit the toolchain."""
        options = {"name": data} if isinstance(data, str) else data
        if isinstance(options, list):
            raise InputError("to compare several agents, write them as {grid_search: [greedy, random]}")
        if not isinstance(options, Mapping) or not isinstance(options.get("name"), str):
            raise InputError(f"give an agent's name, or a mapping with `name` in it: {', '.join(AGENTS.names)}")
        name = options["name"]
        method = find(name)
        if method.toolchains and find_toolchain(toolchain).kind not in method.toolchains:
            raise InputError(f"{name} needs toolchain={method.toolchains[0]}")
        config = method.Config.parse({key: value for key, value in options.items() if key != "name"}, context=toolchain)
        return cls(name, config, toolchain)

    def dump(self) -> dict[str, Any]:
        return {"name": self.name} | self.config.model_dump(mode="json")

    def build(self, pool: MeteredPool, seed: int) -> Any:
        """An `Agent` or a `Step`."""
        return find(self.name)(self.config, pool, seed)
