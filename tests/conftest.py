import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from passlab.cluster import local
from passlab.compilers.loading import load_programs
from passlab.sandbox.local_pool import LocalPool
from passlab.tracking.store import QUIET

# Tests use their own Ray and MLflow, whatever the shell points at.
for variable in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(variable, None)
local.configure()
os.environ.update(QUIET)

BEYOND_INSTALLING = re.compile("PASSLAB_DATASETS|namespaces|to mount|cannot get")
"""The reasons to skip for lack of the corpus, of the kernel's permission, or of a model hub."""

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home with spaces")
    os.environ["PASSLAB_HOME"] = str(folder)
    return folder


@pytest.fixture(scope="session")
def pool():
    with LocalPool(2) as pool:
        yield pool


@pytest.fixture(scope="session")
def built_in(pool):
    return load_programs(["builtin-train", "builtin-test"], pool)


@pytest.fixture(scope="session")
def small(built_in):
    """The four smallest built-in programs."""
    return sorted(built_in, key=lambda program: program.instructions)[:4]


@pytest.fixture(scope="session")
def reference():
    datasets = os.environ.get("PASSLAB_DATASETS")
    if not datasets or not (folder := Path(datasets).parent / "reference").is_dir():
        pytest.skip("needs PASSLAB_DATASETS, with reference/ beside it")
    return folder


@pytest.fixture
def confined():
    from passlab.system.confinement import obstacle

    if obstacle():
        pytest.skip(obstacle())


@pytest.fixture
def c_program(tmp_path, pool):
    def load(code, name="program.c"):
        (tmp_path / name).write_text(code)
        return load_programs([tmp_path / name], pool)[0]

    return load


@pytest.fixture(scope="module")
def ray_running():
    with local.ray_session():
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Once .ci/run has installed everything, a test may skip only for what no installation can give it."""
    report = yield
    if report.skipped and os.environ.get("PASSLAB_TESTS_HAVE_ALL") and not BEYOND_INSTALLING.search(report.longrepr[2]):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}, and .ci/run should have installed that"
    return report
