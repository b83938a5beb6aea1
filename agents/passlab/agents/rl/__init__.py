"""PPO, REINFORCE and actor-critic on RLlib."""
