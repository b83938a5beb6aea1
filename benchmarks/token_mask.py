"""How much of stage 1's validity comes from the mask: what an untrained policy gets with it and without."""

from passlab.agents.registry import AgentSpec
from passlab.envs.synthesis.tasks import TokenConfig
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Sandbox

if __name__ == "__main__":
    with Sandbox() as sandbox:
        agent = AgentSpec.parse("reinforce").build(MeteredPool(sandbox), 0)
        for grammar in (True, False):
            print(f"grammar={grammar}: {agent.assess(TokenConfig(grammar=grammar), thorough=True).metrics}")
