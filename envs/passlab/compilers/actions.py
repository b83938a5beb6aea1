"""A toolchain's actions, by name and by number."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from passlab.errors import InputError, unknown

ActionSequence = tuple[int, ...]
"""A sequence of action numbers."""


@dataclass(frozen=True)
class ActionTable:
    """Numbers the listed actions from 0.

    Some actions cannot be listed, such as a pipeline of the user's or a decision about one call site. The number of
    such an action is its name's bytes, read as one large integer, so every process agrees on it without being told.
    """

    names: tuple[str, ...]
    useful: tuple[str, ...] = ()
    """The actions that agents choose from by default. All of them if empty."""
    risky: tuple[str, ...] = ()
    """The useful actions that help some programs a lot, but harm more programs than they help."""
    unsafe: tuple[str, ...] = ()
    """The actions that change what a program means. No agent's answer holds one."""
    drops_exceptions: str | None = None
    """The unsafe action that is allowed once the user has promised that nothing throws."""
    prefix: str = ""
    """What every name starts with, and a user may leave out."""
    accepts: Callable[[str], bool] | None = None
    """Says whether an unlisted name is an action too. It may raise InputError to say what is wrong with the name."""
    slow: tuple[tuple[str, int], ...] = ()
    """The actions that take far longer than the rest, each with its time as a multiple of an ordinary one's."""
    clean_up: tuple[str, ...] = ()
    """A short sequence that removes what most other actions leave behind."""
    prelude: tuple[str, ...] = ()
    """A sequence that pays on some programs, but only if it comes before all else."""
    often_refused: tuple[str, ...] = ()
    """The actions that a check against miscompiling refuses on most large programs."""

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def times(self) -> tuple[int, ...]:
        """Each listed action's time, as a multiple of an ordinary one's."""
        slow = dict(self.slow)
        return tuple(slow.get(name, 1) for name in self.names)

    def number(self, action: str | int) -> int:
        """The number of an action that a user gives by name or by number. Raises InputError for an unknown one."""
        if isinstance(action, int):
            if not 0 <= action < len(self):
                raise InputError(f"unknown pass {action}: passes are numbered 0 to {len(self) - 1}")
            return action
        name = self.prefix + action.lstrip(self.prefix)
        if name in self._numbers:
            return self._numbers[name]
        if self.accepts and self.accepts(name):
            return len(self) + int.from_bytes(name.encode())
        raise unknown("pass", name, self.names)

    def name(self, number: int) -> str:
        if number < len(self.names):
            return self.names[number]
        encoded = number - len(self)
        return encoded.to_bytes((encoded.bit_length() + 7) // 8).decode()

    def numbers_of(self, actions: Iterable[str | int]) -> ActionSequence:
        return tuple(map(self.number, actions))

    def names_of(self, sequence: Iterable[int]) -> list[str]:
        return [self.name(number) for number in sequence]

    def forbidden(self, no_exceptions: bool = False) -> frozenset[int]:
        allowed = self.drops_exceptions if no_exceptions else None
        return frozenset(self.number(name) for name in self.unsafe if name != allowed)
