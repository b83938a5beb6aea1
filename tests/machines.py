"""Machines on a private network, each in namespaces of its own, that run the commands of docker/compose.yaml."""

import contextlib
import ctypes
import os
import re
import secrets
import shlex
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from commands import alive, wait_until
from passlab import paths
from passlab.compilers.llvm10.installation import TOOLCHAIN
from passlab.system.confinement import BUBBLEWRAP
from passlab.system.installation import Installation, install_conda_packages

DOCKER = Path(__file__).parents[1] / "docker"
TOOLS = Installation(
    "test-tools-v1", "MinIO and Compose", partial(install_conda_packages, ["minio-server", "docker-compose"])
)
NAMES = ("head", "mlflow", "postgres", "s3", *(f"worker{n}" for n in range(20)))
ADDRESSES = {name: f"10.77.0.{10 + number}" for number, name in enumerate(NAMES)}
DISK = "/srv"  # where each machine has its own disk
_NEW_NET = 0x40000000


def image_environment():
    text = (DOCKER / "Dockerfile").read_text().replace("\\\n", " ").replace("/home/passlab", DISK)
    return dict(word.split("=", 1) for word in shlex.split(re.search("^ENV (.*)", text, re.MULTILINE)[1]))


def listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Machine:
    def __init__(self, name, hidden, prepare=""):
        self.name, self.disk = name, hidden / name
        for folder in ("tmp", "data", ".cache/passlab"):
            (self.disk / folder).mkdir(parents=True)
        # As in the image.
        (self.disk / "ray_bootstrap_config.yaml").write_text("{}\n")
        for installation in (TOOLCHAIN, BUBBLEWRAP):
            (self.disk / ".cache/passlab" / installation.name).symlink_to(installation.ensure())
        subprocess.run(["cp", "-a", paths.cache() / "numba", self.disk / ".cache/passlab"], check=False)
        (self.disk / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in ADDRESSES.items()))
        script = f"""set -e; mount --bind "$1" {DISK}; mount --bind {DISK}/hosts /etc/hosts
            mount -t tmpfs none /dev/shm
            mount -t tmpfs none "$2"; hostname {name}; ip link set lo up; {prepare or "true"}; echo ready
            while :; do sleep 3600 & wait; done"""
        spaces = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        command = ["setpriv", "--pdeathsig", "KILL", "unshare", *spaces, "sh", "-c", script, "-", self.disk, hidden]
        self._holder = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd="/")
        assert self._holder.stdout.readline() == "ready\n"
        [self.init] = psutil.Process(self._holder.pid).children()
        self._started = []

    def start(self, command, environment=None):
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": DISK,
            "TMPDIR": f"{DISK}/tmp",
        }
        entering = ["nsenter", f"--target={self.init.pid}", "--net", "--mount", "--uts", "--pid", "env", "-C", DISK]
        with (self.disk / "log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._started.append(
                subprocess.Popen([*entering, *command], env=variables | (environment or {}), **streams)
            )
        return self._started[-1]

    def run(self, *command, **environment):
        assert self.start(command, environment).wait() == 0, (self.disk / "log").read_text()

    @contextlib.contextmanager
    def network(self):
        """Gives this thread, and the processes that it starts, the machine's loopback, as a published port would."""
        library = ctypes.CDLL(None)
        with Path("/proc/thread-self/ns/net").open() as ours, Path(f"/proc/{self.init.pid}/ns/net").open() as theirs:
            assert library.setns(theirs.fileno(), _NEW_NET) == 0
            try:
                yield
            finally:
                library.setns(ours.fileno(), _NEW_NET)

    def wait_for_port(self, port):
        with self.network():
            wait_until(lambda: listening(port), 180)

    def processes(self, pattern=""):
        """Those whose command line matches, other than its init."""
        found, space = [], Path(f"/proc/{self.init.pid}/ns/pid").readlink()
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                inside = Path(f"/proc/{process.pid}/ns/pid").readlink() == space
                found += (
                    [process]
                    if inside and process != self.init and re.search(pattern, " ".join(process.cmdline()))
                    else []
                )
        return alive(found)

    def kill(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.init.kill()
        for process in (*self._started, self._holder):
            process.wait()
        self._holder.stdout.close()


class Cluster:
    """No machine can see another's disk, nor anything else under `folder`, nor reach beyond the others."""

    def __init__(self, folder):
        self.folder, self.machines, self.workers = folder, {}, []
        self.secrets = {name: secrets.token_hex(16) for name in ("RAY_AUTH_TOKEN", "POSTGRES_PASSWORD", "S3")}
        self._services = YAML(typ="safe").load(DOCKER / "compose.yaml")["services"]
        self.machines["switch"] = Machine("switch", folder, "ip link add bridge type bridge; ip link set bridge up")

    def machine(self, name):
        self.machines[name] = machine = Machine(name, self.folder)
        switch = self.machines["switch"]
        ends = ["eth0", "netns", str(machine.init.pid), "type", "veth", "peer", name, "netns", str(switch.init.pid)]
        subprocess.run(["ip", "link", "add", *ends], check=True)
        switch.run("ip", "link", "set", "dev", name, "master", "bridge", "up")
        machine.run("sh", "-c", f"ip address add {ADDRESSES[name]}/24 dev eth0 && ip link set eth0 up")
        return machine

    def serve(self, machine, service, **extra):
        described = self._services[service]
        given = {
            k: re.sub(r"\$\{(\w+).*\}", lambda m: self.secrets[m[1]], v) for k, v in described["environment"].items()
        }
        return machine.start(described["command"], image_environment() | given | extra)

    def _ray(self, name, service, **extra):
        s3 = {"AWS_ACCESS_KEY_ID": "passlab", "AWS_SECRET_ACCESS_KEY": self.secrets["S3"], "AWS_REGION": "us-east-1"}
        small = {"RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(200 << 20), "AWS_EC2_METADATA_DISABLED": "true"}
        self.serve(machine := self.machine(name), service, **s3, **small, **extra)
        return machine

    def add_worker(self):
        name = f"worker{sum(name.startswith('worker') for name in self.machines)}"
        self.workers.append(self._ray(name, "worker", RAY_OVERRIDE_RESOURCES='{"CPU": 1}'))

    def kill_worker(self, worker):
        self.workers.remove(worker)
        worker.kill()

    def _start_postgres(self, binaries):
        machine, user = self.machine("postgres"), ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        (machine.disk / "password").write_text(self.secrets["POSTGRES_PASSWORD"])
        os.chown(machine.disk / "data", 65534, 65534)
        machine.run(
            *user, binaries / "initdb", "-Ddata", "-Umlflow", "--pwfile=password", "-Ascram-sha-256", "--no-sync"
        )
        with (machine.disk / "data/pg_hba.conf").open("a") as rules:
            rules.write("host all all 10.77.0.0/24 scram-sha-256\n")
        machine.start([*user, binaries / "postgres", "-Ddata", "-h0.0.0.0", "-F", "-c", "unix_socket_directories="])
        wait_until(lambda: machine.start([binaries / "pg_isready", "-h127.0.0.1"]).wait() == 0)
        machine.run(
            binaries / "createdb", "-h127.0.0.1", "-Umlflow", "mlflow", PGPASSWORD=self.secrets["POSTGRES_PASSWORD"]
        )

    def start(self, postgres_binaries):
        self.head = self._ray("head", "head")
        self._start_postgres(postgres_binaries)
        self.mlflow, self.s3 = self.machine("mlflow"), self.machine("s3")
        self.serve(self.mlflow, "mlflow")
        (self.s3.disk / "data/sweeps").mkdir()
        keys = {"MINIO_ROOT_USER": "passlab", "MINIO_ROOT_PASSWORD": self.secrets["S3"]}
        self.s3.start(
            [TOOLS.ensure() / "bin/minio", "server", "data"], keys | {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        )
        self.head.wait_for_port(8265)
        self.add_worker()
        self.s3.wait_for_port(9000)
        self.mlflow.wait_for_port(5000)

    def close(self):
        for machine in self.machines.values():
            machine.kill()
