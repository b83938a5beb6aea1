"""Makes small builds, and runs `passlab-cc` on them as a build system does."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from elftools.elf.elffile import ELFFile

from passlab.agents import storage
from passlab.agents.registry import AgentSpec
from passlab.agents.search.priors import MINER, Priors
from passlab.builds.plans import plan
from passlab.builds.recipes import Recipe
from passlab.builds.standalone import write_launcher
from passlab.compilers.clang.installation import CURRENT, path_of
from passlab.compilers.jobs import Setup
from passlab.sandbox.metered_pool import MeteredPool
from passlab.system.installation import Installation, install_conda_packages

LAUNCHER = str(Path(sys.executable).with_name("passlab-cc"))
SOURCES = Path(__file__).with_name("shrinking") / "sources"
GOOD_CHOICES = "codegen:disable-lsr opt:enable-pre=false pass:function(sink)"
"""They make `rec.c` smaller than -Oz does."""
ONE_TRY = 1e-6
"""With this budget a search tries only its start, and then tests each choice of it, so no clock decides the outcome."""
OLDEST_PYTHON = Installation(
    "test-python-3.11", "Python 3.11", partial(install_conda_packages, ["python 3.11.* *_cpython"])
)


def packed_launcher(folder):
    """The command for the launcher as one file, under the oldest Python that it supports and with no packages."""
    return [OLDEST_PYTHON.ensure() / "bin/python3", "-I", "-S", write_launcher(folder)]


def clang():
    return path_of(CURRENT)


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def words(command):
    """CLANG stands for the pinned clang."""
    return [word.replace("CLANG", clang()) if "CLANG" in word else word for word in shlex.split(command)]


def run(command, cwd=None, **variables):
    command = words(command) if isinstance(command, str) else list(map(str, command))
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | variables, check=False)


def succeed(command, cwd=None, **variables):
    done = run(command, cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def launch(command, recipe="recipe.json", cwd=None, **variables):
    return run([LAUNCHER, Path(recipe).absolute(), *words(command)], cwd, **variables)


def copy_sources(*names, to="."):
    for name in names:
        shutil.copy(SOURCES / name, to)


def write_recipe(command, choices, **changes):
    """A recipe in the current folder, with these choices for what the command compiles."""
    own = plan(words(command)).compiles[0]
    entry = {"file": own.source, own.FAMILY: own.version, "target": own.target, "level": own.mode, "choices": choices}
    Path("recipe.json").write_text(Recipe([entry | changes], root=str(Path.cwd())).dumps("."))


def write_start(path, toolchain, choices):
    """Writes weights for `--agent`, with which the search starts from these choices. A short start is quick to test."""
    spec = AgentSpec.parse(MINER, toolchain)
    miner = spec.build(MeteredPool(None, Setup(reward="size")), 0)
    miner.priors = Priors((tuple(choices.split()),))
    storage.save_agent(Path(path), spec, miner)
    return str(path)


def write_database(*commands, folder="."):
    entries = []
    for command in map(words, commands):
        [file] = (word for word in command if word.endswith((".c", ".cpp")))
        entries.append({"directory": str(Path(folder).absolute()), "file": file, "arguments": command})
    Path("compile_commands.json").write_text(json.dumps(entries))
    return "compile_commands.json"


def measure(path):
    """By another reader than passlab's."""
    with Path(path).open("rb") as file:
        elf = ELFFile(file)
        stored = [s for s in elf.iter_sections() if s["sh_flags"] & 2 and s["sh_type"] != "SHT_NOBITS"]
        symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
        shared = [symbol for symbol in symbols if symbol["st_info"]["bind"] != "STB_LOCAL"]
        return SimpleNamespace(
            size=sum(section["sh_size"] for section in stored),
            sections={section.name: section["sh_size"] for section in stored},
            symbols={symbol.name: symbol["st_size"] for symbol in symbols},
            addresses={symbol.name: symbol["st_value"] for symbol in symbols},
            exported={symbol.name for symbol in shared if symbol["st_shndx"] != "SHN_UNDEF"},
            needed={symbol.name for symbol in shared if symbol["st_shndx"] == "SHN_UNDEF"},
            machine=elf["e_machine"],
            debug=elf.has_dwarf_info(True),
        )


def size_of(command, cwd=None):
    """The bytes of what a command builds."""
    output = Path("measured.o").absolute()
    succeed([*words(command), "-o", output], cwd)
    return measure(output).size


def tree(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
