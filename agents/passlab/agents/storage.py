"""Weights and checkpoints: safetensors files that say what they hold, and contain no pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from passlab import plugin_files
from passlab.agents.agent import Arrays, Method
from passlab.agents.registry import AgentSpec
from passlab.compilers.toolchains import TOOLCHAINS, find_toolchain
from passlab.errors import InputError
from passlab.files import write_whole
from passlab.programs.program import DEFAULT_TOOLCHAIN

FORMAT = 1
WEIGHTS = "weights.safetensors"


def shipped(agent: str, toolchain: str = DEFAULT_TOOLCHAIN, reward: str = "") -> Path:
    """Where the weights are, if passlab comes with some for this agent. Those for the very reward come first."""
    folder = Path(__file__).with_name("trained") / find_toolchain(toolchain).kind
    for_reward = folder / reward / f"{agent}.safetensors"
    return for_reward if for_reward.exists() else folder / for_reward.name


def save(path: Path, arrays: Arrays, facts: Mapping[str, Any]) -> None:
    header = {"passlab": json.dumps({"format": FORMAT, "toolchain": find_toolchain().label, **facts})}
    write_whole(path, safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}, header))


def load(path: Path) -> tuple[Arrays, dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            facts = json.loads((file.metadata() or {})["passlab"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: not a whole file of passlab's weights ({error})") from None
    if facts["format"] > FORMAT:
        raise InputError(f"{path}: its format, {facts['format']}, is from a newer passlab; upgrade to read it")
    return arrays, facts


def save_agent(path: Path, spec: AgentSpec, agent: Method[Any]) -> None:
    toolchain = find_toolchain(spec.toolchain).label
    facts = {"agent": spec.dump(), "seed": agent.seed, "toolchain": toolchain, "reward": agent.pool.setup.reward}
    if folders := plugin_files.folders_in_use():
        facts["folders"] = folders
    if spec.toolchain in TOOLCHAINS and spec.toolchain not in TOOLCHAINS.names:
        facts["toolchain_class"] = spec.toolchain
    save(path, agent.weights(), facts)
