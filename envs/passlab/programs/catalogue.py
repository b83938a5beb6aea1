"""Every dataset that passlab knows by name."""

import os
from pathlib import Path
from pkgutil import resolve_name

from passlab.errors import InputError
from passlab.programs.dataset import Dataset
from passlab.programs.published import PUBLISHED

_CORPUS = Path(__file__).with_name("corpus")
BUILT_IN = (
    Dataset("builtin-train", "Self-checking C programs to train on", _CORPUS, "train", "Apache-2.0"),
    Dataset("builtin-test", "Self-checking C programs that are held out", _CORPUS, "test", "Apache-2.0"),
)
_GENERATED = (
    "passlab.generators.training_set:TRAIN",
    "passlab.generators.training_set:VALIDATION",
    "passlab.generators.whole_files:TRAIN",
    "passlab.generators.whole_files:VALIDATION",
    "passlab.generators.csmith:CSMITH",
)
"""These datasets need a compiler, which this package must not import, so they are found by name."""


def _users_datasets() -> list[Dataset]:
    setting = os.environ.get("PASSLAB_DATASETS")
    if not setting:
        return []
    root = Path(setting).expanduser().absolute()
    if not root.is_dir():
        raise InputError(f"PASSLAB_DATASETS is {setting}, which is not a folder: correct it or unset it")
    suites = sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith("."))
    return [Dataset(suite.name, "From PASSLAB_DATASETS", suite, takes_flags=True) for suite in suites]


def datasets() -> dict[str, Dataset]:
    """All datasets by name. A suite under PASSLAB_DATASETS replaces a published dataset of the same name."""
    generated = map(resolve_name, _GENERATED)
    return {dataset.name: dataset for dataset in (*BUILT_IN, *generated, *PUBLISHED, *_users_datasets())}
