"""Real C and C++ to train on, compiled on this machine from source packages on PyPI."""

from pathlib import Path

from passlab.programs.dataset import Dataset
from passlab.system.installation import Installation


def _build(folder: Path) -> None:
    from passlab.generators.training_set.builder import build
    from passlab.generators.training_set.packages import pinned_packages

    build(pinned_packages(), folder)


_SOURCES = Installation("datasets/sources-v1", "the training set (a few minutes)", _build)
_LICENCE = "various, all permissive"
TRAIN = Dataset("sources-train", "Files and functions of C and C++ libraries", _SOURCES, "train", _LICENCE)
VALIDATION = Dataset("sources-validation", "The same, from other libraries", _SOURCES, "validation", _LICENCE)
