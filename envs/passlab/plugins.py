"""Finds agents, rewards and observations by name: passlab's own, and those of other packages' entry points."""

import functools
from collections.abc import Mapping
from importlib import metadata
from pkgutil import resolve_name
from typing import Any

from passlab.errors import InputError, unknown

_installed = functools.cache(metadata.entry_points)


class Plugins:
    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        """`built_in` has a `module:object` for each name. Others come from the group `passlab.<kind>s`."""
        self._kind, self._built_in = kind, built_in

    @functools.cached_property
    def _places(self) -> dict[str, set[str]]:
        places = {name: {place} for name, place in self._built_in.items()}
        for point in _installed().select(group=f"passlab.{self._kind}s"):
            places.setdefault(point.name, set()).add(point.value)
        return places

    @property
    def names(self) -> list[str]:
        return list(self._places)

    def check(self, name: str) -> str:
        """Raises InputError unless the name stands for exactly one thing. It imports nothing."""
        if name not in self._places:
            raise unknown(self._kind, name, self._places)
        if len(self._places[name]) > 1:
            places = " and ".join(sorted(filter(None, self._places[name])))
            raise InputError(f"the {self._kind} '{name}' is defined twice ({places}): rename the entry point")
        return name

    def load(self, name: str) -> Any:
        [place] = self._places[self.check(name)]
        try:
            return resolve_name(place)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise InputError(
                f"cannot load the {self._kind} '{name}' from {place} ({error}): mend its package, and install it again"
            ) from error
