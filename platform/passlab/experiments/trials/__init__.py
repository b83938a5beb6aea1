"""One trial: training, evaluating and checkpointing an agent."""
