"""The interface of an agent that can also train on synthesis tasks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from passlab.envs.synthesis.assessment import Assessment
    from passlab.envs.synthesis.base import Memory
    from passlab.envs.synthesis.tasks import SynthesisTask


class Synthesizer(ABC):
    @abstractmethod
    def practise(self, task: SynthesisTask, memory: Memory) -> Mapping[str, float]:
        """One iteration of training on a task, and its metrics."""

    @abstractmethod
    def assess(self, task: SynthesisTask, thorough: bool) -> Assessment:
        """How well it does the task now. Only the last assessment is `thorough`."""
