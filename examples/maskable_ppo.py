"""Trains MaskablePPO from Stable-Baselines3's contrib package, and plays it on a program that it has not seen.

It needs `pip install sb3-contrib`. Its 1,024 steps take seconds: give it a hundred times as many for a good policy.
"""

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env

from passlab.compilers.passes import REDUCING_PASSES

ID = "passlab.envs:passlab/PhaseOrdering-v0"
RULES = {"actions": REDUCING_PASSES, "observation": "autophase_norm", "history": True, "max_steps": 16}

torch.set_num_threads(1)  # The network is small, and the sandboxes need the cores.
envs = make_vec_env(ID, n_envs=2, seed=0, env_kwargs={"programs": "builtin-train:4", "render_mode": None, **RULES})
model = MaskablePPO("MlpPolicy", envs, n_steps=128, n_epochs=4, learning_rate=3e-3, gamma=0.9, seed=0, device="cpu")
model.learn(total_timesteps=1024)
envs.close()

with gymnasium.make(ID, programs="builtin-test/lru_cache", **RULES) as env:
    observation, start = env.reset()
    terminated = truncated = False
    while not (terminated or truncated):
        action, _ = model.predict(observation, action_masks=env.unwrapped.action_masks(), deterministic=True)
        observation, _, terminated, truncated, info = env.step(action)
    print(*env.unwrapped.passes)
    print(f"{start['cost']} instructions became {info['cost']}, and -Oz leaves {info['oz']}")
