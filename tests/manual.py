"""Follows a page of the manual in a copy of examples/project. As a script, it is `passlab` at small budgets."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from commands import PASSLAB, environment

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]

SMALL_AGENT = """population=4 max_steps=2 episodes=4 minibatch=16 batch=16 envs=4 budget=0.1 epochs=1 probes=3 members=1
    generations=1 centroids=4 instructions=[1,9999] steps=3 passes=8 baselines=false heads.epochs=1"""


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def follow(page, folder, on_a_cluster=False, **variables):
    """Runs the `sh` and `python` blocks, and writes those that start with a file's name. It says how many it ran.

    Left out are Docker, and installing passlab itself, which .ci/run does.
    """
    from passlab.compilers.clang.installation import CURRENT, path_of

    project = shutil.copytree(ROOT / "examples", folder / "examples") / "project"
    (shim := folder / "passlab").write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__])} "$@"\n')
    shim.chmod(0o755)
    tools = folder, Path(sys.executable).parent, Path(path_of(CURRENT)).parent, os.environ["PATH"]
    paths = filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")])
    variables |= {"PATH": os.pathsep.join(map(str, tools)), "PYTHONPATH": os.pathsep.join(paths)}
    # pip reads the last one backwards: 0 means no isolation.
    variables |= {"PIP_TARGET": str(folder / "site"), "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    count = 0
    for language, code in blocks(page):
        if language in ("yaml", "csv") and (name := re.match(rf"# (\S+\.{language})\n", code)):
            (project / name[1]).write_text(code)
        code = re.sub(r"(?m)^python3\.14 -m venv .*\n", "", code)
        if language in ("sh", "python") and code and "docker " not in code and ("submit" in code) == on_a_cluster:
            command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
            done = subprocess.run(command, cwd=project, env=environment(**variables), capture_output=True, text=True)
            assert done.returncode == 0, f"{page}:\n{code}\n{done.stdout}\n{done.stderr}"
            count += 1
    return count


def small_overrides(config, given):
    """Each of the small settings that this config takes."""
    from passlab.errors import InputError
    from passlab.experiments.configs.files import read_config

    sweep, kept = read_config(config, given), []
    steps = [f"pipeline.{number}." for number in range(len(sweep.pipeline))]
    wanted = [f"{step}agent.{option}" for step in steps or [""] for option in SMALL_AGENT.split()]
    wanted += [f"schedule.{number}.iterations=1" for number in range(len(sweep.space.get("schedule", ())))]
    wanted += [] if steps or "schedule" in sweep.space else ["budget={iterations: 1}"]
    wanted += ["seeds=[0]"] if sweep.settings.seeds else []
    for split, few in (("train", "builtin-train:3"), ("validation", "builtin-test:1"), ("test", "builtin-test:1")):
        wanted += [f"{split}={few}"] if re.search("builtin-|sources-", str(sweep.space.get(split))) else []
    for override in wanted:
        with suppress(InputError):
            read_config(config, [*given, *kept, override])
            kept.append(override)
    return kept


def serve_once(*arguments):
    import requests

    from browser import serving_ui

    with serving_ui(*arguments) as ui:
        assert requests.get(ui.address).ok


def main(command, *arguments):
    extra = []
    if command == "ui":
        return serve_once(*arguments)
    if command in ("run", "submit"):
        extra = small_overrides(arguments[0], [word for word in arguments if re.match(r"[\w.]+=", word)])
    elif command in ("optimize", "shrink", "synthesize") or "--budget" in arguments:
        extra = ["--budget", "0.2"]
    return os.execv(sys.executable, [*PASSLAB, command, *arguments, *extra])


if __name__ == "__main__":
    main(*sys.argv[1:])
