"""How the network plays in a vector of environments. This needs torch but not RLlib."""

from typing import Any

import numpy as np
import torch

from passlab.agents.network import Network
from passlab.envs.pooled import Info, PooledVectorEnv, complete


@torch.no_grad()
def play(network: Network, seed: int, envs: PooledVectorEnv, greedy: bool) -> list[Info]:
    """One episode in each environment, and each one's last info. An episode that cannot start has an `error`."""
    generator, pool = torch.Generator().manual_seed(seed), envs.envs[0].pool
    started = complete(pool, [env.trying_reset() for env in envs.envs], [env.lane for env in envs.envs])
    infos = [info for _, info in started]
    seen: dict[int, Any] = {index: first for index, (first, _) in enumerate(started) if first is not None}
    state = None
    while seen:
        observations = torch.from_numpy(np.stack(list(seen.values())))[:, None]
        embeddings, state = network.embed(observations, state)
        logits = network.logits(embeddings, observations)[:, 0]
        actions = logits.argmax(-1) if greedy else torch.multinomial(logits.softmax(-1), 1, generator=generator)[:, 0]
        playing = list(seen)
        works = [envs.envs[index].stepping(action) for index, action in zip(playing, actions.tolist(), strict=True)]
        for index, (seen[index], _, terminated, truncated, infos[index]) in zip(
            playing, complete(pool, works, [envs.envs[index].lane for index in playing]), strict=True
        ):
            if terminated or truncated:
                del seen[index]
        going = [index in seen for index in playing]
        state = state and (state[0][:, going], state[1][:, going])
    return infos
