"""A trial as Tune runs it."""

from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search.repeater import TRIAL_INDEX

from passlab.compilers.jobs import Pool
from passlab.experiments.config import SweepSettings, TrialConfig
from passlab.experiments.exercises import SUCCESS
from passlab.experiments.training import Corpus, Training

OBJECTIVE = "objective"


def trial_config(sampled: dict[str, Any], settings: SweepSettings) -> TrialConfig:
    data = dict(sampled)
    if TRIAL_INDEX in data:  # Optuna's suggestions are repeated for the seeds
        data["seed"] = settings.seeds[data.pop(TRIAL_INDEX)]
    return TrialConfig.parse(data)


class Trial(tune.Trainable):
    def setup(self, config: dict[str, Any], *, pool: Pool, corpus: Corpus, settings: SweepSettings) -> None:  # type: ignore[override]
        self._pool, self._corpus, self._settings = pool, corpus, settings
        self._training = Training(trial_config(config, settings), pool, corpus)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._training.agent.close()
        self._training = Training(trial_config(new_config, self._settings), self._pool, self._corpus)
        return True

    def step(self) -> dict[str, Any]:
        history, done = self._training.advance()
        iteration, latest = history[-1]
        split = "validation" if self._training.config.validation else "train"
        objective = latest[SUCCESS if SUCCESS in latest else f"{split}/{self._settings.tune.metric}"]
        return {
            OBJECTIVE: objective,
            "iteration": iteration,
            "history": history,
            "done": done,
            "reached_end": done,
        }

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self._training.save(Path(checkpoint_dir))

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._training.load(Path(checkpoint))
