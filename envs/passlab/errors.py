"""The errors that the command line shows as a line or two, without a traceback."""

from collections.abc import Iterable


class PasslabError(Exception):
    """A run or a check failed. The message names the cause and the fix."""

    exit_status = 1


class InputError(PasslabError, ValueError):
    """The user's file, name or setting is wrong."""

    exit_status = 2


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Makes the error for a name that is not among `known`. It suggests the closest name, or lists the choices."""
    from difflib import get_close_matches

    names = list(known)
    if close := get_close_matches(name, names, n=1) or get_close_matches(name.lower(), names, n=1):
        return InputError(f"unknown {kind} '{name}': did you mean '{close[0]}'?")
    if not names:
        return InputError(f"unknown {kind} '{name}': there is none to choose from")
    choices = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"unknown {kind} '{name}': choose from {choices}")
