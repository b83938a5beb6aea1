"""The files that `passlab synthesize` writes beside the IR, which must never replace the user's own."""

from pathlib import Path

from passlab.errors import InputError

BANNER = "Written by passlab synthesize."


def _is_replaceable(path: Path, source: Path | None) -> bool:
    if not path.exists():
        return True
    return path.is_file() and BANNER.encode() in path.read_bytes() and not (source and path.samefile(source))


def companion(output: Path, suffixes: tuple[str, ...], source: Path | None = None) -> Path:
    """The output's name with the first of the suffixes that names no file of the user's, and not the `source`."""
    paths = [output.with_suffix(suffix) for suffix in suffixes]
    for path in paths:
        if _is_replaceable(path, source):
            return path
    raise InputError(f"{paths[-1]} is not passlab's, and would be overwritten: choose another name with -o")
