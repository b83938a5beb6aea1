"""Chooses a few connected instructions of a function, for the search to replace with fewer."""

from typing import NamedTuple

import numpy as np

from passlab.synthesis.functions import Function

_MOST_INSTRUCTIONS = 8


class Window(NamedTuple):
    target: int
    """The node that is to be computed in another way."""
    givens: list[int]
    """The nodes that it may be computed from."""
    freed: int
    """How many instructions nothing would need any longer."""
    piece: Function
    """The window's nodes and their operands, as a hint at which operations and constants to use. It cannot be run."""


def choose_window(function: Function, random: np.random.Generator) -> Window | None:
    nodes = function.nodes
    users: list[set[int]] = [set() for _ in nodes]
    for index, node in enumerate(nodes):
        for operand in node.operands:
            users[operand].add(index)
    searchable = {index for index, node in enumerate(nodes) if node.operation != "constant" and node.width <= 64}
    targets = [index for index in sorted(searchable) if nodes[index].operands]
    if not targets:
        return None
    target = targets[-1] if random.random() < 0.2 else int(random.choice(targets))

    inside = {target}
    operands = set(nodes[target].operands)
    for _ in range(random.integers(1, _MOST_INSTRUCTIONS)):
        edge = [index for index in sorted(operands - inside) if nodes[index].operands]
        used_only_inside = [index for index in edge if users[index] <= inside]
        if edge:
            added = int(random.choice(used_only_inside if used_only_inside and random.random() < 0.8 else edge))
            inside.add(added)
            operands.update(nodes[added].operands)

    freed = {target}
    for index in sorted(inside, reverse=True):
        if users[index] <= freed:
            freed.add(index)
    neighbours = sorted({user for index in operands for user in users[index] if user < target} - freed)
    extra = random.permutation(neighbours)[: random.integers(3)].tolist()
    givens = sorted({*(operands - freed), *extra} & searchable)
    piece = Function(function.parameters, tuple(nodes[index] for index in sorted(inside | operands)))
    return Window(target, givens, len(freed), piece) if givens else None
