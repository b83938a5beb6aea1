"""Finds agents, rewards, observations, toolchains, synthesis tasks and torch modules by name.

A name is passlab's own, or that of another package's entry point, or a reference to the user's code:
`my_file.py:Class` or `package.module:Class`.
"""

import functools
import re
import traceback
from collections.abc import Mapping
from importlib import metadata
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any

from passlab import plugin_files
from passlab.errors import InputError, unknown

_DOTTED_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf"(?:(?P<file>.+\.py)|(?P<module>{_DOTTED_NAME})):(?P<attribute>{_DOTTED_NAME})")

_entry_points = functools.cache(metadata.entry_points)


def describe_error(error: BaseException) -> str:
    """One line on an error that the user's code has raised, with the place in the user's file if there is one."""
    folders = tuple(plugin_files.folders_in_use())
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(folders) and "site-packages" not in frame.filename]
    place = f" at line {own[-1].lineno} of {own[-1].filename.rpartition('/')[2]}" if own else ""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}{place}: {first_line}"


class Plugins:
    """A registry of one kind, such as agents. Other packages add to it by the entry point group `passlab.<kind>s`."""

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        """`built_in` gives a `module:object` for each of passlab's own names, or "" if there is nothing to load."""
        self._kind = kind
        self._built_in = built_in

    @functools.cached_property
    def _places(self) -> dict[str, set[str]]:
        places = {name: {place} for name, place in self._built_in.items()}
        for point in _entry_points().select(group=f"passlab.{self._kind}s"):
            places.setdefault(point.name, set()).add(point.value)
        return places

    @property
    def names(self) -> list[str]:
        """The built-in names and those of entry points."""
        return list(self._places)

    def __contains__(self, name: str) -> bool:
        """Whether the name is one of `names`, or has the form of a reference."""
        return name in self._places or _REFERENCE.fullmatch(name) is not None

    def check(self, name: str) -> str:
        """Raises InputError unless the name stands for exactly one thing. It imports only what a reference names."""
        if name not in self:
            if name.endswith(".py"):
                raise InputError(f"say which {self._kind} of the file is meant, as in {name}:Name")
            if re.search(r"\.(PY|Py|pY)(:|$)", name):
                raise InputError(f"{name}: Python imports a file only if its name ends in .py, in small letters")
            raise unknown(self._kind, name, self._places)
        if name not in self._places:
            self._follow(name)
        elif len(self._places[name]) > 1:
            places = " and ".join(sorted(place or "passlab" for place in self._places[name]))
            raise InputError(f"the {self._kind} '{name}' is defined twice ({places}): rename the entry point")
        return name

    def load(self, name: str) -> Any:
        if self.check(name) not in self._places:
            return self._follow(name)
        [place] = self._places[name]
        try:
            return resolve_name(place)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise InputError(
                f"cannot load the {self._kind} '{name}' from {place} ({error}): mend its package, and install it again"
            ) from error

    def _follow(self, reference: str) -> Any:
        parts = _REFERENCE.fullmatch(reference)
        assert parts
        try:
            if parts["file"]:
                module = plugin_files.import_file(parts["file"])
            else:
                module = plugin_files.import_by_name(parts["module"])
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot import the {self._kind} '{reference}': {describe_error(error)}") from error
        try:
            found = attrgetter(parts["attribute"])(module)
        except AttributeError:
            defined = [
                key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
            ]
            source = parts["file"] or parts["module"]
            raise InputError(f"{source}: {unknown(self._kind, parts['attribute'], defined)}") from None
        if not callable(found):
            raise InputError(f"the {self._kind} '{reference}' must be a class or a function")
        return found


MODULES = Plugins("module", {})
"""Torch modules for the agents that train on RLlib."""
