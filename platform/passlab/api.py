"""passlab from Python. docs/python.md is the guide."""
# Without its quotes, a type that is not imported yet would make `inspect.signature` fail.
# ruff: noqa: UP037

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passlab.apps.optimize.optimize import Answer, optimize
from passlab.apps.predict import Prediction, embed, predict
from passlab.apps.shrink.results import Shrunk
from passlab.apps.shrink.shrink import shrink
from passlab.cluster import local
from passlab.programs.invocations import InvocationConfig
from passlab.tracking.store import explaining_errors

if TYPE_CHECKING:
    import pandas as pd

    from passlab.experiments.sweeps.runner import Sweep

__all__ = [
    "Answer",
    "InvocationConfig",
    "Prediction",
    "Shrunk",
    "embed",
    "evaluate",
    "optimize",
    "predict",
    "results",
    "run",
    "shrink",
]

PathLike = str | os.PathLike[str]

logger = logging.getLogger(__name__)


def run(
    config: Mapping[str, Any] | PathLike, *overrides: str, name: str | None = None, resume: bool = False
) -> "Sweep":
    """Runs a sweep as `passlab run` does, from a mapping, a YAML file or a preset, with any KEY=VALUE overrides.

    The sweep's `results` is a DataFrame with a row for each trial. A trial that fails is logged and keeps its row.
    """
    from passlab.cli.trials import open_display
    from passlab.experiments.configs.files import parse_config, read_config
    from passlab.experiments.sweeps.names import choose_name
    from passlab.experiments.sweeps.runner import run_sweep

    local.configure()  # checking a config may import an agent that imports Ray
    if isinstance(config, Mapping):
        sweep_config = parse_config(config, overrides)
        name = choose_name(sweep_config, "sweep", name, resume)
    else:
        sweep_config = read_config(os.fspath(config), overrides)
        name = choose_name(sweep_config, Path(config).stem, name, resume)
    with explaining_errors(), closing(open_display()) as display:
        sweep = run_sweep(sweep_config, name, display.update)
    for problem in sweep.problems:
        logger.warning("%s", problem)
    if not sweep.complete:
        raise KeyboardInterrupt(f"to continue the sweep, make the same call with name={name!r} and resume=True")
    return sweep


def results(name: str | None = None) -> "pd.DataFrame":
    """A row for each trial of a recorded sweep, given by its name or its run's id. By default it is the latest."""
    from passlab.experiments.reports import tables
    from passlab.experiments.reports.comparison import Comparison, find_sweep

    with explaining_errors():
        return tables.data_frame(tables.trial_records(Comparison(find_sweep(name))))


def evaluate(
    agent: PathLike,
    programs: PathLike | Sequence[PathLike],
    *,
    budget: float | None = None,
    seeds: int = 1,
    baselines: bool = True,
    flags: Sequence[str] = (),
    invocations: Mapping[str, InvocationConfig] | None = None,
    **setup: Any,
) -> "pd.DataFrame":
    """Scores an agent as `passlab evaluate` does, and gives a row for each agent, seed and program.

    `setup` takes a config's `toolchain`, `reward`, `sandbox`, `max_growth` and `no_exceptions`. The frame's `attrs`
    hold the MLflow `run_id`, and under `scores` each agent's R and M.
    """
    from passlab.compilers.setups import SetupConfig
    from passlab.experiments.reports.tables import data_frame
    from passlab.experiments.scoring import evaluation
    from passlab.experiments.scoring.statistics import summarise

    with explaining_errors():
        done = evaluation.evaluate(
            os.fspath(agent),
            programs,
            SetupConfig.parse(setup),
            budget=budget,
            seed_count=seeds,
            baselines=baselines,
            flags=flags,
            invocations=invocations,
        )
    frame = data_frame(
        [
            {"agent": label, "seed": seed, **asdict(result), "reward": result.reward}
            for label, by_seed in done.results.items()
            for seed, each in enumerate(by_seed)
            for result in each
        ]
    ).drop(columns="trace")
    frame.attrs = {"run_id": done.run_id, "scores": {label: summarise(each) for label, each in done.results.items()}}
    return frame
