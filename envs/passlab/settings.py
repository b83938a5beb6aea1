"""The base of every typed config."""

from collections.abc import Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from passlab.errors import InputError, unknown


class Settings(BaseModel):
    """A frozen model that refuses unknown keys by name. A field's docstring documents the option."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
        # One item will do for a list of them.
        lists = {key for key in data if ... in get_args(cls.model_fields[key].annotation)}
        return {k: [v] if k in lists and isinstance(v, str | int) else v for k, v in data.items()}

    @classmethod
    def parse(cls, data: object, where: str = "", context: Any = None) -> Self:
        """Raises InputError, naming the first key that is wrong."""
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
