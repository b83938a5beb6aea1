"""Makes a trial's artifacts an MLflow model, which `mlflow.pyfunc.load_model` opens.

Stored models name this module as their loader, so it must keep its name.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from passlab.agents import storage
from passlab.compilers.loading import load_programs
from passlab.compilers.setups import SetupConfig
from passlab.experiments.policies import read_policy
from passlab.measure.replay import confirm
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool


def describe(folder: Path, run_id: str) -> None:
    """Writes the MLmodel file that makes a folder of artifacts a model."""
    flavour = {"loader_module": __name__, "data": storage.WEIGHTS}
    (folder / "MLmodel").write_text(json.dumps({"flavors": {"python_function": flavour}, "run_id": run_id}))


class _Served:
    def __init__(self, path: str) -> None:
        self._policy = read_policy(Path(path))
        self._setup = SetupConfig.parse({"toolchain": self._policy.spec.toolchain, "reward": self._policy.reward})

    def predict(self, programs: Iterable[str], params: object = None) -> list[dict[str, Any]]:
        """One checked answer of the policy for each program."""
        with LocalPool() as local:
            pool = MeteredPool(local, self._setup.prepare())
            loaded = load_programs(programs, local, toolchain=self._setup.toolchain)
            results = confirm(pool, loaded, self._policy.build(pool, 0).solve(loaded), run=True)
        return [{name: getattr(r, name) for name in ("program", "passes", "cost", "oz", "checked")} for r in results]


def _load_pyfunc(path: str) -> _Served:
    return _Served(path)
