"""A beam search over passes, in which each branch is a fork of the environment."""

import gymnasium

from passlab.compilers.passes import REDUCING_PASSES

WIDTH = 3
DEPTH = 8

with gymnasium.make(
    "passlab.envs:passlab/PhaseOrdering-v0", programs="builtin-test/lru_cache", actions=REDUCING_PASSES
) as root:
    _, start = root.reset()
    beam = [(start["cost"], root.unwrapped)]
    best_cost, best = beam[0]
    for _ in range(DEPTH):
        children = {}  # by their cost, so that the beam does not fill with one result
        for _, parent in beam:
            for name in parent.action_names:
                child = parent.fork()
                *_, info = child.step(name)
                if "miscompiled" not in info:
                    children.setdefault(info["cost"], child)
        beam = sorted(children.items())[:WIDTH]
        if beam[0][0] < best_cost:
            best_cost, best = beam[0]

print(*best.passes)
print(f"{start['cost']} instructions became {best_cost}, and -Oz leaves {start['oz']}")
