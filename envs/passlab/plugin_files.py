"""Imports the user's own Python files, so that other processes can import them too.

Pickle names a function or a class by its module. A file is therefore imported as a submodule of this one, under a name
that spells out its path. A sandbox or a Ray worker that meets such a name imports this module first, which then finds
the file: at that path or, on another machine, under its file name on `sys.path`.
"""

import os
import sys
from collections.abc import Iterable
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from passlab.errors import InputError

__path__: list[str] = []
"""Python imports submodules only of a module that has this attribute."""

_imported: dict[Path, Path] = {}
"""Each file that a config has named in this process, and the folder from which the file imports its neighbours."""


def _locate(name: str) -> Path | None:
    """Ray's workers have another working folder, and a cluster gets the file without its folder."""
    places = [Path(name).expanduser()]
    places += [Path(folder, ending) for ending in (name, Path(name).name) for folder in sys.path]
    return next((place.resolve() for place in places if os.path.isfile(place)), None)  # noqa: PTH113


def search_also(folders: Iterable[str]) -> None:
    """Adds folders to those in which this process, and any sandbox that it starts, looks for files and modules."""
    sys.path += [folder for folder in folders if folder not in sys.path]
    invalidate_caches()


def _note(file: Path, folder: Path) -> None:
    _imported[file] = folder
    search_also([str(folder)])


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parent, _, encoded = name.rpartition(".")
        file = _locate(os.fsdecode(bytes.fromhex(encoded))) if parent == __name__ else None
        if file is None:
            return None
        _note(file, file.parent)
        return spec_from_file_location(name, file)


sys.meta_path.append(_Finder)


def import_file(name: str) -> ModuleType:
    file = _locate(name)
    if file is None:
        raise InputError(f"there is no file {name} in {Path.cwd()}: run from its folder, or put that on PYTHONPATH")
    return import_module(f"{__name__}.{os.fsencode(file).hex()}")


def import_by_name(name: str) -> ModuleType:
    """Imports an installed module or, as `python -m` would, one of the working folder."""
    package = name.partition(".")[0]
    folder = Path.cwd()
    is_here = (folder / package).is_dir() or (folder / f"{package}.py").is_file()
    if is_here and package not in sys.modules and find_spec(package) is None:
        search_also([str(folder)])
    module = import_module(name)
    if is_here and module.__file__ and (file := Path(module.__file__).resolve()).is_relative_to(folder):
        _note(file, folder)
    return module


def folders_in_use() -> list[str]:
    """Where this process found the user's files. Stored weights keep these, for `search_also`."""
    return sorted({str(folder) for folder in _imported.values()})


def files_in_use() -> dict[Path, Path]:
    """What a cluster needs of the user's code: each file, by its path within one folder on the cluster's `sys.path`.

    These are the files that this process has imported for a config, and the neighbours that they import in turn.
    """
    from modulefinder import ModuleFinder

    files: dict[Path, Path] = {}
    for file, folder in _imported.items():
        if not file.exists():
            continue
        finder = ModuleFinder([str(folder)])
        if file.parent == folder:
            finder.run_script(str(file))
        else:
            finder.import_hook(".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"))
        for found in filter(None, (getattr(module, "__file__", None) for module in finder.modules.values())):
            other = files.setdefault(Path(found).relative_to(folder), Path(found))
            if other != Path(found):
                raise InputError(f"{other} and {found} would have one name on the cluster: rename one of them")
    return files


def top_level_paths() -> list[str]:
    """The single files and the packages' folders that hold `files_in_use`, as Ray's `py_modules` takes them."""
    files = files_in_use().items()
    return sorted({str(file.parents[len(place.parts) - 1] / place.parts[0]) for place, file in files})
