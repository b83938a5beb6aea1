"""Reserves a cluster's CPUs for a pool. Each reservation is a Ray placement group of one CPU.

A reservation that Ray cannot grant yet is demand that an autoscaler sees, and it is granted when a node joins. Every
pool can see the others' reservations, so each works out its own fair share, and no central process is needed.
"""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import ray
from ray.util import placement_group, placement_group_table, remove_placement_group

PREFIX = "passlab-"
"""How the name of every pool starts, and so the names of its placement groups."""


def fair_shares(wanted: Mapping[str, int], cores: int) -> dict[str, int]:
    """Max-min fairness: each pool gets an equal share, and what one does not want is shared among the others."""
    shares = {}
    for served, name in enumerate(sorted(wanted, key=lambda name: (wanted[name], name))):
        shares[name] = min(wanted[name], cores // (len(wanted) - served))
        cores -= shares[name]
    return shares


class CpuReservations:
    def __init__(self, pool: str) -> None:
        self._pool = pool
        self._numbers = itertools.count()
        self._groups: dict[str, Any] = {}

    def _release(self, names: list[str]) -> None:
        for name in names:
            remove_placement_group(self._groups.pop(name))

    def adjust(self, wanted: int) -> Counter[str]:
        """Requests or releases CPUs towards `wanted`, and says how many the pool now holds on each node."""
        while len(self._groups) < wanted:
            name = f"{self._pool}/{next(self._numbers)}"
            self._groups[name] = placement_group([{"CPU": 1}], name=name)
        groups = placement_group_table().values()
        live = [group for group in groups if group["name"].startswith(PREFIX) and group["state"] != "REMOVED"]
        node_of = {group["name"]: group["bundles_to_node_id"][0] for group in live if group["state"] == "CREATED"}

        demand = Counter(group["name"].partition("/")[0] for group in live)
        demand[self._pool] = max(demand[self._pool], len(self._groups))
        free = int(ray.available_resources().get("CPU", 0)) if len(demand) > 1 else wanted
        allowed = min(wanted, fair_shares(demand, len(node_of) + free)[self._pool])

        held = [name for name in self._groups if name in node_of]
        waiting = [name for name in self._groups if name not in node_of]
        # The fullest nodes are kept longest, so that an autoscaler can take whole nodes away.
        per_node = Counter(node_of[name] for name in held)
        held.sort(key=lambda name: (-per_node[node_of[name]], node_of[name]))
        if len(held) > allowed:
            # The waiting requests are released too, to be made again behind those of the other pools.
            self._release(waiting + held[allowed:])
        else:
            self._release(waiting[wanted - len(held) :])
        return Counter(node_of[name] for name in held[:allowed])

    def close(self) -> None:
        self._release(list(self._groups))
