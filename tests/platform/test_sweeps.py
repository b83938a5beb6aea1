"""Sweeps that are resumed, migrated, copied by PBT or run in steps, all on one Ray."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

import pytest

from passlab.agents import storage
from passlab.cluster.sweep_folder import SweepFolder
from passlab.compilers import lazy_programs
from passlab.errors import InputError, PasslabError
from passlab.experiments.configs.files import read_config
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.sweeps.runner import run_sweep
from passlab.experiments.trials import checkpoints
from passlab.tracking import outbox
from passlab.tracking.runs import Run, search
from passlab.tracking.store import connect

EVOLVE = {"train": "builtin-train/csv_stream", "agent": {"name": "lm-ma-es", "population": 4, "top_k": 3}}


def steps(trial, metric="fitness/best"):
    return sorted(point.step for point in connect().get_metric_history(trial.run_id, metric))


def interrupt_when(condition):
    def notify(trial):
        if condition(trial):
            raise KeyboardInterrupt

    return notify


@pytest.mark.slow
def test_a_sweep_of_format_1_goes_on_from_its_checkpoint(ray_running, home):
    shutil.copytree(Path(__file__).with_name("format-1"), folder := home / "sweeps" / "old")
    config = SweepConfig.parse(json.loads((folder / "sweep.json").read_text())["config"])
    [trial] = run_sweep(config, "old").trials
    assert steps(trial) == list(range(1901, 3001))
    assert json.loads((folder / "sweep.json").read_text())["format"] == 2


def test_a_sweep_of_format_2_goes_on_from_its_checkpoint(ray_running, home):
    shutil.copytree(Path(__file__).with_name("format-2"), folder := home / "sweeps" / "stored")
    [checkpoint] = folder.glob("*.zip")
    with checkpoints.opened(SweepFolder.at(str(folder)), checkpoint.stem) as (record, _):
        assert not record.done
    config = SweepConfig.parse(json.loads((folder / "sweep.json").read_text())["config"])
    [trial] = run_sweep(config, "stored").trials
    assert (steps(trial), trial.history[0][1]) == (list(range(1, 7)), record.history[0][1])
    model = json.loads(Path(connect().download_artifacts(trial.run_id, "MLmodel", str(home))).read_text())
    assert model["flavors"]["python_function"]["loader_module"] == "passlab.experiments.served"  # as stored ones say


@pytest.mark.slow
def test_a_sweep_on_a_large_folder_reports_a_bad_file_once_and_notices_a_change(
    ray_running, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(lazy_programs, "MOST_COMPILED_AT_ONCE", 5)
    for number in range(200):
        # Only the files with even numbers are in the sample that is compiled before the trials start.
        (tmp_path / f"p{number:03}.c").write_text("(" if number % 2 else f"int f(int x) {{ return x * {number}; }}")
    config = SweepConfig.parse(EVOLVE | {"train": str(tmp_path), "budget": {"iterations": 2}, "evaluate_every": 1})
    [trial] = run_sweep(config, "large").trials
    assert (trial.status, trial.latest["train/failed"]) == ("finished", 0)
    skipped = [message for message in caplog.messages if message.startswith(f"skipped {tmp_path}")]
    assert 0 < len(skipped) == len(set(skipped)) < 50
    (tmp_path / "p199.c").write_text("int mended(void) { return 0; }")
    with pytest.raises(InputError, match="another corpus"):
        run_sweep(config, "large")


@pytest.mark.slow
def test_optuna_and_asha_resume_into_the_same_runs(ray_running):
    agent = EVOLVE["agent"] | {"sigma": {"loguniform": [0.01, 1]}, "top_k": {"randint": [1, 9]}}
    tune = {"search": "optuna", "scheduler": "asha", "grace": 1, "reduction": 2, "samples": 6, "concurrent": 1}
    config = SweepConfig.parse(
        EVOLVE | {"agent": agent, "tune": tune, "budget": {"iterations": 4}, "evaluate_every": 1}
    )
    seen = set()
    first = run_sweep(config, "optuna", interrupt_when(lambda trial: seen.add(trial.key) or len(seen) == 4))
    second = run_sweep(config, "optuna")
    assert (first.complete, second.complete, second.run_id) == (False, True, first.run_id)
    assert [(t.run_id, t.status, t.score) for t in second.trials[:3]] == [
        (t.run_id, t.status, t.score) for t in first.trials[:3]
    ]
    runs = list(Run(connect(), second.run_id).children())
    assert len({run.data.params["agent.sigma"] for run in runs}) == len(runs) == 6
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert all(steps(trial) == list(range(1, int(trial.latest["iteration"]) + 1)) for trial in second.trials)


@pytest.mark.slow
def test_pbt_copies_the_best_and_each_run_keeps_its_own_steps(ray_running, home):
    agent = EVOLVE["agent"] | {"top_k": {"randint": [1, 12]}, "max_steps": 1, "patience": 1}
    tune = {"scheduler": "pbt", "interval": 3, "samples": 2}
    config = SweepConfig.parse(
        EVOLVE | {"agent": agent, "tune": tune, "budget": {"iterations": 240}, "evaluate_every": 3}
    )
    trials = run_sweep(config, "pbt").trials
    assert [(trial.status, steps(trial)) for trial in trials] == [("finished", list(range(1, 241)))] * 2
    used = [{point.value for point in connect().get_metric_history(t.run_id, "agent/top_k")} for t in trials]
    assert max(map(len, used)) > 1
    assert all(1 <= value <= 11 for values in used for value in values)


def test_the_results_are_shown_while_mlflow_is_down_and_recorded_once_it_is_back(ray_running, monkeypatch):
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    def down(*arguments, **options):
        raise ConnectionError

    def take_mlflow_down(trial):
        outage.setattr(SqlAlchemyStore, "get_run", down)

    def show(sweep):
        running = [run.info.run_id for run in search(connect(), "attributes.status = 'RUNNING'")]
        shown.append((sweep.trials[0].status, sweep.run_id in running))
        outage.undo()

    shown = []
    monkeypatch.setattr(outbox, "_RETRY_SECONDS", 0.05)
    config = SweepConfig.parse(
        {"agent": {"name": "random", "budget": 0.1}, "train": "builtin-train/csv_stream", "toolchain": "current"}
    )
    with pytest.MonkeyPatch.context() as outage:
        sweep = run_sweep(config, "outage", take_mlflow_down, show=show)
    assert shown == [("finished", True)]
    runs = [connect().get_run(run_id) for run_id in (sweep.run_id, sweep.trials[0].run_id)]
    assert {(run.info.status, run.data.tags["version.llvm"]) for run in runs} == {("FINISHED", "22.1.0")}


def test_a_step_builds_on_the_ones_before(ray_running):
    sizes = "pipeline.0.agent.probes=3", "pipeline.0.agent.generations=1", "pipeline.0.agent.members=1"
    last = "pipeline.2.agent={name: pq-bert, inputs: pq-bert, centroids: {grid_search: [4, 8]}, epochs: 1}"
    programs = "train=builtin-train:8", "validation=builtin-test:4", "pipeline.0.agent.instructions=[1, 5000]"
    sweep = run_sweep(read_config("embeddings", [*sizes, last, *programs, "tune.concurrent=1"]), "steps")
    labels = ["probes", "spectra", "pq-bert centroids=4", "pq-bert centroids=8"]
    assert [(trial.label, trial.status) for trial in sweep.trials] == [(label, "finished") for label in labels]
    assert len({trial.run_id for trial in sweep.trials}) == 4
    found = {info.path for trial in sweep.trials for info in connect().list_artifacts(trial.run_id)}
    assert {"probes.txt", "spectrum.png", "reconstruction.png", "embeddings.png", storage.WEIGHTS} <= found
    again = {
        "agent": {"name": "pq-bert", "inputs": "totals"},
        "inherit": sweep.trials[1].run_id,
        "train": "builtin-train:1",
    }
    [trial] = run_sweep(SweepConfig.parse(again), "inherited").trials
    assert trial.latest["train/programs"] == sweep.trials[2].latest["train/programs"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"agent": "o4-cost"}, "o4-cost builds on o4-samples"),
        ({"pipeline": [{"agent": "probes"}, {"agent": "spectra", "pool": {}}]}, "pipeline.1: unknown key 'pool'"),
        ({"pipeline": [{"agent": {"name": "probes", "lengths": [1]}}]}, "pipeline.0: agent: lengths"),
        ({"pipeline": "probes"}, "give a list of steps"),
        ({"tune": {"scheduler": "pbt"}}, "PBT needs"),
        ({"tune": {"storage_path": "s3://key:secret@bucket/x"}}, "credentials in the environment"),
    ],
)
def test_a_bad_pipeline_or_scheduler_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        SweepConfig.parse(data)


def test_a_full_disk_leaves_the_last_checkpoint_whole(small_disk):
    sweep_folder = SweepFolder.at(str(small_disk))
    record = checkpoints.TrialRecord({}, [(1, {"R": 1.0})])
    checkpoints.write(sweep_folder, "trial", record, lambda folder: (folder / "weights").write_bytes(b"old"))
    with pytest.raises(PasslabError, match=r"No space left.*--resume"):
        checkpoints.write(
            sweep_folder, "trial", record, lambda folder: (folder / "weights").write_bytes(os.urandom(1 << 20))
        )
    with checkpoints.opened(sweep_folder, "trial") as (kept, folder):
        assert (kept.history, (folder / "weights").read_bytes()) == ([[1, {"R": 1.0}]], b"old")
    assert sweep_folder.names() == ["trial.zip"]


def test_a_long_history_is_written_once_and_read_whole(tmp_path):
    def save(record, iterations):
        record.history += [[step, {"R": step / 7}] for step in range(len(record.history), iterations)]
        checkpoints.write(sweep_folder, "trial", record, lambda folder: None)
        with checkpoints.opened(sweep_folder, "trial") as (restored, _):
            assert restored.history == [[step, {"R": step / 7}] for step in range(iterations)]
        return restored

    sweep_folder = SweepFolder.at(str(tmp_path))
    record = save(checkpoints.TrialRecord({}), 1200)
    first_part = tmp_path / "trial.history-0.json"
    written = first_part.stat().st_ino
    record = save(save(record, 1500), 2001)
    assert first_part.stat().st_ino == written
    assert (tmp_path / "trial.zip").stat().st_size < 1000
    first_part.unlink()
    with pytest.raises(PasslabError, match=r"history-0\.json is missing or damaged"):
        save(record, 2002)


def test_a_batch_that_was_half_recorded_is_completed_without_repeats():
    run = Run.open(connect(), "half", "half")
    run.log([(1, {"a": 1, "b": 1}), (2, {"a": 2})])
    history = [(step, {"a": step, "b": step}) for step in (1, 2, 3)]
    Run.open(connect(), "half", "half").log(history)
    assert [[point.step for point in connect().get_metric_history(run.id, key)] for key in "ab"] == [[1, 2, 3]] * 2


def test_records_wait_for_a_server_that_is_away_but_not_for_one_that_refuses(monkeypatch):
    monkeypatch.setattr(outbox, "_RETRY_SECONDS", 0.001)
    away, done = iter(range(50)), []

    def ask(*values):
        if next(away, None) is not None:
            raise ConnectionError
        done.extend(values)

    box = outbox.Outbox(ask)
    for action in (partial(ask, 1), partial(int, "refused"), partial(ask, 2)):
        box.post(action)
    with pytest.raises(PasslabError, match="refused"):
        box.close(hurry=False)
    assert done == [1, 2]
