"""What docker/ holds, as far as it can be checked without an engine."""

import json
import shlex
import subprocess
from importlib import metadata

import kubernetes_validate
from ray.autoscaler._private.kuberay.autoscaling_config import _get_custom_resources
from ruamel.yaml import YAML

from machines import DOCKER, TOOLS, image_environment
from passlab.experiments.configs.files import read_config
from passlab.tracking.store import QUIET


def compose(**secrets):
    command = [TOOLS.ensure() / "bin/docker-compose", "-f", DOCKER / "compose.yaml", "config", "--format=json"]
    return subprocess.run(command, env=secrets, capture_output=True, text=True, check=False)


def test_compose_has_no_default_secret_and_publishes_on_loopback_only():
    assert "POSTGRES_PASSWORD" in compose(RAY_AUTH_TOKEN="a").stderr
    assert "RAY_AUTH_TOKEN" in compose(POSTGRES_PASSWORD="b").stderr
    services = json.loads(compose(RAY_AUTH_TOKEN="a", POSTGRES_PASSWORD="b").stdout)["services"]
    ports = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())}
    assert ports == {("head", "127.0.0.1"), ("mlflow", "127.0.0.1")}


def test_compose_builds_its_image_once_and_never_pulls_one_of_that_name():
    services = json.loads(compose(RAY_AUTH_TOKEN="a", POSTGRES_PASSWORD="b").stdout)["services"]
    assert [name for name, service in services.items() if "build" in service] == ["mlflow"]
    assert {service["pull_policy"] for service in services.values() if service["image"] == "passlab"} == {"never"}


def test_the_image_is_quiet_and_not_root():
    servers = {name: value for name, value in QUIET.items() if "STDOUT" not in name and "PROGRESS" not in name}
    assert image_environment().items() >= (servers | {"RAY_AUTH_MODE": "token"}).items()
    assert [line for line in (DOCKER / "Dockerfile").read_text().splitlines() if line[:4] == "USER"] == ["USER 1000"]


def test_the_kuberay_manifests_hold_valid_pods_and_a_valid_sweep():
    cluster, job = (YAML(typ="safe").load(DOCKER / f"{name}.yaml") for name in ("raycluster", "rayjob"))
    for group in (cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **group["template"]}
        kubernetes_validate.validate(pod, "1.31", strict=True)
        resources = group["rayStartParams"]["resources"]
        assert json.loads(*shlex.split(resources)) == {"TPU": 0}  # as the pod's shell reads it
        assert json.loads(resources.strip("'\"` ")) == {"TPU": 0}  # as KubeRay's operator does
        assert _get_custom_resources({}, group["rayStartParams"], "group") == {"TPU": 0}  # as the autoscaler does
    assert cluster["spec"]["rayVersion"].split(".")[:2] == metadata.version("ray").split(".")[:2]
    assert job["spec"]["clusterSelector"] == {"ray.io/cluster": cluster["metadata"]["name"]}
    assert read_config(shlex.split(job["spec"]["entrypoint"])[2]).examples
