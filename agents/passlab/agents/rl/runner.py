"""RLlib's environment runner for passlab's own network, which handles all the environments' steps as arrays.

RLlib's runner sends each step of each environment through its connectors, which takes longer than LLVM does.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.utils.infinite_lookback_buffer import InfiniteLookbackBuffer


class _Step(NamedTuple):
    observation: NDArray[np.float32]
    action: int
    reward: float
    logits: NDArray[np.float32]
    log_chance: float
    memory: NDArray[np.float32] | None
    """The LSTM's state after the step, with a row for each of its parts."""


@dataclass
class _Progress:
    """An episode under way."""

    steps: list[_Step] = field(default_factory=list)
    handed_over: int = 0
    """How many of the steps the learner has been given."""


class BatchedRunner(SingleAgentEnvRunner):
    """Cuts the unfinished episodes at the end of each sample, as PPO and actor-critic want."""

    cuts_episodes = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        runner: Any = self
        self._envs = runner.env.unwrapped
        self._observations, _ = self._envs.reset(seed=self._seed)
        self._progress: list[_Progress | None] = [_Progress() for _ in range(self.num_envs)]
        """None for an environment that has ended, and whose next step is its reset."""
        runner.module.eval()  # RLlib's `forward_exploration` would switch the mode, and back, at every step.
        initial = runner.module.get_initial_state()
        self._memory_names = list(initial)
        self._memory = np.stack([list(initial.values())] * self.num_envs) if initial else None

    @torch.no_grad()
    def _act(self) -> tuple[list[int], NDArray[np.float32], list[float]]:
        """Each environment's action, the logits that it was drawn from, and the log of its chance."""
        module: Any = self.module
        observations = torch.from_numpy(self._observations)
        if self._memory is None:
            logits = module._forward({Columns.OBS: observations})[Columns.ACTION_DIST_INPUTS]
        else:
            before = dict(zip(self._memory_names, torch.from_numpy(self._memory).transpose(0, 1), strict=True))
            outputs = module._forward({Columns.OBS: observations[:, None], Columns.STATE_IN: before})
            logits = outputs[Columns.ACTION_DIST_INPUTS][:, 0]
            self._memory = np.stack([outputs[Columns.STATE_OUT][name] for name in self._memory_names], axis=1)
        log_chances = logits.log_softmax(-1)
        actions = torch.multinomial(log_chances.exp(), 1)
        return actions[:, 0].tolist(), logits.numpy(), log_chances.gather(1, actions)[:, 0].tolist()

    def _hand_over(self, index: int, progress: _Progress, terminated: bool, truncated: bool) -> SingleAgentEpisode:
        """The episode's new steps. The step before them goes along as lookback, for an LSTM to start from."""
        lookback = min(progress.handed_over, 1)
        steps = progress.steps[progress.handed_over - lookback :]
        observations, actions, rewards, logits, log_chances, memories = zip(*steps, strict=True)

        def buffer(data: Any) -> InfiniteLookbackBuffer:
            return InfiniteLookbackBuffer(data, lookback)

        outputs = {
            Columns.ACTION_DIST_INPUTS: buffer(np.array(logits)),
            Columns.ACTION_LOGP: buffer(np.array(log_chances, np.float32)),
        }
        if self._memory is not None:
            parts = np.stack(memories, axis=1)
            outputs[Columns.STATE_OUT] = buffer(dict(zip(self._memory_names, parts, strict=True)))
        episode = SingleAgentEpisode(
            observations=buffer(np.array((*observations, self._observations[index]))),
            infos=[{}] * (len(steps) + 1),
            actions=buffer(np.array(actions)),
            rewards=buffer(np.array(rewards, np.float32)),
            terminated=terminated,
            truncated=truncated,
            extra_model_outputs=outputs,
            t_started=progress.handed_over,
            len_lookback_buffer=lookback,
        )
        progress.handed_over = len(progress.steps)
        return episode

    def _step_all(self, finished: list[SingleAgentEpisode]) -> int:
        """Steps every environment, adds the episodes that end to `finished`, and gives the number of real steps."""
        before = self._observations
        actions, logits, log_chances = self._act()
        self._observations, rewards, terminated, truncated, _ = self._envs.step(np.array(actions))
        memories = [None] * self.num_envs if self._memory is None else self._memory.copy()
        steps = map(_Step, before, actions, rewards.tolist(), logits, log_chances, memories, strict=True)
        taken = 0
        for index, (step, ended) in enumerate(zip(steps, (terminated | truncated).tolist(), strict=True)):
            progress = self._progress[index]
            if progress is None:
                self._progress[index] = _Progress()
                if self._memory is not None:
                    self._memory[index] = 0
                continue
            taken += 1
            progress.steps.append(step)
            if ended:
                finished.append(self._hand_over(index, progress, bool(terminated[index]), bool(truncated[index])))
                total = sum(each.reward for each in progress.steps)
                self._log_episode_metrics(len(progress.steps), total, 0.0)  # type: ignore[no-untyped-call]
                self._progress[index] = None
        return taken

    def _sample(self, *, num_timesteps: Any = None, **kwargs: Any) -> list[SingleAgentEpisode]:
        episodes: list[SingleAgentEpisode] = []
        taken = 0
        while taken < num_timesteps or not (self.cuts_episodes or episodes):
            taken += self._step_all(episodes)
        self._increase_sampled_metrics(taken, len(episodes))  # type: ignore[no-untyped-call]
        for index, progress in enumerate(self._progress):
            if self.cuts_episodes and progress and progress.handed_over < len(progress.steps):
                episodes.append(self._hand_over(index, progress, terminated=False, truncated=False))
        return episodes


class WholeEpisodeRunner(BatchedRunner):
    """Holds each episode back until it ends, as REINFORCE wants.

    RLlib's own `complete_episodes` keeps the first few to end and throws the rest away, so a policy would never
    learn what its long episodes earn.
    """

    cuts_episodes = False
