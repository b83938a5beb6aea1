"""A real cluster: Ray nodes that share no disk, MLflow on PostgreSQL, and an S3 server."""

import contextlib
import os
import random
import re
import shutil
import subprocess
from importlib import resources
from pathlib import Path

import numpy as np
import psutil
import pytest
from mlflow import MlflowClient

from browser import browser_page
from commands import passlab, records, start, wait_until
from machines import Cluster, image_environment
from manual import follow
from passlab.agents import storage
from passlab.agents.registry import AgentSpec
from passlab.compilers.loading import load_programs
from passlab.sandbox.metered_pool import MeteredPool
from passlab.tracking.runs import Run

pytestmark = pytest.mark.slow

AGENT = {"name": "lm-ma-es", "population": 6, "top_k": 8, "max_steps": 2}
STORAGE = "s3://sweeps/test?endpoint_override=s3:9000&scheme=http&region=us-east-1"
ADDRESS = "--address=http://127.0.0.1:8265"
TRACKING = "http://127.0.0.1:5000"
HOSTILE = "<img src=x onerror=document.title=1>&amp; é.c"
SANDBOX, ACTOR, DRIVER = r"passlab\.sandbox\.worker", "^ray::(Host|Trial|_Inner)", r"bin/passlab run"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, small):
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    able = os.geteuid() == 0 and shutil.which("ip") and subprocess.run(["unshare", "-nmpf", "true"]).returncode == 0
    if not (able and postgres):
        pytest.skip("needs root, namespaces, iproute2 and PostgreSQL")
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        cluster.start(postgres[-1].parent)
        yield cluster


@pytest.fixture(scope="module")
def config(cluster):
    """With programs that no node can see, one of which needs a header."""
    (sources := cluster.folder / "my programs").mkdir()
    corpus = resources.files("passlab.programs") / "corpus/test"
    (sources / "cache.c").write_text('#include "mine.h"\n' + (corpus / "lru_cache.c").read_text())
    (sources / HOSTILE).write_text((corpus / "siphash_mac.c").read_text())
    (cluster.folder / "mine.h").write_text("#define MINE\n")
    (path := cluster.folder / "sweep.yaml").write_text(
        f"agent: {AGENT}\ntrain: {sources}\nflags: -I{cluster.folder}\ntune: {{storage_path: '{STORAGE}'}}\n"
    )
    return path


def submit(cluster, *arguments, launch=passlab):
    with cluster.head.network():
        return launch("submit", *arguments, ADDRESS, RAY_AUTH_TOKEN=cluster.secrets["RAY_AUTH_TOKEN"])


def reach(process, iteration):
    """Reads a job's log until a trial is this far."""
    seen = []
    for line in process.stderr:
        seen.append(line)
        if (found := re.search(r"running, iterations (\d+)", line)) and int(found[1]) >= iteration:
            return int(found[1])
    raise AssertionError("".join(seen))


def assert_like_one_machine(cluster, name, seeds, iterations, pool, folder):
    programs = load_programs([cluster.folder / "my programs"], pool, [f"-I{cluster.folder}"])
    with cluster.mlflow.network():
        client = MlflowClient(TRACKING)
        [parent] = client.search_runs(["1"], f"attributes.run_name = '{name}'")
        runs = list(Run(client, parent.info.run_id).children())
        assert sorted(int(run.data.params["seed"]) for run in runs) == seeds
        assert {run.info.status for run in (parent, *runs)} == {"FINISHED"}
        for run in runs:
            alone = AgentSpec.parse(AGENT).build(MeteredPool(pool), int(run.data.params["seed"]))
            expected = [(step, alone.train(programs)["fitness/mean"]) for step in range(1, iterations + 1)]
            history = client.get_metric_history(run.info.run_id, "fitness/mean")
            assert sorted((point.step, point.value) for point in history) == expected
            (own := folder / run.info.run_id).mkdir()
            weights = MlflowClient(TRACKING).download_artifacts(run.info.run_id, storage.WEIGHTS, str(own))
            np.testing.assert_equal(storage.load(Path(weights))[0], alone.weights())
        return Run(client, parent.info.run_id).history(["pool/sandboxes"])


def assert_nothing_is_left(cluster):
    machines = cluster.head, *cluster.workers
    wait_until(lambda: not [p for m in machines for p in m.processes(f"{SANDBOX}|{ACTOR}|{DRIVER}")], 30)


@pytest.fixture(autouse=True)
def tracking(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", TRACKING)  # which artifacts behind a server are found by


def test_a_sweep_outlives_a_node_and_the_tracking_server(cluster, config, pool, tmp_path):
    arguments = config, "budget.iterations=300", "seeds=[0,1]", "tune.concurrent=2", "--name", "elastic", "--json"
    with submit(cluster, *arguments, launch=start) as process:
        reach(process, 5)
        [first] = cluster.workers
        # Training stands still while the only node with cores is frozen, which leaves time for another to join.
        for sandbox in first.processes(SANDBOX):
            sandbox.suspend()
        cluster.add_worker()
        wait_until(lambda: cluster.workers[1].processes(SANDBOX), 120)
        cluster.kill_worker(first)
        for server in cluster.mlflow.processes("mlflow"):
            server.kill()
        reach(process, reach(process, 0) + 100)
        cluster.serve(cluster.mlflow, "mlflow")
        output, log = process.communicate()
    assert process.returncode == 0, log
    assert '"status": "succeeded"' in output
    assert assert_like_one_machine(cluster, "elastic", [0, 1], 300, pool, tmp_path)
    assert len(list((cluster.s3.disk / "data/sweeps/test/elastic").glob("*.zip"))) == 2
    assert not list(cluster.folder.glob("*/data/sweeps/elastic"))
    assert_nothing_is_left(cluster)


def test_a_browser_shows_the_runs_and_the_report(cluster, tmp_path):
    with cluster.mlflow.network():
        [made] = records(passlab("report", "elastic", "--json", cwd=tmp_path, MLFLOW_TRACKING_URI=TRACKING))
        assert "report.html" in {info.path for info in MlflowClient(TRACKING).list_artifacts(made["run_id"])}
        [address] = passlab("ui", "elastic", MLFLOW_TRACKING_URI=TRACKING).stdout.split()
        with browser_page() as page:
            page.goto((tmp_path / made["report"]).as_uri())
            assert page.title() == "elastic · passlab"
            assert HOSTILE in page.inner_text("#programs")
            assert set(re.findall('<img [^>]*src="(.{4})', page.content())) == {"data"}
            page.goto(address)
            assert float(page.inner_text('[row-index="0"] [col-id*="train/R"]')) > 0


def test_twenty_kills_at_random_moments_lose_nothing(cluster, config, pool, tmp_path):
    rng, iterations = random.Random(0), 900
    # This time the checkpoints are on the head's disk, which a trial on a worker cannot see.
    arguments = config, f"budget.iterations={iterations}", "tune.storage_path=null", "--name", "kills", "--resume"
    victims = rng.sample([SANDBOX] * 6 + [ACTOR] * 6 + ["node"] * 4 + [DRIVER] * 4, 20)
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(submit(cluster, *arguments, launch=start))
        reached = 0
        for victim in victims:
            if victim != DRIVER or rng.random() < 0.5:  # a driver may also die while it is starting
                reached = reach(process, reached + rng.randrange(1, 10))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(rng.random() / 2)
            if victim == "node":
                cluster.kill_worker(rng.choice(cluster.workers))
                cluster.add_worker()
                continue
            found = wait_until(
                lambda v=victim: [p for m in (cluster.head, *cluster.workers) for p in m.processes(v)], 120
            )
            with contextlib.suppress(psutil.NoSuchProcess):
                rng.choice(found).kill()
            if victim == DRIVER:
                process.communicate()
                assert process.returncode == 1
                assert_nothing_is_left(cluster)
                process = stack.enter_context(submit(cluster, *arguments, launch=start))
        log = process.communicate()[1]
    assert process.returncode == 0, log
    assert_like_one_machine(cluster, "kills", [0], iterations, pool, tmp_path)
    assert_nothing_is_left(cluster)


def test_a_job_can_be_detached_watched_and_stopped(cluster, config):
    [job] = records(done := submit(cluster, config, "budget.iterations=100000", "--name=stopped", "--detach", "--json"))
    assert done.stderr == f"Sweep stopped is job {job['job']}\n"
    with submit(cluster, "--logs", job["job"], launch=start) as process:
        reach(process, 5)
        assert records(submit(cluster, "--status", job["job"], "--json"))[0]["status"] == "running"
        records(submit(cluster, "--stop", job["job"], "--json"))
        assert "stopped" in process.communicate()[0]
    with cluster.mlflow.network():
        assert not MlflowClient(TRACKING).search_runs(["1"], "attributes.status = 'RUNNING'")
    assert_nothing_is_left(cluster)


def test_plain_ray_job_submit_works_too(cluster):
    sweep = "passlab", "run", "quickstart", "agent=greedy", "train=builtin-test/lru_cache", "test=[]", "--name=plain"
    token = {"RAY_AUTH_TOKEN": cluster.secrets["RAY_AUTH_TOKEN"]}
    cluster.head.run("ray", "job", "submit", ADDRESS, "--", *sweep, **image_environment(), **token)
    with cluster.mlflow.network():
        [run] = MlflowClient(TRACKING).search_runs(["1"], "attributes.run_name = 'plain'")
    assert run.data.metrics["best/score"] > 1


def test_the_manuals_page_can_be_followed(cluster, tmp_path):
    with cluster.head.network():
        assert follow("docs/clusters.md", tmp_path, True, RAY_AUTH_TOKEN=cluster.secrets["RAY_AUTH_TOKEN"])


def test_a_job_needs_the_token(cluster, config, tmp_path):
    with cluster.head.network():
        for variables in ({"RAY_AUTH_TOKEN": "wrong"}, {"HOME": str(tmp_path)}):
            done = passlab("submit", "--status", "any", ADDRESS, **variables)
            assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
            assert "RAY_AUTH_TOKEN" in done.stderr
    assert "does not exist" in submit(cluster, "--status", "none").stderr
