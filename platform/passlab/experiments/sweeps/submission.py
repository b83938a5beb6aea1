"""Packs a sweep for a cluster that cannot see this machine's files."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from passlab import plugin_files
from passlab.errors import InputError
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps.corpora import load_specs, specs_of, write_bundle
from passlab.programs.sources import installs_itself

_CONFIG = "config.yaml"
_BUNDLE = "programs.bundle"
_MOST_MEGABYTES = 100  # the Jobs API's limit


@contextmanager
def packed(config: SweepConfig, name: str, resume: bool) -> Iterator[tuple[list[str], Path]]:
    """The command to run, and the folder to run it in. It holds the user's code, and programs compiled here."""
    settings = config.settings
    if folders := list(filter(os.path.isdir, settings.inherit)):
        raise InputError(f"inherit: the cluster cannot see the folder {folders[0]}; give the id of a run in its MLflow")
    own_specs = [spec for spec in specs_of(config) if settings.invocations or not installs_itself(spec)]
    corpus = load_specs(config, own_specs, whole=True)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_bundle(folder / _BUNDLE, corpus)
        if (megabytes := (folder / _BUNDLE).stat().st_size >> 20) >= _MOST_MEGABYTES:
            raise InputError(
                f"the programs take {megabytes} MB, and a job can bring {_MOST_MEGABYTES}: "
                "put them on the head node, and use `ray job submit -- passlab run ...`"
            )
        for place, file in plugin_files.files_in_use().items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / place)
        # The programs carry their invocations, whose files the cluster could not find.
        (folder / _CONFIG).write_text(json.dumps(config.dump() | {"invocations": {}}, ensure_ascii=False))
        command = ["passlab", "run", _CONFIG, "--bundle", _BUNDLE, "--name", name]
        if resume:
            command.append("--resume")
        yield command, folder
