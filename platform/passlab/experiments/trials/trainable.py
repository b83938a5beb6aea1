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
from passlab.experiments.trials.corpus import Corpus
from passlab.experiments.trials.summaries import objective
from passlab.experiments.trials.training import History, Training
from passlab.system.garbage import collect_seldom

OBJECTIVE = "objective"
UPDATE = "update"
"""The key of the pickled TrialUpdate in each result that a trial gives Tune."""
_DONOR_FILE = "donor"


@dataclass(frozen=True)
class TrialContext:
    """What all of a step's trials share."""

    config: SweepConfig
    pool: Pool
    corpus: Corpus
    sweep_folder: SweepFolder
    inheritances: Mapping[int | None, Inheritance]
    """What each seed inherits from earlier steps. The entry under None is for any other seed."""


@dataclass
class TrialUpdate:
    """What a trial tells the callback. It travels pickled, or Tune would keep statistics of all that is in it."""

    history: History = field(default_factory=list)
    status: str = "running"
    set_aside: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    error: str = ""
    traceback: str = ""


def trial_config(sampled: dict[str, Any], settings: SweepSettings) -> TrialConfig:
    """The checked config of a trial, from the values that Tune has sampled for it."""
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
    """Tune reuses one of these for several trials in turn."""

    def setup(self, config: dict[str, Any], *, context: TrialContext) -> None:  # type: ignore[override]
        collect_seldom()
        self._context = context
        self._settings = context.config.settings
        self._training: Training | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if self._training:
            self._training.agent.close()
        self._training = None
        self._record = TrialRecord(dict(new_config))
        self._donor = ""  # the trial that PBT wants this one to copy, and how far that one was
        return True

    def _start_training(self) -> Training:
        context = self._context
        config = trial_config(self._record.config, self._settings)
        inheritance = context.inheritances.get(config.seed, context.inheritances[None])
        self._training = Training(config, context.pool, context.corpus, inheritance)
        return self._training

    def _restore(self) -> str:
        """Takes the trial up where its checkpoint left it, and gives its status."""
        sweep_folder = self._context.sweep_folder
        from_tune = self._record.config
        with checkpoints.opened(sweep_folder, self.trial_name) as own:
            if not own:
                self._start_training()
                return "running"
            self._record, files = own
            if self._record.done:
                return "finished"
            if checkpoints.was_stopped(sweep_folder, self.trial_name):
                return "stopped"
            donor = self._donor.partition(" ")[0]
            if donor in ("", self.trial_name) or self._donor == self._record.adopted:
                self._start_training().load(files)
                return "running"
            self._record.config = self._record.config | {"agent": from_tune["agent"]}
            self._record.adopted = self._donor
            with checkpoints.opened(sweep_folder, donor) as theirs:
                self._start_training().load(files, theirs[1] if theirs else None)
        return "running"

    def _advance(self) -> TrialUpdate:
        """Trains up to the next evaluation. The first update after a start has the whole history so far."""
        already_sent = len(self._record.history) if self._training else 0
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
        skipped = self._training.skipped if self._training else {}
        return TrialUpdate(record.history[already_sent:], status, record.set_aside, skipped)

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
        Path(checkpoint_dir, _DONOR_FILE).write_text(f"{self.trial_name} {len(self._record.history)}")

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._donor = Path(checkpoint, _DONOR_FILE).read_text()
