"""The base class of every config."""

from collections.abc import Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from passlab.errors import InputError, unknown


def added_option(default: Any, **limits: Any) -> Any:
    """A field that is left out of a config's dump while it has its default.

    A stored sweep's trials are named by a hash of their configs' dumps, so an option that is added must not show there.
    """
    return Field(default, exclude_if=lambda value: value == default, **limits)


class Settings(BaseModel):
    """A frozen model that refuses unknown keys by name. A field's docstring documents the option."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_wrap_items(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
        # An option of the type `tuple[X, ...]` also accepts a single item.
        tuples = {key for key in data if ... in get_args(cls.model_fields[key].annotation)}
        return {key: [item] if key in tuples and isinstance(item, str | int) else item for key, item in data.items()}

    def check_resources(self) -> None:
        """Raises InputError if something that the options name, such as a pre-trained model, cannot be had.

        A sweep calls this on each agent's config before it starts. It may be slow, which `parse` must not be.
        """

    @classmethod
    def parse(cls, data: object, where: str = "", context: Any = None) -> Self:
        """Raises InputError, naming the first key that is wrong. `where` is the path of keys that leads to `data`."""
        try:
            return cls.model_validate(data, context=context)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(filter(None, (where, *map(str, first["loc"]))))
            if first["type"] == "value_error":
                message = str(first["ctx"]["error"])
            elif first["type"] == "missing":
                message = "it is required"
            else:
                message = f"{first['msg'].replace('Input', 'it', 1)}, not {first['input']!r}"
            raise InputError(f"{key}: {message}" if key else message) from None
