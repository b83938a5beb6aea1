"""Masks the secrets that a user's settings may hold, before those settings are printed or recorded."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "***"

# A password that was not percent-encoded may hold a slash or an @, so the match runs to the word's last @.
_URI_CREDENTIALS = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]+)(?=@)")
_QUERY_SECRET = re.compile(r"((?:[?&;]|%3B)\w*(?:password|passwd|pwd|secret|token)\w*(?:=|%3D))[^\s&'\"]+", re.I)
_DEFINE_OPTIONS = ("-D", "--define-macro")
_MACRO = r"[\w$]+(?:\([^)]*\))?="
_DEFINITION = re.compile(rf"((?<![\w/.-])(?:-D|--define-macro=?)\s*{_MACRO}).*", re.DOTALL)
_BARE_DEFINITION = re.compile(rf"^({_MACRO}).*", re.DOTALL)


def mask_credentials(text: str) -> str:
    """The text, without the user name, password or token of any URI in it."""
    return _QUERY_SECRET.sub(rf"\1{MASK}", _URI_CREDENTIALS.sub(MASK, text))


def mask_settings(value: Any) -> Any:
    """A copy of JSON-like settings, without credentials and without the values that -D flags give to macros."""
    if isinstance(value, str):
        return _DEFINITION.sub(rf"\1{MASK}", mask_credentials(value))
    if isinstance(value, Mapping):
        return {key: mask_settings(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [
            _BARE_DEFINITION.sub(rf"\1{MASK}", str(item)) if previous in _DEFINE_OPTIONS else mask_settings(item)
            for previous, item in zip([None, *value], value, strict=False)
        ]
    return value
