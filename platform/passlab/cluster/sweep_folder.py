"""A sweep's files, in a folder of the driver's machine or in an object store, as seen from any node."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from pyarrow import ArrowException, fs

from passlab.errors import InputError, PasslabError


def _call[R](method: Callable[..., R], *arguments: Any) -> R | PasslabError:
    """Returns a PasslabError instead of raising it, since Ray would wrap its message in a traceback."""
    try:
        return method(*arguments)
    except PasslabError as error:
        return error


@dataclass(frozen=True)
class SweepFolder:
    system: Any
    """One of PyArrow's file systems."""
    root: str
    node: str | None = None
    """The Ray node whose disk holds it. Other nodes then read and write through that one."""

    @classmethod
    def at(cls, location: str) -> SweepFolder:
        """The folder at an absolute path, or at a URI such as s3://bucket/folder."""
        if not urlsplit(location).scheme:
            return cls(fs.LocalFileSystem(), location)
        try:
            system, root = fs.FileSystem.from_uri(location)
        except (ArrowException, OSError) as error:
            raise InputError(f"tune.storage_path: {error}") from None
        return cls(system, root.rstrip("/"))

    def __truediv__(self, name: str) -> SweepFolder:
        return replace(self, root=f"{self.root}/{name}")

    @property
    def local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    def shared(self) -> SweepFolder:
        """A copy that works on every node of the cluster. Ray must be running."""
        import ray

        return replace(self, node=ray.get_runtime_context().get_node_id()) if self.local else self

    def _on_owning_node[R](self, method: Callable[..., R], *arguments: Any) -> R:
        if self.node is None:
            return method(self, *arguments)
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if ray.get_runtime_context().get_node_id() == self.node:
            return method(self, *arguments)
        strategy = NodeAffinitySchedulingStrategy(self.node, soft=False)
        task = ray.remote(_call).options(num_cpus=0, scheduling_strategy=strategy)
        reply: R | PasslabError = ray.get(task.remote(method, self, *arguments))
        if isinstance(reply, PasslabError):
            raise reply
        return reply

    def _read(self, name: str) -> bytes | None:
        try:
            with self.system.open_input_stream(f"{self.root}/{name}", compression=None) as stream:
                return bytes(stream.read())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise PasslabError(f"cannot read {self.root}/{name}: {error}") from None

    def _write(self, name: str, data: bytes) -> None:
        draft = f"{self.root}/.{name}.draft"
        try:
            if self.local:
                self.system.create_dir(self.root)
            with self.system.open_output_stream(draft, compression=None) as stream:
                stream.write(data)
            self.system.move(draft, f"{self.root}/{name}")
        except OSError as error:
            with suppress(OSError):
                self.system.delete_file(draft)
            raise PasslabError(
                f"cannot write {self.root}/{name}: {error.strerror or error}. What was there is whole: "
                "free some space or mend the storage, and go on with --resume"
            ) from None

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        return self._on_owning_node(SweepFolder._read, name)

    def read_json(self, name: str) -> Any:
        """The file's content, or None if there is no such file."""
        data = self.read(name)
        try:
            return None if data is None else json.loads(data)
        except ValueError:
            raise self.damaged(name) from None

    def damaged(self, name: str) -> InputError:
        return InputError(
            f"{self.root}/{name} is empty or damaged, as after a power cut.\n"
            "Remove it, and the same command with --resume goes on from the trials' checkpoints."
        )

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1).encode())

    def write(self, name: str, data: bytes) -> None:
        """Either the whole file appears, or what was there stays."""
        self._on_owning_node(SweepFolder._write, name, data)

    def names(self) -> list[str]:
        try:
            found = self.system.get_file_info(fs.FileSelector(self.root, allow_not_found=True))
        except OSError as error:
            raise PasslabError(f"cannot read {self.root}: {error}") from None
        return sorted(info.base_name for info in found)
