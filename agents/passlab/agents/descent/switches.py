"""Switches one choice, for the whole build or only for the parts of it that gain.

One build with the choice switched everywhere shows what it does to each function. Where the compiler can confine the
choice to a function or a file, that is enough to predict the size with the choice kept only where it helps.
"""

from collections.abc import Mapping
from typing import NamedTuple

from passlab.builds.choices import Choices, combined, toggled
from passlab.compilers.options.builder import Builder


class Draft(NamedTuple):
    """A set of choices with its size, which is measured or predicted."""

    choices: Choices
    size: int
    functions: Mapping[str, int] | None = None
    """The predicted size of each function, or None if the choices have been built."""
    predictions: int = 0
    """How many switches have been predicted since the last build that was kept."""


def adding(choice: str) -> str:
    """The name of the prior for adding a choice of the mined start. The prior under its own name is for dropping it."""
    return f"+{choice}"


def switched_everywhere(choices: Choices, choice: str) -> Choices:
    return toggled(tuple(other for other in choices if not other.startswith(f"{choice}@")), choice)


def _confined(draft: Draft, choice: str, whole: Draft, builder: Builder) -> Draft | None:
    """The draft with the switch made only where it helps, if it helps in some parts and harms in others."""
    if not builder.can_confine(choice):
        return None
    before = draft.functions or builder.function_sizes(draft.choices)
    after = builder.function_sizes(whole.choices)
    if before.keys() != after.keys():
        return None  # Inlining has moved code between the parts.
    parts = builder.parts(choice, before)
    growth = {part: sum(after[name] - before[name] for name in names) for part, names in parts.items()}
    helped = [part for part in parts if growth[part] < 0]
    harmed = [part for part in parts if growth[part] > 0]
    if not helped or not harmed:
        return None
    if choice in whole.choices:
        choices = combined((f"{choice}@{part}" for part in helped), draft.choices)
    else:
        # A part with no function of its own has been inlined into others, so its effect is unknown.
        keeping = [*harmed, *(part for part, names in parts.items() if not names)]
        choices = combined((f"{choice}@{part}" for part in keeping), whole.choices)
    functions = {**before, **{name: after[name] for part in helped for name in parts[part]}}
    return Draft(choices, draft.size + sum(growth[part] for part in helped), functions, draft.predictions + 1)


def outcomes(draft: Draft, choice: str, builder: Builder) -> list[Draft]:
    """The draft with the choice switched everywhere, and then in parts if that differs. Raises PassError."""
    choices = switched_everywhere(draft.choices, choice)
    whole = Draft(choices, builder.cost(choices))
    confined = _confined(draft, choice, whole, builder)
    return [whole, confined] if confined else [whole]
