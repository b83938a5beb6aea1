"""A pool's claim on the cluster's cores: one placement group of one CPU for each.

A lease that Ray cannot grant yet is demand that an autoscaler sees, and it is granted when a node joins. Every pool
can see the others' reservations, so each works out its own fair share and there is no arbiter to lose.
"""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import ray
from ray.util import placement_group, placement_group_table, remove_placement_group

PREFIX = "passlab-"
_GRANTED, _GONE = "CREATED", "REMOVED"


def fair_shares(wants: Mapping[str, int], cores: int) -> dict[str, int]:
    """Max-min fairness: what the modest do not want is shared among the others."""
    shares = {}
    for place, name in enumerate(sorted(wants, key=lambda name: (wants[name], name))):
        shares[name] = min(wants[name], cores // (len(wants) - place))
        cores -= shares[name]
    return shares


class CpuReservations:
    def __init__(self, pool: str) -> None:
        self._pool, self._numbers = pool, itertools.count()
        self._groups: dict[str, Any] = {}

    def _give_up(self, names: list[str]) -> None:
        for name in names:
            remove_placement_group(self._groups.pop(name))

    def settle(self, want: int) -> Counter[str]:
        """Moves towards `want` reservations, and says how many the pool now holds on each node."""
        while len(self._groups) < want:
            name = f"{self._pool}/{next(self._numbers)}"
            self._groups[name] = placement_group([{"CPU": 1}], name=name)
        table = [g for g in placement_group_table().values() if g["name"].startswith(PREFIX) and g["state"] != _GONE]
        nodes = {group["name"]: group["bundles_to_node_id"][0] for group in table if group["state"] == _GRANTED}
        wants = Counter(group["name"].partition("/")[0] for group in table) | Counter({self._pool: len(self._groups)})
        # The fullest nodes are kept longest, so that an autoscaler can take whole ones away.
        fill = Counter(nodes[name] for name in self._groups if name in nodes)
        held = sorted((name for name in self._groups if name in nodes), key=lambda n: (-fill[nodes[n]], nodes[n]))
        waiting = [name for name in self._groups if name not in nodes]
        free = int(ray.available_resources().get("CPU", 0)) if len(wants) > 1 else want
        keep = min(want, fair_shares(wants, len(nodes) + free).get(self._pool, 0))
        if len(held) > keep:
            # The waiting ones go too, to be asked for again behind the other pools'.
            self._give_up(waiting + held[keep:])
        else:
            self._give_up(waiting[want - len(held) :])
        return Counter(nodes[name] for name in held[:keep])

    def close(self) -> None:
        self._give_up(list(self._groups))
