"""The option `macros`, which the evolved and the policy-gradient agents share."""

from typing import Self

from pydantic import model_validator

from passlab.compilers.episodes import Rules
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.settings import added_option


class MacroOption(Rules):
    macros: bool = added_option(False)
    """Whether the actions are mined macros, and training starts from the pipeline's `imitation` policy."""

    def without_effect_on_macros(self) -> tuple[str, ...]:
        """The options that are about single passes, or about a network that the warm start has already shaped."""
        return (*Rules.model_fields, "hidden")

    @model_validator(mode="after")
    def _check_macros(self) -> Self:
        if not self.macros:
            return self
        if self._toolchain != DEFAULT_TOOLCHAIN:
            raise ValueError(f"macros needs toolchain={DEFAULT_TOOLCHAIN}")
        for name in self.without_effect_on_macros():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} has no effect with macros: leave it out, or change the earlier steps")
        return self
