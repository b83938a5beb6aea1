"""The agents that train on RLlib."""
