"""passlab-cc: runs a compile or link command, with the choices of a recipe or of a trained policy.

It starts for every file of a build, so it imports little until it knows that there may be choices to apply.
"""
# Importing pathlib would take longer than all the rest.
# ruff: noqa: PTH100, PTH113, PTH118, PTH119

import gc
import os
import sys

from passlab.builds.commands import C_SUFFIXES, assignments, expand, split_wrappers
from passlab.builds.policy import SHIPPED
from passlab.errors import InputError

TRIAL_OF = "PASSLAB_TRIAL_OF"
"""During `shrink --check`, this variable names the recipe that PASSLAB_RECIPE stands in for."""

RECORDING = "PASSLAB_RECORDING"
"""This variable is set while `shrink --record` watches a build, which must be the user's own, with no choices."""

_BEHIND_CCACHE = "PASSLAB_BEHIND_CCACHE"
_POLICY = "--policy"
_USAGE = """usage: passlab-cc RECIPE COMMAND...
       passlab-cc --policy[=FILE] COMMAND...
Runs a compile or link command with the choices that `passlab shrink` found, or a compile with `clang -Oz` with
those of a trained policy: the shipped one, or the weights in FILE.
With PASSLAB_STRICT=1, it fails if it cannot apply them."""


def _is_strict() -> bool:
    return os.environ.get("PASSLAB_STRICT", "") not in ("", "0")


def _is_ccache(word: str) -> bool:
    """Whether the word names ccache, or a link to it under a compiler's name."""
    folders = [""] if "/" in word else os.get_exec_path()
    paths = (os.path.join(folder, word) for folder in folders)
    path = next((path for path in paths if os.access(path, os.X_OK)), "")
    return os.path.basename(os.path.realpath(path)) == "ccache"


def _go_behind_ccache(argument: str, file: str, words: list[str]) -> None:
    """If the command goes through ccache, has ccache call the launcher, so that it caches the launcher's objects.

    `argument` is what the launcher is then to take as its first, and `file` is what its objects depend on.
    """
    wrappers, command = split_wrappers(words)
    folder, name = os.path.split(os.path.abspath(sys.argv[0]))
    settings = dict(assignments(wrappers))
    can_be_called = os.access(sys.argv[0], os.X_OK) and not settings.keys() & {"CCACHE_PREFIX", "CCACHE_EXTRAFILES"}
    if not can_be_called or "-c" not in command or not any(map(_is_ccache, (*wrappers, command[0]))):
        return
    # ccache splits its prefix at spaces, so a path with one has to be found through PATH.
    prefix = name if " " in folder else os.path.join(folder, name)
    # What was cached without PASSLAB_STRICT may be an object that the recipe was not applied to.
    extra_files = [os.environ.get("CCACHE_EXTRAFILES"), file, os.devnull if _is_strict() else ""]
    variables = {
        _BEHIND_CCACHE: argument,
        "CCACHE_PREFIX": f"{prefix} {os.environ.get('CCACHE_PREFIX', '')}".strip(),
        "CCACHE_EXTRAFILES": ":".join(filter(None, extra_files)),
        "PATH": os.pathsep.join([*os.get_exec_path(), folder]),
    }
    os.execvpe(words[0], words, os.environ | variables)


def launch(path: str, words: list[str], behind_ccache: bool = False) -> int:
    from passlab.builds.recipes import Recipe

    if os.environ.get(TRIAL_OF) == os.path.realpath(path):
        path = os.environ["PASSLAB_RECIPE"]
    recipe = Recipe.read(path)
    if not recipe.mentions(expand(words, ".")):
        os.execvp(words[0], words)
    if recipe.refuses:
        raise InputError("this failure is on purpose: `passlab shrink` is testing that the check builds")
    if not behind_ccache:
        _go_behind_ccache(os.path.abspath(path), os.path.abspath(path), words)

    from passlab.builds.recipe_build import apply_recipe

    return apply_recipe(recipe, path, words, _is_strict())


def launch_policy(argument: str, words: list[str], behind_ccache: bool = False) -> int:
    """`argument` is `--policy`, or `--policy=FILE`."""
    _, has_file, path = argument.partition("=")
    if has_file and not os.path.isfile(path):
        raise InputError(f"there is no policy at '{path}': give the absolute path of a weights.safetensors")
    if not any(word == "-c" or word.endswith(C_SUFFIXES) for word in expand(words, ".")):
        os.execvp(words[0], words)
    if not behind_ccache and has_file:
        _go_behind_ccache(f"{_POLICY}={os.path.abspath(path)}", os.path.abspath(path), words)
    elif not behind_ccache:
        # The launcher as one file has the shipped policy inside it.
        _go_behind_ccache(_POLICY, SHIPPED if os.path.isfile(SHIPPED) else os.path.abspath(sys.argv[0]), words)

    from passlab.builds.policy.build import apply_policy

    return apply_policy(path, words, _is_strict())


def _check_order(arguments: list[str]) -> None:
    """Raises InputError if the word that should be a compiler is clearly something else."""
    first, compiler, *_ = arguments
    if first == _POLICY and compiler.endswith((".safetensors", ".json")):
        raise InputError(
            f"{compiler} is not a compiler: write `--policy=FILE` for weights, and no `--policy` for a recipe"
        )
    if compiler.startswith("-"):
        raise InputError(f"{compiler} is not a compiler: give a recipe or `--policy`, and then the whole command")


def main() -> None:
    gc.disable()  # The process is too short for garbage to matter.
    arguments = sys.argv[1:]
    if first := os.environ.pop(_BEHIND_CCACHE, ""):
        arguments.insert(0, first)
    if len(arguments) < 2:
        print(_USAGE, file=sys.stderr)
        sys.exit(0 if arguments in (["-h"], ["--help"]) else 2)
    start = launch_policy if arguments[0].partition("=")[0] == _POLICY else launch
    try:
        _check_order(arguments)
        if os.environ.get(RECORDING):
            os.execvp(arguments[1], arguments[1:])
        status = start(arguments[0], arguments[1:], behind_ccache=bool(first))
        sys.stderr.flush()
        os._exit(status)  # Taking the modules apart would add a tenth to the time.
    except InputError as error:
        print(f"passlab-cc: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"passlab-cc: {error.filename or arguments[1]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
    except KeyboardInterrupt:
        sys.exit(130)
