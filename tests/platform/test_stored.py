"""What version 0.3 stored still opens. The files in version-0.3/ and the hashes here were made by it."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from builds import launch, measure, size_of
from commands import passlab, records
from passlab import api
from passlab.compilers.loading import load_programs
from passlab.compilers.toolchains import find_toolchain
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.policies import read_policy
from passlab.experiments.scoring.journal import Journal
from passlab.experiments.sweeps.names import TrialKeys
from passlab.experiments.trials.training import Training
from passlab.programs.sources import find_sources
from passlab.tracking.store import connect

STORED = Path(__file__).with_name("version-0.3")
PROGRAM = "builtin-train/lu_solver"


@pytest.mark.parametrize(
    ("toolchain", "digest", "keys"),
    [
        ("llvm-10", "e81a1278334ac110de5b9be996e7ea2b", "dd9cf707 d467f26b d31c23a5 10239f64"),
        ("current", "7349c07563c535bf0f131fb97d34a428", "a5560e57 27f38516 033954df 4eea98ec"),
    ],
)
def test_programs_and_trials_keep_the_names_by_which_a_sweep_resumes(pool, toolchain, digest, keys):
    configs = [TrialConfig.parse({"toolchain": toolchain, "agent": a}) for a in ("lm-ma-es", "ppo", "search", "random")]
    assert [TrialKeys(0).next(config)[:8] for config in configs] == keys.split()
    assert load_programs([PROGRAM], pool, toolchain=toolchain)[0].digest == digest


def test_an_interrupted_evaluation_goes_on_and_its_results_are_checked_again(tmp_path):
    shutil.copytree(STORED, tmp_path / "evaluations")
    done = passlab(
        "evaluate", "search", PROGRAM, "--no-baselines", "-o", tmp_path, "--json", PASSLAB_HOME=str(tmp_path)
    )
    assert records(done)[0]["checked"] == "ran"
    [result] = json.loads((tmp_path / "results.json").read_text())
    assert result["sequence"] == ["-gvn", "-simplifycfg", "-instcombine"]  # the journal had -newgvn too


@pytest.fixture
def old_home(tmp_path):
    """A PASSLAB_HOME with one finished sweep, `stored`, and the model that it registered."""
    shutil.unpack_archive(STORED / "home.zip", tmp_path)
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        database.executescript((tmp_path / "mlflow.sql").read_text().replace("$HOME", str(tmp_path)))
    # This is what passlab tells a user to run once MLflow has changed its schema.
    upgrade = [sys.executable, "-m", "mlflow", "db", "upgrade", f"sqlite:///{tmp_path}/mlflow.db"]
    subprocess.run(upgrade, check=True, capture_output=True)
    return tmp_path


@pytest.mark.slow
def test_a_sweep_resumes_into_its_runs_and_its_registered_model_answers(old_home, ray_running, monkeypatch):
    import mlflow

    monkeypatch.setenv("PASSLAB_HOME", str(old_home))
    config = json.loads((old_home / "sweeps/stored/sweep.json").read_text())["config"]
    sweep = api.run(config, name="stored", resume=True)
    assert [(trial.run_id[:8], trial.status) for trial in sweep.trials] == [("b51eefec", "finished")]
    assert sweep.results["train/cost"].tolist() == [455]
    [scored] = api.evaluate("models:/stored@best", PROGRAM, baselines=False).itertuples()
    assert scored.cost == 455
    folder = connect().get_model_version_by_alias("stored", "best").source
    [answer] = mlflow.pyfunc.load_model(folder).predict([PROGRAM])
    assert (answer["cost"], answer["oz"]) == (455, 427)


def test_a_recipe_still_makes_its_file_smaller(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "recipe.json", tmp_path)
    shutil.copy(find_sources("builtin-test/lru_cache")[0].path, tmp_path)
    command = "CLANG -Oz -c lru_cache.c"
    assert launch(command).returncode == 0
    assert measure("lru_cache.o").size < size_of(command)


def test_a_journals_choices_get_their_names(tmp_path):
    path = Path(shutil.copy(STORED / "211ec0d620d3ce21.journal", tmp_path))
    for _ in range(2):
        [result] = Journal(path, find_toolchain("current").actions).results.values()
        assert (result.passes, result.cost) == (["codegen:disable-lsr"], 1872)


def test_a_checkpoint_on_clang_trains_on(pool):
    agent = read_policy(STORED / "clang-trial/artifacts/weights.safetensors").spec.dump()
    config = TrialConfig.parse({"toolchain": "current", "agent": agent, "train": "a", "budget": {"iterations": 2}})
    training = Training(config, pool, {"a": load_programs([PROGRAM], pool, toolchain="current")})
    training.load(STORED / "clang-trial")
    [(iteration, metrics)] = training.advance().history
    assert (iteration, metrics["train/failed"]) == (2, 0)
