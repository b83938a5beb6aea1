"""Makes a trial's artifacts an MLflow model, which `mlflow.pyfunc.load_model` opens.

Stored models name this module as their loader, so it must keep its name.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from passlab.agents import storage
from passlab.compilers.clang.installation import CURRENT
from passlab.compilers.loading import load_programs
from passlab.compilers.setups import DEFAULT_TOOLCHAIN, SetupConfig
from passlab.experiments.policies import find_policy, read_policy
from passlab.measure.replay import confirm
from passlab.programs.program import LLVM_10
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool


def describe(folder: Path, run_id: str) -> None:
    flavour = {"loader_module": __name__, "data": storage.WEIGHTS}
    (folder / "MLmodel").write_text(json.dumps({"flavors": {"python_function": flavour}, "run_id": run_id}))


class _Served:
    def __init__(self, path: str) -> None:
        policy = read_policy(Path(path))
        toolchain = DEFAULT_TOOLCHAIN if policy.toolchain == LLVM_10 else CURRENT
        self._setup = SetupConfig.parse({"toolchain": toolchain} | ({"reward": policy.reward} if policy.reward else {}))
        self._policy = find_policy(path, self._setup)

    def predict(self, programs: Iterable[str], params: object = None) -> list[dict[str, Any]]:
        """One checked answer of the policy for each program."""
        with LocalPool() as local:
            pool, loaded = (
                MeteredPool(local, self._setup.setup),
                load_programs(programs, local, (), self._setup.compiler),
            )
            results = confirm(pool, loaded, self._policy.build(pool, 0).solve(loaded), run=True)
        return [{name: getattr(r, name) for name in ("program", "passes", "cost", "oz", "checked")} for r in results]


def _load_pyfunc(path: str) -> _Served:
    return _Served(path)
