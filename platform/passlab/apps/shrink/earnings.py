"""Keeps the bytes that each choice earns in a recipe's entry, so that a later run can report them too.

The key `earned` has a number for each of the entry's choices, in their alphabetical order. Zero stands for no figure.
"""

from collections.abc import Mapping

from passlab.builds.choices import Choices
from passlab.builds.recipes import Entry


def earned_field(choices: Choices, earned: Mapping[str, int]) -> Entry:
    figures = [earned.get(choice, 0) for choice in sorted(choices)]
    return {"earned": figures} if any(figures) else {}


def read_earned(entry: Entry, choices: Choices) -> dict[str, int]:
    """It is empty if the figures no longer fit the choices, as after an edit by hand."""
    figures = entry.get("earned")
    if not isinstance(figures, list) or len(figures) != len(choices):
        return {}
    pairs = zip(sorted(choices), figures, strict=True)
    return {choice: figure for choice, figure in pairs if isinstance(figure, int) and figure > 0}
