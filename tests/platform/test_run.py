"""`passlab run` and `passlab ui`, on real Ray and MLflow."""

import contextlib
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import requests

from browser import browser_page, serving_ui
from commands import PASSLAB, alive, descendants, environment, passlab, records, refusal, start, wait_until
from passlab.agents import storage
from passlab.cluster import local
from passlab.compilers.loading import load_programs
from passlab.experiments.policies import find_policy, read_policy
from passlab.measure.replay import confirm
from passlab.measure.scores import score
from passlab.sandbox.metered_pool import MeteredPool
from passlab.tracking.runs import Run
from passlab.tracking.store import connect, tracking_uri

TRAIN, TEST = "builtin-train/csv_stream", "builtin-test/lru_cache"
TINY = ["quickstart", f"train={TRAIN}", f"test={TEST}", "agent.population=6", "agent.episodes=2"]
SECRET = "swordfish42"
EVOLVE = ["quickstart", "agent=lm-ma-es", f"train={TRAIN}", "test=[]", "agent.population=6"]


def children(parent_id):
    client = connect()
    experiment = client.get_run(parent_id).info.experiment_id
    return client.search_runs([experiment], f"tags.`mlflow.parentRunId` = '{parent_id}'")


def artifacts(run_id):
    return {info.path for info in connect().list_artifacts(run_id)}


def steps(run_id, metric):
    return [point.step for point in connect().get_metric_history(run_id, metric)]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A default run, with every process and socket that it had."""
    log = tmp_path_factory.mktemp("offline") / "log"
    variables = {"PYTHONPATH": str(Path(__file__).with_name("offline")), "OFFLINE_LOG": str(log)}
    overrides = "budget.iterations=4", "evaluate_every=2", f"flags=-DAPI_KEY={SECRET}"
    process = start("run", *TINY, *overrides, "--json", "--name", "watched", **variables)
    processes, sockets = {psutil.Process(process.pid)}, set()
    while process.poll() is None:
        processes |= descendants(process)
        for member in processes:
            with contextlib.suppress(psutil.Error):
                sockets |= set(member.net_connections())
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.3)
    output, errors = process.communicate()
    trials = records(subprocess.CompletedProcess([], process.returncode, output, errors))
    trials = {trial["agent"]: trial for trial in trials}
    return SimpleNamespace(trials=trials, errors=errors, processes=processes, sockets=sockets, log=log.read_text())


def test_a_default_run_stays_on_loopback_and_contacts_nothing(watched):
    assert set(watched.log.splitlines()) == {"mocked"}
    assert sum(found.status == psutil.CONN_LISTEN for found in watched.sockets) >= 3
    addresses = {address.ip for found in watched.sockets for address in (found.laddr, found.raddr) if address}
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_the_bootstrap_file_is_what_stops_rays_metadata_queries(monkeypatch, tmp_path):
    from ray._common.usage import usage_lib

    queries = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: queries.append(1) or "unknown")
    usage_lib.get_cluster_config_to_report(str(local._ray_home() / "ray_bootstrap_config.yaml"))
    assert not queries
    usage_lib.get_cluster_config_to_report(str(tmp_path / "ray_bootstrap_config.yaml"))
    assert queries


def test_no_process_is_left_after_a_normal_end(watched):
    assert len(watched.processes) > 8
    assert not alive(watched.processes)


def test_progress_is_plain_lines_without_a_terminal(watched):
    assert "lm-ma-es seed=0: running, iterations 2," in watched.errors
    assert "\x1b" not in watched.errors


def test_each_trial_is_a_child_run_with_its_record(watched):
    assert watched.trials.keys() == {"lm-ma-es", "greedy", "random"}
    trial = watched.trials["lm-ma-es"]
    runs = {run.info.run_id: run for run in children(trial["parent_run_id"])}
    assert runs.keys() == {trial["run_id"] for trial in watched.trials.values()}
    assert {run.info.status for run in [*runs.values(), connect().get_run(trial["parent_run_id"])]} == {"FINISHED"}
    data = runs[trial["run_id"]].data
    assert (data.params["agent.population"], data.params["agent.sigma"], data.params["seed"]) == (
        "6",
        "0.1",
        "0",
    )
    assert data.tags["version.llvm"] == "10.0.0"
    assert data.tags["corpus.train"] != data.tags["corpus.test"]
    assert data.metrics["test/R"] == trial["score"]
    assert data.metrics["test/oz_cost"] == 213 != data.metrics["train/oz_cost"]
    assert (steps(trial["run_id"], "fitness/best"), steps(trial["run_id"], "test/R")) == (
        [1, 2, 3, 4],
        [2, 4],
    )
    assert {"config.yaml", "weights.safetensors", "test.csv", "learning_curve.png"} <= artifacts(trial["run_id"])
    assert {"config.yaml", "scores.png", "fitness.png"} <= artifacts(trial["parent_run_id"])


def test_the_recorded_weights_and_results_give_the_recorded_score(watched, pool, tmp_path):
    trial = watched.trials["lm-ma-es"]
    folder = Path(connect().download_artifacts(trial["run_id"], "", str(tmp_path)))
    agent, programs = (
        read_policy(folder / storage.WEIGHTS).build(MeteredPool(pool), 0),
        load_programs([TEST], pool),
    )
    assert score(confirm(pool, programs, agent.solve(programs), run=False))["R"] == trial["score"]
    [verdict] = records(passlab("validate", folder / "test.csv", "--json"))
    assert verdict["reward"] == pytest.approx(trial["score"])
    assert json.loads((folder / "test.json").read_text())[0]["checked"] == verdict["checked"]


def test_every_agent_logs_its_score_against_passes_and_cpu_time(watched):
    for trial in watched.trials.values():
        for axis, spent in (
            ("by_passes", trial["metrics"]["passes"]),
            ("by_cpu_ms", 1000 * trial["metrics"]["cpu_seconds"]),
        ):
            last = max(connect().get_metric_history(trial["run_id"], f"{axis}/R"), key=lambda point: point.step)
            assert (last.step, last.value) == (int(spent), trial["score"])


def test_the_trained_policy_loads_by_alias(watched):
    import mlflow

    assert connect().get_registered_model("watched").aliases == {"best": 1, "lm-ma-es": 1}
    assert find_policy("models:/watched@best").spec.config.population == 6
    mlflow.set_tracking_uri(tracking_uri())
    try:
        [answer] = mlflow.pyfunc.load_model("models:/watched@best").predict([TEST])
    finally:
        mlflow.set_tracking_uri(None)
    assert answer["cost"] == watched.trials["lm-ma-es"]["metrics"]["test/cost"]


def test_the_report_ranks_the_trials(watched, tmp_path):
    [made] = records(passlab("report", "watched", "--export", "paper", "--json", cwd=tmp_path))
    page = (tmp_path / made["report"]).read_text()
    scores = sorted((trial["score"] for trial in watched.trials.values()), reverse=True)
    rows = re.findall(r'<tr><td>\d=?<td class="name">([\w-]+)<td class="n">([\d.]+)', page)
    assert [score for _, score in rows] == [f"{score:.4f}" for score in scores]
    assert all(f"{watched.trials[agent]['score']:.4f}" == score for agent, score in rows)
    assert re.search(rf"{TEST}<td[^>]*>452<td[^>]*>213<", page)
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    assert "report.html" in artifacts(made["run_id"])
    assert {"paper/ranking.tex", "paper/trials.csv", "paper/score-by-passes.pdf"} <= set(made["exported"])
    assert "no sweep 'other'" in refusal(passlab("report", "other", cwd=tmp_path))
    assert "--export" in refusal(passlab("report", "-o", "table.tex", cwd=tmp_path))


def test_the_sweeps_run_says_who_won_and_why(watched):
    trials = watched.trials.values()
    sweep = Run(connect(), watched.trials["greedy"]["parent_run_id"])
    data = connect().get_run(sweep.id).data
    chosen = max(trial["metrics"]["train/R"] for trial in trials)
    leading = max(trial["score"] for trial in trials)
    assert data.tags["best"].startswith(f"chosen on train/R {chosen:.4f}, with test/R {data.metrics['best/score']:.4f}")
    assert data.tags["leader"].startswith(f"test/R {leading:.4f}: ")
    assert re.search(rf"\n\*\*1=?\*\* {leading:.4f} `[\w-]+`", data.tags["mlflow.note.content"])
    assert len({run.info.run_name[:2] for run in sweep.children()}) == 3
    assert all(0 <= metrics["pool/busy"] <= 1 for _, metrics in sweep.history(["pool/busy"]))
    score = f"{watched.trials['lm-ma-es']['score']:.4f}"
    tags = {"agent": "lm-ma-es", "seed": "0", "score": score, "scored_by": "test/R"}
    assert connect().get_model_version_by_alias("watched", "best").tags == tags


def test_no_file_holds_the_value_of_a_macro(watched, home):
    files = [path for path in home.rglob("*") if path.is_file()]
    assert any(b"-DAPI_KEY=***" in path.read_bytes() for path in files)
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
    assert SECRET not in watched.errors


def test_a_name_is_not_reused(watched):
    assert "already a sweep 'watched'" in refusal(passlab("run", *TINY, "--name", "watched"))
    assert "another config" in refusal(passlab("run", *TINY, "--name", "watched", "--resume"))


@pytest.fixture(scope="module")
def ui(watched):
    """The process of `passlab ui`, and the address that it printed."""
    with serving_ui("watched") as ui:
        yield ui


def test_a_port_that_is_taken_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal(passlab("ui", "--port", taken.getsockname()[1]))


def test_the_ui_serves_the_runs_on_loopback_to_those_with_the_token(watched, ui):
    root, token = re.match(r"(http://127.0.0.1:\d+)/\?token=(\w{32,})", ui.address).groups()
    run_id = watched.trials["lm-ma-es"]["run_id"]
    read = f"{root}/api/2.0/mlflow/runs/get?run_id={run_id}"
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert requests.get(read, headers=headers).status_code == 401
        deletion = requests.post(f"{root}/api/2.0/mlflow/runs/delete", json={"run_id": run_id}, headers=headers)
        assert deletion.status_code == 401
    assert requests.get(read, headers={"Authorization": f"Bearer {token}"}).ok
    with requests.Session() as browser:
        assert browser.get(ui.address).ok
        assert "lm-ma-es seed=0" in browser.get(read).text
        assert browser.get(f"{root}/get-artifact?path=learning_curve.png&run_uuid={run_id}").content[:4] == b"\x89PNG"
    server = psutil.Process(ui.process.pid)
    assert {found.laddr.ip for found in server.net_connections() if found.status == "LISTEN"} == {"127.0.0.1"}
    assert token not in " ".join(server.cmdline())


def test_the_printed_address_opens_on_the_winners_held_out_score(watched, ui):
    best = max(trial["score"] for trial in watched.trials.values())
    with browser_page() as page:
        page.goto(ui.address)
        score = page.locator('[row-index="0"] [col-id*="test/R"]')
        assert float(score.inner_text()) == pytest.approx(best, abs=1e-3)
        on_top = page.evaluate("at => document.elementFromPoint(at.x + 20, at.y + 9).innerText", score.bounding_box())
        assert on_top == score.inner_text()
        assert "token" not in page.url
        name = page.locator('[row-index="0"] a', has_text="seed=").inner_text()
        assert watched.trials[name.split()[1]]["score"] == best
    os.set_blocking(ui.process.stderr.fileno(), False)
    assert len(ui.process.stderr.buffer.read().splitlines()) == 1


def stop_midway(arguments, number):
    with start("run", *arguments) as process:
        next(line for line in process.stderr if "iterations 4," in line)
        family = descendants(process)
        os.killpg(process.pid, number)
        process.wait()
        wait_until(lambda: not alive(family), 10)
        return process.returncode


@pytest.mark.slow
def test_after_sigkill_or_ctrl_c_nothing_is_left_and_the_sweep_resumes(pool, tmp_path):
    from passlab.agents.registry import AgentSpec

    arguments = [*EVOLVE, "budget.iterations=40", "evaluate_every=2", "--json", "--name", "broken"]
    assert stop_midway(arguments, signal.SIGKILL) == -signal.SIGKILL
    with start("run", *arguments, "--resume") as process:
        next(line for line in process.stderr if "iterations 12," in line)
        family = descendants(process)
        os.killpg(process.pid, signal.SIGINT)
        [interrupted] = map(json.loads, process.communicate()[0].splitlines())
    assert (process.returncode, interrupted["status"], alive(family)) == (130, "interrupted", [])
    assert connect().get_run(interrupted["run_id"]).info.status == "KILLED"

    [trial] = records(passlab("run", *arguments, "--resume"))
    [run] = children(trial["parent_run_id"])
    assert (run.info.run_id, run.info.status) == (interrupted["run_id"], "FINISHED")
    assert steps(run.info.run_id, "fitness/best") == list(range(1, 41))
    unbroken = AgentSpec.parse(trial["config"]["agent"]).build(MeteredPool(pool), 0)
    programs = load_programs([TRAIN], pool)
    for _ in range(40):
        unbroken.train(programs)
    weights, _ = storage.load(Path(connect().download_artifacts(run.info.run_id, storage.WEIGHTS, str(tmp_path))))
    assert (weights["layer0"] == unbroken.weights()["layer0"]).all()


@pytest.mark.slow
def test_a_schedule_and_a_grid_over_seeds_on_a_terminal():
    schedule = f"schedule=[{{programs: {TRAIN}, iterations: 2}}, {{programs: {TEST}, iterations: 1}}]"
    arguments = [*EVOLVE, schedule, "agent.top_k={grid_search: [1, 5]}", "seeds=[3,4]", "--name", "staged"]
    ours, theirs = pty.openpty()
    variables = environment(TERM="xterm", COLUMNS="160")
    with subprocess.Popen(
        [*PASSLAB, "run", *arguments], stdout=subprocess.PIPE, stderr=theirs, env=variables
    ) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
        table, _, stage_table = process.stdout.read().decode().partition("\n\n")
    assert process.returncode == 0, shown
    assert b"Ctrl-C stops the sweep" in shown
    assert len(stage_table.splitlines()[2:]) == 4 * 2
    rows = sorted(line.split()[1:5] for line in table.splitlines()[2:])
    assert rows == [[f"top_k={k}", seed, "finished", "3"] for k in (1, 5) for seed in "34"]
    [parent] = connect().search_runs(["1"], "attributes.run_name = 'staged'")
    assert "wall_time.png" in artifacts(parent.info.run_id)
    stages = connect().get_metric_history(children(parent.info.run_id)[0].info.run_id, "stage")
    assert [point.value for point in stages] == [0, 0, 1]


@pytest.mark.slow
def test_optuna_suggests_and_asha_stops():
    overrides = [
        f"train={TRAIN}",
        f"validation={TEST}",
        "agent.population=4",
        "agent.top_k={randint: [1, 9]}",
    ]
    overrides += [
        "budget.iterations=4",
        "evaluate_every=1",
        "tune.grace=1",
        "tune.samples=6",
        "seeds=[5,6]",
    ]
    trials = records(passlab("run", "optuna-asha", *overrides, "--json"))
    assert len({str(trial["config"]["agent"]) for trial in trials}) >= 5
    assert sorted(trial["seed"] for trial in trials) == [5] * 6 + [6] * 6
    assert {trial["status"] for trial in trials} == {"finished", "stopped"}
    assert all(storage.WEIGHTS in artifacts(trial["run_id"]) for trial in trials)


def test_a_failed_trial_is_recorded_and_the_others_go_on():
    agents = "agent={grid_search: [{name: miner, instructions: [1, 2]}, greedy]}"
    done = passlab("run", "quickstart", agents, f"train={TRAIN}", "test=[]", "--json")
    trials = {trial["agent"]: trial for trial in records(done, status=1)}
    assert (trials["miner"]["status"], trials["greedy"]["status"]) == ("failed", "finished")
    assert "miner seed=0 failed: no training program has 1 to 2 instructions" in done.stderr
    assert "Traceback" not in done.stderr
    assert connect().get_run(trials["miner"]["run_id"]).info.status == "FAILED"


@pytest.mark.slow
def test_it_runs_from_an_environment_whose_path_needs_quoting(tmp_path):
    (link := tmp_path / "Zoë's (new) env").symlink_to(sys.prefix)
    command = [link / "bin/python3", *PASSLAB[1:], "run", "quickstart", "agent=greedy", f"train={TRAIN}", "test=[]"]
    [trial] = records(subprocess.run([*command, "--json"], capture_output=True, text=True, env=environment()))
    assert trial["status"] == "finished"


@pytest.mark.slow
def test_the_quickstart_beats_oz():
    shorter = "agent=lm-ma-es", "train=builtin-train:4", "test=builtin-test:4", "budget.iterations=3"
    [trial] = records(passlab("run", "quickstart", *shorter, "--json"))
    assert trial["score"] > 1
    assert trial["metrics"]["test/cost"] < trial["metrics"]["test/oz_cost"]
