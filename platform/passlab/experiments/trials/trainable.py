"""A trial as Tune runs it. It keeps its own checkpoint, under its name, and goes on from it wherever it is started."""

import errno
import pickle
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import RayError
from ray.tune.search.repeater import TRIAL_INDEX

from passlab.agents.agent import Inheritance
from passlab.cluster.sweep_folder import SweepFolder
from passlab.compilers.jobs import Pool
from passlab.errors import PasslabError
from passlab.experiments.configs.sweep import SweepConfig, SweepSettings
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.checkpoints import TrialRecord
from passlab.experiments.trials.summaries import objective
from passlab.experiments.trials.training import Corpus, History, Training

OBJECTIVE, UPDATE = "objective", "update"
_DONOR = "donor"


@dataclass(frozen=True)
class TrialContext:
    """What all of a step's trials share."""

    config: SweepConfig
    pool: Pool
    corpus: Corpus
    sweep_folder: SweepFolder
    inheritances: Mapping[int | None, Inheritance]
    """By seed, and under None for any other."""


@dataclass
class TrialUpdate:
    """What a trial tells the callback. It travels pickled, or Tune would keep statistics of all that is in it."""

    history: History = field(default_factory=list)
    status: str = "running"
    set_aside: dict[str, str] = field(default_factory=dict)
    error: str = ""
    traceback: str = ""


def trial_config(sampled: dict[str, Any], settings: SweepSettings) -> TrialConfig:
    data = dict(sampled)
    if TRIAL_INDEX in data:  # Optuna's suggestions are repeated for the seeds
        data["seed"] = settings.seeds[data.pop(TRIAL_INDEX)]
    return TrialConfig.parse(data)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({error}). The last checkpoint is whole: free some space, and go on with --resume"
    if isinstance(error, PasslabError):
        return str(error)
    return f"{traceback.format_exception_only(error)[-1].strip()} (its run has the traceback)"


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], *, context: TrialContext) -> None:  # type: ignore[override]
        self._context, self._settings = context, context.config.settings
        self._training: Training | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if self._training:
            self._training.agent.close()
        self._record, self._training, self._donor = TrialRecord(dict(new_config)), None, ""
        return True

    def _restore(self) -> str:
        """Takes the trial up where its checkpoint left it, and gives its status."""
        context, sampled = self._context, self._record.config
        with checkpoints.opened(context.sweep_folder, self.trial_name) as own:
            self._record = record = own[0] if own else self._record
            if own and (record.done or checkpoints.was_stopped(context.sweep_folder, self.trial_name)):
                return "finished" if record.done else "stopped"
            donor = self._donor.partition(" ")[0] if self._donor != record.adopted else ""
            if adopting := bool(own and donor and donor != self.trial_name):
                record.config, record.adopted = record.config | {"agent": sampled["agent"]}, self._donor
            config = trial_config(record.config, self._settings)
            inheritance = context.inheritances.get(config.seed, context.inheritances[None])
            self._training = Training(config, context.pool, context.corpus, inheritance)
            if own and adopting:
                with checkpoints.opened(context.sweep_folder, donor) as theirs:
                    self._training.load(own[1], theirs[1] if theirs else None)
            elif own:
                self._training.load(own[1])
        return "running"

    def _advance(self) -> TrialUpdate:
        told = len(self._record.history) if self._training else 0
        status = "running" if self._training else self._restore()
        record = self._record
        if self._training:
            history, record.done = self._training.advance()
            if self._settings.tune.scheduler == "pbt":
                options = self._training.config.agent.dump()
                numbers = {f"agent/{name}": options[name] for name in self._context.config.adjustable}
                history[-1][1].update({k: v for k, v in numbers.items() if isinstance(v, int | float)})
            record.history += history
            record.set_aside |= self._training.set_aside
            checkpoints.write(self._context.sweep_folder, self.trial_name, record, self._training.save)
            status = "finished" if record.done else status
        return TrialUpdate(record.history[told:], status, record.set_aside)

    def step(self) -> dict[str, Any]:
        try:
            update = self._advance()
        except RayError:
            raise  # it is the cluster's fault, and Tune starts the trial again
        except Exception as error:
            update = TrialUpdate(status="failed", error=_explain(error), traceback=traceback.format_exc())
        iteration, latest = update.history[-1] if update.history else (0, {})
        value = objective(trial_config(self._record.config, self._settings), self._settings.tune.metric, latest)
        return {
            OBJECTIVE: value,
            "iteration": iteration,
            UPDATE: pickle.dumps(update),
            "done": update.status != "running",
        }

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Only PBT asks for this, to have another trial go on from this one."""
        Path(checkpoint_dir, _DONOR).write_text(f"{self.trial_name} {len(self._record.history)}")

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._donor = Path(checkpoint, _DONOR).read_text()
