"""Builds and trains one step of a pipeline, without a sweep."""

from passlab.agents.registry import AgentSpec
from passlab.sandbox.metered_pool import MeteredPool


def begun(options, pool, inheritance, splits):
    agent = AgentSpec.parse(options).build(MeteredPool(pool), 0)
    agent.begin(inheritance, splits)
    return agent


def trained(options, pool, inheritance, splits):
    agent = begun(options, pool, inheritance, splits)
    while not agent.finished:
        agent.train(splits["train"])
    return agent
